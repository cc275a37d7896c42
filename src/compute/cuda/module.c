/* Opening the GPU, queueing kernels, and failures. */
#include "compute/module.h"

#include <stdarg.h>
#include <stdio.h>

#include "compute/cuda/backend.h"

enum { OLDEST_MAJOR = 8, BLOCKS_PER_PROCESSOR = 16 };

void qn_cuda_fail(qn_cuda *cuda, qn_status status, const char *format, ...) {
    if (qn_cuda_failed(cuda)) return;
    va_list args;
    va_start(args, format);
    vsnprintf(cuda->failure.message, sizeof cuda->failure.message, format, args);
    va_end(args);
    cuda->failure.status = status;
}

void qn_cuda_fail_host_memory(qn_cuda *cuda) {
    qn_cuda_fail(cuda, QUERN_ENOMEM, "out of memory; free some, or use fewer or shorter samples");
}

bool qn_cuda_ok(qn_cuda *cuda, cudaError_t result, const char *what) {
    cuda->device.ran_out |= result == cudaErrorMemoryAllocation;
    if (result == cudaErrorMemoryAllocation)
        qn_cuda_fail(cuda, QUERN_ENOMEM, "GPU: out of memory for %s; free some, or use --device cpu", what);
    else if (result != cudaSuccess)
        qn_cuda_fail(cuda, QUERN_EIO, "GPU: %s failed (%s); use --device cpu", what, cudaGetErrorString(result));
    return !qn_cuda_failed(cuda);
}

qn_status qn_cuda_finish(qn_cuda *cuda, qn_error *err) {
    /* Even after a failure, a queued copy must not land in memory that its owner has freed. */
    if (qn_cuda_ok(cuda, cudaStreamSynchronize(cuda->stream), "queued work")) return QUERN_OK;
    *err = cuda->failure;
    return err->status;
}

void qn_cuda_launch(qn_cuda *cuda, const void *kernel, const char *name, size_t threads, const void *job) {
    if (!threads || qn_cuda_failed(cuda)) return;
    dim3 grid = {(unsigned)qn_min(qn_ceil_div(threads, QN_CUDA_BLOCK), cuda->most_blocks), 1, 1};
    void *arguments[] = {(void *)job};
    qn_cuda_ok(cuda, cudaLaunchKernel(kernel, grid, (dim3){QN_CUDA_BLOCK, 1, 1}, arguments, 0, cuda->stream), name);
}

size_t qn_team_for(size_t elements, size_t each) {
    size_t team = 1;
    while (team < QN_WARP && team * each < elements) team *= 2;
    return team;
}

static void set_precision(qn_device *device, qn_precision precision) { qn_cuda_of(device)->precision = precision; }

static size_t own_bytes(qn_device *device, qn_duties duties) {
    size_t pinned = qn_cuda_of(device)->staging.piece_bytes * QN_STAGING_PIECES * 2;
    return qn_add(device->host->own_bytes(device->host, (qn_duties){.widest_input = duties.widest_input}),
                  pinned + QN_GPU_LIBRARY_BYTES);
}

static bool all_finite(qn_device *device, const void *values, qn_dtype dtype, size_t count) {
    return device->host->all_finite(device->host, values, dtype, count);
}

static void free_cuda(qn_cuda *cuda) {
    if (cuda->stream) {
        qn_cuda_close_reader(cuda);
        cudaStreamSynchronize(cuda->stream);
        qn_cuda_close_libraries(cuda);
        qn_staging_close(&cuda->staging);
        qn_cuda_close_memory(cuda);
        cudaStreamDestroy(cuda->stream);
    }
    free(cuda->powers.values);
    free(cuda);
}

static void close_cuda(qn_device *device) {
    qn_device *host = device->host;
    free_cuda(qn_cuda_of(device));
    qn_device_close(host);
}

/* It is the first of those that CUDA_VISIBLE_DEVICES shows, which is every thread's default. */
static bool choose_card(qn_cuda *cuda) {
    struct cudaDeviceProp card;
    cudaError_t result = cudaGetDeviceProperties(&card, 0);
    if (result == cudaErrorInsufficientDriver)
        qn_cuda_fail(cuda, QUERN_EINPUT, "the NVIDIA driver is too old for the module's CUDA %d",
                     CUDART_VERSION / 1000);
    if (!qn_cuda_ok(cuda, result, "starting CUDA")) return false;
    if (card.major < OLDEST_MAJOR)
        qn_cuda_fail(cuda, QUERN_EINPUT, "%s has compute capability %d.%d, and quern needs %d.0", card.name, card.major,
                     card.minor, OLDEST_MAJOR);
    if (!card.memoryPoolsSupported) qn_cuda_fail(cuda, QUERN_EINPUT, "%s has no memory pools", card.name);
    cuda->most_blocks = (unsigned)card.multiProcessorCount * BLOCKS_PER_PROCESSOR;
    snprintf(cuda->description, sizeof cuda->description, "GPU, %s, %.3g GiB, CUDA %d.%d", card.name,
             (double)card.totalGlobalMem / (1 << 30), CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    return !qn_cuda_failed(cuda);
}

static void fill_table(qn_device *device) {
    device->close = close_cuda;
    device->own_bytes = own_bytes;
    device->set_precision = set_precision;
    device->all_finite = all_finite;
    qn_cuda_fill_memory(device);
    qn_cuda_fill_transfers(device);
    qn_cuda_fill_ahead(device);
    qn_cuda_fill_elementwise(device);
    qn_cuda_fill_forward(device);
    qn_cuda_fill_attention(device);
    qn_cuda_fill_statistics(device);
    qn_cuda_fill_ranges(device);
    qn_cuda_fill_hessians(device);
    qn_cuda_fill_packing(device);
}

static qn_status open_cuda(qn_device **out, qn_device *cpu, qn_error *err) {
    qn_cuda *cuda = qn_calloc(1, sizeof *cuda);
    if (!cuda) {
        *err = (qn_error){QUERN_ENOMEM, "out of memory"};
        return err->status;
    }
    cuda->device = (qn_device){.description = cuda->description, .host = cpu, .threads = cpu->threads};
    fill_table(&cuda->device);
    if (choose_card(cuda) &&
        qn_cuda_ok(cuda, cudaStreamCreateWithFlags(&cuda->stream, cudaStreamNonBlocking), "starting CUDA") &&
        qn_cuda_open_memory(cuda) && qn_cuda_open_libraries(cuda) &&
        qn_cuda_ok(cuda, qn_staging_open(&cuda->staging, cuda->stream, cuda->scratch_bytes / QN_SCRATCH_PER_PIECE),
                   "pinned buffers")) {
        *out = &cuda->device;
        return QUERN_OK;
    }
    *err = cuda->failure;
    free_cuda(cuda);
    return err->status;
}

__attribute__((visibility("default"))) extern const qn_gpu_module quern_cuda_module;
const qn_gpu_module quern_cuda_module = {QUERN_VERSION, sizeof(qn_device), open_cuda};
