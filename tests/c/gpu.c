#include "gpu.h"

#include <dlfcn.h>

#include "support.h"

qn_device *open_gpu(void) {
    qn_device *cpu = NULL, *gpu = NULL;
    /* A library that is loaded already answers to its soname. */
    if (!getenv("QUERN_CUDA_MODULE") && dlopen(EMULATED_DRIVER, RTLD_NOW))
        setenv("QUERN_CUDA_MODULE", EMULATED_MODULE, 1);
    if (!qn_device_open_cpu(&cpu, 2, &test_error) && !qn_device_open_gpu(&gpu, cpu, &test_error)) return gpu;
    print_error("%s\n", test_error.message);
    qn_device_close(cpu);
    return NULL;
}

bool is_emulated(const qn_device *gpu) { return strstr(gpu->description, "emulated"); }
