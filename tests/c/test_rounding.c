/* The rounding kernels against their plain twins, and the plain ones against figures worked out from the format. */
#include "levels.h"

enum { ROWS = 19, MOST_COLS = 2 * 67, MOST = ROWS * MOST_COLS + 2, CANDIDATES = 3 };

static float w[MOST], importance[CANDIDATES * MOST_COLS], factors[CANDIDATES * MOST_COLS], mean[MOST_COLS];
static float scratch[QN_MAX_LANES * MOST_COLS];

/* What each table leaves in its outputs. What it does not write stays zero in both. */
typedef struct {
    float scales[MOST], zeros[MOST], decoded[MOST], magnitudes[MOST_COLS + 1];
    uint8_t codes[MOST], unpacked[MOST];
    uint32_t words[MOST];
} outcome;

static outcome got, want;

static void fill_weights(size_t cols, qn_dtype dtype) {
    fill_random(w, MOST, 0.02f);
    for (size_t j = 0; j < cols; j++) {
        w[j] = j % 2 ? 0.0f : -0.0f;
        w[cols + j] = fabsf(w[cols + j]);
        w[2 * cols + j] = -fabsf(w[2 * cols + j]);
        w[3 * cols + j] *= qn_dtype_smallest_normal(dtype) * (j < cols / 2 ? 1 : 0.1f);
    }
    w[4 * cols] = 300;
    plain->narrow(got.decoded, dtype, w, MOST);
    plain->widen(w, got.decoded, dtype, MOST);
    fill_positive(importance, QN_COUNT(importance));
    fill_positive(factors, QN_COUNT(factors));
    fill_random(mean, MOST_COLS, 1);
}

static void round_with(outcome *out, const qn_kernels *kernels, size_t cols, const qn_int_format *format,
                       const qn_scale_search *search) {
    memset(out, 0, sizeof *out);
    qn_grids grids = {out->scales + 1, out->zeros + 1};
    size_t count = ROWS * cols, units = count / format->unit;
    if (search)
        kernels->fit_searched(grids, w, ROWS, cols, format, search, scratch);
    else
        kernels->fit_minmax(grids, w, units, format);
    kernels->encode(out->codes + 1, w, grids, units, format);
    kernels->pack(out->words + 1, out->codes + 1, count, format->bits);
    kernels->unpack(out->unpacked + 1, out->words + 1, count, format->bits);
    kernels->decode(out->decoded + 1, out->unpacked + 1, grids, units, format);
    kernels->add_magnitudes(out->magnitudes, w + 5 * cols, cols, format->unit);
    assert_memory_equal(out->unpacked, out->codes, sizeof out->codes);
}

static void compare_levels(const qn_int_format *format) {
    size_t cols = 2 * format->unit;
    fill_weights(cols, format->dtype);
    qn_scale_search search = {.importance = importance, .mean = mean, .shift_weight = 0.5f};
    for (size_t i = 0; i < QN_SEARCH_STEPS; i++) search.stretches[i] = 1.1f - 0.025f * (float)i;
    for (int searched = 0; searched < 2; searched++) {
        round_with(&want, plain, cols, format, searched ? &search : NULL);
        round_with(&got, level, cols, format, searched ? &search : NULL);
        assert_memory_equal(&got, &want, sizeof got);
    }
    /* Without the rows of subnormals, whose scales have no finite inverse. */
    const float *rows = w + 4 * cols;
    qn_candidates candidates = {CANDIDATES, factors, importance};
    double errors[2][CANDIDATES] = {0};
    plain->add_rounding_errors(errors[0], rows, ROWS - 4, cols, format, &candidates, scratch);
    level->add_rounding_errors(errors[1], rows, ROWS - 4, cols, format, &candidates, scratch);
    for (size_t c = 0; c < CANDIDATES; c++) assert_near(errors[1][c] / errors[0][c], 1, 1e-6);
}

TEST(every_format_matches_its_plain_twin) {
    const size_t units[] = {1, 7, 16, 32, 67};
    for (int bits = QN_MIN_BITS; bits <= QN_MAX_BITS; bits++)
        for (size_t kind = 0; kind < 2 * QN_COUNT(REAL_DTYPES); kind++)
            for (size_t u = 0; u < QN_COUNT(units); u++)
                compare_levels(&(qn_int_format){bits, kind % 2, units[u], REAL_DTYPES[kind / 2]});
}

TEST(the_format_is_as_specified) {
    const float row[] = {7.5f, -7.5f, 0.5f, 1.5f, -2.5f, 0, 3.4f, -1};
    float scale, zero;
    uint8_t codes[8];
    uint32_t word;
    qn_int_format format = {4, true, 8, QN_BF16};
    level->fit_minmax((qn_grids){&scale, &zero}, row, 1, &format);
    level->encode(codes, row, (qn_grids){&scale, &zero}, 1, &format);
    level->pack(&word, codes, 8, 4);
    assert_true(scale == 1 && zero == 0);
    assert_int_equal(word, 0x7B86A80F); /* 7, -8, 0, 2, -2, 0, 3, -1, each plus 8, from the lowest nibble */

    format = (qn_int_format){4, false, 2, QN_F16};
    level->fit_minmax((qn_grids){&scale, &zero}, (const float[]){-1, 6.5f}, 1, &format);
    assert_true(scale == 0.5f && zero == -6);
    level->fit_minmax((qn_grids){&scale, &zero}, (const float[]){0, 0}, 1, &format);
    assert_true(scale == 0x1p-10f && zero == 0);
}

TEST(the_search_follows_importance_and_cancels_shifts) {
    /* A scale of 1 holds the second weight of each unit exactly, and one of 2 the first but for its clipped half. */
    const float row[] = {15, 1, 15, 1};
    float scales[2], zeros[2];
    qn_int_format format = {4, true, 2, QN_F32};
    qn_scale_search search = {.importance = (const float[]){1, 1, 0, 1}, .mean = (const float[4]){0}};
    for (size_t i = 0; i < QN_SEARCH_STEPS; i++) search.stretches[i] = i ? 0.5f : 1;
    level->fit_searched((qn_grids){scales, zeros}, row, 1, 4, &format, &search, scratch);
    assert_true(scales[0] == 2 && scales[1] == 1);

    /* The first unit now shifts the output by -1, which only the coarser scale of the second undoes. */
    search.mean = (const float[]){1, 0, 0, -1};
    search.shift_weight = 2;
    level->fit_searched((qn_grids){scales, zeros}, row, 1, 4, &format, &search, scratch);
    assert_true(scales[0] == 2 && scales[1] == 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_matches_its_plain_twin),
        cmocka_unit_test(the_format_is_as_specified),
        cmocka_unit_test(the_search_follows_importance_and_cancels_shifts),
    };
    return run_on_each_level(tests, QN_COUNT(tests));
}
