/* The vector kernels, as static functions for vectors of QN_LANES floats. Include once per instruction set. */
#include "compute/cpu/vector/activations.h"
#include "compute/cpu/vector/conversions.h"
#include "compute/cpu/vector/feedback.h"
#include "compute/cpu/vector/gates.h"
#include "compute/cpu/vector/products.h"
#include "compute/cpu/vector/recurrences.h"
#include "compute/cpu/vector/rounding.h"
#include "compute/cpu/vector/searches.h"
