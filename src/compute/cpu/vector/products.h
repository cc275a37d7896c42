/* The product of a Linear. A block of the weights, transposed into panels, stays in the second-level cache, while a few
 * tokens at a time stay in the first. */
#ifndef QN_COMPUTE_CPU_VECTOR_PRODUCTS_H
#define QN_COMPUTE_CPU_VECTOR_PRODUCTS_H

#include "compute/cpu/vector/tiles.h"

/* The sums of TOKENS x VECTORS fill three quarters of the registers. */
#define VECTORS (LANES == 16 ? (size_t)4 : 2)
#define PANEL (VECTORS * LANES)
#define TOKENS ((size_t)QN_PRODUCT_TOKENS)
#define DEPTH ((size_t)QN_PRODUCT_DEPTH)
#define LINE ((size_t)16) /* floats */

typedef struct {
    float *y;
    size_t stride, tokens, rows; /* the last two may fall short of TOKENS and PANEL */
    bool accumulate;
} corner;

INLINE void store_sums(const corner *c, vfloat sums[TOKENS][VECTORS], size_t tokens, size_t rows) {
#pragma GCC unroll 8
    for (size_t t = 0; t < TOKENS; t++) {
#pragma GCC unroll 4
        for (size_t v = 0; v < VECTORS; v++) {
            if (t >= tokens || v * LANES >= rows) continue;
            float *y = c->y + t * c->stride + v * LANES;
            size_t n = qn_min(LANES, rows - v * LANES);
            v_store(y, c->accumulate ? v_load(y, n) + sums[t][v] : sums[t][v], n);
        }
    }
}

INLINE void add_column(vfloat sums[TOKENS][VECTORS], const float *const *x, const float *panel, size_t k) {
    vfloat w[VECTORS];
#pragma GCC unroll 4
    for (size_t v = 0; v < VECTORS; v++) {
        w[v] = tile_column(panel, k * VECTORS + v);
        __builtin_prefetch(panel + (k + QN_PRODUCT_LEAD) * PANEL + v * LANES);
    }
#pragma GCC unroll 8
    for (size_t t = 0; t < TOKENS; t++) {
#pragma GCC unroll 4
        for (size_t v = 0; v < VECTORS; v++) sums[t][v] = v_fma(v_all(x[t][k]), w[v], sums[t][v]);
    }
}

/* The panel is [depth, PANEL]. The corner and the row `ahead` are fetched a line at a time, since a burst would stall.
 */
static void multiply_panel(const corner *c, const float *const *x, const float *ahead, const float *panel,
                           size_t depth) {
    vfloat sums[TOKENS][VECTORS] = {0};
    size_t k = 0;
    for (size_t line = 0; k + LINE <= depth; line++) {
        if (line < c->tokens * VECTORS && line % VECTORS * LANES < c->rows)
            __builtin_prefetch(c->y + line / VECTORS * c->stride + line % VECTORS * LANES, 1, 2);
        __builtin_prefetch(ahead + k, 0, 2);
#pragma GCC unroll 1 /* unrolled, the sums would spill */
        for (size_t i = 0; i < LINE; i++) add_column(sums, x, panel, k + i);
        k += LINE;
    }
    for (; k < depth; k++) add_column(sums, x, panel, k);
    if (c->tokens == TOKENS && c->rows == PANEL)
        store_sums(c, sums, TOKENS, PANEL);
    else
        store_sums(c, sums, c->tokens, c->rows);
}

/* `p` is cut down to the block, of `depth` columns. */
static void multiply_block(const qn_product *p, size_t depth, float *scratch) {
    float *tile = scratch, *panels = tile + QN_MAX_LANES * DEPTH;
    size_t panel_count = qn_ceil_div(p->rows, PANEL);
    for (size_t r = 0; r < panel_count * PANEL; r += LANES) {
        transpose(tile, r < p->rows ? p->w + r * p->cols : p->w, r < p->rows ? qn_min(LANES, p->rows - r) : 0, p->cols,
                  depth);
        float *to = panels + r / PANEL * PANEL * depth + r % PANEL;
        for (size_t k = 0; k < depth; k++) v_store(to + k * PANEL, tile_column(tile, k), LANES);
    }
    for (size_t first = 0; first < p->tokens; first += TOKENS) {
        size_t tokens = qn_min(TOKENS, p->tokens - first);
        const float *x[TOKENS];
        for (size_t t = 0; t < TOKENS; t++) x[t] = p->x + qn_min(first + t, p->tokens - 1) * p->cols;
        for (size_t i = 0; i < panel_count; i++) {
            const float *ahead = p->x + qn_min(first + TOKENS + i, p->tokens - 1) * p->cols;
            corner c = {p->y + first * p->y_stride + i * PANEL, p->y_stride, tokens, qn_min(PANEL, p->rows - i * PANEL),
                        p->accumulate};
            multiply_panel(&c, x, ahead, panels + i * PANEL * depth, depth);
        }
    }
}

static void product(const qn_product *whole, float *scratch) {
    qn_product_by_blocks(whole, (qn_cut){QN_PRODUCT_ROWS, PANEL}, (qn_cut){DEPTH, LINE}, scratch, multiply_block);
}

#endif
