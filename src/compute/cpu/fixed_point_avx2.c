/* Neighbours along the summed side are packed in pairs, and one instruction gives the dot product of two pairs. CPUs
 * add faster than they multiply, so Winograd's identity trades half of those for additions:
 *
 *     x0 . w0 + x1 . w1 = (x0 + w1) . (x1 + w0) - x0 . x1 - w0 . w1
 *
 * The last two terms are found once for each line. Sums may wrap around on the way, since the result fits.
 *
 * A block of one operand stays in the second-level cache, while a strip of the other stays in the first. The build
 * gives this file AVX2. */
#include "compute/cpu/fixed_point.h"

#define QN_LANES 8
#include "compute/cpu/vector/tiles.h"

/* A line is what one row or column of the result sums over. A strip of lines meets a panel of them at a time. */
enum { STRIP = QN_FIXED_STRIP, PANEL = 2 * QN_LANES, BLOCK = 192 };
enum { BAND = 64, PAIRS = QN_FIXED_DEPTH / 2, CACHE_LINE = 16 };
_Static_assert((BLOCK + BAND) * (PAIRS + 2) <= QN_FIXED_BLOCKS, "a block and a band fit the scratch");

/* Rounded lines, whose integers take the places of floats. A line's step is what 1 is worth in it, and its excess is
 * its own term of the identity. */
typedef struct {
    float *steps, *excesses, *pairs;
} lines;

static size_t count_pairs(size_t depth) { return qn_ceil_div(depth, 4) * 2; }

/* Lines are packed in groups of `width`, each as steps[width], excesses[width] and pairs[pairs, width]. */
static lines lines_at(float *packed, size_t line, size_t width, size_t pairs) {
    float *steps = packed + (line - line % width) * (pairs + 2) + line % width;
    return (lines){steps, steps + width, steps + 2 * width};
}

static qn_strided from_corner(qn_strided matrix, size_t row, size_t col) {
    return (qn_strided){matrix.data + row * matrix.stride + col, matrix.stride};
}

INLINE __m256i load(const float *from) { return (__m256i)v_load(from, LANES); }
INLINE __m256i spread(const float *from) { return (__m256i)_mm256_broadcast_ss(from); }
INLINE vbits dot(__m256i a, __m256i b) { return (vbits)_mm256_madd_epi16(a, b); }

/* The addend covers squares that underflowed. */
INLINE vfloat step_of(vfloat squares) { return _mm256_sqrt_ps(squares + 1e-30f) * (1.0f / QN_FIXED_LENGTH); }

INLINE __m256i integers(vfloat x, vfloat gain) { return _mm256_cvtps_epi32(x * gain); }

/* Gives each term of the excess twice. */
INLINE vbits round_two_vectors(float *to, const float *row, size_t count, vfloat gain) {
    vfloat high = count > LANES ? v_load(row + LANES, count - LANES) : v_all(0);
    __m256i halves = _mm256_packs_epi32(integers(v_load(row, qn_min(count, LANES)), gain), integers(high, gain));
    __m256i pairs = _mm256_permute4x64_epi64(halves, 0xD8);
    v_store(to, (vfloat)pairs, LANES);
    return dot(pairs, (__m256i)v_swap((vfloat)pairs, 1));
}

/* Zeros follow, up to a whole vector. The `next` row is fetched meanwhile. */
static void round_row(lines to, const float *row, const float *next, size_t depth) {
    vfloat squares[4] = {0};
    size_t k = 0;
    for (; k + 4 * LANES <= depth; k += 4 * LANES) {
#pragma GCC unroll 4
        for (size_t v = 0; v < 4; v++) {
            vfloat x = v_load(row + k + v * LANES, LANES);
            squares[v] = v_fma(x, x, squares[v]);
        }
    }
    FOR_VECTORS(i, n, depth - k, squares[0] += v_load(row + k + i, n) * v_load(row + k + i, n));
    vfloat step = step_of(v_all(v_sum(squares[0] + squares[1] + (squares[2] + squares[3])))), gain = 1 / step;
    vbits excess = {0};
    for (k = 0; k + 2 * LANES <= depth; k += 2 * LANES) {
        __builtin_prefetch(next + k);
        excess += round_two_vectors(to.pairs + k / 2, row + k, 2 * LANES, gain);
    }
    if (k < depth) excess += round_two_vectors(to.pairs + k / 2, row + k, depth - k, gain);
    excess += (vbits)v_swap((vfloat)excess, 4);
    excess += (vbits)v_swap((vfloat)excess, 2);
    v_store(to.excesses, (vfloat)excess, 1);
    v_store(to.steps, step, 1);
}

/* Fills pairs[rows, across]. */
static void round_rows(lines to, size_t across, qn_strided from, size_t rows, size_t depth) {
    for (size_t r = 0; r < rows; r++) {
        const float *row = from.data + r * from.stride;
        round_row((lines){to.steps + r, to.excesses + r, to.pairs + r * across}, row, row + from.stride, depth);
    }
}

static void round_tokens(float *to, qn_strided x, size_t tokens, size_t depth) {
    size_t across = qn_fixed_floats(depth) - 2;
    for (size_t t = 0; t < tokens; t += STRIP) {
        size_t height = qn_min(STRIP, tokens - t);
        round_rows(lines_at(to, t, STRIP, across), across, from_corner(x, t, 0), height, depth);
    }
}

/* Makes a vector of such rows the lines of a panel. */
static void turn_rows(lines to, lines rows, size_t pairs) {
    memcpy(to.steps, rows.steps, sizeof(vfloat));
    memcpy(to.excesses, rows.excesses, sizeof(vfloat));
    for (size_t k = 0; k < pairs; k += LANES) {
        float square[QN_LANES * QN_LANES];
        transpose_square(square, rows.pairs + k, PAIRS);
        for (size_t j = 0; j < qn_min(LANES, pairs - k); j++)
            v_store(to.pairs + (k + j) * PANEL, tile_column(square, j), LANES);
    }
}

INLINE __m256i round_pair(const float *even, const float *odd, size_t n, vfloat gain) {
    __m256i high = _mm256_slli_epi32(integers(v_load(odd, n), gain), 16);
    return _mm256_blend_epi16(integers(v_load(even, n), gain), high, 0xAA);
}

/* Packs up to a block of columns. It goes along the rows, since columns of a wide matrix fall on few sets of a cache.
 */
INLINE void round_columns(float *packed, size_t width, qn_strided from, size_t cols, size_t depth) {
    static const float ZEROS[BLOCK];
    size_t pairs = count_pairs(depth);
    vfloat gains[BLOCK / QN_LANES] = {0}, *squares = gains;
    for (size_t k = 0; k < depth; k++) {
        const float *row = from.data + k * from.stride, *ahead = from.data + qn_min(k + 8, depth - 1) * from.stride;
        FOR_VECTORS(j, n, cols, {
            __builtin_prefetch(ahead + j);
            squares[j / LANES] = v_fma(v_load(row + j, n), v_load(row + j, n), squares[j / LANES]);
        });
    }
    for (size_t j = 0; j < cols; j += LANES) {
        vfloat step = step_of(squares[j / LANES]);
        v_store(lines_at(packed, j, width, pairs).steps, step, LANES);
        gains[j / LANES] = 1 / step;
    }
    for (size_t k = 0; k < depth; k += 4) {
        const float *rows[4];
        for (size_t i = 0; i < 4; i++) rows[i] = k + i < depth ? from.data + (k + i) * from.stride : ZEROS;
        FOR_VECTORS(j, n, cols, {
            lines to = lines_at(packed, j, width, pairs);
            __m256i first = round_pair(rows[0] + j, rows[1] + j, n, gains[j / LANES]);
            __m256i second = round_pair(rows[2] + j, rows[3] + j, n, gains[j / LANES]);
            v_store(to.pairs + k / 2 * width, (vfloat)first, LANES);
            v_store(to.pairs + (k / 2 + 1) * width, (vfloat)second, LANES);
            v_store(to.excesses, (vfloat)(dot(first, second) + (k ? (vbits)load(to.excesses) : (vbits){0})), LANES);
        });
    }
}

typedef struct {
    float *y;
    size_t stride, rows, cols; /* the last two may fall short of STRIP and PANEL */
    bool accumulate;
} corner;

INLINE void store_sums(const corner *c, vbits sums[STRIP][2], lines x, lines w, size_t rows, size_t cols) {
#pragma GCC unroll 4
    for (size_t r = 0; r < STRIP; r++) {
#pragma GCC unroll 2
        for (size_t v = 0; v < 2; v++) {
            if (r >= rows || v * LANES >= cols) continue;
            float *y = c->y + r * c->stride + v * LANES;
            size_t n = qn_min(LANES, cols - v * LANES);
            vbits whole = sums[r][v] - (vbits)spread(x.excesses + r) - (vbits)load(w.excesses + v * LANES);
            vfloat sum = _mm256_cvtepi32_ps((__m256i)whole) * v_load(w.steps + v * LANES, LANES);
            v_store(y, v_fma(sum, v_all(x.steps[r]), c->accumulate ? v_load(y, n) : v_all(0)), n);
        }
    }
}

INLINE void add_two_pairs(vbits sums[STRIP][2], const float *x, size_t across, size_t along, const float *w) {
#pragma GCC unroll 4
    for (size_t r = 0; r < STRIP; r++) {
        __m256i first = spread(x + r * across), second = spread(x + r * across + along);
#pragma GCC unroll 2
        for (size_t v = 0; v < 2; v++)
            sums[r][v] += dot(_mm256_add_epi16(first, load(w + PANEL + v * LANES)),
                              _mm256_add_epi16(second, load(w + v * LANES)));
        __asm__("" : "+x"(sums[r][0]), "+x"(sums[r][1])); /* or the compiler regroups the additions, and spills */
    }
}

/* The strip's lines lie `across` apart, and their pairs `along`. Lines beyond the corner may hold anything. The row
 * `ahead` is fetched a little at a time, since a burst would stall. */
INLINE void multiply_panel(const corner *c, lines x, size_t across, size_t along, lines w, size_t pairs,
                           const float *ahead) {
    vbits sums[STRIP][2] = {0};
    for (size_t r = 0; r < c->rows; r++) __builtin_prefetch(c->y + r * c->stride + c->cols - 1, 1);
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
                           next + r / PANEL % 2 * 2 * across);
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

const qn_fixed_point qn_fixed_point_avx2 = {product, add_products};
