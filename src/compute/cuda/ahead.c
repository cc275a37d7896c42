/* Reading ahead. A thread reads the feeds in the order in which they were named, and copies them as they are stored on
 * a stream of its own. If anything goes wrong with one it is dropped, and the usual upload finds the fault again. */
#include <pthread.h>

#include "compute/cuda/backend.h"

typedef enum { WAITING, READING, ARRIVED, FAILED } progress;

/* The calling thread alone adds and removes these. The reader only moves their progress on. */
typedef struct request {
    qn_feed feed;
    size_t count, bytes;
    QN_DEV char *buffer;
    progress progress;
    struct request *next;
} request;

struct qn_reader {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    request *first;
    bool ends;
    cudaStream_t stream;
    qn_staging staging;
    int threads;
};

static bool deliver(qn_reader *reader, const request *r) {
    size_t size = qn_dtype_size(r->feed.dtype), piece = reader->staging.piece_bytes / size;
    qn_error unread = {QUERN_OK, ""};
    cudaError_t result = cudaSuccess;
    for (size_t at = 0; result == cudaSuccess && !unread.status && at < r->count; at += piece)
        result = qn_staging_feed(&reader->staging, r->buffer + at * size, r->feed, at, qn_min(piece, r->count - at),
                                 reader->threads, &unread);
    return cudaStreamSynchronize(reader->stream) == cudaSuccess && result == cudaSuccess && !unread.status;
}

static void *serve(void *context) {
    qn_reader *reader = context;
    pthread_mutex_lock(&reader->lock);
    while (!reader->ends) {
        request *r = reader->first;
        while (r && r->progress != WAITING) r = r->next;
        if (!r) {
            pthread_cond_wait(&reader->changed, &reader->lock);
            continue;
        }
        r->progress = READING;
        pthread_mutex_unlock(&reader->lock);
        bool arrived = deliver(reader, r);
        pthread_mutex_lock(&reader->lock);
        r->progress = arrived ? ARRIVED : FAILED;
        pthread_cond_broadcast(&reader->changed);
    }
    pthread_mutex_unlock(&reader->lock);
    return NULL;
}

static void free_reader(qn_reader *reader) {
    qn_staging_close(&reader->staging);
    if (reader->stream) cudaStreamDestroy(reader->stream);
    free(reader);
}

static qn_reader *start_reader(const qn_cuda *cuda) {
    enum { MOST_THREADS = 8 }; /* which keep up with the bus */
    qn_reader *reader = qn_calloc(1, sizeof *reader);
    if (!reader) return NULL;
    *reader = (qn_reader){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .threads = (int)qn_min(qn_ceil_div((size_t)cuda->device.threads, 2), MOST_THREADS)};
    if (cudaStreamCreateWithFlags(&reader->stream, cudaStreamNonBlocking) == cudaSuccess &&
        qn_staging_open(&reader->staging, reader->stream, cuda->staging.piece_bytes) == cudaSuccess &&
        !pthread_create(&reader->thread, NULL, serve, reader))
        return reader;
    free_reader(reader);
    cudaGetLastError();
    return NULL;
}

static void read_ahead(qn_device *device, qn_feed from, size_t count) {
    qn_cuda *cuda = qn_cuda_of(device);
    if (qn_cuda_failed(cuda) || (!cuda->reader && !(cuda->reader = start_reader(cuda)))) return;
    qn_reader *reader = cuda->reader;
    size_t bytes = qn_mul(count, qn_dtype_size(from.dtype));
    request *r = qn_calloc(1, sizeof *r), **last = &reader->first;
    if (r) *r = (request){from, count, bytes, qn_cuda_take(cuda, bytes, reader->stream), WAITING, NULL};
    if (!r || !r->buffer) {
        free(r);
        return;
    }
    pthread_mutex_lock(&reader->lock);
    while (*last) last = &(*last)->next;
    *last = r;
    pthread_cond_broadcast(&reader->changed);
    pthread_mutex_unlock(&reader->lock);
}

/* Removes the request, once the reader has finished with it or will never start on it. */
static bool settle(qn_cuda *cuda, request **link, float *to) {
    qn_reader *reader = cuda->reader;
    request *r = *link;
    pthread_mutex_lock(&reader->lock);
    while (r->progress == READING || (to && r->progress == WAITING)) pthread_cond_wait(&reader->changed, &reader->lock);
    *link = r->next;
    pthread_mutex_unlock(&reader->lock);
    bool is_used = to && r->progress == ARRIVED;
    if (is_used) qn_cuda_widen(cuda, to, r->buffer, r->feed.dtype, r->count);
    qn_cuda_ok(cuda, cudaFreeAsync(r->buffer, is_used ? cuda->stream : reader->stream), "freeing");
    free(r);
    return is_used;
}

static bool take_ahead(qn_device *device, float *to, const void *context) {
    qn_cuda *cuda = qn_cuda_of(device);
    if (!cuda->reader) return false;
    request **link = &cuda->reader->first;
    while (*link && (*link)->feed.context != context) link = &(*link)->next;
    return *link && settle(cuda, link, to);
}

void qn_cuda_drop_ahead(qn_cuda *cuda) {
    if (!cuda->reader) return;
    /* From the last, or the reader would start on each just before its turn. */
    while (cuda->reader->first) {
        request **last = &cuda->reader->first;
        while ((*last)->next) last = &(*last)->next;
        settle(cuda, last, NULL);
    }
    qn_cuda_ok(cuda, cudaStreamSynchronize(cuda->reader->stream), "reading ahead");
}

size_t qn_cuda_bytes_ahead(const qn_cuda *cuda) {
    size_t bytes = 0;
    for (const request *r = cuda->reader ? cuda->reader->first : NULL; r; r = r->next) bytes += r->bytes;
    return bytes;
}

void qn_cuda_close_reader(qn_cuda *cuda) {
    qn_reader *reader = cuda->reader;
    if (!reader) return;
    qn_cuda_drop_ahead(cuda);
    pthread_mutex_lock(&reader->lock);
    reader->ends = true;
    pthread_cond_broadcast(&reader->changed);
    pthread_mutex_unlock(&reader->lock);
    pthread_join(reader->thread, NULL);
    free_reader(reader);
    cuda->reader = NULL;
}

void qn_cuda_fill_ahead(qn_device *device) {
    device->read_ahead = read_ahead;
    device->take_ahead = take_ahead;
}
