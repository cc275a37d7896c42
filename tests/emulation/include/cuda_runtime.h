/* Stands in for what nvcc gives a kernel, so that a C compiler can build those of the module. */
#ifndef EMULATED_CUDA_RUNTIME_H
#define EMULATED_CUDA_RUNTIME_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "cuda_runtime_api.h"

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

/* Gives what the lane `source` offers in the same call. */
uint64_t emulated_shuffle(uint64_t offer, unsigned mask, unsigned source);

/* Calls of the C library's would take most of the time. */
static inline float emulated_fminf(float a, float b) { return a < b || isnan(b) ? a : b; }
static inline float emulated_fmaxf(float a, float b) { return a > b || isnan(b) ? a : b; }
#define fminf emulated_fminf
#define fmaxf emulated_fmaxf

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's. */
#define __device__
#define __shfl_sync(mask, value, source)                                                                               \
    __extension__({                                                                                                    \
        union {                                                                                                        \
            uint64_t bits;                                                                                             \
            __typeof__(value) typed;                                                                                   \
        } shuffled = {0};                                                                                              \
        shuffled.typed = (value);                                                                                      \
        shuffled.bits = emulated_shuffle(shuffled.bits, mask, (unsigned)(source));                                     \
        shuffled.typed;                                                                                                \
    })
#define __shfl_xor_sync(mask, value, distance) __shfl_sync(mask, value, threadIdx.x % 32 ^ (unsigned)(distance))

static inline unsigned __float_as_uint(float value) {
    unsigned bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
