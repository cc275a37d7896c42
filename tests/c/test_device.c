/* The forward operations against naive loops, with odd sizes and more threads than work. */
#include "compute/cpu/blas.h"
#include "devices.h"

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
