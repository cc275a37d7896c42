/* Uploads go through pinned memory, so that the host need not wait for the GPU, and cross the bus as they are stored.
 */
#include "compute/cuda/backend.h"

cudaError_t qn_staging_open(qn_staging *staging, cudaStream_t stream, size_t piece_bytes) {
    *staging = (qn_staging){.stream = stream, .piece_bytes = piece_bytes};
    cudaError_t result = cudaMallocHost((void **)&staging->memory, QN_STAGING_PIECES * piece_bytes);
    for (size_t i = 0; result == cudaSuccess && i < QN_STAGING_PIECES; i++)
        result = cudaEventCreateWithFlags(&staging->drained[i], cudaEventDisableTiming);
    return result;
}

void qn_staging_close(qn_staging *staging) {
    for (size_t i = 0; i < QN_STAGING_PIECES; i++)
        if (staging->drained[i]) cudaEventDestroy(staging->drained[i]);
    if (staging->memory) cudaFreeHost(staging->memory);
}

/* For at most a piece. Its copying must be queued before the next call. */
static cudaError_t make_room(char **out, qn_staging *s, size_t bytes) {
    enum { CACHE_LINE = 64 };
    cudaError_t result = cudaSuccess;
    if (bytes > s->piece_bytes - s->used) {
        result = cudaEventRecord(s->drained[s->piece], s->stream);
        s->piece = (s->piece + 1) % QN_STAGING_PIECES;
        s->used = 0;
        if (result == cudaSuccess) result = cudaEventSynchronize(s->drained[s->piece]); /* at once if never recorded */
    }
    *out = s->memory + s->piece * s->piece_bytes + s->used;
    s->used += qn_ceil_div(bytes, CACHE_LINE) * CACHE_LINE;
    return result;
}

/* Reports the first failure in the feed's order. */
static void read_in_parallel(char *to, qn_feed from, size_t first, size_t count, int threads, qn_error *unread) {
    enum { SHARE = 16 * QN_FEED_STEP };
    size_t size = qn_dtype_size(from.dtype), failed_at = SIZE_MAX;
#pragma omp parallel for num_threads(threads) if (count > SHARE)
    for (size_t at = 0; at < count; at += SHARE) {
        qn_error own;
        if (!from.read(from.context, to + at * size, first + at, qn_min(SHARE, count - at), &own)) continue;
#pragma omp critical
        if (at < failed_at) {
            failed_at = at;
            *unread = own;
        }
    }
}

cudaError_t qn_staging_feed(qn_staging *staging, void *to, qn_feed from, size_t first, size_t count, int threads,
                            qn_error *unread) {
    size_t bytes = count * qn_dtype_size(from.dtype);
    char *pinned;
    unread->status = QUERN_OK;
    cudaError_t result = make_room(&pinned, staging, bytes);
    if (result == cudaSuccess) read_in_parallel(pinned, from, first, count, threads, unread);
    if (result != cudaSuccess || unread->status) return result;
    return cudaMemcpyAsync(to, pinned, bytes, cudaMemcpyHostToDevice, staging->stream);
}

void qn_cuda_widen(qn_cuda *cuda, float *to, const void *from, qn_dtype dtype, size_t count) {
    QN_LAUNCH(cuda, convert, count, to, from, QN_F32, dtype, count, 1);
}

/* Elements of a real dtype are widened, and others stay as they are. Fails only if the feed does. */
static qn_status send_feed(qn_cuda *cuda, char *to, qn_feed from, size_t count, qn_error *err) {
    size_t size = qn_dtype_size(from.dtype), piece = cuda->staging.piece_bytes / size;
    bool widens = from.dtype == QN_BF16 || from.dtype == QN_F16;
    void *narrow = widens ? qn_cuda_scratch(cuda, qn_min(piece, count), size) : NULL;
    for (size_t at = 0; at < count && !qn_cuda_failed(cuda); at += piece) {
        size_t n = qn_min(piece, count - at);
        qn_error unread;
        qn_cuda_ok(cuda,
                   qn_staging_feed(&cuda->staging, widens ? narrow : to + at * size, from, at, n, cuda->device.threads,
                                   &unread),
                   "an upload");
        if (unread.status) return (*err = unread).status;
        if (widens) qn_cuda_widen(cuda, (float *)to + at, narrow, from.dtype, n);
    }
    return QUERN_OK;
}

typedef struct {
    const char *bytes;
    size_t size;
} host_array;

static qn_status read_array(const void *context, void *to, size_t first, size_t count, qn_error *err) {
    const host_array *array = context;
    (void)err;
    memcpy(to, array->bytes + first * array->size, count * array->size);
    return QUERN_OK;
}

static void send_array(qn_cuda *cuda, void *to, const void *from, qn_dtype dtype, size_t count) {
    qn_error never;
    send_feed(cuda, to, (qn_feed){read_array, &(host_array){from, qn_dtype_size(dtype)}, dtype}, count, &never);
}

void *qn_cuda_sent(qn_cuda *cuda, const void *from, size_t count, size_t size) {
    void *copy = from ? qn_cuda_scratch(cuda, count, size) : NULL;
    if (copy) send_array(cuda, copy, from, QN_U8, count * size);
    return copy;
}

static void upload(qn_device *device, float *to, const void *from, qn_dtype dtype, size_t count) {
    send_array(qn_cuda_begin(device), to, from, dtype, count);
}

static qn_status upload_feed(qn_device *device, float *to, qn_feed from, size_t count, qn_error *err) {
    if (!to) return device->host->upload_feed(device->host, NULL, from, count, err);
    qn_cuda *cuda = qn_cuda_begin(device);
    qn_status rc = send_feed(cuda, (char *)to, from, count, err);
    return rc || !qn_cuda_failed(cuda) ? rc : qn_cuda_finish(cuda, err);
}

void qn_cuda_fetch(qn_cuda *cuda, void *to, const void *from, size_t bytes) {
    if (bytes && !qn_cuda_failed(cuda))
        qn_cuda_ok(cuda, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, cuda->stream), "a download");
}

void *qn_cuda_fetched(qn_cuda *cuda, const void *from, size_t count, size_t size, qn_error *err) {
    void *copy = qn_alloc_aligned(count, size);
    if (!copy) qn_cuda_fail_host_memory(cuda);
    qn_cuda_fetch(cuda, copy, from, count * size);
    if (!qn_cuda_finish(cuda, err)) return copy;
    free(copy);
    return NULL;
}

static qn_status finish(qn_device *device, qn_error *err) { return qn_cuda_finish(qn_cuda_of(device), err); }

static qn_status download_bytes(qn_device *device, void *to, const void *from, size_t bytes, qn_error *err) {
    qn_cuda *cuda = qn_cuda_begin(device);
    qn_cuda_fetch(cuda, to, from, bytes);
    return qn_cuda_finish(cuda, err);
}

static qn_status download(qn_device *device, void *to, qn_dtype dtype, const float *from, size_t count, qn_error *err) {
    if (dtype == QN_F32) return download_bytes(device, to, from, count * sizeof *from, err);
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t size = qn_dtype_size(dtype), piece = cuda->staging.piece_bytes / size;
    void *narrow = qn_cuda_scratch(cuda, qn_min(piece, count), size);
    for (size_t at = 0; at < count; at += piece) {
        size_t n = qn_min(piece, count - at);
        QN_LAUNCH(cuda, convert, n, narrow, from + at, dtype, QN_F32, n, 1);
        qn_cuda_fetch(cuda, (char *)to + at * size, narrow, n * size);
    }
    return qn_cuda_finish(cuda, err);
}

static void copy(qn_device *device, float *to, const float *from, size_t count) {
    qn_cuda *cuda = qn_cuda_of(device);
    if (count && to != from && !qn_cuda_failed(cuda))
        qn_cuda_ok(cuda, cudaMemcpyAsync(to, from, count * sizeof *to, cudaMemcpyDeviceToDevice, cuda->stream),
                   "a copy");
}

void qn_cuda_fill_transfers(qn_device *device) {
    device->finish = finish;
    device->upload = upload;
    device->upload_feed = upload_feed;
    device->download = download;
    device->download_bytes = download_bytes;
    device->copy = copy;
}
