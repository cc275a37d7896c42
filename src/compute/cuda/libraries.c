/* All that quern asks of cuBLAS and cuSOLVER. They are column-major, so to them every matrix is transposed: operands
 * and sides change places, and an upper triangle is a lower one. */
#include <limits.h>

#include "compute/cuda/backend.h"

/* The libraries load code and take buffers as they go, and on a full card they fail with all sorts of statuses. */
static bool is_full(void) {
    enum { LEAST_FREE = 64 << 20 };
    size_t free_bytes = 0, total = 0;
    return cudaMemGetInfo(&free_bytes, &total) == cudaSuccess && free_bytes < LEAST_FREE;
}

static bool blas_ok(qn_cuda *cuda, cublasStatus_t result) {
    if (result == CUBLAS_STATUS_ALLOC_FAILED || (result != CUBLAS_STATUS_SUCCESS && is_full()))
        return qn_cuda_ok(cuda, cudaErrorMemoryAllocation, "cuBLAS");
    if (result != CUBLAS_STATUS_SUCCESS)
        qn_cuda_fail(cuda, QUERN_EIO, "GPU: cuBLAS failed (%s); use --device cpu", cublasGetStatusString(result));
    return !qn_cuda_failed(cuda);
}

static bool solver_ok(qn_cuda *cuda, cusolverStatus_t result) {
    if (result == CUSOLVER_STATUS_ALLOC_FAILED || (result != CUSOLVER_STATUS_SUCCESS && is_full()))
        return qn_cuda_ok(cuda, cudaErrorMemoryAllocation, "cuSOLVER");
    if (result != CUSOLVER_STATUS_SUCCESS)
        qn_cuda_fail(cuda, QUERN_EIO, "GPU: cuSOLVER failed (status %d); use --device cpu", (int)result);
    return !qn_cuda_failed(cuda);
}

/* A workspace of its own keeps cuBLAS's results the same while a second stream is busy. Setting the stream would undo
 * that, so it comes first. */
bool qn_cuda_open_libraries(qn_cuda *cuda) {
    enum { SCRATCH_PER_WORKSPACE = 16 };
    size_t bytes = cuda->scratch_bytes / SCRATCH_PER_WORKSPACE;
    cuda->blas_workspace = qn_cuda_take(cuda, bytes, cuda->stream);
    return blas_ok(cuda, cuda->blas_workspace ? cublasCreate(&cuda->blas) : CUBLAS_STATUS_ALLOC_FAILED) &&
           blas_ok(cuda, cublasSetStream(cuda->blas, cuda->stream)) &&
           blas_ok(cuda, cublasSetWorkspace(cuda->blas, cuda->blas_workspace, bytes));
}

void qn_cuda_close_libraries(qn_cuda *cuda) {
    if (cuda->solver) cusolverDnDestroy(cuda->solver);
    if (cuda->blas) cublasDestroy(cuda->blas);
    cuda->device.release(&cuda->device, cuda->blas_workspace);
}

static bool may_call(qn_cuda *cuda, size_t largest_size) {
    if (largest_size > INT_MAX)
        qn_cuda_fail(cuda, QUERN_EUNSUPPORTED, "GPU: a matrix with a side of %zu is too large; use fewer samples",
                     largest_size);
    return !qn_cuda_failed(cuda);
}

static cublasOperation_t operation_on(qn_operand x) { return x.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; }

void qn_cuda_multiply(qn_cuda *cuda, const qn_gemm *p) {
    /* bf16 would be faster only if the operands were stored so. */
    const cublasComputeType_t type = p->precision == QN_EXACT ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_32F_FAST_TF32;
    if (!p->m || !p->n || (!p->k && p->accumulate)) return;
    if (!may_call(cuda, p->m | p->n | p->k | p->a.stride | p->b.stride | p->c_stride | p->batch)) return;
    const qn_operand a = p->a, b = p->b;
    const float keep = p->accumulate ? 1 : 0;
    if (p->batch > 1)
        blas_ok(cuda, cublasGemmStridedBatchedEx(cuda->blas, operation_on(b), operation_on(a), (int)p->n, (int)p->m,
                                                 (int)p->k, &p->gain, b.data, CUDA_R_32F, (int)b.stride,
                                                 (long long)b.step, a.data, CUDA_R_32F, (int)a.stride,
                                                 (long long)a.step, &keep, p->c, CUDA_R_32F, (int)p->c_stride,
                                                 (long long)p->c_step, (int)p->batch, type, CUBLAS_GEMM_DEFAULT));
    else
        blas_ok(cuda, cublasGemmEx(cuda->blas, operation_on(b), operation_on(a), (int)p->n, (int)p->m, (int)p->k,
                                   &p->gain, b.data, CUDA_R_32F, (int)b.stride, a.data, CUDA_R_32F, (int)a.stride,
                                   &keep, p->c, CUDA_R_32F, (int)p->c_stride, type, CUBLAS_GEMM_DEFAULT));
}

void qn_cuda_solve(qn_cuda *cuda, float *b, size_t m, size_t n, qn_operand u, qn_side side) {
    bool on_left = side == QN_ON_LEFT;
    if (!may_call(cuda, m | n | u.stride)) return;
    blas_ok(cuda, cublasStrsm(cuda->blas, on_left ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER,
                              operation_on(u), on_left ? CUBLAS_DIAG_NON_UNIT : CUBLAS_DIAG_UNIT, (int)n, (int)m,
                              &(float){1}, u.data, (int)u.stride, b, (int)n));
}

/* Most runs factor nothing, so cuSOLVER starts when it is needed. */
static bool start_solver(qn_cuda *cuda) {
    if (!cuda->solver && !qn_cuda_failed(cuda) && solver_ok(cuda, cusolverDnCreate(&cuda->solver)))
        solver_ok(cuda, cusolverDnSetStream(cuda->solver, cuda->stream));
    return !qn_cuda_failed(cuda);
}

/* The 64-bit interface, since a Hessian may have more than 2^31 elements. */
void qn_cuda_factor(qn_cuda *cuda, float *square, size_t width, int *fault) {
    cusolverDnParams_t params;
    size_t device_bytes = 0, host_bytes = 0;
    int64_t n = (int64_t)width;
    if (!start_solver(cuda) || !solver_ok(cuda, cusolverDnCreateParams(&params))) return;
    solver_ok(cuda, cusolverDnXpotrf_bufferSize(cuda->solver, params, CUBLAS_FILL_MODE_LOWER, n, CUDA_R_32F, square, n,
                                                CUDA_R_32F, &device_bytes, &host_bytes));
    void *on_device = qn_cuda_scratch(cuda, device_bytes, 1), *on_host = qn_alloc_aligned(host_bytes, 1);
    if (!on_host) qn_cuda_fail_host_memory(cuda);
    if (!qn_cuda_failed(cuda))
        solver_ok(cuda, cusolverDnXpotrf(cuda->solver, params, CUBLAS_FILL_MODE_LOWER, n, CUDA_R_32F, square, n,
                                         CUDA_R_32F, on_device, device_bytes, on_host, host_bytes, fault));
    qn_cuda_ok(cuda, cudaStreamSynchronize(cuda->stream), "factoring"); /* it may still use the host's workspace */
    free(on_host);
    cusolverDnDestroyParams(params);
}

void qn_cuda_factor_each(qn_cuda *cuda, float *squares, size_t count, size_t width, int *faults) {
    if (!may_call(cuda, count | width) || !start_solver(cuda)) return;
    float **each = qn_calloc(count, sizeof *each);
    for (size_t i = 0; each && i < count; i++) each[i] = squares + i * width * width;
    float **sent = qn_cuda_sent(cuda, each, count, sizeof *each);
    if (!each) qn_cuda_fail_host_memory(cuda);
    if (!qn_cuda_failed(cuda))
        solver_ok(cuda, cusolverDnSpotrfBatched(cuda->solver, CUBLAS_FILL_MODE_LOWER, (int)width, sent, (int)width,
                                                faults, (int)count));
    free(each);
}
