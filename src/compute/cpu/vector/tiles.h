/* A tile holds one unit of LANES rows, each row in a lane. A unit's range and error then need no work across lanes,
 * and units of any size go at the same speed. */
#ifndef QN_COMPUTE_CPU_VECTOR_TILES_H
#define QN_COMPUTE_CPU_VECTOR_TILES_H

#include "compute/cpu/vector/lanes.h"

/* Exchanges the lanes of `a` whose number has the bit `distance` with those of `b` whose number lacks it. */
INLINE void v_interleave(vfloat *a, vfloat *b, size_t distance) {
    vint lanes = v_lane_numbers(), across = lanes ^ (int32_t)distance, upper = lanes > across;
    vfloat x = *a, y = *b;
    *a = v_pick(x, y, (upper & (across + QN_LANES)) | (~upper & lanes));
    *b = v_pick(x, y, (upper & (lanes + QN_LANES)) | (~upper & across));
}

static void transpose_square(float *tile, const float *w, size_t cols) {
    vfloat square[LANES];
    for (size_t r = 0; r < LANES; r++) square[r] = v_load(w + r * cols, LANES);
#pragma GCC unroll 4
    for (size_t distance = LANES / 2; distance; distance /= 2) {
#pragma GCC unroll 16
        for (size_t r = 0; r < LANES; r++)
            if (!(r & distance)) v_interleave(square + r, square + r + distance, distance);
    }
    for (size_t j = 0; j < LANES; j++) v_store(tile + j * LANES, square[j], LANES);
}

/* Copies one unit of up to LANES rows to tile[unit, LANES]. Absent rows are zeros, which have no error. */
static inline void transpose(float *restrict tile, const float *restrict w, size_t rows, size_t cols, size_t unit) {
    size_t squared = rows < LANES ? 0 : unit / LANES * LANES;
    if (rows < LANES) memset(tile, 0, unit * sizeof(vfloat));
    for (size_t j = 0; j < squared; j += LANES) transpose_square(tile + j * LANES, w + j, cols);
    for (size_t r = 0; squared < unit && r < rows; r++)
        for (size_t j = squared; j < unit; j++) tile[j * LANES + r] = w[r * cols + j];
}

INLINE vfloat tile_column(const float *tile, size_t j) { return v_load(tile + j * LANES, LANES); }

#endif
