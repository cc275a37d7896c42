/* The products in fixed point against the plain one, within the error that their rounding allows. */
#include "compute/cpu/cpu.h"
#include "numbers.h"

static const size_t SHAPES[][3] = {{1, 1, 1},    {4, 16, 16},    {33, 17, 15},    {70, 49, 81},
                                   {5, 410, 50}, {67, 35, 1601}, {205, 205, 770}, {4201, 18, 21}};

static const qn_kernels *level;

static qn_device *open_rough(size_t threads) {
    if (!qn_fixed_point_of(level) && strcmp(level->name, "avx2") != 0) skip();
    qn_device *device;
    assert_ok(qn_device_open_cpu(&device, threads, &test_error));
    qn_cpu_of(device)->kernels = level;
    qn_cpu_of(device)->kernels_forced = false;
    qn_cpu_of(device)->least_shared = 0;
    device->set_precision(device, QN_FITTING);
    assert_non_null(strstr(device->description, "16-bit"));
    return device;
}

/* Rows of very different sizes, some with an outlier. */
static float *uneven_rows(size_t rows, size_t cols) {
    float *x = random_array(rows * cols);
    for (size_t r = 0; r < rows; r++) {
        qn_kernels_plain.scale(x + r * cols, x + r * cols, powf(10, 8 * random_uniform() - 4), cols);
        if (r % 3 == 1) x[r * cols + random_bits() % cols] *= 1000;
    }
    return x;
}

static float *transposed(const float *x, size_t rows, size_t cols) {
    float *turned = qn_calloc(rows * cols, sizeof *turned);
    for (size_t i = 0; i < rows * cols; i++) turned[i % cols * rows + i / cols] = x[i];
    return turned;
}

static double length_of(const float *x, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += (double)x[i] * x[i];
    return sqrt(sum);
}

/* `got` must be `times` x w'. Independent errors give it a deviation of 0.41 steps times both lengths. */
static void assert_product(const float *got, float times, const float *x, const float *w, const size_t *shape,
                           bool upper) {
    size_t m = shape[0], n = shape[1], depth = shape[2];
    float *want = qn_calloc(m * n, sizeof *want);
    qn_kernels_plain.product(&(qn_product){want, x, w, n, m, n, depth, false}, NULL);
    for (size_t i = 0; i < m; i++)
        for (size_t j = upper ? i : 0; j < n; j++)
            assert_near(got[i * n + j] / times, want[i * n + j],
                        2.5 / QN_FIXED_LENGTH * length_of(x + i * depth, depth) * length_of(w + j * depth, depth));
    free(want);
}

TEST(a_linear_is_as_near_as_its_steps_allow) {
    for (size_t i = 0; i < QN_COUNT(SHAPES); i++) {
        qn_device *device = open_rough(1 + i % 3);
        size_t m = SHAPES[i][0], n = SHAPES[i][1], depth = SHAPES[i][2];
        float *x = uneven_rows(m, depth), *w = uneven_rows(n, depth), *y = random_array(m * n);
        for (int times = 1; times <= 2; times++) {
            device->linear(device, y, x, w, NULL, m, n, depth, times > 1);
            assert_product(y, (float)times, x, w, SHAPES[i], false);
        }
        free(x), free(w), free(y);
        qn_device_close(device);
    }
}

TEST(sums_over_tokens_are_as_near) {
    for (size_t i = 0; i < 2 * QN_COUNT(SHAPES); i++) {
        qn_device *device = open_rough(1 + i % 3 * 2);
        bool gram = i % 2;
        size_t m = SHAPES[i / 2][gram], n = SHAPES[i / 2][1], tokens = SHAPES[i / 2][2];
        float *x = uneven_rows(m, tokens), *w = uneven_rows(n, tokens), *sums = qn_calloc(m * n, sizeof *sums);
        float *a = transposed(x, m, tokens), *b = transposed(w, n, tokens);
        for (int times = 0; times < 2; times++) device->add_products(device, sums, a, gram ? a : b, tokens, m, n);
        assert_product(sums, 2, x, gram ? x : w, (size_t[]){m, n, tokens}, gram);
        free(x), free(w), free(sums), free(a), free(b);
        qn_device_close(device);
    }
}

TEST(a_square_wider_than_a_block_is_filled_above_its_diagonal) {
    enum { WIDTH = 700, TOKENS = 9 };
    qn_device *device = open_rough(1);
    float *x = random_array((size_t)WIDTH * TOKENS), *a = transposed(x, WIDTH, TOKENS);
    float *sums = qn_calloc(WIDTH, WIDTH * sizeof *sums);
    device->add_products(device, sums, a, a, TOKENS, WIDTH, WIDTH);
    assert_product(sums, 1, x, x, (size_t[]){WIDTH, WIDTH, TOKENS}, true);
    free(x), free(a), free(sums);
    qn_device_close(device);
}

/* Each line meets itself, which gives the largest sum. */
TEST(no_line_overflows_and_none_hides_a_fault) {
    static const float rest[] = {1, -3e9f, 0, 0, 1e-22f, 1, 1, 1};
    static const float last[] = {1, -3e9f, -7, 0, 1e-22f, NAN, INFINITY, 1e30f};
    qn_device *device = open_rough(1);
    for (size_t i = 0; i < QN_COUNT(rest); i++) {
        float x[QN_FIXED_DEPTH], got[2] = {0};
        for (size_t k = 0; k < QN_FIXED_DEPTH; k++) x[k] = k + 1 < QN_FIXED_DEPTH ? rest[i] : last[i];
        device->linear(device, got, x, x, NULL, 1, 1, QN_FIXED_DEPTH, false);
        device->add_products(device, got + 1, x, x, QN_FIXED_DEPTH, 1, 1);
        double want = pow(length_of(x, QN_FIXED_DEPTH), 2);
        for (size_t j = 0; j < 2; j++) {
            if (isfinite((float)want))
                assert_near(got[j], want, 2e-3 * want + 1e-38);
            else
                assert_true(!isfinite(got[j]));
        }
    }
    qn_device_close(device);
}

TEST(products_are_exact_again_afterwards) {
    qn_device *device = open_rough(1);
    float x[] = {1, 1e-5f}, w[] = {1e-5f, 1}, got[2] = {0};
    device->set_precision(device, QN_FINE);
    device->linear(device, got, x, w, NULL, 1, 1, 2, false);
    device->add_products(device, got + 1, x, w, 2, 1, 1);
    assert_all_near(got, (float[]){2e-5f, 2e-5f}, 2, 1e-10);
    qn_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_linear_is_as_near_as_its_steps_allow),
        cmocka_unit_test(sums_over_tokens_are_as_near),
        cmocka_unit_test(a_square_wider_than_a_block_is_filled_above_its_diagonal),
        cmocka_unit_test(no_line_overflows_and_none_hides_a_fault),
        cmocka_unit_test(products_are_exact_again_afterwards),
    };
    const qn_kernels *levels[QN_MAX_LEVELS];
    int failures = 0;
    for (size_t i = 1, count = qn_kernels_available(levels); i < count; i++) {
        level = levels[i];
        failures += cmocka_run_group_tests_name(level->name, tests, NULL, NULL);
    }
    return failures;
}
