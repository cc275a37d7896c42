/* A Linear's product on Intel's matrix unit, with both operands rounded to bf16 and float32 sums. */
#ifndef QN_COMPUTE_CPU_AMX_H
#define QN_COMPUTE_CPU_AMX_H

#include "compute/cpu/kernels.h"

bool qn_amx_present(void);
/* Asks Linux to let this process use the unit. NULL if there is none, or it is refused. The scratch that the function
 * takes is QN_PRODUCT_SCRATCH. */
qn_product_fn *qn_amx_product(void);

#endif
