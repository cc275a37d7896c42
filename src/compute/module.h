/* What the library and the CUDA module, which it loads at run time, know of each other. */
#ifndef QN_COMPUTE_MODULE_H
#define QN_COMPUTE_MODULE_H

#include "compute/device.h"

#define QN_CUDA_MODULE_FILE "quern-cuda.so"
#define QN_CUDA_MODULE_SYMBOL "quern_cuda_module"

/* The module's one exported symbol. The first two members stay as they are in all releases. */
typedef struct {
    const char *release; /* QUERN_VERSION */
    size_t table_size;   /* sizeof(qn_device) */
    /* As qn_device_open_gpu. The CPU's threads read its feeds. */
    qn_status (*open)(qn_device **out, qn_device *cpu, qn_error *err);
} qn_gpu_module;

#endif
