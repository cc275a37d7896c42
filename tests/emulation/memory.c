/* The card's memory, which is one mapping that is closed to the host, and pinned memory. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "emulation.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

enum { ALIGNMENT = 256, GUARD = 256, GARBAGE = 0xFF, KIB = 1024 };

typedef struct block {
    char *start;
    size_t bytes;
    bool is_freed; /* its addresses are used again once the stream has got that far */
    struct block *next;
} block;

static struct emulated_pool {
    char *start;
    size_t length, touched; /* of the mapping */
    size_t used;
    block *blocks; /* in the order of their addresses */
} memory;

static block *pinned;

static size_t capacity(void) { return setting("EMULATED_GPU_KIB", (size_t)256 * KIB) * KIB; }
static size_t span_of(size_t bytes) { return qn_ceil_div(bytes + GUARD, ALIGNMENT) * ALIGNMENT; }

static block *block_around(block *list, uintptr_t start, size_t bytes) {
    for (block *b = list; b; b = b->next)
        if (start >= (uintptr_t)b->start && qn_add(start - (uintptr_t)b->start, bytes) <= b->bytes) return b;
    return NULL;
}

static bool is_in_buffer(uintptr_t start, size_t bytes) {
    const block *b = block_around(memory.blocks, start, bytes);
    return b && !b->is_freed;
}

bool is_on_device(const void *start, size_t bytes) { return is_in_buffer((uintptr_t)start, bytes); }

static bool is_in_mapping(uintptr_t address) { return address - (uintptr_t)memory.start < memory.length; }

bool is_stray_pointer(uintptr_t word) {
    if (is_in_mapping(word)) return !is_in_buffer(word, 0);
    if (word >> 45 == 0 || word >> 48) return false; /* a size, or a pair of narrower members */
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): this asks whether the host has anything there. */
    return !msync((void *)(word - word % (uintptr_t)getpagesize()), 1, MS_ASYNC);
}

void set_memory_accessible(bool accessible) {
    if (is_idle() || !memory.touched) return;
    REQUIRE(!mprotect(memory.start, memory.touched, accessible ? PROT_READ | PROT_WRITE : PROT_NONE),
            "mprotect failed");
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *card, int number) {
    REQUIRE(number == 0, "there is one card");
    /* With one processor, the threads of a grid each take several items, as they do for large jobs on a real card. */
    *card = (struct cudaDeviceProp){"emulated", capacity(), (int)setting("EMULATED_GPU_MAJOR", 9), 0, 1, 1};
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total) {
    enter();
    *total = capacity();
    *free_bytes = *total - memory.used;
    return leave();
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *out, const struct cudaMemPoolProps *properties) {
    REQUIRE(!memory.start, "one pool is emulated");
    REQUIRE(properties->allocType == cudaMemAllocationTypePinned &&
                properties->location.type == cudaMemLocationTypeDevice && properties->location.id == 0,
            "the pool must be on the card");
    size_t length = 4 * capacity() + ((size_t)1 << 30);
    char *start = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) return cudaErrorMemoryAllocation;
    memory = (struct emulated_pool){.start = start, .length = length};
    counts = (emulated_counts){0};
    *out = &memory;
    return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value) {
    REQUIRE(pool == &memory && attribute == cudaMemPoolAttrReleaseThreshold && value, "that cannot be set");
    return cudaSuccess;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr attribute, void *value) {
    REQUIRE(attribute != cudaMemPoolAttrReleaseThreshold, "that is not emulated");
    enter();
    *(uint64_t *)value = pool->used;
    return leave();
}

static void write_report(const char *path) {
    FILE *file = fopen(path, "w");
    REQUIRE(file, "the report cannot be written");
    fprintf(file,
            "{\"peak_bytes\": %zu, \"allocations\": %zu, \"calls\": %zu, \"waits\": %zu, \"uploaded\": %zu, "
            "\"uploaded_aside\": %zu, \"float32\": %zu, \"tf32\": %zu}\n",
            counts.peak_bytes, counts.allocations, counts.calls, counts.waits, counts.uploaded, counts.uploaded_aside,
            counts.products[0], counts.products[1]);
    fclose(file);
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
    REQUIRE(!pool->blocks, "a buffer was never released");
    const char *report = getenv("EMULATED_GPU_REPORT");
    if (report) write_report(report);
    if (!is_idle()) ASAN_UNPOISON_MEMORY_REGION(pool->start, pool->touched);
    munmap(pool->start, pool->length);
    *pool = (struct emulated_pool){0};
    return cudaSuccess;
}

static void begin_block(void *context) {
    const block *b = *(block **)context;
    ASAN_UNPOISON_MEMORY_REGION(b->start, span_of(b->bytes));
    memset(b->start, GARBAGE, span_of(b->bytes));
    ASAN_POISON_MEMORY_REGION(b->start + b->bytes, span_of(b->bytes) - b->bytes);
}

static void unlink_block(block **list, block *b) {
    while (*list != b) list = &(*list)->next;
    *list = b->next;
    free(b);
}

static void end_block(void *context) {
    block *b = *(block **)context;
    if (!is_idle()) {
        ASAN_UNPOISON_MEMORY_REGION(b->start, span_of(b->bytes));
        for (size_t i = b->bytes; i < span_of(b->bytes); i++)
            REQUIRE((uint8_t)b->start[i] == GARBAGE, "something was written beyond a buffer");
        memset(b->start, GARBAGE, b->bytes);
        ASAN_POISON_MEMORY_REGION(b->start, span_of(b->bytes));
    }
    unlink_block(&memory.blocks, b);
}

static block *place_block(size_t bytes) {
    char *start = memory.start;
    block **link = &memory.blocks, *b = malloc(sizeof *b);
    for (; *link && (size_t)((*link)->start - start) < span_of(bytes); link = &(*link)->next)
        start = (*link)->start + span_of((*link)->bytes);
    size_t end = (size_t)(start - memory.start) + span_of(bytes);
    REQUIRE(b && end <= memory.length, "the emulation is out of addresses");
    memory.touched = qn_max(memory.touched, end);
    *b = (block){start, bytes, false, *link};
    return *link = b;
}

cudaError_t cudaMallocFromPoolAsync(void **out, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
    REQUIRE(bytes, "this would give NULL");
    static size_t allocations;
    enter();
    bool is_refused = ++allocations - setting("EMULATED_GPU_REFUSES_AT", SIZE_MAX / 2) < 2 ||
                      qn_add(pool->used, bytes) > capacity() - setting("EMULATED_GPU_STOLEN_KIB", 0) * KIB;
    if (is_refused || has_failed()) {
        cudaError_t failure = leave();
        return failure ? failure : cudaErrorMemoryAllocation;
    }
    counts.allocations++;
    block *b = place_block(bytes);
    counts.peak_bytes = qn_max(counts.peak_bytes, pool->used += bytes);
    *out = b->start;
    queue_work(stream, begin_block, &b, sizeof b);
    return leave();
}

cudaError_t cudaFreeAsync(void *buffer, cudaStream_t stream) {
    enter();
    block *b = block_around(memory.blocks, (uintptr_t)buffer, 0);
    REQUIRE(b && b->start == buffer && !b->is_freed, "this is no buffer of the card");
    b->is_freed = true;
    memory.used -= b->bytes;
    queue_bookkeeping(stream, end_block, &b, sizeof b);
    return leave();
}

cudaError_t cudaMallocHost(void **out, size_t bytes) {
    block *b = malloc(sizeof *b);
    char *start = b ? malloc(bytes) : NULL;
    if (!start) {
        free(b);
        return cudaErrorMemoryAllocation;
    }
    enter();
    *b = (block){start, bytes, false, pinned};
    *out = (pinned = b)->start;
    return leave();
}

cudaError_t cudaFreeHost(void *buffer) {
    enter();
    block *b = block_around(pinned, (uintptr_t)buffer, 1);
    REQUIRE(b && b->start == buffer, "this is not pinned memory");
    free(b->start);
    unlink_block(&pinned, b);
    return leave();
}

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
    int value;
} transfer;

static void run_transfer(void *context) {
    const transfer *t = context;
    if (t->from)
        memcpy(t->to, t->from, t->bytes);
    else
        memset(t->to, t->value, t->bytes);
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
    enter();
    REQUIRE(is_on_device(to, bytes), "the target is not within a buffer of the card");
    queue_work(stream, run_transfer, &(transfer){to, NULL, bytes, value}, sizeof(transfer));
    return leave();
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream) {
    enter();
    if (kind == cudaMemcpyHostToDevice) {
        REQUIRE(block_around(pinned, (uintptr_t)from, bytes), "an upload from memory that is not pinned may stall");
        *(is_first_stream(stream) ? &counts.uploaded : &counts.uploaded_aside) += bytes;
    } else {
        REQUIRE(is_on_device(from, bytes), "the source is not within a buffer of the card");
    }
    if (kind == cudaMemcpyDeviceToHost) {
        REQUIRE(!is_in_mapping((uintptr_t)to), "the target is not the host's");
        memset(to, is_idle() ? 0 : GARBAGE, bytes);
    } else {
        REQUIRE(is_on_device(to, bytes), "the target is not within a buffer of the card");
    }
    REQUIRE((uintptr_t)to + bytes <= (uintptr_t)from || (uintptr_t)from + bytes <= (uintptr_t)to, "the two overlap");
    queue_work(stream, run_transfer, &(transfer){to, from, bytes, 0}, sizeof(transfer));
    return leave();
}
