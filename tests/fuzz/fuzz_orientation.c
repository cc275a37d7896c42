/* A picture's EXIF data, or its XMP data. */
#include "data/pictures/orientation.h"
#include "harness.h"

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    (void)monitor;
    qn_orientation way = qn_orientation_of(input, input);
    qn_picture picture = {0};
    REQUIRE(!qn_picture_make(&picture, 2, 3, err) && !qn_picture_turn_upright(&picture, way, err));
    REQUIRE(picture.width == (way >= 5 && way <= 8 ? 3 : 2));
    qn_picture_free(&picture);
    return way == QN_UPRIGHT ? qn_fail(err, QUERN_EINPUT, "it says nothing") : QUERN_OK;
}
