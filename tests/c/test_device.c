/* The forward operations against naive loops, with odd sizes and more threads than work. */
#include "compute/cpu/blas.h"
#include "devices.h"

static double dot(const float *a, const float *b, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += (double)a[i] * b[i];
    return sum;
}

static void check_linear(size_t tokens, size_t rows, size_t cols) {
    float *x = random_array(tokens * cols), *w = random_array(rows * cols), *bias = random_array(rows);
    float *y = random_array(tokens * rows);
    device->linear(device, y, x, w, NULL, tokens, rows, cols, false);
    device->linear(device, y, x, w, bias, tokens, rows, cols, true);
    for (size_t t = 0; t < tokens; t++)
        for (size_t r = 0; r < rows; r++)
            assert_near(y[t * rows + r], 2 * dot(x + t * cols, w + r * cols, cols) + bias[r], 1e-4);
    free(x), free(w), free(bias), free(y);
}

TEST(linear_covers_every_tile) {
    check_linear(1, 1, 1);
    check_linear(3, 200, 17);
    check_linear(200, 5, 33);
    check_linear(101, 97, 40);
}

static void check_query(const qn_attention *shape, const float *got, const float *query, const float *k, const float *v,
                        size_t position, size_t end) {
    size_t dim = shape->head_dim, stride = shape->kv_heads * dim;
    double sum = 0, want[80] = {0};
    for (size_t key = 0; key < end; key++) {
        if (shape->window && key + shape->window <= position) continue;
        double weight = exp(shape->scale * dot(query, k + key * stride, dim));
        sum += weight;
        for (size_t i = 0; i < dim; i++) want[i] += weight * v[key * stride + i];
    }
    for (size_t i = 0; i < dim; i++) assert_near(got[i], want[i] / sum, 1e-5);
}

static const size_t SHORT_STARTS[] = {1000, 1001, 1150, 1167}, LONG_STARTS[] = {5, 8, 2190};
static const qn_batch SHORT = {SHORT_STARTS, 3}, LONG = {LONG_STARTS, 2};

static void check_attention(qn_batch batch, qn_attention shape) {
    size_t tokens = qn_batch_tokens(batch), dim = shape.head_dim, group = shape.heads / shape.kv_heads;
    float *q = random_array(tokens * shape.heads * dim), *out = random_array(tokens * shape.heads * dim);
    float *k = random_array(tokens * shape.kv_heads * dim), *v = random_array(tokens * shape.kv_heads * dim);
    device->attention(device, out, q, k, v, batch, &shape);
    for (size_t s = 0; s < batch.count; s++) {
        size_t first = batch.starts[s] - batch.starts[0], length = batch.starts[s + 1] - batch.starts[s];
        for (size_t t = first; t < first + length; t++) {
            size_t end = shape.ends ? shape.ends[t] : t - first + 1;
            for (size_t h = 0; h < shape.heads; h++) {
                size_t at = (t * shape.heads + h) * dim, kv = (first * shape.kv_heads + h / group) * dim;
                check_query(&shape, out + at, q + at, k + kv, v + kv, t - first, shape.bidirectional ? length : end);
            }
        }
    }
    free(q), free(k), free(v), free(out);
}

TEST(attention_is_causal_windowed_and_stays_within_samples) {
    check_attention(SHORT, (qn_attention){2, 2, 6, .scale = 0.4f});
    check_attention(SHORT, (qn_attention){6, 2, 8, .scale = 0.4f});
    check_attention(SHORT, (qn_attention){6, 2, 8, 40, .scale = 1});
    check_attention(SHORT, (qn_attention){6, 3, 8, 40, .scale = 1});
    check_attention(SHORT, (qn_attention){10, 1, 2, 1, .scale = 1});
    check_attention(SHORT, (qn_attention){7, 1, 17, 100, .scale = 0.3f});
}

TEST(bidirectional_attention_sees_the_whole_sample) {
    check_attention(SHORT, (qn_attention){2, 2, 72, .scale = 0.1f, .bidirectional = true});
    check_attention(SHORT, (qn_attention){6, 2, 8, .scale = 0.4f, .bidirectional = true});
}

/* Runs of 50 tokens see each other, between runs that are causal. */
/* Scores lie thousands apart, and the largest come now first and now last. */
TEST(attention_follows_a_moving_peak_and_hides_no_fault) {
    enum { TOKENS = 300 };
    float q[TOKENS], k[TOKENS], v[TOKENS], out[TOKENS];
    for (size_t t = 0; t < TOKENS; t++) q[t] = t % 2 ? 1000 : -1000, v[t] = k[t] = (float)t + 1;
    k[TOKENS - 1] = NAN;
    device->attention(device, out, q, k, v, (qn_batch){(const size_t[]){0, TOKENS}, 1},
                      &(qn_attention){1, 1, 1, .scale = 1});
    for (size_t t = 0; t + 1 < TOKENS; t++) assert_near(out[t], t % 2 ? v[t] : v[0], 1e-4);
    assert_true(isnan(out[TOKENS - 1]));
}

TEST(attention_reaches_to_the_given_ends) {
    size_t ends[167], t = 0;
    for (size_t s = 0; s < SHORT.count; s++)
        for (size_t at = 0, length = SHORT_STARTS[s + 1] - SHORT_STARTS[s]; at < length; at++)
            ends[t++] = at / 50 % 2 ? at + 1 : qn_min(length, at / 50 * 50 + 50);
    check_attention(SHORT, (qn_attention){6, 2, 8, .scale = 0.4f, .ends = ends});
    check_attention(SHORT, (qn_attention){2, 2, 6, 20, .scale = 1, .ends = ends});
}

TEST(a_softmax_is_carried_over_the_keys_of_long_samples) {
    check_attention(LONG, (qn_attention){1, 1, 3, .scale = 1, .bidirectional = true});
    check_attention(LONG, (qn_attention){1, 1, 3, 1000, .scale = 2});
    check_attention(LONG, (qn_attention){2, 1, 2, .scale = 1});
}

TEST(rope_restarts_positions_in_each_sample) {
    const size_t starts[] = {7, 9, 12}, positions[] = {0, 1, 0, 1, 2};
    const float angles[] = {1, 0, 0, 1, -1, 0}, turned[][2] = {{2, 3}, {-3, 2}, {-2, -3}};
    float x[] = {2, 3, 2, 3, 2, 3, 2, 3, 2, 3};
    device->rope(device, x, (qn_batch){starts, 2}, 1, 2, (qn_rotation){angles, .pairs = 1});
    for (size_t t = 0; t < 5; t++) assert_all_near(x + 2 * t, turned[positions[t]], 2, 0);
}

TEST(moments_add_up_over_batches) {
    const float x[] = {1, -2, -3, 4, 5, 0};
    const double want[] = {4, 0, 10, 8, 36, 24, -3, -2, 5, 4};
    double sums[10] = {0};
    device->add_moments(device, sums, x, 3, 2);
    device->add_moments(device, sums, x, 1, 2);
    assert_memory_equal(sums, want, sizeof want);
}

TEST(moments_of_many_rows_are_merged_from_shares) {
    const size_t tokens = 77, width = 300;
    float *x = random_array(tokens * width);
    double *sums = device->alloc(device, QN_MOMENTS * width, sizeof *sums);
    device->add_moments(device, sums, x, tokens, width);
    for (size_t j = 0; j < width; j++) {
        double want[QN_MOMENTS] = {0};
        for (size_t t = 0; t < tokens; t++) {
            double value = x[t * width + j];
            want[QN_SUM] += value, want[QN_SUM_OF_SIZES] += fabs(value), want[QN_SUM_OF_SQUARES] += value * value;
            want[QN_LOWEST] = fmin(want[QN_LOWEST], value), want[QN_HIGHEST] = fmax(want[QN_HIGHEST], value);
        }
        for (size_t m = 0; m < QN_MOMENTS; m++) assert_near(sums[m * width + j], want[m], 1e-4);
    }
    free(x), device->release(device, sums);
}

TEST(a_softmax_is_gathered_from_slices) {
    const float logits[] = {-301, -303, -300, -300, -299, -299}, other[] = {1, 2, 3, 4, 5, 6};
    const int32_t target = 3;
    qn_softmax_sums sums = {0};
    for (size_t first = 0; first < 6; first += 2)
        device->add_logits(device, &sums, &(qn_logit_slice){logits + first, other + first, &target, 1, 2, first});
    double sum = 0, gap = 0;
    for (size_t i = 0; i < 6; i++) {
        sum += exp(logits[i] + 299.0);
        gap += exp(logits[i] + 299.0) * (logits[i] - other[i]);
    }
    assert_near(sums.sum, sum, 1e-6);
    assert_near(sums.gap, gap, 1e-3);
    assert_true(sums.peak == -299 && sums.target == -300 && sums.best == 4);
}

TEST(a_failed_operation_is_reported_by_the_next_download) {
    const size_t starts[] = {0, 1};
    float value = 1, copy;
    device->attention(device, NULL, NULL, NULL, NULL, (qn_batch){starts, 1},
                      &(qn_attention){1, 1, .head_dim = (size_t)1 << 60});
    assert_fails(device->download(device, &copy, QN_F32, &value, 1, &test_error), QUERN_ENOMEM, "out of memory");
}

TEST(old_blas_kernels_are_replaced_and_good_ones_kept) {
    assert_string_equal(qn_blas_better_core("Prescott", "avx2"), "Haswell");
    assert_string_equal(qn_blas_better_core("Barcelona", "avx512"), "SkylakeX");
    assert_string_equal(qn_blas_better_core("Zen", "avx512"), "SkylakeX");
    assert_null(qn_blas_better_core("Zen", "avx2"));
    assert_null(qn_blas_better_core("Cooperlake", "avx512"));
    assert_null(qn_blas_better_core("Prescott", "baseline"));
}

TEST(a_blas_that_took_the_cpu_for_an_old_one_is_put_right) {
    const qn_kernels *levels[QN_MAX_LEVELS];
    if (qn_kernels_available(levels) < 3 || strcmp(qn_blas_switch_core("Prescott"), "Prescott") != 0) skip();
    const char *core = qn_blas_tune();
    assert_true(!strcmp(core, "Haswell") || !strcmp(core, "SkylakeX"));
    assert_null(getenv("OPENBLAS_CORETYPE"));
    check_linear(101, 97, 40);
}

static size_t threads;

static int open_device(void **state) {
    (void)state;
    if (qn_device_open_cpu(&device, threads, &test_error)) return 1;
    qn_cpu_of(device)->least_shared = 0;
    return 0;
}

static int close_device(void **state) {
    (void)state;
    qn_device_close(device);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(linear_covers_every_tile),
        cmocka_unit_test(attention_is_causal_windowed_and_stays_within_samples),
        cmocka_unit_test(bidirectional_attention_sees_the_whole_sample),
        cmocka_unit_test(attention_follows_a_moving_peak_and_hides_no_fault),
        cmocka_unit_test(attention_reaches_to_the_given_ends),
        cmocka_unit_test(a_softmax_is_carried_over_the_keys_of_long_samples),
        cmocka_unit_test(rope_restarts_positions_in_each_sample),
        cmocka_unit_test(moments_add_up_over_batches),
        cmocka_unit_test(moments_of_many_rows_are_merged_from_shares),
        cmocka_unit_test(a_softmax_is_gathered_from_slices),
    };
    const struct CMUnitTest of_cpu[] = {
        cmocka_unit_test(old_blas_kernels_are_replaced_and_good_ones_kept),
        cmocka_unit_test(a_blas_that_took_the_cpu_for_an_old_one_is_put_right),
        cmocka_unit_test(a_failed_operation_is_reported_by_the_next_download), /* last: the device stays failed */
    };
    int failures = 0;
    for (threads = 1; threads <= 11; threads += 5) {
        failures += cmocka_run_group_tests(tests, open_device, close_device);
        failures += cmocka_run_group_tests(of_cpu, open_device, close_device);
    }
    return failures + run_on_gpu(tests, QN_COUNT(tests));
}
