/* Sums of products over tokens, and their Cholesky factors. Threads take square tiles, so that BLAS and LAPACK run
 * single-threaded and the result does not depend on the threads. */
#include <math.h>

#include "compute/cpu/blas.h"
#include "compute/cpu/cpu.h"

enum { WIDEST_TILE = 512, NARROWEST_TILE = 48, FEWEST_TILES = 3, FACTOR_TILE = 256 };

/* Enough tiles above the diagonal for all threads, if that changes no sum. */
static size_t tile_side(const qn_cpu *cpu, size_t length) {
    size_t tiles = qn_max(FEWEST_TILES, qn_ceil_div(length, WIDEST_TILE));
    while (qn_cpu_fixed_point(cpu, cpu->precision) && tiles * tiles < 4 * (size_t)cpu->device.threads &&
           length / (tiles + 1) >= NARROWEST_TILE)
        tiles++;
    return qn_ceil_div(qn_ceil_div(length, tiles), QN_MAX_LANES) * QN_MAX_LANES;
}

static void add_products(qn_device *device, float *sums, const float *a, const float *b, size_t tokens, size_t rows,
                         size_t cols) {
    QN_TALLY(device->tallies, QN_TALLY_HESSIANS, (a == b ? 1 : 2) * tokens * rows * cols);
    qn_cpu *cpu = qn_cpu_of(device);
    const qn_fixed_point *fixed = qn_cpu_fixed_point(cpu, cpu->precision);
    if (!tokens || (fixed && !qn_cpu_reserve(cpu, QN_FIXED_BLOCKS))) return;
    size_t height = tile_side(cpu, rows), width = tile_side(cpu, cols), across = qn_ceil_div(cols, width);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, tokens *rows *cols / QN_PRODUCTS_PER_STEP)) schedule(dynamic)
    for (size_t tile = 0; tile < qn_ceil_div(rows, height) * across; tile++) {
        size_t row = tile / across * height, col = tile % across * width;
        if (a == b && col < row) continue;
        qn_token_sums s = {sums + row * cols + col,
                           cols,
                           {a + row, rows},
                           {b + col, cols},
                           tokens,
                           qn_min(height, rows - row),
                           qn_min(width, cols - col),
                           .upper = a == b && col == row};
        if (fixed)
            fixed->add_products(&s, qn_cpu_scratch(cpu, omp_get_thread_num()));
        else if (s.upper)
            qn_blas_add_gram(s.sums, cols, s.a, s.rows, tokens, 1);
        else
            qn_blas_add_transposed_times(s.sums, cols, s.a, s.b, s.rows, s.cols, tokens, 1);
    }
}

static qn_status download_diagonal(qn_device *device, float *to, const float *square, size_t width, qn_error *err) {
    for (size_t j = 0; j < width; j++) to[j] = square[j * width + j];
    return qn_cpu_status(qn_cpu_of(device), err);
}

static void arrange(const qn_cpu *cpu, const qn_curvature *c, const float *products, const qn_damping *damping) {
    size_t n = c->width;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, n *n)) schedule(dynamic, 16)
    for (size_t p = 0; p < n; p++) {
        size_t i = c->order[p];
        float *row = c->factor + p * n;
        for (size_t q = 0; q < n; q++) row[q] = qn_damped(products, n, damping, i, c->order[q]);
        row[p] = c->diagonal[i];
    }
}

/* Takes the factored rows from `first` to `end` out of all later ones. */
static void eliminate(const qn_cpu *cpu, float *a, size_t n, size_t first, size_t end) {
    size_t depth = end - first, tiles = qn_ceil_div(n - end, FACTOR_TILE);
    float *panel = a + first * n;
#pragma omp parallel num_threads(tiles > 1 ? cpu->device.threads : 1)
    {
#pragma omp for
        for (size_t col = end; col < n; col += FACTOR_TILE)
            qn_blas_solve_left(panel + col, n, (qn_strided){panel + first, n}, depth, qn_min(FACTOR_TILE, n - col));
#pragma omp for schedule(dynamic)
        for (size_t tile = 0; tile < tiles * tiles; tile++) {
            size_t row = end + tile / tiles * FACTOR_TILE, col = end + tile % tiles * FACTOR_TILE;
            size_t height = qn_min(FACTOR_TILE, n - row);
            if (col == row) qn_blas_add_gram(a + row * n + col, n, (qn_strided){panel + row, n}, height, depth, -1);
            if (col > row)
                qn_blas_add_transposed_times(a + row * n + col, n, (qn_strided){panel + row, n},
                                             (qn_strided){panel + col, n}, height, qn_min(FACTOR_TILE, n - col), depth,
                                             -1);
        }
    }
}

/* A pivot that has lost nearly all of its diagonal is rounding noise, which feedback would amplify. */
static bool normalize(const qn_cpu *cpu, const qn_curvature *c) {
    size_t n = c->width;
    bool sound = true;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, n *n)) reduction(&& : sound) schedule(dynamic, 16)
    for (size_t p = 0; p < n; p++) {
        float *row = c->factor + p * n, pivot = row[p];
        cpu->kernels->scale(row + p, row + p, 1 / pivot, n - p);
        row[p] = pivot * pivot;
        sound = sound && row[p] > QN_LEAST_PIVOT * c->diagonal[c->order[p]] &&
                cpu->kernels->all_finite(row + p, QN_F32, n - p);
    }
    return sound;
}

static qn_status factor(qn_device *device, bool *factored, const qn_curvature *c, const float *products,
                        const qn_damping *damping, qn_error *err) {
    QN_TALLY(device->tallies, QN_TALLY_HESSIANS, pow((double)c->width, 3) / 3);
    const qn_cpu *cpu = qn_cpu_of(device);
    size_t n = c->width;
    arrange(cpu, c, products, damping);
    *factored = true;
    for (size_t first = 0; *factored && first < n; first += FACTOR_TILE) {
        size_t end = qn_min(first + FACTOR_TILE, n);
        if ((*factored = qn_lapack_factor(c->factor + first * n + first, n, end - first)))
            eliminate(cpu, c->factor, n, first, end);
    }
    *factored = *factored && normalize(cpu, c);
    return qn_cpu_status(cpu, err);
}

static void add_solution(qn_device *device, float *y, const float *b, float gain, size_t rows, const qn_curvature *c) {
    QN_TALLY(device->tallies, QN_TALLY_HESSIANS, 2 * rows * c->width * c->width);
    qn_cpu *cpu = qn_cpu_of(device);
    size_t n = c->width;
    if (!qn_cpu_reserve(cpu, qn_mul(qn_min(QN_CPU_SOLVED_ROWS, rows), n))) return;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, rows *n *n / QN_PRODUCTS_PER_STEP)) schedule(dynamic)
    for (size_t first = 0; first < rows; first += QN_CPU_SOLVED_ROWS) {
        size_t height = qn_min(QN_CPU_SOLVED_ROWS, rows - first);
        float *x = qn_cpu_scratch(cpu, omp_get_thread_num());
        for (size_t r = 0; r < height; r++)
            for (size_t p = 0; p < n; p++) x[r * n + p] = b[(first + r) * n + c->order[p]];
        qn_blas_solve_right(x, n, (qn_strided){c->factor, n}, height, n, false);
        for (size_t p = 0; p < n; p++)
            for (size_t r = 0; r < height; r++) x[r * n + p] *= gain / c->factor[p * n + p];
        qn_blas_solve_right(x, n, (qn_strided){c->factor, n}, height, n, true);
        for (size_t r = 0; r < height; r++)
            for (size_t p = 0; p < n; p++) y[(first + r) * n + c->order[p]] += x[r * n + p];
    }
}

void qn_cpu_fill_hessians(qn_device *device) {
    device->add_products = add_products;
    device->download_diagonal = download_diagonal;
    device->factor = factor;
    device->add_solution = add_solution;
}
