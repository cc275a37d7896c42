/* The build gives this file its instruction set. */
#define QN_LANES 8
#include "compute/cpu/vector/all.h"

const qn_kernels qn_kernels_avx2 = QN_KERNEL_TABLE("avx2", false);
