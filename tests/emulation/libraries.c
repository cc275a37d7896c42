/* cuBLAS and cuSOLVER, on BLAS and LAPACK. All four are column-major. */
#include <cblas.h>
#include <math.h>
#include <string.h>

#include "cusolverDn.h"
#include "emulation.h"

void spotrf_(const char *triangle, const int *n, float *a, const int *stride, int *fault, size_t triangle_length);

struct emulated_handle {
    cudaStream_t stream;
    bool has_workspace;
};

/* Batches of them, `step` apart. */
typedef struct {
    float *data;
    int rows, cols, stride;
    long long step;
} matrix;

static void check_matrix(matrix x, int count) {
    REQUIRE(x.rows > 0 && x.cols > 0 && count > 0 && x.step >= 0, "a size is not positive");
    REQUIRE(x.stride >= x.rows, "a leading dimension is too small");
    size_t floats = (size_t)x.step * (size_t)(count - 1) + (size_t)x.stride * (size_t)(x.cols - 1) + (size_t)x.rows;
    REQUIRE((uintptr_t)x.data % sizeof(float) == 0 && is_on_device(x.data, floats * sizeof(float)),
            "a matrix is not within a buffer of the card");
}

const char *cublasGetStatusString(cublasStatus_t status) { return status ? "emulated failure" : "success"; }

cublasStatus_t cublasCreate(cublasHandle_t *out) {
    return (*out = calloc(1, sizeof **out)) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    *handle = (struct emulated_handle){.stream = stream};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    REQUIRE((uintptr_t)workspace % 256 == 0 && is_on_device(workspace, bytes),
            "the workspace is not aligned on the card");
    handle->has_workspace = true;
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct {
    matrix a, b, c;
    cublasOperation_t on_a, on_b;
    float alpha, beta;
    int count;
    cublasComputeType_t compute;
} product;

static CBLAS_TRANSPOSE transposition(cublasOperation_t on) { return on == CUBLAS_OP_T ? CblasTrans : CblasNoTrans; }

/* A dense copy, as the tensor cores would see it. The caller frees it. */
static float *rounded_operand(matrix x, int index, cublasComputeType_t compute) {
    uint32_t last = compute == CUBLAS_COMPUTE_32F ? 1 : 1 << 13;
    size_t rows = (size_t)x.rows, cols = (size_t)x.cols;
    uint32_t *bits = calloc(rows * cols, sizeof *bits);
    REQUIRE(bits, "the host is out of memory");
    for (size_t j = 0; j < cols; j++)
        memcpy(bits + j * rows, x.data + index * x.step + j * (size_t)x.stride, rows * sizeof *bits);
    for (size_t i = 0; i < rows * cols; i++)
        if (bits[i] << 1 < 0xFF000000) bits[i] = (bits[i] + last / 2) & ~(last - 1);
    return (float *)bits;
}

static void run_product(void *context) {
    const product *p = context;
    for (int i = 0; i < p->count; i++) {
        float *a = rounded_operand(p->a, i, p->compute), *b = rounded_operand(p->b, i, p->compute);
        cblas_sgemm(CblasColMajor, transposition(p->on_a), transposition(p->on_b), p->c.rows, p->c.cols,
                    p->on_a == CUBLAS_OP_T ? p->a.rows : p->a.cols, p->alpha, a, p->a.rows, b, p->b.rows, p->beta,
                    p->c.data + i * p->c.step, p->c.stride);
        free(a);
        free(b);
    }
}

static matrix operand(const void *data, cublasOperation_t on, int rows, int cols, int stride, long long step) {
    return (matrix){(float *)data, on == CUBLAS_OP_T ? cols : rows, on == CUBLAS_OP_T ? rows : cols, stride, step};
}

/* Either each follows the last, or their columns take turns. */
static bool lie_apart(matrix c, int count) {
    return count == 1 || c.step >= (long long)c.stride * (c.cols - 1) + c.rows ||
           (c.step >= c.rows && c.step * (count - 1) + c.rows <= c.stride);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m,
                                          int n, int k, const void *alpha, const void *a, cudaDataType a_type, int lda,
                                          long long a_step, const void *b, cudaDataType b_type, int ldb,
                                          long long b_step, const void *beta, void *c, cudaDataType c_type, int ldc,
                                          long long c_step, int count, cublasComputeType_t compute,
                                          cublasGemmAlgo_t algorithm) {
    REQUIRE(a_type == CUDA_R_32F && b_type == CUDA_R_32F && c_type == CUDA_R_32F && algorithm == CUBLAS_GEMM_DEFAULT,
            "only float32 is emulated");
    REQUIRE(handle->has_workspace, "without a workspace, results may vary between runs");
    product p = {operand(a, on_a, m, k, lda, a_step),
                 operand(b, on_b, k, n, ldb, b_step),
                 {c, m, n, ldc, c_step},
                 on_a,
                 on_b,
                 *(const float *)alpha,
                 *(const float *)beta,
                 count,
                 compute};
    enter();
    check_matrix(p.a, count);
    check_matrix(p.b, count);
    check_matrix(p.c, count);
    REQUIRE(c != a && c != b && lie_apart(p.c, count), "a result overlaps an operand or another result");
    counts.products[compute]++;
    queue_work(handle->stream, run_product, &p, sizeof p);
    leave();
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, int m, int n, int k,
                            const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b,
                            cudaDataType b_type, int ldb, const void *beta, void *c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx(handle, on_a, on_b, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta, c,
                                      c_type, ldc, 0, 1, compute, algorithm);
}

typedef struct {
    matrix a, b;
    cublasSideMode_t side;
    cublasFillMode_t fill;
    cublasOperation_t on_a;
    cublasDiagType_t diagonal;
    float alpha;
} solution;

static void run_solution(void *context) {
    const solution *s = context;
    cblas_strsm(CblasColMajor, s->side == CUBLAS_SIDE_LEFT ? CblasLeft : CblasRight,
                s->fill == CUBLAS_FILL_MODE_LOWER ? CblasLower : CblasUpper, transposition(s->on_a),
                s->diagonal == CUBLAS_DIAG_UNIT ? CblasUnit : CblasNonUnit, s->b.rows, s->b.cols, s->alpha, s->a.data,
                s->a.stride, s->b.data, s->b.stride);
}

cublasStatus_t cublasStrsm(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill, cublasOperation_t on_a,
                           cublasDiagType_t diagonal, int m, int n, const float *alpha, const float *a, int lda,
                           float *b, int ldb) {
    int order = side == CUBLAS_SIDE_LEFT ? m : n;
    solution s = {{(float *)a, order, order, lda, 0}, {b, m, n, ldb, 0}, side, fill, on_a, diagonal, *alpha};
    enter();
    check_matrix(s.a, 1);
    check_matrix(s.b, 1);
    queue_work(handle->stream, run_solution, &s, sizeof s);
    leave();
    return CUBLAS_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *out) {
    return cublasCreate(out) ? CUSOLVER_STATUS_ALLOC_FAILED : CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
    free(handle);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t *out) { return cusolverDnCreate(out); }
cusolverStatus_t cusolverDnDestroyParams(cusolverDnParams_t params) { return cusolverDnDestroy(params); }

typedef struct {
    matrix a;
    float **each; /* on the card; or NULL, for `a` alone */
    int count, *infos;
    void *on_device, *on_host;
    size_t work_bytes;
} factoring;

/* The other triangle is spoiled, as the batched call may do. */
static void run_factoring(void *context) {
    const factoring *f = context;
    if (f->work_bytes) memset(f->on_device, 0xFF, f->work_bytes), memset(f->on_host, 0xFF, f->work_bytes);
    for (int i = 0; i < f->count; i++) {
        float *a = f->each ? f->each[i] : f->a.data;
        spotrf_("L", &f->a.rows, a, &f->a.stride, f->infos + i, 1);
        for (size_t col = 0; col < (size_t)f->a.cols; col++)
            for (size_t row = 0; row < col; row++) a[col * (size_t)f->a.stride + row] = NAN;
    }
}

static cusolverStatus_t queue_factoring(cusolverDnHandle_t handle, cublasFillMode_t fill, factoring f) {
    REQUIRE(fill == CUBLAS_FILL_MODE_LOWER, "only the lower triangle is emulated");
    enter();
    if (!f.each) check_matrix(f.a, 1);
    REQUIRE(f.count > 0 && f.a.stride >= f.a.rows, "a size is wrong");
    REQUIRE(is_on_device(f.infos, (size_t)f.count * sizeof *f.infos) &&
                (f.each ? is_on_device(f.each, (size_t)f.count * sizeof *f.each)
                        : is_on_device(f.on_device, f.work_bytes) && f.on_host && !is_on_device(f.on_host, 0)),
            "a list or a workspace is in the wrong memory");
    queue_work(handle->stream, run_factoring, &f, sizeof f);
    leave();
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXpotrf_bufferSize(cusolverDnHandle_t handle, cusolverDnParams_t params,
                                             cublasFillMode_t fill, int64_t n, cudaDataType type, const void *a,
                                             int64_t lda, cudaDataType compute, size_t *device_bytes,
                                             size_t *host_bytes) {
    REQUIRE(handle && params && a && lda >= n && fill == CUBLAS_FILL_MODE_LOWER && type == CUDA_R_32F &&
                compute == type,
            "only the lower triangle of float32 is emulated");
    *device_bytes = *host_bytes = (size_t)n * sizeof(float);
    return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXpotrf(cusolverDnHandle_t handle, cusolverDnParams_t params, cublasFillMode_t fill,
                                  int64_t n, cudaDataType type, void *a, int64_t lda, cudaDataType compute,
                                  void *on_device, size_t device_bytes, void *on_host, size_t host_bytes, int *info) {
    size_t needed;
    cusolverDnXpotrf_bufferSize(handle, params, fill, n, type, a, lda, compute, &needed, &needed);
    REQUIRE(device_bytes >= needed && host_bytes >= needed, "a workspace is too small");
    return queue_factoring(handle, fill,
                           (factoring){{a, (int)n, (int)n, (int)lda, 0}, NULL, 1, info, on_device, on_host, needed});
}

cusolverStatus_t cusolverDnSpotrfBatched(cusolverDnHandle_t handle, cublasFillMode_t fill, int n, float *each[],
                                         int lda, int *infos, int count) {
    return queue_factoring(handle, fill, (factoring){{NULL, n, n, lda, 0}, each, count, .infos = infos});
}
