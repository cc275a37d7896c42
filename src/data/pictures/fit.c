/* The size that a processor gives a picture. Sides are counted in tokens, and the arithmetic keeps the order of the
 * processors', since a rounding can decide a whole row of tokens. */
#include <math.h>

#include "data/pictures/processor.h"
#include "data/pictures/resize.h"

typedef struct {
    double width, height;
} sides;

static sides within_bounds(const qn_processor *p, sides pixels, double token) {
    sides nearest = {rint(pixels.width / token), rint(pixels.height / token)};
    double area = pixels.width * pixels.height, rounded_area = nearest.width * nearest.height * token * token;
    if (rounded_area > (double)p->most_pixels) {
        double excess = sqrt(area / (double)p->most_pixels);
        return (sides){fmax(1, floor(pixels.width / excess / token)), fmax(1, floor(pixels.height / excess / token))};
    }
    if (rounded_area >= (double)p->fewest_pixels) return nearest;
    double growth = sqrt((double)p->fewest_pixels / area);
    return (sides){ceil(pixels.width * growth / token), ceil(pixels.height * growth / token)};
}

static sides filling_budget(const qn_processor *p, sides pixels, double token) {
    double growth = sqrt((double)p->most_pixels / (pixels.width * pixels.height));
    double budget = (double)p->most_pixels / (token * token);
    sides fitted = {floor(growth * pixels.width / token), floor(growth * pixels.height / token)};
    if (fitted.height == 0) return (sides){fmin(floor(pixels.width / pixels.height), budget), 1};
    if (fitted.width == 0) return (sides){1, fmin(floor(pixels.height / pixels.width), budget)};
    return fitted;
}

qn_status qn_processor_fit(const qn_processor *processor, qn_picture *picture, const char *place, qn_error *err) {
    size_t token = processor->sight.patch * processor->sight.merge;
    sides pixels = {(double)picture->width, (double)picture->height};
    bool bounded = processor->sight.kind == QN_SIGHT_BOUNDED;
    if (bounded && fmax(pixels.width, pixels.height) > QN_MAX_ASPECT * fmin(pixels.width, pixels.height))
        return qn_fail(err, QUERN_EINPUT,
                       "%s: the picture is %zu x %zu, and this model takes none whose sides differ more than %d times; "
                       "crop or pad it",
                       place, picture->width, picture->height, QN_MAX_ASPECT);
    sides tokens = (bounded ? within_bounds : filling_budget)(processor, pixels, (double)token);
    return qn_picture_resize(picture, (size_t)tokens.width * token, (size_t)tokens.height * token, err);
}
