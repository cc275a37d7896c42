/* What this CPU can run. */
#include "compute/cpu/kernels.h"

#include "compute/cpu/fixed_point.h"

size_t qn_kernels_available(const qn_kernels *levels[QN_MAX_LEVELS]) {
    size_t count = 0;
    levels[count++] = &qn_kernels_plain;
    levels[count++] = &qn_kernels_baseline;
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return count;
    levels[count++] = &qn_kernels_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        levels[count++] = &qn_kernels_avx512;
#endif
    return count;
}

const qn_fixed_point *qn_fixed_point_of(const qn_kernels *level) {
#ifdef __x86_64__
    if (level == &qn_kernels_avx2) return &qn_fixed_point_avx2;
    if (level == &qn_kernels_avx512 && __builtin_cpu_supports("avx512vnni")) return &qn_fixed_point_avx512;
#endif
    (void)level;
    return NULL;
}
