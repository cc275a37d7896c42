/* The module's kernels, compiled as C, and their launches. */
#include "compute/cuda/kernels/all.h"
#include "emulation.h"

enum { LARGEST_JOB = 4096 }; /* what every card takes as a kernel's arguments */

/* Padding may hold what looks like an address, so a compiler that cannot clear it leaves those unchecked. */
#if defined __has_builtin && __has_builtin(__builtin_clear_padding)
#define CLEAR_PADDING(job) (__builtin_clear_padding(job), true)
#else
#define CLEAR_PADDING(job) ((void)(job), false)
#endif

#define ADAPT(name)                                                                                                    \
    static_assert(sizeof(qn_##name##_job) <= LARGEST_JOB, "the job is too large");                                     \
    static void run_##name(void *job) { qn_##name(*(qn_##name##_job *)job); }                                          \
    static bool tidy_##name(void *job) { return CLEAR_PADDING((qn_##name##_job *)job); }
QN_CUDA_KERNELS(ADAPT)

typedef struct {
    const void *function;
    const char *name;
    size_t job_bytes;
    work *run;
    bool (*clear_padding)(void *job);
} kernel;

#define DESCRIBE(name) {(const void *)qn_##name, #name, sizeof(qn_##name##_job), run_##name, tidy_##name},
static const kernel KERNELS[] = {QN_CUDA_KERNELS(DESCRIBE)};

typedef struct {
    const kernel *kernel;
    unsigned blocks, block_threads;
    uintptr_t job[LARGEST_JOB / sizeof(uintptr_t)];
} launch;

static void run_launch(void *context) {
    launch *l = context;
    run_grid(l->kernel->run, l->job, l->blocks, l->block_threads);
}

static void check_pointers(launch *l) {
    uintptr_t words[LARGEST_JOB / sizeof(uintptr_t)];
    memcpy(words, l->job, l->kernel->job_bytes);
    if (!l->kernel->clear_padding(words)) return;
    for (size_t at = 0; at + sizeof *words <= l->kernel->job_bytes; at += sizeof *words) {
        uintptr_t word;
        memcpy(&word, (char *)words + at, sizeof word);
        if (is_stray_pointer(word)) broken_rule(l->kernel->name, "a pointer is not within a buffer of the card");
    }
}

cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments, size_t shared_bytes,
                             cudaStream_t stream) {
    static size_t launches;
    const kernel *k = KERNELS;
    while (k < KERNELS + QN_COUNT(KERNELS) && k->function != function) k++;
    REQUIRE(k < KERNELS + QN_COUNT(KERNELS), "this is no kernel");
    REQUIRE(grid.x && grid.x < 1u << 31 && block.x && block.x <= QN_CUDA_BLOCK,
            "the grid is empty or beyond its bounds");
    REQUIRE(grid.y == 1 && grid.z == 1 && block.y == 1 && block.z == 1 && block.x % QN_WARP == 0 && !shared_bytes,
            "only rows of whole warps without shared memory are emulated");
    launch l;
    l.kernel = k, l.blocks = grid.x, l.block_threads = block.x;
    memcpy(l.job, arguments[0], k->job_bytes);
    enter();
    check_pointers(&l);
    if (++launches == setting("EMULATED_GPU_FAILS_AT", 0)) fail_from_now_on();
    queue_work(stream, run_launch, &l, offsetof(launch, job) + k->job_bytes);
    return leave();
}
