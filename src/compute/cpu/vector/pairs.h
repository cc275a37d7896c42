/* Rounding the operands of a product to 16-bit integers. Neighbours along the summed side are packed in pairs, since
 * one instruction gives the dot product of two pairs.
 *
 * The including file defines the enum of STRIP and VECTORS, and the functions that name an instruction set: v_sqrt,
 * v_integers, v_neighbours, v_pairs and excess_of. */
#ifndef QN_COMPUTE_CPU_VECTOR_PAIRS_H
#define QN_COMPUTE_CPU_VECTOR_PAIRS_H

#include "compute/cpu/fixed_point.h"
#include "compute/cpu/vector/tiles.h"

/* A line is what one row or column of the result sums over. A strip of lines meets a panel of them at a time. */
enum { PANEL = VECTORS * QN_LANES, BLOCK = 192, BAND = 64, PAIRS = QN_FIXED_DEPTH / 2, CACHE_LINE = 16 };
_Static_assert((BLOCK + BAND) * (PAIRS + 2) <= QN_FIXED_BLOCKS, "a block and a band fit the scratch");
_Static_assert(BLOCK % PANEL == 0 && QN_LANES % STRIP == 0 && QN_FIXED_STRIP % STRIP == 0, "groups of lines nest");

/* Rounded lines, whose integers take the places of floats. A line's step is what 1 is worth in it, and its excess is
 * what the kernel adds to each of its sums. */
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

/* The addend covers squares that underflowed. */
INLINE vfloat step_of(vfloat squares) { return v_sqrt(squares + 1e-30f) * (1.0f / QN_FIXED_LENGTH); }

/* Gives each term of the excess twice. */
INLINE vbits round_two_vectors(float *to, const float *row, size_t count, vfloat gain) {
    vfloat high = count > LANES ? v_load(row + LANES, count - LANES) : v_all(0);
    vbits pairs = v_neighbours(v_integers(v_load(row, qn_min(count, LANES)) * gain), v_integers(high * gain));
    v_store(to, (vfloat)pairs, LANES);
    return excess_of(pairs, (vbits)v_swap((vfloat)pairs, 1));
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
        for (size_t j = 0; j < 2 * LANES; j += CACHE_LINE) __builtin_prefetch(next + k + j);
        excess += round_two_vectors(to.pairs + k / 2, row + k, 2 * LANES, gain);
    }
    if (k < depth) excess += round_two_vectors(to.pairs + k / 2, row + k, depth - k, gain);
#pragma GCC unroll 4
    for (size_t distance = LANES / 2; distance > 1; distance /= 2) excess += (vbits)v_swap((vfloat)excess, distance);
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

INLINE vbits round_pair(const float *even, const float *odd, size_t n, vfloat gain) {
    return v_pairs(v_integers(v_load(even, n) * gain), v_integers(v_load(odd, n) * gain));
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
            vbits first = round_pair(rows[0] + j, rows[1] + j, n, gains[j / LANES]);
            vbits second = round_pair(rows[2] + j, rows[3] + j, n, gains[j / LANES]);
            v_store(to.pairs + k / 2 * width, (vfloat)first, LANES);
            v_store(to.pairs + (k / 2 + 1) * width, (vfloat)second, LANES);
            vbits earlier = k ? v_load_bits(to.excesses) : (vbits){0};
            v_store(to.excesses, (vfloat)(earlier + excess_of(first, second)), LANES);
        });
    }
}

#endif
