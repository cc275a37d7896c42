/* A GPU for the CUDA module's own source, made of the CPU, and stricter than a card:
 *  - Work waits in its stream until the host waits for it, so that a missing wait shows.
 *  - Device memory can be touched only by that work. It starts as NaN, and has guards between buffers.
 *  - A call that breaks a documented rule, or hands over a host pointer, ends the process with a message.
 *
 * The environment sets it up:
 *  EMULATED_GPU_CARDS       how many the driver shows (1)
 *  EMULATED_GPU_MAJOR       its compute capability (9)
 *  EMULATED_GPU_KIB         its memory (256 MiB)
 *  EMULATED_GPU_STOLEN_KIB  of that, what is shown as free and cannot be had, as if another process had just taken it
 *  EMULATED_GPU_REFUSES_AT  the first of two allocations, counted from 1, that find no memory
 *  EMULATED_GPU_IDLE        if 1, no work is done and downloads are zeros, so that large models can be accounted for
 *  EMULATED_GPU_FAILS_AT    the launch, counted from 1, from which on the card reports a failure
 *  EMULATED_GPU_REPORT      a file that gets the counts below as JSON, when the pool is destroyed */
#ifndef TESTS_EMULATION_H
#define TESTS_EMULATION_H

#include <stdio.h>

#include "base/alloc.h"
#include "cuda_runtime_api.h"

typedef struct {
    size_t peak_bytes, allocations;
    size_t calls, waits;             /* work that was queued; the host's waits for a stream */
    size_t uploaded, uploaded_aside; /* bytes; the latter on another stream than that of the kernels */
    size_t products[2];              /* by cublasComputeType_t */
} emulated_counts;

extern emulated_counts counts;

static inline size_t setting(const char *name, size_t otherwise) {
    const char *value = getenv(name);
    return value ? strtoull(value, NULL, 10) : otherwise;
}

_Noreturn void broken_rule(const char *place, const char *rule);
#define REQUIRE(condition, rule) ((condition) ? (void)0 : broken_rule(__func__, rule))

/* Every call of the runtime holds one lock. `leave` gives the card's lasting failure, if it has one. */
void enter(void);
cudaError_t leave(void);
void fail_from_now_on(void);
bool has_failed(void);

/* Queues work with a copy of its context. Bookkeeping is done even on an idle card. */
typedef void work(void *context);
void queue_work(cudaStream_t stream, work *run, const void *context, size_t bytes);
void queue_bookkeeping(cudaStream_t stream, work *run, const void *context, size_t bytes);
bool is_idle(void);
bool is_first_stream(cudaStream_t stream);

void set_memory_accessible(bool accessible);
bool is_on_device(const void *start, size_t bytes); /* within one buffer that has not been freed */
/* Whether a word of a kernel's argument is an address that the kernel must not use. */
bool is_stray_pointer(uintptr_t word);

/* Runs `thread` for each thread of a grid. */
void run_grid(work *thread, void *context, unsigned blocks, unsigned block_threads);

#endif
