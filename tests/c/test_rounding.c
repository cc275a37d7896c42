/* The rounding kernels against their plain twins, and the plain ones against figures worked out from the coding. */
#include "levels.h"

enum { ROWS = 19, MOST_COLS = 2 * 67, MOST = ROWS * MOST_COLS + 2, CANDIDATES = 5 };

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

static void round_with(outcome *out, const qn_kernels *kernels, size_t cols, const qn_coding *coding,
                       const qn_scale_search *search) {
    memset(out, 0, sizeof *out);
    size_t units = qn_coding_units(coding, cols);
    if (search)
        kernels->fit_searched((qn_grids){out->scales + 1, out->zeros + 1}, w, ROWS, cols, coding, search, scratch);
    for (size_t r = 0; r < ROWS; r++) {
        qn_grids grids = {out->scales + 1 + r * units, out->zeros + 1 + r * units};
        qn_ranges ranges = {grids.zeros, grids.scales};
        if (!search) kernels->find_ranges(ranges, w + r * cols, cols, coding->unit, coding->symmetric && r % 2);
        if (!search) kernels->fit(grids, ranges, units, coding);
        kernels->encode(out->codes + 1 + r * cols, w + r * cols, grids, cols, coding);
        kernels->decode(out->decoded + 1 + r * cols, out->codes + 1 + r * cols, grids, cols, coding);
    }
    kernels->pack(out->words + 1, out->codes + 1, ROWS * cols, coding->number.bits);
    kernels->unpack(out->unpacked + 1, out->words + 1, ROWS * cols, coding->number.bits);
    assert_memory_equal(out->unpacked, out->codes, sizeof out->codes);
    kernels->offset_codes(out->unpacked + 1, -8, cols);
    if (search) kernels->add_magnitudes(out->magnitudes, w + 5 * cols, cols, coding->unit);
}

static void compare_levels(const qn_coding *coding) {
    size_t cols = 2 * coding->unit;
    fill_weights(cols, coding->dtype);
    qn_scale_search search = {.importance = importance, .mean = mean, .shift_weight = 0.5f, .steps = QN_SEARCH_STEPS};
    for (size_t i = 0; i < QN_SEARCH_STEPS; i++) search.stretches[i] = 1.1f - 0.025f * (float)i;
    search.steps -= coding->unit % 4; /* the vector kernels take them in fours */
    for (int searched = 0; searched < 2; searched++) {
        size_t width = searched ? cols : cols - coding->unit / 2; /* only the search needs whole units */
        round_with(&want, plain, width, coding, searched ? &search : NULL);
        round_with(&got, level, width, coding, searched ? &search : NULL);
        assert_memory_equal(&got, &want, sizeof got);
    }
    /* Without the rows of subnormals, whose scales have no finite inverse. */
    const float *rows = w + 4 * cols;
    qn_candidates candidates = {CANDIDATES, factors, importance};
    double errors[2][CANDIDATES] = {0};
    plain->add_rounding_errors(errors[0], rows, ROWS - 4, cols, coding, &candidates, scratch);
    level->add_rounding_errors(errors[1], rows, ROWS - 4, cols, coding, &candidates, scratch);
    for (size_t c = 0; c < CANDIDATES; c++) assert_near(errors[1][c] / errors[0][c], 1, 1e-6);
}

static qn_coding coding_of(qn_type type, int bits, bool symmetric, size_t unit, qn_dtype dtype, qn_scale_type scales) {
    return (qn_coding){*qn_number_of(type, bits),          symmetric, 1, unit, dtype, scales,
                       scales == QN_SCALE_E4M3 ? 8.96f : 1};
}

TEST(every_format_matches_its_plain_twin) {
    const size_t units[] = {1, 7, 16, 32, 67};
    for (size_t i = 0; i < QN_COUNT(units) * QN_COUNT(REAL_DTYPES); i++) {
        size_t unit = units[i / QN_COUNT(REAL_DTYPES)];
        qn_dtype dtype = REAL_DTYPES[i % QN_COUNT(REAL_DTYPES)];
        qn_coding codings[2 * QN_MAX_BITS + 5];
        size_t count = 0;
        for (int kind = 2 * QN_MIN_BITS; kind <= 2 * QN_MAX_BITS + 1; kind++)
            codings[count++] = coding_of(QN_TYPE_INT, kind / 2, kind % 2, unit, dtype, QN_SCALE_REAL);
        for (int bits = 4; bits <= 8; bits += 2)
            codings[count++] = coding_of(QN_TYPE_FLOAT, bits, true, unit, dtype, QN_SCALE_E8M0);
        codings[count++] = coding_of(QN_TYPE_FLOAT, 8, true, unit, dtype, QN_SCALE_REAL);
        codings[count++] = coding_of(QN_TYPE_FLOAT, 4, true, unit, dtype, QN_SCALE_E4M3);
        while (count--) compare_levels(&codings[count]);
    }
}

static qn_grid fit_one(const float *row, const qn_coding *coding) {
    qn_grid grid;
    level->find_ranges((qn_ranges){&grid.zero, &grid.scale}, row, coding->unit, coding->unit, false);
    level->fit((qn_grids){&grid.scale, &grid.zero}, (qn_ranges){&grid.zero, &grid.scale}, 1, coding);
    return grid;
}

static uint32_t packed_word(const float row[8], const qn_coding *coding) {
    qn_grid grid = fit_one(row, coding);
    uint8_t codes[8];
    uint32_t word;
    level->encode(codes, row, (qn_grids){&grid.scale, &grid.zero}, 8, coding);
    level->pack(&word, codes, 8, 4);
    return word;
}

TEST(integers_are_as_specified) {
    qn_coding coding = coding_of(QN_TYPE_INT, 4, true, 8, QN_BF16, QN_SCALE_REAL);
    /* 7, -8, 0, 2, -2, 0, 3, -1, each plus 8, from the lowest nibble */
    assert_int_equal(packed_word((const float[]){7.5f, -7.5f, 0.5f, 1.5f, -2.5f, 0, 3.4f, -1}, &coding), 0x7B86A80F);
    coding = coding_of(QN_TYPE_INT, 4, false, 2, QN_F16, QN_SCALE_REAL);
    qn_grid grid = fit_one((const float[]){-1, 6.5f}, &coding), empty = fit_one((const float[]){0, 0}, &coding);
    assert_true(grid.scale == 0.5f && grid.zero == -6 && empty.scale == 0x1p-10f && empty.zero == 0);
}

TEST(floats_are_as_specified) {
    qn_coding coding = coding_of(QN_TYPE_FLOAT, 4, true, 8, QN_BF16, QN_SCALE_E8M0);
    /* Ties go to the even code, a small negative keeps its sign, and -0 loses it. */
    assert_int_equal(packed_word((const float[]){0.25f, 0.75f, 1.25f, 1.75f, 2.5f, 5, -0.1f, -0.0f}, &coding),
                     0x08644220);
    coding.unit = 1;
    assert_true(fit_one((const float[]){6.9f}, &coding).scale == 1 && fit_one((const float[]){7}, &coding).scale == 2);
    assert_int_equal(qn_mx_scale_code(fit_one((const float[]){0}, &coding).scale), 0);
    const qn_number *e4m3 = qn_number_of(QN_TYPE_FLOAT, 8);
    assert_true(qn_number_value(e4m3, 0x7E) == 448 && qn_number_value(e4m3, 0x81) == -0x1p-9f);
    for (int code = 0; code < 0x7F; code++)
        assert_int_equal(qn_number_code(e4m3, qn_number_value(e4m3, (uint8_t)code)), code);
    assert_true(qn_global_scale(0.5f, QN_BF16) == 5376 && qn_global_scale(0.04f, QN_F16) == 1);
}

TEST(the_search_follows_importance_and_cancels_shifts) {
    /* A scale of 1 holds the second weight of each unit exactly, and one of 2 the first but for its clipped half. */
    const float row[] = {15, 1, 15, 1};
    float scales[2], zeros[2];
    qn_coding coding = coding_of(QN_TYPE_INT, 4, true, 2, QN_F32, QN_SCALE_REAL);
    qn_scale_search search = {
        .importance = (const float[]){1, 1, 0, 1}, .mean = (const float[4]){0}, .steps = 2, .stretches = {1, 0.5f}};
    level->fit_searched((qn_grids){scales, zeros}, row, 1, 4, &coding, &search, scratch);
    assert_true(scales[0] == 2 && scales[1] == 1);

    /* The first unit now shifts the output by -1, which only the coarser scale of the second undoes. */
    search.mean = (const float[]){1, 0, 0, -1};
    search.shift_weight = 2;
    level->fit_searched((qn_grids){scales, zeros}, row, 1, 4, &coding, &search, scratch);
    assert_true(scales[0] == 2 && scales[1] == 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_matches_its_plain_twin),
        cmocka_unit_test(integers_are_as_specified),
        cmocka_unit_test(floats_are_as_specified),
        cmocka_unit_test(the_search_follows_importance_and_cancels_shifts),
    };
    return run_on_each_level(tests, QN_COUNT(tests));
}
