/* A block of the weights, packed into tiles, stays in the second-level cache, while a strip of tokens stays in the
 * first. Four tiles of sums take two of each. */
#include "compute/cpu/amx.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wsign-conversion" /* in GCC's own macro for a scatter, when it does not optimize */
#define ON_AMX __attribute__((target("avx512f,avx512bw,avx512vl,avx512bf16,amx-tile,amx-bf16")))

/* A tile has SIDE lines of STEP bf16 values, or of SIDE floats. */
enum { SIDE = 16, STEP = 32, LINE_BYTES = 64, TILE = SIDE * SIDE, STRIP = 2 * SIDE, DEPTH = 576, ROWS = 640 };
_Static_assert((ROWS + STRIP) * DEPTH / 2 <= QN_PRODUCT_SCRATCH, "a block and a strip fit the scratch");

/* The tile instructions do not tell the compiler which memory they touch. */
static inline void order_memory(void) { __asm__ volatile("" ::: "memory"); }

static inline uint32_t first_bits(size_t count) { return count >= STEP ? UINT32_MAX : (1u << count) - 1; }

/* The next STEP of `count` values, and zeros for those that are lacking. */
ON_AMX static inline __m512i narrowed(const float *from, size_t count) {
    uint32_t mask = first_bits(count);
    __m512 low = _mm512_maskz_loadu_ps((__mmask16)mask, from);
    __m512 high = count > SIDE ? _mm512_maskz_loadu_ps((__mmask16)(mask >> SIDE), from + SIDE) : _mm512_setzero_ps();
    return (__m512i)_mm512_cvtne2ps_pbh(high, low);
}

/* Makes two tiles for each step of a strip of rows. `turned` gives each row a column of them, as weights need. */
ON_AMX static void pack_strip(float *tiles, const float *from, size_t stride, size_t rows, size_t depth, bool turned) {
    const __m512i lines = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i column = _mm512_mullo_epi32(lines, _mm512_set1_epi32(SIDE));
    for (size_t r = 0; r < STRIP; r++) {
        for (size_t k = 0; k < depth; k += STEP) {
            __m512i pairs = r < rows ? narrowed(from + r * stride + k, depth - k) : _mm512_setzero_si512();
            float *tile = tiles + (k / STEP * 2 + r / SIDE) * TILE;
            if (turned)
                _mm512_i32scatter_epi32(tile + r % SIDE, column, pairs, sizeof(float));
            else
                _mm512_storeu_si512(tile + r % SIDE * SIDE, pairs);
        }
    }
}

/* sums[STRIP, STRIP] of packed tokens and weights. */
ON_AMX static inline void multiply_strips(float *sums, const float *x, const float *w, size_t steps) {
    order_memory();
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    for (size_t at = 0; at < steps * 2 * TILE; at += (size_t)2 * TILE) {
        _tile_loadd(4, x + at, LINE_BYTES);
        _tile_stream_loadd(6, w + at, LINE_BYTES);
        _tile_dpbf16ps(0, 4, 6);
        _tile_stream_loadd(7, w + at + TILE, LINE_BYTES);
        _tile_dpbf16ps(1, 4, 7);
        _tile_loadd(5, x + at + TILE, LINE_BYTES);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
    }
    float *lower = sums + (size_t)SIDE * STRIP;
    _tile_stored(0, sums, STRIP * sizeof(float));
    _tile_stored(1, sums + SIDE, STRIP * sizeof(float));
    _tile_stored(2, lower, STRIP * sizeof(float));
    _tile_stored(3, lower + SIDE, STRIP * sizeof(float));
    order_memory();
}

ON_AMX static inline void store_sums(float *y, const qn_product *p, const float *sums, size_t tokens, size_t rows) {
    for (size_t t = 0; t < tokens; t++) {
        for (size_t r = 0; r < rows; r += SIDE) {
            __mmask16 mask = (__mmask16)first_bits(rows - r);
            float *to = y + t * p->y_stride + r;
            __m512 sum = _mm512_load_ps(sums + t * STRIP + r);
            if (p->accumulate) sum = _mm512_add_ps(sum, _mm512_maskz_loadu_ps(mask, to));
            _mm512_mask_storeu_ps(to, mask, sum);
        }
    }
}

/* `p` is cut down to the block, of `depth` columns. */
ON_AMX static void multiply_block(const qn_product *p, size_t depth, float *scratch) {
    _Alignas(LINE_BYTES) float sums[STRIP * STRIP];
    size_t steps = qn_ceil_div(depth, STEP), strip = steps * 2 * TILE;
    float *tokens = scratch, *weights = scratch + strip;
    for (size_t r = 0; r < p->rows; r += STRIP)
        pack_strip(weights + r / STRIP * strip, p->w + r * p->cols, p->cols, p->rows - r, depth, true);
    for (size_t t = 0; t < p->tokens; t += STRIP) {
        size_t height = qn_min(STRIP, p->tokens - t);
        pack_strip(tokens, p->x + t * p->cols, p->cols, height, depth, false);
        for (size_t r = 0; r < p->rows; r += STRIP) {
            float *y = p->y + t * p->y_stride + r;
            for (size_t i = 0; i < 2 * height; i++) __builtin_prefetch(y + i / 2 * p->y_stride + i % 2 * SIDE, 1, 2);
            multiply_strips(sums, tokens, weights + r / STRIP * strip, steps);
            store_sums(y, p, sums, height, qn_min(STRIP, p->rows - r));
        }
    }
}

ON_AMX static void product(const qn_product *whole, float *scratch) {
    static const struct {
        uint8_t palette, reserved[15];
        uint16_t line_bytes[16];
        uint8_t lines[16];
    } shape = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    _tile_loadconfig(&shape);
    qn_product_by_blocks(whole, (qn_cut){ROWS, STRIP}, (qn_cut){DEPTH, STEP}, scratch, multiply_block);
    _tile_release();
}

bool qn_amx_present(void) {
    enum { FEATURES = 7, AMX_BF16 = 1 << 22, AVX512_BF16 = 1 << 5 };
    unsigned a, b, c, d;
    return __get_cpuid_count(FEATURES, 0, &a, &b, &c, &d) && d & AMX_BF16 &&
           __get_cpuid_count(FEATURES, 1, &a, &b, &c, &d) && a & AVX512_BF16;
}

qn_product_fn *qn_amx_product(void) {
    enum { REQUEST_STATE = 0x1023, TILE_DATA = 18 };
    return qn_amx_present() && !syscall(SYS_arch_prctl, REQUEST_STATE, TILE_DATA) ? product : NULL;
}
#else
bool qn_amx_present(void) { return false; }
qn_product_fn *qn_amx_product(void) { return NULL; }
#endif
