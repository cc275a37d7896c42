/* All that quern asks of BLAS and LAPACK. Any CBLAS will do; OpenBLAS also gets its kernels and threads set. */
#ifndef QN_COMPUTE_CPU_BLAS_H
#define QN_COMPUTE_CPU_BLAS_H

#include <stdbool.h>
#include <stddef.h>

/* Rows that lie `stride` floats apart. Every size must fit an int, which the limits on models and samples ensure. */
typedef struct {
    const float *data;
    size_t stride;
} qn_strided;

/* c[m, n] = a[m, k] b[n, k]', plus c itself if `accumulate`. */
void qn_blas_times_transposed(float *c, size_t c_stride, qn_strided a, qn_strided b, size_t m, size_t n, size_t k,
                              bool accumulate);
/* c[m, n] = a[m, k] b[k, n], plus c itself if `accumulate`. */
void qn_blas_times(float *c, size_t c_stride, qn_strided a, qn_strided b, size_t m, size_t n, size_t k,
                   bool accumulate);
/* c[m, n] += gain * a[k, m]' b[k, n] */
void qn_blas_add_transposed_times(float *c, size_t c_stride, qn_strided a, qn_strided b, size_t m, size_t n, size_t k,
                                  float gain);

/* The squares of these four are used only on and above their diagonal. */
/* c[n, n] += gain * a[k, n]' a[k, n] */
void qn_blas_add_gram(float *c, size_t c_stride, qn_strided a, size_t n, size_t k, float gain);
/* Replaces a[n, n] by the u for which it is u' u. False if there is none. */
bool qn_lapack_factor(float *a, size_t a_stride, size_t n);
/* Replaces b[m, n] by the x for which it is u[m, m]' x. */
void qn_blas_solve_left(float *b, size_t b_stride, qn_strided u, size_t m, size_t n);
/* Replaces b[m, n] by the x for which it is x u[n, n], or x u' if `transposed`. The diagonal counts as ones. */
void qn_blas_solve_right(float *b, size_t b_stride, qn_strided u, size_t m, size_t n, bool transposed);

/* Sets the threads of one BLAS call, and returns the number from before. */
int qn_blas_set_threads(int threads);
/* How many threads may be inside BLAS at once. */
size_t qn_blas_most_callers(void);
/* Moves OpenBLAS to these kernels, unless `core` is NULL or the user chose some. Returns the name of those in use,
 * or NULL if memory runs out. */
const char *qn_blas_switch_core(const char *core);
/* Moves OpenBLAS to kernels that suit this CPU if it chose older ones. Returns the same. */
const char *qn_blas_tune(void);
/* The OpenBLAS kernels to use in place of `chosen` on an x86 CPU that runs quern's `level`, or NULL to keep them. */
const char *qn_blas_better_core(const char *chosen, const char *level);
/* The address space that so many callers will take, beyond that of the threads with which it was loaded. */
size_t qn_blas_reserves(size_t callers, size_t loaded_threads);

#endif
