/* libcuda.so.1, as far as quern asks it whether there is a GPU. */
#include "emulation.h"

int cuInit(unsigned flags);
int cuDeviceGetCount(int *count);

int cuInit(unsigned flags) {
    enum { INVALID_VALUE = 1, NO_DEVICE = 100 };
    return flags ? INVALID_VALUE : setting("EMULATED_GPU_CARDS", 1) ? 0 : NO_DEVICE;
}

int cuDeviceGetCount(int *count) {
    *count = (int)setting("EMULATED_GPU_CARDS", 1);
    return 0;
}
