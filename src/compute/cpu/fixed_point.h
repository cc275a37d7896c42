/* Products of operands that are rounded to 16-bit integers, which AVX2 and VNNI multiply faster than floats.
 *
 * Each run of up to QN_FIXED_DEPTH values along the summed side is scaled to a length of QN_FIXED_LENGTH. By
 * Cauchy and Schwarz no result can then overflow, nor can the sum of two values. Each is off by at most half a step. A
 * run that is not finite, or whose squares overflow, makes its results NaN or infinite. */
#ifndef QN_COMPUTE_CPU_FIXED_POINT_H
#define QN_COMPUTE_CPU_FIXED_POINT_H

#include "compute/cpu/blas.h"
#include "compute/cpu/kernels.h"

enum { QN_FIXED_DEPTH = 768, QN_FIXED_LENGTH = 16000 };
/* The most tokens that meet weights at once, and the floats of scratch for all but a product's tokens. */
enum { QN_FIXED_STRIP = 8, QN_FIXED_BLOCKS = 100000 };

/* The floats of one token's rounded run. */
static inline size_t qn_fixed_floats(size_t depth) {
    return qn_ceil_div(depth, (size_t)2 * QN_MAX_LANES) * QN_MAX_LANES + 2;
}

/* For a product, which rounds all its tokens first. */
static inline size_t qn_fixed_scratch(size_t tokens, size_t cols) {
    return QN_FIXED_BLOCKS +
           qn_ceil_div(tokens, QN_FIXED_STRIP) * QN_FIXED_STRIP * qn_fixed_floats(qn_min(cols, QN_FIXED_DEPTH));
}

/* sums[rows, cols] += a[tokens, rows]' b[tokens, cols]. With `upper`, what lies below the diagonal may be left out. */
typedef struct {
    float *sums;
    size_t stride;
    qn_strided a, b;
    size_t tokens, rows, cols;
    bool upper;
} qn_token_sums;

/* A result does not depend on the other rows and columns of its call. */
typedef struct {
    qn_product_fn *product;
    void (*add_products)(const qn_token_sums *sums, float *scratch); /* of QN_FIXED_BLOCKS */
} qn_fixed_point;

extern const qn_fixed_point qn_fixed_point_avx2, qn_fixed_point_avx512; /* on x86-64 only */

/* Those that outrun the floats of a level that this CPU has. NULL if there are none. */
const qn_fixed_point *qn_fixed_point_of(const qn_kernels *level);

#endif
