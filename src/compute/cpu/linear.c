/* A Linear's product. Each thread takes one tile and makes its own copies of the operands: sharing them is slower where
 * cores have no cache in common. */
#include "compute/cpu/blas.h"
#include "compute/cpu/cpu.h"

typedef struct {
    size_t token_parts, height, width;
} tiling;

static size_t tile_edge(size_t length, size_t parts) {
    enum { REGISTER_BLOCK = 16 };
    return qn_ceil_div(qn_ceil_div(length, parts), REGISTER_BLOCK) * REGISTER_BLOCK;
}

/* The tiles that are nearest to square have least to copy. */
static tiling best_tiling(size_t threads, size_t tokens, size_t rows) {
    size_t best = 1, least = SIZE_MAX;
    for (size_t parts = 1; parts <= threads; parts++) {
        size_t edges = tokens / parts + rows / (threads / parts);
        if (threads % parts || edges >= least) continue;
        best = parts;
        least = edges;
    }
    return (tiling){best, tile_edge(tokens, best), tile_edge(rows, threads / best)};
}

size_t qn_cpu_fixed_floats(const qn_cpu *cpu, qn_duties duties) {
    tiling tiles = best_tiling((size_t)cpu->threads, duties.calibration_batch, duties.widest_output);
    return qn_fixed_scratch(tiles.height, duties.widest_input);
}

static void linear(qn_device *device, float *y, const float *x, const float *w, const float *bias, size_t tokens,
                   size_t rows, size_t cols, bool accumulate) {
    QN_TALLY(device->tallies, QN_TALLY_LINEARS, 2 * tokens * rows * cols);
    qn_cpu *cpu = qn_cpu_of(device);
    size_t threads = (size_t)qn_cpu_team(cpu, tokens * rows * cols / QN_PRODUCTS_PER_STEP);
    tiling tiles = best_tiling(threads, tokens, rows);
    const qn_fixed_point *fixed = qn_cpu_fixed_point(cpu, cpu->precision);
    qn_product_fn *own = fixed ? fixed->product : cpu->amx;
    if (!own && cpu->kernels->outruns_blas) own = cpu->kernels->product;
    if (own && !qn_cpu_reserve(cpu, fixed ? qn_fixed_scratch(tiles.height, cols) : QN_PRODUCT_SCRATCH)) return;
#pragma omp parallel for num_threads((int)threads)
    for (size_t tile = 0; tile < threads; tile++) {
        size_t token = tile % tiles.token_parts * tiles.height, row = tile / tiles.token_parts * tiles.width;
        if (token >= tokens || row >= rows) continue;
        size_t m = qn_min(tiles.height, tokens - token), n = qn_min(tiles.width, rows - row);
        float *corner = y + token * rows + row;
        if (own)
            own(&(qn_product){corner, x + token * cols, w + row * cols, rows, m, n, cols, accumulate},
                qn_cpu_scratch(cpu, omp_get_thread_num()));
        else
            qn_blas_times_transposed(corner, rows, (qn_strided){x + token * cols, cols},
                                     (qn_strided){w + row * cols, cols}, m, n, cols, accumulate);
        for (size_t t = 0; bias && t < m; t++) cpu->kernels->add(corner + t * rows, bias + row, n);
    }
}

void qn_cpu_fill_linear(qn_device *device) { device->linear = linear; }
