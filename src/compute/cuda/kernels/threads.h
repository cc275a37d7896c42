/* How threads share a job. Kernels are written in what C and CUDA C++ have in common. */
#ifndef QN_COMPUTE_CUDA_KERNELS_THREADS_H
#define QN_COMPUTE_CUDA_KERNELS_THREADS_H

#include <cuda_runtime.h>

#include "compute/cuda/kernels/jobs.h"

#define DEVICE static inline __device__

/* An array stays in registers only if all its indices are constants. */
#ifdef __CUDACC__
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED
#endif

DEVICE size_t thread_index(void) { return (size_t)blockIdx.x * blockDim.x + threadIdx.x; }
DEVICE size_t thread_count(void) { return (size_t)gridDim.x * blockDim.x; }
DEVICE size_t lane_in(size_t team) { return threadIdx.x & (team - 1); }

/* NOLINTBEGIN(bugprone-macro-parentheses): the first arguments are declared. */
#define FOR_EACH(i, count) for (size_t i = thread_index(), i##_end = (count); i < i##_end; i += thread_count())
#define FOR_TEAMS(i, count, team)                                                                                      \
    for (size_t i = thread_index() / (team), i##_end = (count); i < i##_end; i += thread_count() / (team))
#define FOR_LANES(i, first, end, team) for (size_t i = (first) + lane_in(team); i < (end); i += (team))
/* NOLINTEND(bugprone-macro-parentheses) */

DEVICE unsigned team_mask(size_t team) { return ~0u >> (QN_WARP - team) << (threadIdx.x % QN_WARP - lane_in(team)); }

/* Defines a function that all threads of a team call, and from which all get the same result. */
#define TEAM_REDUCTION(name, type, combined)                                                                           \
    DEVICE type name(type own, size_t team) {                                                                          \
        for (int distance = (int)team / 2; distance; distance /= 2) {                                                  \
            type other = __shfl_xor_sync(team_mask(team), own, distance);                                              \
            own = (combined);                                                                                          \
        }                                                                                                              \
        return own;                                                                                                    \
    }

TEAM_REDUCTION(team_sum, float, own + other)
TEAM_REDUCTION(team_total, double, own + other)
TEAM_REDUCTION(team_lowest, float, fminf(own, other))
TEAM_REDUCTION(team_highest, float, fmaxf(own, other))
TEAM_REDUCTION(team_top, unsigned long long, own > other ? own : other)

/* Sorts as the merit does, which is no NaN, with the lowest index of equals on top. It is never zero. */
DEVICE unsigned long long rank_of(float merit, size_t index) {
    unsigned bits = __float_as_uint(merit + 0.0f);
    return (unsigned long long)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~(unsigned)index;
}
DEVICE size_t index_of(unsigned long long rank) { return ~(unsigned)rank; }

#endif
