/* The CPU back end: what its files share. Each fills its part of the table, and spreads the kernels over one pool
 * of OpenMP threads. BLAS runs single-threaded inside that pool. Work is divided the same way in every run. */
#ifndef QN_COMPUTE_CPU_CPU_H
#define QN_COMPUTE_CPU_CPU_H

#include <omp.h>

#include "compute/cpu/amx.h"
#include "compute/cpu/fixed_point.h"
#include "compute/powers.h"

typedef struct {
    qn_device device; /* first, so that a pointer to it is one to the whole */
    const qn_kernels *kernels;
    bool kernels_forced;
    qn_precision precision;
    qn_product_fn *amx;  /* NULL unless there is one, and it is allowed */
    size_t least_shared; /* work below this stays on one thread */
    int blas_threads;    /* as they were before the device was opened */
    char *scratch;
    size_t scratch_stride;
    char *spare;           /* a buffer that was released, or NULL */
    qn_power_table powers; /* the last one that was asked for */
    bool out_of_memory;
    qn_tallies tallies;
    char description[160];
} qn_cpu;

static inline qn_cpu *qn_cpu_of(qn_device *device) { return (qn_cpu *)device; }

/* The threads for work of so many steps, each about one elementwise operation. On a busy machine every meeting of
 * threads can cost a time slice, which the many small operations of experts must not pay. */
static inline int qn_cpu_team(const qn_cpu *cpu, size_t steps) {
    return steps < cpu->least_shared ? 1 : cpu->device.threads;
}

/* NULL unless there are such products, and they are allowed. */
static inline const qn_fixed_point *qn_cpu_fixed_point(const qn_cpu *cpu, qn_precision precision) {
    return precision >= QN_FITTING && !cpu->kernels_forced ? qn_fixed_point_of(cpu->kernels) : NULL;
}

/* Makes a scratch of `floats` for each thread. If that fails the device remembers it, and the operation is skipped. */
bool qn_cpu_reserve(qn_cpu *cpu, size_t floats);
static inline float *qn_cpu_scratch(const qn_cpu *cpu, int thread) {
    return (float *)(cpu->scratch + (size_t)thread * cpu->scratch_stride);
}
qn_status qn_cpu_status(const qn_cpu *cpu, qn_error *err);

/* Elements in one piece of elementwise work, and the steps that are worth waking other threads for. */
enum { QN_CPU_GRAIN = 1 << 14, QN_CPU_LEAST_SHARED = 1 << 19 };
enum { QN_PRODUCTS_PER_STEP = 16 };
enum { QN_CPU_SOLVED_ROWS = 192 }; /* that a thread holds in add_solution */
enum { QN_CPU_FEED_PIECE = 16 * QN_FEED_STEP };

/* Of a thread's scratch, at most. */
size_t qn_cpu_packing_floats(const qn_cpu *cpu, qn_duties duties);
size_t qn_cpu_linear_floats(const qn_cpu *cpu, qn_duties duties);
/* The most tokens and rows, together, of a tile that a thread gives to BLAS. Zero if there is none. */
size_t qn_cpu_blas_edges(const qn_cpu *cpu, qn_duties duties);

void qn_cpu_fill_memory(qn_device *device);
void qn_cpu_fill_linear(qn_device *device);
void qn_cpu_fill_forward(qn_device *device);
void qn_cpu_fill_attention(qn_device *device);
void qn_cpu_fill_elementwise(qn_device *device);
void qn_cpu_fill_delta_rule(qn_device *device);
void qn_cpu_fill_experts(qn_device *device);
void qn_cpu_fill_statistics(qn_device *device);
void qn_cpu_fill_hessians(qn_device *device);
void qn_cpu_fill_weights(qn_device *device);
void qn_cpu_fill_packing(qn_device *device);
void qn_cpu_fill_ranges(qn_device *device);

#endif
