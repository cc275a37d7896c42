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
        size_t edges = tokens * (threads / parts) + rows * parts;
        if (threads % parts || edges >= least) continue;
        best = parts;
        least = edges;
    }
    return (tiling){best, tile_edge(tokens, best), tile_edge(rows, threads / best)};
}

/* In fixed point, so many tokens stay rounded while all weights of a tile meet them. The number never falls with more
 * rows, and does not follow the batch, whose tiles can be taller when it is smaller. So memory can be foretold. */
static size_t most_rounded(const qn_cpu *cpu, size_t rows) {
    enum { USUAL_BATCH = 2048, MOST = 1024 };
    return qn_min(best_tiling((size_t)cpu->device.threads, USUAL_BATCH, rows).height, MOST);
}

size_t qn_cpu_linear_floats(const qn_cpu *cpu, qn_duties duties) {
    size_t unrounded = cpu->kernels->outruns_blas ? QN_PRODUCT_SCRATCH : 0;
    if (!qn_cpu_fixed_point(cpu, duties.coarsest)) return unrounded;
    size_t tokens = qn_min(most_rounded(cpu, duties.widest_output), duties.batch);
    return qn_max(unrounded, qn_fixed_scratch(tokens, duties.widest_input));
}

size_t qn_cpu_blas_edges(const qn_cpu *cpu, qn_duties duties) {
    if (!duties.batch || cpu->kernels->outruns_blas || qn_cpu_fixed_point(cpu, duties.finest)) return 0;
    tiling tiles = best_tiling((size_t)cpu->device.threads, duties.batch, duties.widest_output);
    return tiles.height + tiles.width;
}

/* Without `own`, BLAS multiplies. */
static void multiply(const qn_product *p, qn_product_fn *own, float *scratch) {
    if (own)
        own(p, scratch);
    else
        qn_blas_times_transposed(p->y, p->y_stride, (qn_strided){p->x, p->cols}, (qn_strided){p->w, p->cols}, p->tokens,
                                 p->rows, p->cols, p->accumulate);
}

static void linear(qn_device *device, float *y, const float *x, const float *w, const float *bias, size_t tokens,
                   size_t rows, size_t cols, bool accumulate) {
    QN_TALLY(device->tallies, QN_TALLY_LINEARS, 2 * tokens * rows * cols);
    qn_cpu *cpu = qn_cpu_of(device);
    size_t threads = (size_t)qn_cpu_team(cpu, tokens * rows * cols / QN_PRODUCTS_PER_STEP);
    tiling tiles = best_tiling(threads, tokens, rows);
    const qn_fixed_point *fixed = cpu->amx ? NULL : qn_cpu_fixed_point(cpu, cpu->precision);
    qn_product_fn *own = fixed ? fixed->product : cpu->amx;
    if (!own && cpu->kernels->outruns_blas) own = cpu->kernels->product;
    size_t step = fixed && tokens ? qn_even_part(tiles.height, most_rounded(cpu, rows), QN_FIXED_STRIP) : tiles.height;
    if (own && !qn_cpu_reserve(cpu, fixed ? qn_fixed_scratch(step, cols) : QN_PRODUCT_SCRATCH)) return;
#pragma omp parallel for num_threads((int)threads)
    for (size_t tile = 0; tile < threads; tile++) {
        size_t first = tile % tiles.token_parts * tiles.height, row = tile / tiles.token_parts * tiles.width;
        size_t end = qn_min(first + tiles.height, tokens);
        for (size_t token = first; token < end && row < rows; token += step) {
            qn_product p = {y + token * rows + row,
                            x + token * cols,
                            w + row * cols,
                            rows,
                            qn_min(step, end - token),
                            qn_min(tiles.width, rows - row),
                            cols,
                            accumulate};
            multiply(&p, own, qn_cpu_scratch(cpu, omp_get_thread_num()));
            for (size_t t = 0; bias && t < p.tokens; t++) cpu->kernels->add(p.y + t * rows, bias + row, p.rows);
        }
    }
}

void qn_cpu_fill_linear(qn_device *device) { device->linear = linear; }
