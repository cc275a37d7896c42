/* Every kernel. nvcc compiles this file as one unit. */
#include "compute/cuda/kernels/elements.h"
#include "compute/cuda/kernels/feedback.h"
#include "compute/cuda/kernels/forward.h"
#include "compute/cuda/kernels/hessians.h"
#include "compute/cuda/kernels/packing.h"
#include "compute/cuda/kernels/ranges.h"
#include "compute/cuda/kernels/sums.h"
