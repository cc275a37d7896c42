/* What the decoders of the two formats share. Each leaves its picture for the caller to free, even after a failure. */
#ifndef QN_DATA_PICTURES_DECODERS_H
#define QN_DATA_PICTURES_DECODERS_H

#include "data/pictures/orientation.h"

qn_status qn_jpeg_decode(qn_picture *out, qn_orientation *orientation, qn_span file, const char *place, qn_error *err);
qn_status qn_png_decode(qn_picture *out, qn_orientation *orientation, qn_span file, const char *place, qn_error *err);

/* Refuses sides that a header states, if they are past the limits. */
qn_status qn_picture_check_size(size_t width, size_t height, const char *place, qn_error *err);

#define qn_fail_damaged(err, place, format, cause)                                                                     \
    qn_fail(err, QUERN_EINPUT, "%s: cannot decode the " format ": %s; fetch the picture or save it again", place, cause)

#endif
