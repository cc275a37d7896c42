#define QN_LANES 4
#include "compute/cpu/vector/all.h"

#ifdef __aarch64__
const qn_kernels qn_kernels_baseline = QN_KERNEL_TABLE("neon");
#else
const qn_kernels qn_kernels_baseline = QN_KERNEL_TABLE("baseline");
#endif
