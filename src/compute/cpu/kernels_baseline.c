#define QN_LANES 4
#include "compute/cpu/vector/all.h"

#ifdef __aarch64__
const qn_kernels qn_kernels_baseline = QN_KERNEL_TABLE("neon", false);
#else
const qn_kernels qn_kernels_baseline = QN_KERNEL_TABLE("baseline", false);
#endif
