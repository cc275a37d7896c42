#define QN_LANES 16
#include "compute/cpu/vector/all.h"

const qn_kernels emulated_wide_kernels = QN_KERNEL_TABLE("emulated 16 lanes", true);
