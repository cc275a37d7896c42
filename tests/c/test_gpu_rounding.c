/* The GPU's conversions, rounding and searches against the CPU's. */
#include "gpu.h"
#include "numbers.h"

enum { ROWS = 37, COLS = 160, RAGGED = 149, MOST = ROWS * COLS, CANDIDATES = 5, MOST_SCHEMES = 40 };

static const qn_dtype DTYPES[] = {QN_F32, QN_BF16, QN_F16};

static qn_device *sides[2]; /* the CPU, and the GPU behind a mirror */
static float w[MOST], importance[CANDIDATES * COLS], factors[CANDIDATES * COLS], mean[COLS];
static qn_scheme schemes[MOST_SCHEMES];
static size_t scheme_count;

static void add_scheme(qn_quant_args args, qn_storage storage) {
    assert_true(!qn_args_fault(&args, QN_ROLE_WEIGHTS) && scheme_count < MOST_SCHEMES);
    schemes[scheme_count++] = (qn_scheme){args, .storage = storage};
}

static int list_schemes(void **state) {
    (void)state;
    for (int kind = 2 * QN_MIN_BITS; kind <= 2 * QN_MAX_BITS + 1; kind++)
        add_scheme((qn_quant_args){kind / 2, kind % 2, QN_STRATEGY_GROUP, .group_size = kind % 3 ? 32 : 5},
                   QN_STORAGE_PACKED);
    for (int symmetric = 0; symmetric < 2; symmetric++) {
        add_scheme((qn_quant_args){8, symmetric, .strategy = QN_STRATEGY_CHANNEL}, QN_STORAGE_INT);
        add_scheme((qn_quant_args){4, symmetric, .strategy = QN_STRATEGY_CHANNEL}, QN_STORAGE_PACKED);
        add_scheme((qn_quant_args){4, symmetric, .strategy = QN_STRATEGY_TENSOR}, QN_STORAGE_PACKED);
        add_scheme((qn_quant_args){6, symmetric, QN_STRATEGY_BLOCK, .block_rows = 16, 48}, QN_STORAGE_NAIVE);
    }
    add_scheme((qn_quant_args){8, true, .strategy = QN_STRATEGY_CHANNEL}, QN_STORAGE_BUNDLE);
    add_scheme((qn_quant_args){8, true, QN_STRATEGY_CHANNEL, .type = QN_TYPE_FLOAT}, QN_STORAGE_FLOAT);
    add_scheme((qn_quant_args){8, true, QN_STRATEGY_BLOCK, 0, QN_TYPE_FLOAT, 8, .block_cols = 64}, QN_STORAGE_FLOAT);
    add_scheme((qn_quant_args){4, true, QN_STRATEGY_TENSOR_GROUP, 16, QN_TYPE_FLOAT, .scale_type = QN_SCALE_E4M3},
               QN_STORAGE_NVFP4);
    for (int bits = 4; bits <= 8; bits += 2) {
        qn_scheme mx = {.weights = {bits, true, QN_STRATEGY_GROUP, 32, QN_TYPE_FLOAT, .scale_type = QN_SCALE_E8M0}};
        add_scheme(mx.weights, qn_default_storage(&mx));
    }
    fill_positive(importance, QN_COUNT(importance));
    fill_positive(factors, QN_COUNT(factors));
    fill_random(mean, COLS, 1);
    return 0;
}

/* Each scheme in each dtype. Its weights have rows of zeros, of one sign, and with an outlier; and with `faint`, of
 * subnormals, whose scales have no finite inverse. */
static qn_packed case_at(size_t i, size_t cols, bool faint) {
    qn_dtype dtype = DTYPES[i % QN_COUNT(DTYPES)];
    fill_random(w, MOST, 0.02f);
    for (size_t j = 0; j < cols; j++) {
        w[j] = j % 2 ? 0.0f : -0.0f;
        w[cols + j] = fabsf(w[cols + j]), w[2 * cols + j] = -fabsf(w[2 * cols + j]);
        if (faint) w[3 * cols + j] *= qn_dtype_smallest_normal(dtype);
    }
    w[4 * cols] = 300;
    for (size_t j = 0; j < MOST; j++) w[j] = qn_dtype_round(w[j], dtype);
    qn_packed packed = qn_packed_of(&schemes[i / QN_COUNT(DTYPES)], ROWS, cols, dtype);
    if (packed.coding.scale_type == QN_SCALE_E4M3) packed.coding.global_scale = 8.96f;
    return packed;
}

static size_t case_count(void) { return scheme_count * QN_COUNT(DTYPES); }

static void compare_bytes(qn_packed shape, const qn_scale_source *source) {
    static float decoded[2][MOST];
    qn_packed packed[2] = {shape, shape};
    for (size_t s = 0; s < 2; s++) {
        assert_true(qn_packed_alloc(&packed[s]));
        assert_ok(sides[s]->quantize(sides[s], &packed[s], w, source, &test_error));
        sides[s]->dequantize(sides[s], decoded[s], &packed[s]);
    }
    for (qn_array a = 0; a < qn_packed_arrays(&shape); a++)
        assert_memory_equal(packed[1].arrays[a], packed[0].arrays[a], qn_packed_extent(&shape, a, ROWS).bytes);
    assert_memory_equal(decoded[1], decoded[0], ROWS * shape.cols * sizeof(float));
    qn_packed_free(&packed[0]), qn_packed_free(&packed[1]);
}

/* They start wider than some of the units. */
static qn_ranges compared_ranges(const qn_packed *p, bool sizes_only) {
    static float low[2][MOST], high[2][MOST];
    for (size_t s = 0; s < 2; s++) {
        for (size_t u = 0; u < MOST; u++) low[s][u] = u % 3 ? 0 : -0.04f, high[s][u] = u % 5 ? 0 : 0.04f;
        assert_ok(sides[s]->widen_ranges(sides[s], (qn_ranges){low[s], high[s]}, w, ROWS, p->cols, &p->coding,
                                         sizes_only, &test_error));
    }
    assert_all_near(low[1], low[0], MOST, 0);
    assert_all_near(high[1], high[0], MOST, 0);
    return (qn_ranges){low[0], high[0]};
}

TEST(plain_rounding_gives_the_cpu_s_bytes) {
    for (size_t i = 0; i < case_count(); i++) {
        qn_packed packed = case_at(i, i % 2 ? RAGGED : COLS, true);
        compare_bytes(packed, &(qn_scale_source){.ranges = compared_ranges(&packed, i % 4 == 0)});
        if (packed.coding.unit_rows == 1) compare_bytes(packed, &(qn_scale_source){0});
    }
}

TEST(the_search_for_scales_gives_the_cpu_s_bytes) {
    qn_scale_search search = {.importance = importance, .mean = mean, .shift_weight = 0.5f};
    for (size_t i = 0; i < QN_SEARCH_STEPS; i++) search.stretches[i] = 1.1f - 0.025f * (float)i;
    for (size_t i = 0; i < case_count(); i += 2) {
        qn_packed packed = case_at(i, COLS, false);
        search.steps = QN_SEARCH_STEPS - i % 3;
        if (packed.coding.unit_rows == 1) compare_bytes(packed, &(qn_scale_source){.search = &search});
    }
}

static const double EARLIER_SUM = 0x1p-40;

static void assert_same_sums(double sums[2][MOST], double tolerance) {
    bool any_grew = false;
    for (size_t u = 0; u < MOST; u++) {
        assert_near(sums[1][u] / sums[0][u], 1, tolerance);
        any_grew |= sums[0][u] > EARLIER_SUM;
    }
    assert_true(any_grew);
}

static double (*fresh_sums(void))[MOST] {
    static double sums[2][MOST];
    for (size_t u = 0; u < MOST; u++) sums[0][u] = sums[1][u] = EARLIER_SUM;
    return sums;
}

TEST(an_observer_s_errors_are_the_cpu_s) {
    static float largest[MOST];
    fill_positive(largest, MOST);
    for (size_t i = 0; i < case_count(); i += 2) {
        qn_packed p = case_at(i, RAGGED, false);
        qn_error_measure measure = {2.4f, i % 4 ? p.coding.dtype : QN_F32, i % 5 ? importance : NULL,
                                    i % 7 ? NULL : largest};
        qn_ranges ranges = compared_ranges(&p, false);
        double(*sums)[MOST] = fresh_sums();
        for (size_t s = 0; s < 2; s++)
            assert_ok(sides[s]->add_range_errors(sides[s], sums[s], w, ROWS, RAGGED, &p.coding, ranges, &measure,
                                                 &test_error));
        assert_same_sums(sums, p.coding.dtype == QN_F32 ? 1e-6 : 1e-12);
    }
}

TEST(awq_s_sums_are_the_cpu_s) {
    for (size_t i = 0; i < case_count(); i += 2) {
        qn_coding coding = case_at(i, COLS, false).coding;
        if (coding.unit_rows != 1) continue;
        double(*sums)[MOST] = fresh_sums();
        for (size_t s = 0; s < 2; s++) {
            assert_ok(sides[s]->add_rounding_errors(sides[s], sums[s], w, ROWS, COLS, &coding,
                                                    &(qn_candidates){CANDIDATES, factors, importance}, &test_error));
            assert_ok(
                sides[s]->add_magnitudes(sides[s], sums[s] + CANDIDATES, w, ROWS, COLS, coding.unit, &test_error));
        }
        assert_same_sums(sums, 1e-5);
    }
}

TEST(activations_are_rounded_as_on_the_cpu) {
    static float y[2][MOST];
    const qn_batch batch = {(const size_t[]){3, 4, 9, 3 + ROWS}, 3};
    float zeros[COLS] = {0};
    for (size_t i = 0; i < case_count(); i++) {
        qn_coding coding = case_at(i, COLS, true).coding;
        if (coding.unit_rows != 1 && coding.unit_rows != QN_ALL_ROWS) continue;
        zeros[0] = coding.symmetric ? 0 : 1;
        for (size_t s = 0; s < 2; s++) {
            memcpy(y[s], w, sizeof w);
            sides[s]->simulate(sides[s], y[s], i % 2 ? w : y[s], batch, COLS, &coding,
                               i % 3 ? NULL : &(qn_grids){factors, zeros});
        }
        assert_memory_equal(y[1], y[0], sizeof w);
    }
}

TEST(every_16_bit_number_comes_and_goes_as_on_the_cpu) {
    enum { ALL = 1 << 16 };
    static uint16_t bits[ALL], back[2][ALL];
    static float wide[2][ALL];
    for (size_t i = 0; i < ALL; i++) bits[i] = (uint16_t)i;
    for (qn_dtype dtype = QN_BF16; dtype <= QN_F16; dtype++) {
        for (size_t s = 0; s < 2; s++) {
            sides[s]->upload(sides[s], wide[s], bits, dtype, ALL);
            for (size_t i = 0; i < ALL; i++) wide[s][i] = isnan(wide[s][i]) ? 0 : wide[s][i] * 1.5f; /* half are ties */
            assert_ok(sides[s]->download(sides[s], back[s], dtype, wide[s], ALL, &test_error));
        }
        assert_memory_equal(wide[1], wide[0], sizeof wide[0]);
        assert_memory_equal(back[1], back[0], sizeof bits);
    }
}

TEST(rescaling_is_the_cpu_s) {
    static float y[2][MOST];
    fill_random(w, MOST, 1);
    for (size_t s = 0; s < 2; s++) {
        memcpy(y[s], w, sizeof w);
        sides[s]->scale_columns(sides[s], y[s], factors, ROWS, COLS);
        sides[s]->scale_rows(sides[s], y[s], importance, ROWS, COLS);
    }
    assert_memory_equal(y[1], y[0], sizeof w);
}

TEST(wide_slices_of_logits_add_up_as_on_the_cpu) {
    enum { WIDTH = 333, TOKENS = 5 };
    const int32_t targets[TOKENS] = {0, WIDTH - 1, WIDTH, 2 * WIDTH + 7, 3 * WIDTH - 1};
    qn_softmax_sums sums[2][TOKENS] = {0};
    for (size_t slice = 0; slice < 3; slice++) {
        fill_random(w, MOST, 3);
        w[200] = w[41] = 20;
        for (size_t s = 0; s < 2; s++)
            sides[s]->add_logits(sides[s], sums[s],
                                 &(qn_logit_slice){w, w + MOST / 2, targets, TOKENS, WIDTH, slice * WIDTH});
    }
    for (const qn_softmax_sums *want = sums[0], *got = sums[1]; want < sums[0] + TOKENS; want++, got++) {
        assert_true(got->peak == want->peak && got->best == want->best && got->target == want->target);
        assert_near(got->sum / want->sum, 1, 1e-5);
        assert_near(got->gap / want->sum, want->gap / want->sum, 1e-4);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_rounding_gives_the_cpu_s_bytes),
        cmocka_unit_test(the_search_for_scales_gives_the_cpu_s_bytes),
        cmocka_unit_test(an_observer_s_errors_are_the_cpu_s),
        cmocka_unit_test(awq_s_sums_are_the_cpu_s),
        cmocka_unit_test(activations_are_rounded_as_on_the_cpu),
        cmocka_unit_test(every_16_bit_number_comes_and_goes_as_on_the_cpu),
        cmocka_unit_test(rescaling_is_the_cpu_s),
        cmocka_unit_test(wide_slices_of_logits_add_up_as_on_the_cpu),
    };
    if (!(sides[1] = open_mirror(open_gpu()))) return 1;
    sides[0] = sides[1]->host;
    int failures = cmocka_run_group_tests(tests, list_schemes, NULL);
    qn_device_close(sides[1]);
    return failures;
}
