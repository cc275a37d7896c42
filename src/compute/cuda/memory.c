/* Buffers come from a pool in the order of the stream, which needs no waiting. Operations work in a scratch that is
 * set aside at the start, so that it is `alloc` that finds memory short, where the caller can do with less. */
#include "compute/cuda/backend.h"

enum { ALIGNMENT = 256, MIB = 1 << 20 };
/* As shares of the card and of what is free, and at most. The margin is for the code and buffers that the libraries
 * load later. */
enum { SCRATCH_SHARE = 32, MOST_SCRATCH = 512 * MIB, MARGIN_SHARE = 16, MOST_MARGIN = 768 * MIB };

static size_t unused_bytes(qn_cuda *cuda) {
    uint64_t used = 0;
    qn_cuda_ok(cuda, cudaMemPoolGetAttribute(cuda->pool, cudaMemPoolAttrUsedMemCurrent, &used), "the memory pool");
    return cuda->limit - qn_min(used, cuda->limit);
}

void *qn_cuda_take(qn_cuda *cuda, size_t bytes, cudaStream_t stream) {
    void *buffer = NULL;
    if (bytes > unused_bytes(cuda)) return NULL;
    cudaError_t result = cudaMallocFromPoolAsync(&buffer, qn_max(bytes, 1), cuda->pool, stream);
    if (result == cudaErrorMemoryAllocation)
        cudaGetLastError(); /* or a library would take it for its own */
    else
        qn_cuda_ok(cuda, result, "an allocation");
    return result == cudaSuccess ? buffer : NULL;
}

/* What was read ahead gives way, and what was released is surely free once the stream is idle. */
static void *take_by_all_means(qn_cuda *cuda, size_t bytes) {
    void *buffer = qn_cuda_take(cuda, bytes, cuda->stream);
    if (buffer) return buffer;
    qn_cuda_drop_ahead(cuda);
    qn_cuda_ok(cuda, cudaStreamSynchronize(cuda->stream), "queued work");
    buffer = qn_cuda_take(cuda, bytes, cuda->stream);
    cuda->device.ran_out |= !buffer && !qn_cuda_failed(cuda);
    return buffer;
}

void qn_cuda_clear(qn_cuda *cuda, void *buffer, size_t bytes) {
    if (bytes && !qn_cuda_failed(cuda)) qn_cuda_ok(cuda, cudaMemsetAsync(buffer, 0, bytes, cuda->stream), "clearing");
}

static void *alloc(qn_device *device, size_t count, size_t size) {
    qn_cuda *cuda = qn_cuda_begin(device);
    void *buffer = take_by_all_means(cuda, qn_mul(count, size));
    if (buffer) qn_cuda_clear(cuda, buffer, count * size);
    return buffer;
}

static void release(qn_device *device, void *buffer) {
    qn_cuda *cuda = qn_cuda_of(device);
    if (buffer) qn_cuda_ok(cuda, cudaFreeAsync(buffer, cuda->stream), "freeing");
}

/* Another process may have taken some since the start. */
static size_t room(qn_device *device) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t free_bytes = 0, total = 0;
    uint64_t reserved = 0;
    qn_cuda_ok(cuda, cudaStreamSynchronize(cuda->stream), "queued work");
    qn_cuda_ok(cuda, cudaMemGetInfo(&free_bytes, &total), "asking for free memory");
    qn_cuda_ok(cuda, cudaMemPoolGetAttribute(cuda->pool, cudaMemPoolAttrReservedMemCurrent, &reserved),
               "the memory pool");
    cuda->limit = qn_min(cuda->limit, free_bytes + reserved);
    return unused_bytes(cuda) + qn_cuda_bytes_ahead(cuda);
}

qn_cuda *qn_cuda_begin(qn_device *device) {
    qn_cuda *cuda = qn_cuda_of(device);
    while (cuda->overflow_count) release(device, cuda->overflows[--cuda->overflow_count]);
    cuda->scratch_used = 0;
    return cuda;
}

void *qn_cuda_scratch(qn_cuda *cuda, size_t count, size_t size) {
    size_t bytes = qn_mul(qn_ceil_div(qn_mul(count, size), ALIGNMENT), ALIGNMENT), at = cuda->scratch_used;
    if (qn_cuda_failed(cuda)) return NULL;
    if (bytes < cuda->scratch_bytes - at) {
        cuda->scratch_used += bytes;
        return cuda->scratch + at;
    }
    void *buffer = cuda->overflow_count < QN_MOST_OVERFLOWS ? take_by_all_means(cuda, bytes) : NULL;
    if (buffer) return cuda->overflows[cuda->overflow_count++] = buffer;
    qn_cuda_ok(cuda, cudaErrorMemoryAllocation, "an operation's scratch");
    return NULL;
}

void *qn_cuda_zeros(qn_cuda *cuda, size_t count, size_t size) {
    void *buffer = qn_cuda_scratch(cuda, count, size);
    qn_cuda_clear(cuda, buffer, count * size);
    return buffer;
}

static size_t allowed_bytes(qn_cuda *cuda) {
    const char *named = getenv("QUERN_CUDA_MIB");
    if (!named || !*named) return SIZE_MAX;
    size_t mebibytes = named[strspn(named, "0123456789")] ? 0 : strtoull(named, NULL, 10);
    if (!mebibytes) qn_cuda_fail(cuda, QUERN_EINPUT, "QUERN_CUDA_MIB is not a whole number above zero");
    return qn_mul(mebibytes, MIB);
}

/* Its size decides how work is divided, and so the order of sums. It follows what is free only on a crowded card. */
static size_t scratch_size(size_t free_bytes, size_t total) {
    enum { STEP = sizeof(float) * QN_FEED_STEP * QN_SCRATCH_PER_PIECE };
    size_t bytes = qn_min(total / SCRATCH_SHARE, MOST_SCRATCH);
    while (bytes > 2 * free_bytes / SCRATCH_SHARE) bytes /= 2;
    return qn_max(bytes / STEP, 1) * STEP;
}

bool qn_cuda_open_memory(qn_cuda *cuda) {
    size_t free_bytes = 0, total = 0, allowed = allowed_bytes(cuda);
    struct cudaMemPoolProps properties = {.allocType = cudaMemAllocationTypePinned,
                                          .location = {.type = cudaMemLocationTypeDevice, .id = 0}};
    if (!qn_cuda_ok(cuda, cudaMemGetInfo(&free_bytes, &total), "asking for free memory") ||
        !qn_cuda_ok(cuda, cudaMemPoolCreate(&cuda->pool, &properties), "the memory pool"))
        return false;
    free_bytes = qn_min(free_bytes, allowed);
    cuda->limit = free_bytes - qn_min(free_bytes / MARGIN_SHARE, MOST_MARGIN);
    cuda->scratch_bytes = scratch_size(free_bytes, qn_min(total, allowed));
    /* By default the pool would hand all that is unused back to the driver whenever the host waits. */
    qn_cuda_ok(cuda, cudaMemPoolSetAttribute(cuda->pool, cudaMemPoolAttrReleaseThreshold, &(uint64_t){cuda->limit}),
               "the memory pool");
    cuda->scratch = qn_cuda_take(cuda, cuda->scratch_bytes, cuda->stream);
    return qn_cuda_ok(cuda, cuda->scratch ? cudaSuccess : cudaErrorMemoryAllocation, "the scratch");
}

void qn_cuda_close_memory(qn_cuda *cuda) {
    if (!cuda->pool) return;
    qn_cuda_begin(&cuda->device);
    release(&cuda->device, cuda->scratch);
    cudaStreamSynchronize(cuda->stream);
    cudaMemPoolDestroy(cuda->pool);
}

void qn_cuda_fill_memory(qn_device *device) {
    device->alloc = alloc;
    device->release = release;
    device->room = room;
}
