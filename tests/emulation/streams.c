/* Streams, which do their work as late as they may, and events. */
#include <pthread.h>
#include <string.h>

#include "emulation.h"

enum { LONGEST_QUEUE = 1024 };

typedef struct task {
    work *run;
    struct task *next;
    max_align_t context[];
} task;

struct emulated_stream {
    task *first, *last;
    size_t queued, done;
};

struct emulated_event {
    cudaStream_t stream; /* NULL until it is recorded */
    size_t after;
};

emulated_counts counts;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cudaStream_t first_stream;
static cudaError_t lasting_failure;
static bool idle;

void broken_rule(const char *place, const char *rule) {
    fprintf(stderr, "emulated GPU: %s: %s\n", place, rule);
    abort();
}

void enter(void) { pthread_mutex_lock(&lock); }

cudaError_t leave(void) {
    cudaError_t result = lasting_failure;
    pthread_mutex_unlock(&lock);
    return result;
}

void fail_from_now_on(void) { lasting_failure = cudaErrorLaunchFailure; }
bool has_failed(void) { return lasting_failure != cudaSuccess; }
bool is_idle(void) { return idle; }
bool is_first_stream(cudaStream_t stream) { return stream == first_stream; }

const char *cudaGetErrorString(cudaError_t error) { return error == cudaSuccess ? "no error" : "emulated failure"; }

cudaError_t cudaGetLastError(void) {
    enter();
    return leave();
}

static void work_up_to(cudaStream_t stream, size_t count) {
    if (stream->done >= count) return;
    set_memory_accessible(true);
    for (; stream->done < count; stream->done++) {
        task *t = stream->first;
        stream->first = t->next;
        t->run(t->context);
        free(t);
    }
    set_memory_accessible(false);
}

void queue_bookkeeping(cudaStream_t stream, work *run, const void *context, size_t bytes) {
    REQUIRE(stream, "the default stream does not wait for the module's");
    task *t = malloc(sizeof *t + bytes);
    REQUIRE(t, "the host is out of memory");
    *t = (task){.run = run};
    memcpy(t->context, context, bytes);
    *(stream->first ? &stream->last->next : &stream->first) = t;
    stream->last = t;
    if (++stream->queued - stream->done > LONGEST_QUEUE) work_up_to(stream, stream->queued - LONGEST_QUEUE / 2);
}

void queue_work(cudaStream_t stream, work *run, const void *context, size_t bytes) {
    counts.calls++;
    if (!idle && !lasting_failure) queue_bookkeeping(stream, run, context, bytes);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *out, unsigned flags) {
    REQUIRE(flags == cudaStreamNonBlocking, "only such streams are emulated");
    if (!(*out = calloc(1, sizeof **out))) return cudaErrorMemoryAllocation;
    enter();
    if (!first_stream) {
        first_stream = *out;
        idle = setting("EMULATED_GPU_IDLE", 0);
    }
    return leave();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    enter();
    counts.waits++;
    work_up_to(stream, stream->queued);
    return leave();
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    enter();
    work_up_to(stream, stream->queued);
    if (stream == first_stream) first_stream = NULL, lasting_failure = cudaSuccess;
    free(stream);
    return leave();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *out, unsigned flags) {
    REQUIRE(flags == cudaEventDisableTiming, "only such events are emulated");
    return (*out = calloc(1, sizeof **out)) ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    enter();
    *event = (struct emulated_event){stream, stream->queued};
    return leave();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    enter();
    if (event->stream) work_up_to(event->stream, event->after);
    return leave();
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}
