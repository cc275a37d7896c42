/* The GPU that tests run on. It is the emulated one, unless QUERN_CUDA_MODULE names a module for a real card. */
#ifndef QN_TESTS_GPU_H
#define QN_TESTS_GPU_H

#include "compute/device.h"

qn_device *open_gpu(void); /* NULL after printing why */
bool is_emulated(const qn_device *gpu);

/* A device whose buffers are host memory, as the CPU's are. Each operation runs on copies of them on `inner`, which it
 * owns, and fails the test if it changes an input or what lies around a buffer. */
qn_device *open_mirror(qn_device *inner);

#endif
