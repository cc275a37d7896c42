#include "method/reservoir.h"

#include <math.h>

#include "base/alloc.h"

/* As shares of the median token's sum of squares: the most for a token, and for what the kept ones miss of a channel.
 */
static const float LARGEST_TOKEN = 16, LARGEST_UNSEEN = 1.0f / 16;

qn_status qn_reservoir_begin(qn_reservoir *reservoir, qn_device *device, size_t capacity, size_t width, qn_error *err) {
    *reservoir = (qn_reservoir){device->alloc(device, qn_mul(capacity, width), sizeof(float)), capacity, width, 0};
    return reservoir->rows ? QUERN_OK : qn_fail_memory(err);
}

/* Two rounds of multiplying by 2^64 over the golden ratio, each folding the well-mixed high half into the low one. */
static uint64_t scramble(uint64_t number) {
    for (int round = 0; round < 2; round++) {
        number *= UINT64_C(0x9E3779B97F4A7C15);
        number ^= number >> 32;
    }
    return number;
}

/* The nth token replaces an earlier one with a chance of capacity / n. */
void qn_reservoir_add(qn_reservoir *reservoir, qn_device *device, const float *x, size_t tokens) {
    for (size_t t = 0; reservoir->rows && t < tokens; t++) {
        size_t before = reservoir->seen++;
        size_t row = before < reservoir->capacity ? before : (size_t)(scramble(before) % reservoir->seen);
        if (row < reservoir->capacity)
            device->copy(device, reservoir->rows + row * reservoir->width, x + t * reservoir->width, reservoir->width);
    }
}

static int compare_floats(const void *first, const void *second) {
    float a = *(const float *)first, b = *(const float *)second;
    return (a > b) - (a < b);
}

/* `squares` has room for two lists of the rows. Returns the median of their sums of squares. */
static float scale_down_largest(float *rows, float *squares, size_t count, size_t width) {
    float *sorted = squares + count;
    for (size_t t = 0; t < count; t++) {
        for (size_t j = 0; j < width; j++) squares[t] += rows[t * width + j] * rows[t * width + j];
        sorted[t] = squares[t];
    }
    qsort(sorted, count, sizeof *sorted, compare_floats);
    float median = sorted[count / 2] > 0 ? sorted[count / 2] : INFINITY;
    for (size_t t = 0; t < count; t++)
        for (size_t j = 0; squares[t] > LARGEST_TOKEN * median && j < width; j++)
            rows[t * width + j] *= sqrtf(LARGEST_TOKEN * median / squares[t]);
    return median;
}

qn_status qn_reservoir_temper(float *rows, float *tempered, const qn_reservoir *reservoir, qn_device *device,
                              const float *mean_square, qn_error *err) {
    size_t count = qn_reservoir_count(reservoir), width = reservoir->width;
    if (!count) return qn_fail(err, QUERN_EINTERNAL, "no tokens were kept to judge smoothing by");
    float *host = qn_calloc(count, (width + 2) * sizeof *host);
    if (!host) return qn_fail_memory(err);
    qn_status rc = device->download(device, host, QN_F32, reservoir->rows, count * width, err);
    float median = scale_down_largest(host, host + count * width, count, width);
    device->upload(device, rows, host, QN_F32, count * width);
    for (size_t j = 0; j < width; j++) tempered[j] = LARGEST_UNSEEN * median;
    for (size_t t = 0; t < count; t++)
        for (size_t j = 0; j < width; j++) tempered[j] += host[t * width + j] * host[t * width + j] / (float)count;
    for (size_t j = 0; j < width; j++) tempered[j] = fminf(tempered[j], mean_square[j]);
    free(host);
    return rc;
}

void qn_reservoir_free(qn_reservoir *reservoir, qn_device *device) {
    device->release(device, reservoir->rows);
    *reservoir = (qn_reservoir){0};
}
