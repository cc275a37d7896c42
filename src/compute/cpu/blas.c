#include "compute/cpu/blas.h"

#include <cblas.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "compute/cpu/kernels.h"

/* NOLINTBEGIN(readability-redundant-declaration): weak, so that they are NULL with another BLAS. */
__attribute__((weak)) char *openblas_get_corename(void);
__attribute__((weak)) char *openblas_get_config(void);
__attribute__((weak)) void openblas_set_num_threads(int num_threads);
__attribute__((weak)) void gotoblas_dynamic_init(void);
__attribute__((weak)) void gotoblas_dynamic_quit(void);
/* NOLINTEND(readability-redundant-declaration) */

/* LAPACK's own entry, which OpenBLAS has. LAPACKE would bring in whichever LAPACK the system prefers, with its threads.
 */
void spotrf_(const char *triangle, const int *n, float *a, const int *stride, int *fault, size_t triangle_length);

void qn_blas_times_transposed(float *c, size_t c_stride, qn_strided a, qn_strided b, size_t m, size_t n, size_t k,
                              bool accumulate) {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)m, (int)n, (int)k, 1, a.data, (int)a.stride, b.data,
                (int)b.stride, accumulate ? 1.0f : 0.0f, c, (int)c_stride);
}

void qn_blas_times(float *c, size_t c_stride, qn_strided a, qn_strided b, size_t m, size_t n, size_t k,
                   bool accumulate) {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)m, (int)n, (int)k, 1, a.data, (int)a.stride, b.data,
                (int)b.stride, accumulate ? 1.0f : 0.0f, c, (int)c_stride);
}

void qn_blas_add_transposed_times(float *c, size_t c_stride, qn_strided a, qn_strided b, size_t m, size_t n, size_t k,
                                  float gain) {
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, (int)m, (int)n, (int)k, gain, a.data, (int)a.stride, b.data,
                (int)b.stride, 1, c, (int)c_stride);
}

void qn_blas_add_gram(float *c, size_t c_stride, qn_strided a, size_t n, size_t k, float gain) {
    cblas_ssyrk(CblasRowMajor, CblasUpper, CblasTrans, (int)n, (int)k, gain, a.data, (int)a.stride, 1, c,
                (int)c_stride);
}

bool qn_lapack_factor(float *a, size_t a_stride, size_t n) {
    int order = (int)n, stride = (int)a_stride, fault = 0;
    spotrf_("L", &order, a, &stride, &fault, 1); /* to Fortran, the matrix is transposed */
    return !fault;
}

void qn_blas_solve_left(float *b, size_t b_stride, qn_strided u, size_t m, size_t n) {
    cblas_strsm(CblasRowMajor, CblasLeft, CblasUpper, CblasTrans, CblasNonUnit, (int)m, (int)n, 1, u.data,
                (int)u.stride, b, (int)b_stride);
}

void qn_blas_solve_right(float *b, size_t b_stride, qn_strided u, size_t m, size_t n, bool transposed) {
    cblas_strsm(CblasRowMajor, CblasRight, CblasUpper, transposed ? CblasTrans : CblasNoTrans, CblasUnit, (int)m,
                (int)n, 1, u.data, (int)u.stride, b, (int)b_stride);
}

int qn_blas_set_threads(int threads) {
    /* A BLAS on OpenMP follows OpenMP's default, and OpenBLAS sets it. */
    int before = omp_get_max_threads();
    if (openblas_set_num_threads) openblas_set_num_threads(threads);
    omp_set_num_threads(threads);
    return before;
}

size_t qn_blas_most_callers(void) {
    static const char key[] = "MAX_THREADS=";
    if (!openblas_get_config) return SIZE_MAX;
    const char *limit = strstr(openblas_get_config(), key);
    /* It keeps two buffers for each thread that it was built for. A build without threads has no locks. */
    return limit ? qn_max(1, 2 * strtoul(limit + strlen(key), NULL, 10) - 2) : 1;
}

size_t qn_blas_reserves(size_t callers, size_t loaded_threads) {
    enum { BUFFER = 128 << 20, THREAD = 72 << 20 }; /* its stack, and a heap of its own */
    size_t buffers = openblas_get_config ? callers + 1 - qn_min(callers + 1, loaded_threads) : 0;
    return buffers * BUFFER + callers * THREAD;
}

const char *qn_blas_better_core(const char *chosen, const char *level) {
    static const char *const without_avx2[] = {"Katmai",  "Prescott",  "Core2",       "Penryn", "Dunnington",
                                               "Nehalem", "Barcelona", "Sandybridge", "Unknown"};
    bool old = false;
    for (size_t i = 0; i < QN_COUNT(without_avx2); i++) old |= !strcasecmp(chosen, without_avx2[i]);
    if (!strcmp(level, "avx512") && (old || !strcasecmp(chosen, "Haswell") || !strcasecmp(chosen, "Zen")))
        return "SkylakeX";
    return old && !strcmp(level, "avx2") ? "Haswell" : NULL;
}

/* The only way to overrule OpenBLAS is a variable that it reads while starting, so it is started again. */
const char *qn_blas_switch_core(const char *core) {
    if (core && gotoblas_dynamic_init && gotoblas_dynamic_quit && !getenv("OPENBLAS_CORETYPE")) {
        static char setting[64];
        snprintf(setting, sizeof setting, "OPENBLAS_CORETYPE=%s", core);
        if (putenv(setting)) return NULL;
        gotoblas_dynamic_quit();
        gotoblas_dynamic_init();
        unsetenv("OPENBLAS_CORETYPE");
    }
    return openblas_get_corename ? openblas_get_corename() : "this CPU";
}

/* OpenBLAS picks kernels by the CPU's model number, and takes a CPU newer than itself for a Pentium 4. */
const char *qn_blas_tune(void) {
    const qn_kernels *levels[QN_MAX_LEVELS];
    size_t count = qn_kernels_available(levels);
    return qn_blas_switch_core(qn_blas_better_core(qn_blas_switch_core(NULL), levels[count - 1]->name));
}
