/* The build gives this file its instruction set. */
#define QN_LANES 16
#include "compute/cpu/vector/all.h"

const qn_kernels qn_kernels_avx512 = QN_KERNEL_TABLE("avx512", true);
