/* The products in fixed point. A block of one operand stays in the second-level cache, while a strip of the other stays
 * in the first. The including file defines add_two_pairs, and what pairs.h needs. */
#ifndef QN_COMPUTE_CPU_VECTOR_FIXED_PRODUCTS_H
#define QN_COMPUTE_CPU_VECTOR_FIXED_PRODUCTS_H

#include "compute/cpu/vector/pairs.h"

typedef struct {
    float *y;
    size_t stride, rows, cols; /* the last two may fall short of STRIP and PANEL */
    bool accumulate;
} corner;

INLINE void store_sums(const corner *c, vbits sums[STRIP][VECTORS], lines x, lines w, size_t rows, size_t cols) {
#pragma GCC unroll 8
    for (size_t r = 0; r < STRIP; r++) {
#pragma GCC unroll 4
        for (size_t v = 0; v < VECTORS; v++) {
            if (r >= rows || v * LANES >= cols) continue;
            float *y = c->y + r * c->stride + v * LANES;
            size_t n = qn_min(LANES, cols - v * LANES);
            vbits whole = sums[r][v] - v_spread_bits(x.excesses + r) - v_load_bits(w.excesses + v * LANES);
            vfloat sum = __builtin_convertvector((vint)whole, vfloat) * v_load(w.steps + v * LANES, LANES);
            v_store(y, v_fma(sum, v_all(x.steps[r]), c->accumulate ? v_load(y, n) : v_all(0)), n);
        }
    }
}

/* The strip's lines lie `across` apart, and their pairs `along`. Lines beyond the corner may hold anything. The row
 * `ahead` is fetched a little at a time, since a burst would stall. */
INLINE void multiply_panel(const corner *c, lines x, size_t across, size_t along, lines w, size_t pairs,
                           const float *ahead) {
    vbits sums[STRIP][VECTORS] = {0};
    for (size_t r = 0; r < c->rows; r++)
        for (size_t j = 0; j < PANEL; j += CACHE_LINE) __builtin_prefetch(c->y + r * c->stride + j + CACHE_LINE - 1, 1);
    size_t k = 0;
    for (; k + CACHE_LINE / 2 <= pairs; k += CACHE_LINE / 2) {
        if (ahead) __builtin_prefetch(ahead + 2 * k, 0, 2);
#pragma GCC unroll 4
        for (size_t i = 0; i < CACHE_LINE / 2; i += 2)
            add_two_pairs(sums, x.pairs + (k + i) * along, across, along, w.pairs + (k + i) * PANEL);
    }
    for (; k < pairs; k += 2) add_two_pairs(sums, x.pairs + k * along, across, along, w.pairs + k * PANEL);
    if (c->rows == STRIP && c->cols == PANEL)
        store_sums(c, sums, x, w, STRIP, PANEL);
    else
        store_sums(c, sums, x, w, c->rows, c->cols);
}

/* `p` is cut down to the block, of `depth` columns, and its tokens are rounded. */
static void multiply_block(const qn_product *p, size_t depth, float *scratch) {
    size_t pairs = count_pairs(depth), across = qn_fixed_floats(depth) - 2;
    float *block = scratch + (size_t)BAND * (PAIRS + 2);
    for (size_t r = 0; r < p->rows; r += LANES) {
        lines w = lines_at(scratch, 0, LANES, PAIRS);
        round_rows(w, PAIRS, (qn_strided){p->w + r * p->cols, p->cols}, qn_min(LANES, p->rows - r), depth);
        turn_rows(lines_at(block, r, PANEL, pairs), w, pairs);
    }
    for (size_t t = 0; t < p->tokens; t += STRIP) {
        size_t height = qn_min(STRIP, p->tokens - t);
        lines x = lines_at(scratch + QN_FIXED_BLOCKS, t, STRIP, across);
        const float *next = t + STRIP < p->tokens ? x.pairs + STRIP * (across + 2) : x.pairs;
        for (size_t r = 0; r < p->rows; r += PANEL) {
            corner c = {p->y + t * p->y_stride + r, p->y_stride, height, qn_min(PANEL, p->rows - r), p->accumulate};
            multiply_panel(&c, x, across, 1, lines_at(block, r, PANEL, pairs), pairs,
                           next + r / PANEL % (STRIP / 2) * 2 * across);
        }
    }
}

static void product(const qn_product *whole, float *scratch) {
    size_t width = qn_even_part(whole->rows, BLOCK, PANEL);
    size_t depth = qn_even_part(whole->cols, QN_FIXED_DEPTH, CACHE_LINE);
    for (size_t col = 0; col < whole->cols; col += depth) {
        size_t run = qn_min(depth, whole->cols - col);
        round_tokens(scratch + QN_FIXED_BLOCKS, (qn_strided){whole->x + col, whole->cols}, whole->tokens, run);
        for (size_t row = 0; row < whole->rows; row += width) {
            qn_product block = qn_product_block(whole, row, width, col);
            multiply_block(&block, run, scratch);
        }
    }
}

static void add_block(const qn_token_sums *s, size_t token, size_t depth, size_t first, size_t cols, float *scratch) {
    size_t pairs = count_pairs(depth), rows = s->upper ? qn_min(s->rows, first + cols) : s->rows;
    float *block = scratch + (size_t)BAND * (PAIRS + 2);
    round_columns(block, PANEL, from_corner(s->b, token, first), cols, depth);
    for (size_t i = 0; i < rows; i += STRIP) {
        if (i % BAND == 0) round_columns(scratch, LANES, from_corner(s->a, token, i), qn_min(BAND, rows - i), depth);
        for (size_t j = s->upper && i > first ? (i - first) / PANEL * PANEL : 0; j < cols; j += PANEL) {
            corner c = {s->sums + i * s->stride + first + j, s->stride, qn_min(STRIP, rows - i),
                        qn_min(PANEL, cols - j), true};
            multiply_panel(&c, lines_at(scratch, i % BAND, LANES, pairs), 1, LANES, lines_at(block, j, PANEL, pairs),
                           pairs, NULL);
        }
    }
}

static void add_products(const qn_token_sums *s, float *scratch) {
    size_t width = qn_even_part(s->cols, BLOCK, PANEL), depth = qn_even_part(s->tokens, QN_FIXED_DEPTH, CACHE_LINE);
    for (size_t token = 0; token < s->tokens; token += depth)
        for (size_t col = 0; col < s->cols; col += width)
            add_block(s, token, qn_min(depth, s->tokens - token), col, qn_min(width, s->cols - col), scratch);
}

#endif
