/* The CPU's buffers. The heap may keep tens of MiB that were freed, which no budget could count, so large buffers go
 * back to the system at once. The last one waits for a request of its size, as bands of weights follow each other. */
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compute/cpu/cpu.h"

enum { LARGE = 1 << 19, LARGEST_SPARE = 8 << 20 };

static void give_back(char *buffer) {
    size_t bytes = malloc_usable_size(buffer), page = (size_t)getpagesize(), skipped = -(uintptr_t)buffer % page;
    if (bytes >= LARGE) madvise(buffer + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
    free(buffer);
}

bool qn_cpu_reserve(qn_cpu *cpu, size_t floats) {
    enum { PAGE = 4096 };
    size_t stride = qn_mul(qn_ceil_div(qn_mul(floats, sizeof(float)), PAGE), PAGE);
    if (stride > cpu->scratch_stride && !cpu->out_of_memory) {
        give_back(cpu->scratch);
        cpu->scratch = qn_alloc_aligned((size_t)cpu->device.threads, stride);
        cpu->scratch_stride = stride;
        cpu->out_of_memory = !cpu->scratch;
    }
    return !cpu->out_of_memory;
}

/* Each thread has a stack and a scratch. BLAS copies blocks of both matrices of a product, and the threads share one of
 * those out. */
static size_t own_bytes(qn_device *device, qn_duties duties) {
    enum { STACK = 128 << 10, BLAS_EACH = 1280 << 10, BLAS_SHARED = 4 << 20, BLAS_PER_LINE = 2048 };
    const qn_cpu *cpu = qn_cpu_of(device);
    size_t lines =
        duties.fed_weights ? duties.widest_input : qn_min(qn_cpu_blas_edges(cpu, duties), duties.widest_input);
    size_t blocks = qn_mul(lines, BLAS_PER_LINE);
    size_t forward = qn_max(qn_cpu_linear_floats(cpu, duties), qn_attention_scratch(duties.widest_head));
    size_t floats = qn_max(qn_max(qn_cpu_packing_floats(cpu, duties), QN_CPU_FEED_PIECE), duties.batch ? forward : 0);
    size_t each = qn_add(qn_mul(floats, sizeof(float)), STACK + qn_min(blocks, BLAS_EACH));
    return qn_add(qn_mul(each, (size_t)cpu->device.threads), qn_min(blocks, BLAS_SHARED));
}

static char *take_spare(qn_cpu *cpu, size_t bytes) {
    char *spare = cpu->spare;
    size_t size = malloc_usable_size(spare);
    cpu->spare = NULL;
    if (bytes <= size && bytes >= size - size / 4) return spare;
    give_back(spare);
    return NULL;
}

static void *alloc(qn_device *device, size_t count, size_t size) {
    qn_cpu *cpu = qn_cpu_of(device);
    size_t bytes = qn_mul(count, size), piece = (size_t)64 * QN_CPU_GRAIN;
    char *buffer = bytes >= LARGE ? take_spare(cpu, bytes) : NULL;
    if (!buffer && !(buffer = qn_alloc_aligned(count, size))) return NULL;
        /* Most of the cost is page faults, which threads take in parallel. */
#pragma omp parallel for num_threads(qn_cpu_team(cpu, bytes / sizeof(float)))
    for (size_t at = 0; at < bytes; at += piece) memset(buffer + at, 0, qn_min(piece, bytes - at));
    return buffer;
}

/* A sanitizer must see each buffer's true size and life. */
static void release(qn_device *device, void *buffer) {
    qn_cpu *cpu = qn_cpu_of(device);
    size_t bytes = malloc_usable_size(buffer);
    bool waits = bytes >= LARGE && bytes <= LARGEST_SPARE && !QN_SANITIZED;
    give_back(waits ? cpu->spare : buffer);
    if (waits) cpu->spare = buffer;
}

static size_t room(qn_device *device) {
    (void)device;
    return SIZE_MAX;
}

void qn_cpu_fill_memory(qn_device *device) {
    device->own_bytes = own_bytes;
    device->alloc = alloc;
    device->release = release;
    device->room = room;
}
