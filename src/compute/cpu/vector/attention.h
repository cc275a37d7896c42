/* Attention with each query in a lane, so that its softmax needs no work across lanes. Keys come in slices that stay in
 * the cache, and the softmax is carried from one to the next. A panel of queries meets only the keys that it can see.
 */
#ifndef QN_COMPUTE_CPU_VECTOR_ATTENTION_H
#define QN_COMPUTE_CPU_VECTOR_ATTENTION_H

#include <float.h>

#include "compute/cpu/vector/products.h"

#define SLICE ((size_t)QN_ATTENDED_KEYS)
_Static_assert(QN_ATTENDING_QUERIES % PANEL == 0, "a block is whole panels");

/* PANEL queries. The arrays are a tile for each vector, `tile` floats apart. */
typedef struct {
    float *queries, *mixed;
    size_t tile;
    vint firsts[VECTORS], ends[VECTORS];
    vfloat peaks[VECTORS], sums[VECTORS];
    qn_key_span seen_by_any, seen_by_all;
} query_panel;

/* to[i] = keep * to[i] + the sum over k of plain[i * across + k * along] * from[k], in each of VECTORS tiles. */
typedef struct {
    float *to;
    size_t to_tile;
    const float *plain;
    size_t across, along;
    const float *from;
    size_t from_tile, depth;
    const vfloat *keep; /* NULL if `to` may hold anything */
} tile_product;

INLINE void multiply_lines(const tile_product *p, size_t first, size_t lines) {
    vfloat sums[TOKENS][VECTORS] = {0};
    const float *plain = p->plain + first * p->across, *from = p->from;
#pragma GCC unroll 2
    for (size_t k = 0; k < p->depth; k++, plain += p->along, from += LANES) {
#pragma GCC unroll 8
        for (size_t i = 0; i < lines; i++) {
#pragma GCC unroll 4
            for (size_t v = 0; v < VECTORS; v++)
                sums[i][v] = v_fma(v_all(plain[i * p->across]), v_load(from + v * p->from_tile, LANES), sums[i][v]);
        }
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < lines; i++) {
#pragma GCC unroll 4
        for (size_t v = 0; v < VECTORS; v++) {
            float *to = p->to + v * p->to_tile + (first + i) * LANES;
            v_store(to, p->keep ? v_fma(v_load(to, LANES), p->keep[v], sums[i][v]) : sums[i][v], LANES);
        }
    }
}

/* Four lines are the fewest that keep the multipliers busy. */
INLINE void multiply_tiles(const tile_product *p, size_t lines) {
    enum { FEWER = 4 };
    size_t i = 0;
    for (; i + TOKENS <= lines && lines - i != (size_t)2 * FEWER; i += TOKENS) multiply_lines(p, i, TOKENS);
    for (; i + FEWER <= lines; i += FEWER) multiply_lines(p, i, FEWER);
    for (; i < lines; i++) multiply_lines(p, i, 1);
}

/* Turns the scores of one vector's queries into weights. Returns the factor by which those of earlier keys shrink. */
INLINE vfloat weigh_keys(query_panel *p, size_t v, float *scores, qn_key_span keys) {
    vfloat peak = p->peaks[v], sum = {0};
    for (size_t key = keys.first, i = 0; key < keys.end; key++, i++) {
        vfloat score = tile_column(scores, i);
        if (key < p->seen_by_all.first || key >= p->seen_by_all.end) {
            score = v_choose((p->firsts[v] <= (int32_t)key) & (p->ends[v] > (int32_t)key), score, v_all(-INFINITY));
            v_store(scores + i * LANES, score, LANES);
        }
        peak = v_max(peak, score);
    }
    for (size_t i = 0; i < keys.end - keys.first; i++) {
        vfloat weight = v_exp(tile_column(scores, i) - peak);
        v_store(scores + i * LANES, weight, LANES);
        sum += weight;
    }
    vfloat shrink = v_exp(p->peaks[v] - peak);
    p->peaks[v] = peak;
    p->sums[v] = v_fma(p->sums[v], shrink, sum);
    return shrink;
}

/* `k` and `v` are dense, and start at the first of `keys`. */
static void meet_keys(query_panel *p, const float *k, const float *v, qn_key_span keys, size_t dim, float *scores) {
    size_t count = keys.end - keys.first;
    vfloat shrinks[VECTORS];
    multiply_tiles(&(tile_product){scores, SLICE * LANES, k, dim, 1, p->queries, p->tile, dim, NULL}, count);
    for (size_t i = 0; i < VECTORS; i++) shrinks[i] = weigh_keys(p, i, scores + i * SLICE * LANES, keys);
    multiply_tiles(&(tile_product){p->mixed, p->tile, v, 1, dim, scores, SLICE * LANES, count, shrinks}, dim);
}

static void load_queries(float *tile, const qn_query_block *b, size_t first, size_t count) {
    const float *rows[QN_LANES];
    for (size_t r = 0; r < count; r++) {
        rows[r] = b->q + qn_query_offset(b->shape, first + r);
        for (size_t j = 0; j < b->shape->head_dim; j += LINE) __builtin_prefetch(rows[r] + j);
    }
    FOR_VECTORS(j, n, b->shape->head_dim, {
        float square[QN_LANES * QN_LANES] = {0};
        for (size_t r = 0; r < count; r++) v_store(square + r * LANES, v_load(rows[r] + j, n) * b->shape->scale, LANES);
        transpose_square(tile + j * LANES, square, LANES);
    });
}

static void store_results(const qn_query_block *b, size_t first, size_t count, const float *tile, vfloat sums) {
    float *rows[QN_LANES];
    vfloat inverses = 1 / sums;
    for (size_t r = 0; r < count; r++) rows[r] = b->out + qn_query_offset(b->shape, first + r);
    FOR_VECTORS(j, n, b->shape->head_dim, {
        float square[QN_LANES * QN_LANES];
        transpose_square(square, tile + j * LANES, LANES);
        for (size_t r = 0; r < count; r++) v_store(rows[r] + j, tile_column(square, r) * inverses[r], n);
    });
}

/* Lanes without a query see what the last one does. */
static void begin_panel(query_panel *p, const qn_query_block *b, size_t first, float *room, size_t tile) {
    size_t count = qn_min(PANEL, b->end - first);
    *p = (query_panel){room, room + VECTORS * tile, tile, .seen_by_any = {SIZE_MAX, 0}, .seen_by_all = {0, SIZE_MAX}};
    memset(room, 0, 2 * VECTORS * tile * sizeof *room);
    for (size_t r = 0; r < PANEL; r++) {
        qn_key_span seen = qn_query_sees(b, first + qn_min(r, count - 1));
        p->firsts[r / LANES][r % LANES] = (int32_t)seen.first;
        p->ends[r / LANES][r % LANES] = (int32_t)seen.end;
        p->seen_by_any = qn_keys_of_either(p->seen_by_any, seen);
        p->seen_by_all = qn_keys_of_both(p->seen_by_all, seen);
    }
    for (size_t v = 0; v < VECTORS; v++) p->peaks[v] = v_all(-FLT_MAX);
    for (size_t r = 0; r < count; r += LANES)
        load_queries(p->queries + r / LANES * tile, b, first + r, qn_min(LANES, count - r));
}

/* In place, rows whose stride is a power of two would fall on few sets of a cache. */
static void copy_head(float *to, const float *from, qn_key_span keys, const qn_attention *shape) {
    size_t dim = shape->head_dim;
    for (size_t key = keys.first; key < keys.end; key++, to += dim)
        FOR_VECTORS(j, n, dim, v_store(to + j, v_load(from + key * shape->kv_heads * dim + j, n), n));
}

static void attend(const qn_query_block *b, float *scratch) {
    size_t dim = b->shape->head_dim, tile = qn_ceil_div(dim, LANES) * LANES * LANES;
    size_t count = qn_ceil_div(b->end - b->first, PANEL);
    float *scores = scratch, *k = scores + SLICE * PANEL, *v = k + SLICE * dim, *room = v + SLICE * dim;
    query_panel panels[QN_ATTENDING_QUERIES / PANEL];
    qn_key_span all = {SIZE_MAX, 0};
    for (size_t i = 0; i < count; i++) {
        begin_panel(&panels[i], b, b->first + i * PANEL, room + i * 2 * VECTORS * tile, tile);
        all = qn_keys_of_either(all, panels[i].seen_by_any);
    }
    for (size_t key = all.first; key < all.end; key += SLICE) {
        qn_key_span slice = {key, qn_min(key + SLICE, all.end)};
        copy_head(k, b->k, slice, b->shape);
        copy_head(v, b->v, slice, b->shape);
        for (query_panel *p = panels; p < panels + count; p++) {
            qn_key_span keys = qn_keys_of_both(slice, p->seen_by_any);
            size_t skipped = (keys.first - key) * dim;
            if (keys.first < keys.end) meet_keys(p, k + skipped, v + skipped, keys, dim, scores);
        }
    }
    for (size_t r = 0; r < b->end - b->first; r += LANES) {
        const query_panel *p = &panels[r / PANEL];
        store_results(b, b->first + r, qn_min(LANES, b->end - b->first - r), p->mixed + r % PANEL / LANES * tile,
                      p->sums[r % PANEL / LANES]);
    }
}

#endif
