/* The width changes first and then the height, with 16-bit weights, and each pass rounds and clips to 8 bits. Exact
 * arithmetic would be up to 30 levels from that at hard edges. Both passes mix lines of bytes, which compilers
 * vectorize: for the width, a strip of rows is turned on its side. */
#include "data/pictures/resize.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"

enum { STRIP_ROWS = 16, STRIP_BYTES = 3 * STRIP_ROWS, MOST_FRACTION_BITS = 22 };

/* The old lines that make one new line. */
typedef struct {
    size_t first, count;
} reach;

typedef struct {
    reach *reaches;   /* [new lines] */
    int16_t *weights; /* [new lines, most] */
    size_t most;
    int fraction_bits;
} filter;

/* Keys' cubic, with a = -1/2. */
static double cubic(double x) {
    x = fabs(x);
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/* A new line covers `step` old ones. */
static reach weigh_line(double *weights, size_t line, double step, size_t old_lines) {
    double stretch = fmax(step, 1), inverse = 1 / stretch, centre = step * ((double)line + 0.5), sum = 0;
    size_t first = (size_t)fmax(centre - 2 * stretch + 0.5, 0);
    size_t count = qn_min((size_t)(centre + 2 * stretch + 0.5), old_lines) - first;
    for (size_t i = 0; i < count; i++) sum += weights[i] = cubic(((double)(first + i) - centre + 0.5) * inverse);
    for (size_t i = 0; i < count; i++) weights[i] /= sum;
    return (reach){first, count};
}

/* The weights get as many fraction bits as the largest leaves room for. */
static void round_weights(filter *f, const double *exact, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) largest = exact[i] > largest ? exact[i] : largest;
    f->fraction_bits = MOST_FRACTION_BITS;
    while (round(ldexp(largest, f->fraction_bits)) > INT16_MAX) f->fraction_bits--;
    double one = ldexp(1, f->fraction_bits);
    for (size_t i = 0; i < count; i++) f->weights[i] = (int16_t)(exact[i] * one + copysign(0.5, exact[i]));
}

static qn_status make_filter(filter *f, size_t old_lines, size_t new_lines, qn_error *err) {
    double step = (double)old_lines / (double)new_lines;
    f->most = 2 * (size_t)ceil(2 * fmax(step, 1)) + 1;
    size_t count = qn_mul(new_lines, f->most);
    f->reaches = qn_calloc(new_lines, sizeof *f->reaches);
    f->weights = qn_calloc(count, sizeof *f->weights);
    double *exact = qn_calloc(count, sizeof *exact);
    qn_status rc = f->reaches && f->weights && exact ? QUERN_OK : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < new_lines; i++) f->reaches[i] = weigh_line(exact + i * f->most, i, step, old_lines);
    if (!rc) round_weights(f, exact, count);
    free(exact);
    return rc;
}

/* Up to STRIP_BYTES of a new line, from old lines that lie `stride` apart. */
static inline void mix(uint8_t *restrict to, const uint8_t *restrict from, size_t stride, const filter *f, size_t line,
                       size_t bytes) {
    const int16_t *weights = f->weights + line * f->most;
    reach r = f->reaches[line];
    int bits = f->fraction_bits;
    int32_t sums[STRIP_BYTES];
    for (size_t i = 0; i < bytes; i++) sums[i] = 1 << (bits - 1);
    for (size_t k = 0; k < r.count; k++)
        for (size_t i = 0; i < bytes; i++) sums[i] += weights[k] * from[(r.first + k) * stride + i];
    for (size_t i = 0; i < bytes; i++) {
        int16_t level = (int16_t)(sums[i] >> bits), raised = (int16_t)(level < 0 ? 0 : level);
        to[i] = (uint8_t)(raised > 255 ? 255 : raised);
    }
}

static void mix_rows(qn_picture to, qn_picture from, const filter *f) {
    size_t stride = 3 * to.width, whole = stride - stride % STRIP_BYTES;
    for (size_t y = 0; y < to.height; y++) {
        uint8_t *row = to.rgb + y * stride;
        for (size_t at = 0; at < whole; at += STRIP_BYTES) mix(row + at, from.rgb + at, stride, f, y, STRIP_BYTES);
        mix(row + whole, from.rgb + whole, stride, f, y, stride - whole);
    }
}

static qn_status mix_columns(qn_picture to, qn_picture from, const filter *f, qn_error *err) {
    uint8_t *strip = qn_calloc(from.width, STRIP_BYTES), column[STRIP_BYTES];
    if (!strip) return qn_fail_memory(err);
    for (size_t top = 0; top < to.height; top += STRIP_ROWS) {
        size_t rows = qn_min(STRIP_ROWS, to.height - top);
        for (size_t x = 0; x < from.width; x++)
            for (size_t y = 0; y < rows; y++)
                memcpy(strip + x * STRIP_BYTES + 3 * y, from.rgb + ((top + y) * from.width + x) * 3, 3);
        for (size_t x = 0; x < to.width; x++) {
            mix(column, strip, STRIP_BYTES, f, x, STRIP_BYTES);
            for (size_t y = 0; y < rows; y++) memcpy(to.rgb + ((top + y) * to.width + x) * 3, column + 3 * y, 3);
        }
    }
    free(strip);
    return QUERN_OK;
}

/* At most one side differs from the picture's. */
static qn_status resize_side(qn_picture *picture, size_t width, size_t height, qn_error *err) {
    bool across = width != picture->width;
    if (!across && height == picture->height) return QUERN_OK;
    filter f = {0};
    qn_picture old = *picture;
    qn_status rc = qn_picture_make(picture, width, height, err);
    if (!rc) rc = across ? make_filter(&f, old.width, width, err) : make_filter(&f, old.height, height, err);
    if (!rc && across) rc = mix_columns(*picture, old, &f, err);
    if (!rc && !across) mix_rows(*picture, old, &f);
    free(f.reaches);
    free(f.weights);
    qn_picture_free(&old);
    return rc;
}

qn_status qn_picture_resize(qn_picture *picture, size_t width, size_t height, qn_error *err) {
    qn_status rc = resize_side(picture, width, picture->height, err);
    return rc ? rc : resize_side(picture, width, height, err);
}
