/* The threads of a grid, one warp after another. Each lane has a stack of its own, and runs until it ends or shuffles.
 * Every other grid runs backwards, so that no kernel can rely on an order.
 *
 * The compiler's own jumps switch between the stacks, since swapcontext would make a system call each time. */
#include <sys/mman.h>
#include <ucontext.h>

#include "cuda_runtime.h"
#include "emulation.h"

enum { WARP = 32, STACK_BYTES = 1 << 17 };

/* GCC would otherwise keep values in the registers that it sees such a function leave alone. */
#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

typedef void *place[5];

typedef struct {
    place resume;
    bool is_running;
    unsigned shuffles, mask;
    uint64_t offers[2]; /* a lane may be one shuffle ahead of another */
} lane;

dim3 threadIdx, blockIdx, blockDim, gridDim;

static lane lanes[WARP];
static place scheduler;
static work *thread_work;
static void *thread_context;

static OPAQUE void jump_to(place there) { __builtin_longjmp(there, 1); }

static OPAQUE void switch_to(place here, place there) {
    if (!__builtin_setjmp(here)) jump_to(there);
}

static void switch_to_lane(place here, unsigned index) {
    threadIdx.x = threadIdx.x / WARP * WARP + index;
    switch_to(here, lanes[index].resume);
}

static void serve_as_lane(void) {
    lane *self = &lanes[threadIdx.x % WARP];
    for (;;) {
        switch_to(self->resume, scheduler);
        thread_work(thread_context);
        self->is_running = false;
    }
}

static OPAQUE void start_lane(const ucontext_t *context) {
    if (!__builtin_setjmp(scheduler)) setcontext(context);
}

static void make_lanes(void) {
    static ucontext_t context;
    char *stacks = mmap(NULL, (size_t)WARP * STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (threadIdx.x = 0; threadIdx.x < WARP; threadIdx.x++) {
        REQUIRE(stacks != MAP_FAILED && !getcontext(&context), "there is no stack for a lane");
        /* Stacks whose tops are a power of two apart would share their cache lines. */
        context.uc_stack =
            (stack_t){.ss_sp = stacks + (size_t)threadIdx.x * STACK_BYTES, .ss_size = STACK_BYTES - 320 * threadIdx.x};
        makecontext(&context, serve_as_lane, 0);
        start_lane(&context);
    }
}

/* The turn goes round the lanes of the mask, so when it comes back each has made its offer. */
uint64_t emulated_shuffle(uint64_t offer, unsigned mask, unsigned source) {
    unsigned own = threadIdx.x % WARP, later = mask & ~1u << own;
    REQUIRE(source < WARP && mask >> own & 1 && mask >> source & 1, "the mask lacks the lane or its source");
    lane *self = &lanes[own];
    const lane *other = &lanes[source];
    unsigned turn = self->shuffles++, next = (unsigned)__builtin_ctz(later ? later : mask);
    self->mask = mask;
    self->offers[turn % 2] = offer;
    REQUIRE(lanes[next].is_running, "a lane of the mask has ended");
    if (next != own) switch_to_lane(self->resume, next);
    REQUIRE(other->mask == mask && other->shuffles - self->shuffles < 2, "the source is not in the same shuffle");
    return other->offers[turn % 2];
}

/* When a lane ends, the next one of its team is due to go on. */
static void run_warp(bool backwards) {
    for (unsigned i = 0; i < WARP; i++) lanes[i].is_running = true, lanes[i].shuffles = lanes[i].mask = 0;
    for (unsigned i = 0; i < WARP; i++) {
        for (unsigned next = backwards ? WARP - 1 - i : i; lanes[next].is_running;) {
            switch_to_lane(scheduler, next);
            unsigned ended = threadIdx.x % WARP, mask = lanes[ended].mask, later = mask & ~1u << ended;
            next = mask ? (unsigned)__builtin_ctz(later ? later : mask) : ended;
        }
    }
}

void run_grid(work *thread, void *context, unsigned blocks, unsigned block_threads) {
    static bool backwards;
    if (!thread_work) make_lanes();
    thread_work = thread;
    thread_context = context;
    gridDim.x = blocks;
    blockDim.x = block_threads;
    backwards = !backwards;
    size_t per_block = block_threads / WARP, warps = blocks * per_block;
    for (size_t i = 0; i < warps; i++) {
        size_t warp = backwards ? warps - 1 - i : i;
        blockIdx.x = (unsigned)(warp / per_block);
        threadIdx.x = (unsigned)(warp % per_block * WARP);
        run_warp(backwards);
    }
}
