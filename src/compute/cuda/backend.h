/* The CUDA back end: what its files share. The host's side is C, which queues kernels and library calls on one stream
 * and waits only where it hands results over. After a failure nothing more is queued. */
#ifndef QN_COMPUTE_CUDA_BACKEND_H
#define QN_COMPUTE_CUDA_BACKEND_H

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include "compute/cuda/kernels/jobs.h"

enum { QN_STAGING_PIECES = 4, QN_SCRATCH_PER_PIECE = 32, QN_MOST_OVERFLOWS = 32 };

/* Pinned memory through which uploads go. A piece is filled again once its copies have finished. */
typedef struct {
    cudaStream_t stream;
    char *memory;
    size_t piece_bytes, piece, used;
    cudaEvent_t drained[QN_STAGING_PIECES];
} qn_staging;

typedef struct qn_reader qn_reader;

typedef struct {
    qn_device device; /* first, so that a pointer to it is one to the whole */
    unsigned most_blocks;
    cudaStream_t stream;
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    qn_precision precision;
    qn_staging staging;
    qn_reader *reader; /* reads ahead; NULL until that is asked for */

    cudaMemPool_t pool;
    size_t limit; /* of the pool; the rest of the card is left to the libraries */
    QN_DEV char *scratch, *blas_workspace;
    size_t scratch_bytes, scratch_used;
    QN_DEV void *overflows[QN_MOST_OVERFLOWS]; /* what this operation needed beyond the scratch */
    size_t overflow_count;

    qn_power_table powers;
    qn_error failure; /* the first */
    char description[400];
} qn_cuda;

static inline qn_cuda *qn_cuda_of(qn_device *device) { return (qn_cuda *)device; }
static inline bool qn_cuda_failed(const qn_cuda *cuda) { return cuda->failure.status != QUERN_OK; }

/* Failures */
void qn_cuda_fail(qn_cuda *cuda, qn_status status, const char *format, ...) QN_PRINTF(3);
void qn_cuda_fail_host_memory(qn_cuda *cuda);
bool qn_cuda_ok(qn_cuda *cuda, cudaError_t result, const char *what); /* false after any failure so far */
/* Waits for all that is queued. */
qn_status qn_cuda_finish(qn_cuda *cuda, qn_error *err);

/* Memory */
bool qn_cuda_open_memory(qn_cuda *cuda);
void qn_cuda_close_memory(qn_cuda *cuda);
/* From the pool, for use on `stream`, and not cleared. NULL if that would pass the limit. */
QN_DEV void *qn_cuda_take(qn_cuda *cuda, size_t bytes, cudaStream_t stream);
/* Starts an operation, which may use the scratch anew. */
qn_cuda *qn_cuda_begin(qn_device *device);
/* Memory until the next operation, not cleared. NULL only after a failure. */
QN_DEV void *qn_cuda_scratch(qn_cuda *cuda, size_t count, size_t size);
QN_DEV void *qn_cuda_zeros(qn_cuda *cuda, size_t count, size_t size);
void qn_cuda_clear(qn_cuda *cuda, QN_DEV void *buffer, size_t bytes);

/* Transfers */
cudaError_t qn_staging_open(qn_staging *staging, cudaStream_t stream, size_t piece_bytes);
void qn_staging_close(qn_staging *staging);
/* Queues the copying of `count` elements from `first`, at most a piece, as they are stored. */
cudaError_t qn_staging_feed(qn_staging *staging, QN_DEV void *to, qn_feed from, size_t first, size_t count, int threads,
                            qn_error *unread);
/* A copy of host memory in the scratch. NULL gives NULL. */
QN_DEV void *qn_cuda_sent(qn_cuda *cuda, const void *from, size_t count, size_t size);
/* The bytes are there once qn_cuda_finish has returned. */
void qn_cuda_fetch(qn_cuda *cuda, void *to, const QN_DEV void *from, size_t bytes);
/* Waits for a copy of an array, which the caller frees. NULL after a failure. */
void *qn_cuda_fetched(qn_cuda *cuda, const QN_DEV void *from, size_t count, size_t size, qn_error *err);
void qn_cuda_widen(qn_cuda *cuda, QN_DEV float *to, const QN_DEV void *from, qn_dtype dtype, size_t count);
/* Gives up all that was read ahead. */
void qn_cuda_drop_ahead(qn_cuda *cuda);
void qn_cuda_close_reader(qn_cuda *cuda);
size_t qn_cuda_bytes_ahead(const qn_cuda *cuda);

/* Kernels */
void qn_cuda_launch(qn_cuda *cuda, const void *kernel, const char *name, size_t threads, const void *job);
/* `threads` are as many as could work at once. The arguments after that initialize the job. */
#define QN_LAUNCH(cuda, name, threads, ...)                                                                            \
    qn_cuda_launch(cuda, (const void *)qn_##name, #name, threads, &(qn_##name##_job){__VA_ARGS__})
#define QN_LAUNCH_JOB(cuda, name, threads, job)                                                                        \
    qn_cuda_launch(cuda, (const void *)qn_##name, #name, threads, (const qn_##name##_job[]){job})
/* The smallest team in which no thread has more than `each` of so many elements, or else a warp. */
enum { QN_PER_THREAD = 8 }; /* the usual `each` */
size_t qn_team_for(size_t elements, size_t each);

/* The libraries, for matrices that are row-major */
typedef struct {
    const QN_DEV float *data;
    size_t stride;
    bool transposed;
    size_t step; /* to the next of a batch */
} qn_operand;

/* c[m, n] = gain * a[m, k] b[k, n], plus c itself if `accumulate`. */
typedef struct {
    QN_DEV float *c;
    size_t c_stride;
    qn_operand a, b;
    size_t m, n, k;
    float gain;
    bool accumulate;
    qn_precision precision;
    size_t batch, c_step; /* zero counts as one product */
} qn_gemm;

bool qn_cuda_open_libraries(qn_cuda *cuda);
void qn_cuda_close_libraries(qn_cuda *cuda);
void qn_cuda_multiply(qn_cuda *cuda, const qn_gemm *product);
/* Replaces b[m, n] by the x for which it is u x (on the left) or x u. Only u's upper triangle is read. */
typedef enum { QN_ON_LEFT, QN_ON_RIGHT_WITH_ONES } qn_side; /* the latter takes u's diagonal for ones */
void qn_cuda_solve(qn_cuda *cuda, QN_DEV float *b, size_t m, size_t n, qn_operand u, qn_side side);
/* These put the R for which a dense square is R' R in its upper triangle, and may spoil the rest. A fault that is not
 * zero says that there is none. */
void qn_cuda_factor(qn_cuda *cuda, QN_DEV float *square, size_t width, QN_DEV int *fault);
void qn_cuda_factor_each(qn_cuda *cuda, QN_DEV float *squares, size_t count, size_t width, QN_DEV int *faults);

/* Steps that several operations have. What they return is in the scratch. */
qn_ranges qn_cuda_find_ranges(qn_cuda *cuda, const QN_DEV float *x, size_t rows, size_t cols, const qn_coding *coding,
                              bool sizes_only);
/* Gives the matrix the grids of these ranges in host memory, or without any those of its own. */
void qn_cuda_fit(qn_cuda *cuda, qn_gridded *matrix, qn_ranges given);
qn_grids qn_cuda_new_grids(qn_cuda *cuda, size_t count);
/* Adds to row i of `sums`, in host memory, the ith `height` rows of from[rows, cols]. */
qn_status qn_cuda_add_rows(qn_cuda *cuda, double *sums, const QN_DEV double *from, size_t rows, size_t cols,
                           size_t height, qn_error *err);
/* A copy whose lists are on the device too. */
qn_curvature qn_cuda_sent_curvature(qn_cuda *cuda, const qn_curvature *curvature);
/* Replaces matrix->x by points of its grids, which it chooses if there are stretches. Returns the rows' costs. */
QN_DEV float *qn_cuda_feed_back(qn_cuda *cuda, qn_gridded *matrix, const qn_feedback *feedback);

void qn_cuda_fill_memory(qn_device *device);
void qn_cuda_fill_transfers(qn_device *device);
void qn_cuda_fill_ahead(qn_device *device);
void qn_cuda_fill_elementwise(qn_device *device);
void qn_cuda_fill_forward(qn_device *device);
void qn_cuda_fill_attention(qn_device *device);
void qn_cuda_fill_statistics(qn_device *device);
void qn_cuda_fill_ranges(qn_device *device);
void qn_cuda_fill_hessians(qn_device *device);
void qn_cuda_fill_packing(qn_device *device);

#endif
