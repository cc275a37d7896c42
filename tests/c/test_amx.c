/* The product of AMX against the plain one on rounded operands. */
#include "compute/cpu/cpu.h"
#include "numbers.h"

static float *rounded_copy(const float *values, size_t count) {
    float *copy = qn_calloc(count, sizeof *copy);
    for (size_t i = 0; i < count; i++) copy[i] = qn_dtype_round(values[i], QN_BF16);
    return copy;
}

static void check_shape(qn_device *device, size_t tokens, size_t rows, size_t cols, bool accumulate) {
    float *x = random_array(tokens * cols), *w = random_array(rows * cols), *got = random_array(tokens * rows);
    float *short_x = rounded_copy(x, tokens * cols), *short_w = rounded_copy(w, rows * cols);
    float *want = qn_calloc(tokens * rows, sizeof *want);
    memcpy(want, got, tokens * rows * sizeof *want);
    qn_kernels_plain.product(&(qn_product){want, short_x, short_w, rows, tokens, rows, cols, accumulate}, NULL);
    device->linear(device, got, x, w, NULL, tokens, rows, cols, accumulate);
    assert_all_near(got, want, tokens * rows, 5e-4);
    free(x), free(w), free(got), free(short_x), free(short_w), free(want);
}

TEST(a_coarse_product_is_that_of_bf16_operands) {
    static const size_t shapes[][3] = {{1, 1, 1},    {32, 32, 32},  {33, 17, 15},
                                       {70, 49, 81}, {5, 1400, 50}, {67, 35, 1301}};
    if (!qn_amx_product()) skip();
    for (size_t threads = 1; threads <= 3; threads++) {
        qn_device *device;
        assert_ok(qn_device_open_cpu(&device, threads, &test_error));
        qn_cpu_of(device)->least_shared = 0;
        qn_cpu_of(device)->kernels_forced = false;
        device->set_precision(device, QN_COARSE);
        assert_non_null(strstr(device->description, ", AMX"));
        for (size_t i = 0; i < 2 * QN_COUNT(shapes); i++)
            check_shape(device, shapes[i / 2][0], shapes[i / 2][1], shapes[i / 2][2], i % 2);
        qn_device_close(device);
    }
}

TEST(products_are_exact_again_afterwards) {
    qn_device *device;
    float x[] = {1.001f, 1e-5f}, w[] = {1e-5f, 1.001f}, y = 0;
    assert_ok(qn_device_open_cpu(&device, 1, &test_error));
    device->set_precision(device, QN_COARSE);
    device->set_precision(device, QN_EXACT);
    device->linear(device, &y, x, w, NULL, 1, 1, 2, false);
    assert_near(y, 2 * x[0] * x[1], 1e-11);
    qn_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_coarse_product_is_that_of_bf16_operands),
        cmocka_unit_test(products_are_exact_again_afterwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
