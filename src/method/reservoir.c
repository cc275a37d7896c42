#include "method/reservoir.h"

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

void qn_reservoir_free(qn_reservoir *reservoir, qn_device *device) {
    device->release(device, reservoir->rows);
    *reservoir = (qn_reservoir){0};
}
