/* Hessians and GPTQ's rounding, against the textbook's steps in double precision. */
#include "devices.h"
#include "method/hessian.h"

enum { TOKENS = 90, WIDE = 555, COLS = 96, ROWS = 45 };

/* Neighbouring channels go together, and their sizes differ. */
static float *inputs_of(size_t width) {
    float *x = random_array(TOKENS * width), *sizes = random_array(width);
    fill_positive(sizes, width);
    for (size_t i = 1; i < TOKENS * width; i++) x[i] += 0.8f * x[i - 1];
    for (size_t i = 0; i < TOKENS * width; i++) x[i] *= sizes[i % width];
    free(sizes);
    return x;
}

static qn_hessian empty_hessian(size_t width, bool has_sink) {
    qn_hessian h = {0};
    qn_module module = {.cols = width, .slot = has_sink ? QN_Q : QN_UP};
    module.leader = &module;
    assert_ok(qn_hessian_begin(&h, device, &module, &test_error));
    return h;
}

static qn_hessian hessian_of(const float *x, size_t width, qn_factoring how) {
    qn_hessian h = empty_hessian(width, false);
    qn_hessian_add(&h, device, x, (qn_batch){(size_t[]){0, 7}, 1});
    qn_hessian_add(&h, device, x + 7 * width, (qn_batch){(size_t[]){7, TOKENS}, 1});
    assert_ok(qn_hessian_factor(&h, device, how, &test_error));
    return h;
}

static double *shrunk_hessian(const float *x, size_t width, double shrinkage) {
    double *a = qn_calloc(width * width, sizeof *a);
    for (size_t t = 0; t < TOKENS; t++)
        for (size_t i = 0; i < width; i++)
            for (size_t j = 0; j < width; j++)
                a[i * width + j] += (i == j ? 1 : 1 - shrinkage) * x[t * width + i] * x[t * width + j];
    return a;
}

TEST(products_of_two_matrices_are_added) {
    enum { HEIGHT = 53, WIDTH = 101 };
    float *a = random_array((size_t)TOKENS * HEIGHT), *b = random_array((size_t)TOKENS * WIDTH),
          *sums = random_array((size_t)HEIGHT * WIDTH);
    float want[HEIGHT * WIDTH];
    memcpy(want, sums, sizeof want);
    for (size_t t = 0; t < TOKENS; t++)
        for (size_t i = 0; i < QN_COUNT(want); i++) want[i] += a[t * HEIGHT + i / WIDTH] * b[t * WIDTH + i % WIDTH];
    device->add_products(device, sums, a, b, TOKENS, HEIGHT, WIDTH);
    assert_all_near(sums, want, QN_COUNT(want), 1e-4);
    free(a), free(b), free(sums);
}

TEST(the_factor_solves_its_hessian) {
    enum { SOLVED = 3 };
    float *x = inputs_of(WIDE), *want = random_array((size_t)SOLVED * WIDE), b[SOLVED * WIDE] = {0},
          got[SOLVED * WIDE] = {0};
    qn_hessian h = hessian_of(x, WIDE, (qn_factoring){0.25f, 0, 5, true, 0, 0});
    double *a = shrunk_hessian(x, WIDE, 0.25);
    for (size_t i = 0; i < QN_COUNT(b); i++) {
        double sum = 0;
        for (size_t j = 0; j < WIDE; j++) sum += want[i / WIDE * WIDE + j] * a[j * WIDE + i % WIDE];
        b[i] = (float)(2 * sum);
    }
    device->add_solution(device, got, b, 0.5f, SOLVED, &h.curvature);
    assert_all_near(got, want, QN_COUNT(got), 2e-3);
    for (size_t p = 1; p < WIDE; p++) {
        const size_t *order = h.curvature.order;
        assert_true(p % 5 == 0 ||
                    (order[p] / 5 == order[p - 1] / 5 && h.diagonal[order[p]] >= h.diagonal[order[p - 1]]));
    }
    qn_hessian_free(&h, device);
    free(x), free(want), free(a);
}

TEST(shrinkage_spares_what_the_means_explain) {
    enum { WIDTH = 2 };
    float x[] = {1, 3, 3, 1}, mean[] = {2, 2}, mean_square[] = {5, 5};
    qn_hessian h = empty_hessian(WIDTH, false);
    qn_hessian_add(&h, device, x, (qn_batch){(size_t[]){0, 2}, 1});
    h.input = &(qn_input_statistics){.mean = mean, .mean_square = mean_square};
    assert_ok(qn_hessian_factor(&h, device, (qn_factoring){0.25f, 0, 1, false, 0.5f, 0}, &test_error));
    const float *factor = h.curvature.factor; /* its first row is that of A, over A[0, 0] */
    assert_near(factor[0] * factor[1], 0.75 * 6 + 0.25 * 0.5 * 8, 1e-4);
    qn_hessian_free(&h, device);
}

TEST(the_mean_first_token_is_added_unshrunk) {
    float x[] = {1, 4, 7, 0, 3, 8}, divisors[] = {1, 2}; /* the sink is (2, 3) once smoothed */
    qn_hessian h = empty_hessian(2, true);
    h.divisors = divisors;
    qn_hessian_add(&h, device, x, (qn_batch){(size_t[]){5, 7, 8}, 2});
    assert_ok(qn_hessian_factor(&h, device, (qn_factoring){.shrinkage = 0.5f, .run = 1, .sink_share = 2}, &test_error));
    const float *factor = h.curvature.factor; /* its first row is that of A for the second channel, over A[1, 1] */
    assert_near(factor[0], 20 + 6 * 3 * 3, 1e-3);
    assert_near(factor[0] * factor[1], 0.5 * 14 + 6 * 2 * 3, 1e-3);
    qn_hessian_free(&h, device);
}

TEST(a_singular_hessian_gets_more_damping_and_a_broken_one_gives_up) {
    float *x = inputs_of(WIDE);
    qn_hessian h = hessian_of(x, WIDE, (qn_factoring){0, 0, 1, true, 0, 0});
    assert_near(h.damping, 0.01, 1e-6);
    qn_hessian_free(&h, device);
    x[3] = 1e30f;
    h = hessian_of(x, WIDE, (qn_factoring){0, 0, 1, true, 0, 0});
    assert_true(isinf(h.damping));
    qn_hessian_free(&h, device);
    free(x);
}

static double cost_of(const float *w, const float *rounded, const double *a) {
    double cost = 0;
    for (size_t i = 0; i < (size_t)ROWS * COLS; i++)
        for (size_t j = i / COLS * COLS; j < (i / COLS + 1) * COLS; j++)
            cost += (w[i] - rounded[i]) * a[i % COLS * COLS + j % COLS] * (w[j] - rounded[j]);
    return cost;
}

/* Takes column j out of the inverse; applied to every column of a matrix, it inverts that, and changes its sign. */
static void sweep(double *a, size_t j) {
    double pivot = a[j * COLS + j];
    for (size_t i = 0; i < (size_t)COLS * COLS; i++)
        if (i / COLS != j && i % COLS != j) a[i] -= a[i / COLS * COLS + j] * a[j * COLS + i % COLS] / pivot;
    for (size_t i = 0; i < COLS; i++) a[i * COLS + j] = a[j * COLS + i] = i == j ? -1 / pivot : a[j * COLS + i] / pivot;
}

static void textbook_gptq(float *rounded, const float *weights, const double *hessian, const size_t *order,
                          const qn_coding *coding) {
    static double inverse[COLS * COLS], w[ROWS * COLS];
    static qn_grid grids[ROWS * COLS];
    memcpy(inverse, hessian, sizeof inverse);
    for (size_t j = 0; j < COLS; j++) sweep(inverse, j);
    for (size_t i = 0; i < (size_t)ROWS * COLS; i++) {
        float low = 0, high = 0;
        for (const float *v = weights + i / coding->unit * coding->unit, *end = v + coding->unit; v < end; v++)
            low = fminf(low, *v), high = fmaxf(high, *v);
        grids[i] = qn_fit(low, high, coding);
        w[i] = weights[i];
    }
    for (size_t p = COLS; p--;) {
        size_t j = order[p];
        for (size_t at = 0; at < (size_t)ROWS * COLS; at += COLS) {
            rounded[at + j] = qn_decode(qn_encode((float)w[at + j], grids[at + j], coding), grids[at + j], coding);
            double error = (w[at + j] - rounded[at + j]) / inverse[j * COLS + j];
            for (size_t q = 0; q < p; q++) w[at + order[q]] -= error * inverse[j * COLS + order[q]];
        }
        sweep(inverse, j);
    }
}

/* Returns the cost that the device states. */
static double round_on_device(float *rounded, const float *w, const qn_scheme *scheme, const qn_hessian *h,
                              const qn_stretches *stretches, size_t sweeps) {
    double cost = 0;
    qn_packed packed = qn_packed_of(scheme, ROWS, COLS, QN_F32);
    assert_true(qn_packed_alloc(&packed));
    qn_feedback feedback = {&h->curvature, stretches, &cost, sweeps};
    assert_ok(device->quantize(device, &packed, w, &(qn_scale_source){.feedback = &feedback}, &test_error));
    device->dequantize(device, rounded, &packed);
    qn_packed_free(&packed);
    return cost;
}

static const qn_scheme SCHEMES[] = {
    {{4, true, QN_STRATEGY_GROUP, .group_size = 32}, .storage = QN_STORAGE_PACKED},
    {{3, false, QN_STRATEGY_GROUP, .group_size = 24}, .storage = QN_STORAGE_PACKED},
    {{8, true, .strategy = QN_STRATEGY_CHANNEL}, .storage = QN_STORAGE_INT},
    {{8, true, QN_STRATEGY_CHANNEL, .type = QN_TYPE_FLOAT}, .storage = QN_STORAGE_FLOAT},
    {{4, true, QN_STRATEGY_TENSOR_GROUP, 16, QN_TYPE_FLOAT, .scale_type = QN_SCALE_E4M3}, .storage = QN_STORAGE_NVFP4},
    {{4, true, QN_STRATEGY_GROUP, 32, QN_TYPE_FLOAT, .scale_type = QN_SCALE_E8M0}, .storage = QN_STORAGE_MXFP4}};

/* A near tie sends the rest of its row another way. */
static size_t equal_rows(const float *got, const float *want, float tolerance) {
    size_t count = 0;
    for (size_t r = 0; r < ROWS; r++) {
        size_t j = 0;
        while (j < COLS && fabsf(got[r * COLS + j] - want[r * COLS + j]) <= tolerance) j++;
        count += j == COLS;
    }
    return count;
}

TEST(feedback_is_the_textbook_s_gptq) {
    float *x = inputs_of(COLS), *w = random_array((size_t)ROWS * COLS), got[ROWS * COLS], want[ROWS * COLS];
    double *a = shrunk_hessian(x, COLS, 0.1);
    for (size_t s = 0; s < QN_COUNT(SCHEMES); s++) {
        qn_hessian h = hessian_of(x, COLS, (qn_factoring){0.1f, 0, 1, s % 2, 0, 0});
        qn_coding coding = qn_coding_of(&SCHEMES[s].weights, COLS, 0, QN_F32);
        assert_near(round_on_device(got, w, &SCHEMES[s], &h, NULL, 0) / cost_of(w, got, a), 1, 1e-3);
        textbook_gptq(want, w, a, h.curvature.order, &coding);
        assert_true(equal_rows(got, want, 0) >= ROWS - 4);
        qn_hessian_free(&h, device);
    }
    free(x), free(w), free(a);
}

static const qn_stretches STRETCHES = {6, {1, 0.9f, 0.8f, 1.1f, 2, 0.7f}, {1, 0.9f, 0.9f, 1.1f, 2, 0.7f}};

TEST(searching_in_turn_costs_less_and_is_the_same_at_every_level) {
    float *x = inputs_of(COLS), *w = random_array((size_t)ROWS * COLS), got[ROWS * COLS], want[ROWS * COLS];
    double *a = shrunk_hessian(x, COLS, 0.1);
    qn_device *tested = device;
    qn_cpu *cpu = qn_cpu_of(device->host);
    const qn_kernels *kernels = cpu->kernels;
    memset(w, 0, COLS * sizeof *w);
    for (size_t s = 0; s < QN_COUNT(SCHEMES); s++) {
        size_t unit = qn_coding_of(&SCHEMES[s].weights, COLS, 0, QN_F32).unit;
        qn_hessian h = hessian_of(x, COLS, (qn_factoring){0.1f, 0, unit, true, 0, 0});
        double fixed = round_on_device(got, w, &SCHEMES[s], &h, NULL, 0),
               searched = round_on_device(got, w, &SCHEMES[s], &h, &STRETCHES, 0);
        assert_near(searched / cost_of(w, got, a), 1, 1e-3);
        /* MX has few scales to choose from, and 8 bits have little to gain. */
        bool gains_much = SCHEMES[s].weights.scale_type != QN_SCALE_E8M0 && SCHEMES[s].weights.bits < 8;
        assert_true(searched < (gains_much ? 0.85 : 1) * fixed);
        device = &cpu->device, cpu->kernels = &qn_kernels_plain;
        round_on_device(want, w, &SCHEMES[s], &h, &STRETCHES, 0);
        device = tested, cpu->kernels = kernels;
        /* Another BLAS moves the last digits of the aims, and so of the float32 scales that are fitted to them. */
        assert_true(qn_device_is_host(device) ? equal_rows(got, want, 0) == ROWS
                                              : equal_rows(got, want, 1e-5f) >= ROWS - 2);
        qn_hessian_free(&h, device);
    }
    free(x), free(w), free(a);
}

TEST(descent_lowers_the_cost) {
    float *x = inputs_of(COLS), *w = random_array((size_t)ROWS * COLS), got[ROWS * COLS];
    double *a = shrunk_hessian(x, COLS, 0.3);
    memset(w, 0, COLS * sizeof *w);
    for (const qn_scheme *scheme = SCHEMES; scheme < SCHEMES + QN_COUNT(SCHEMES); scheme++) {
        size_t unit = qn_coding_of(&scheme->weights, COLS, 0, QN_F32).unit;
        if (unit == COLS) continue; /* one run has no others to learn from */
        qn_hessian h = hessian_of(x, COLS, (qn_factoring){0.3f, 0, unit, true, 0, 0});
        double before = round_on_device(got, w, scheme, &h, &STRETCHES, 0),
               after = round_on_device(got, w, scheme, &h, &STRETCHES, 2);
        assert_near(after / cost_of(w, got, a), 1, 1e-3);
        assert_true(after < 0.995 * before);
        qn_device *tested = device;
        device = tested->host;
        assert_near(after / round_on_device(got, w, scheme, &h, &STRETCHES, 2), 1, 2e-3);
        device = tested;
        qn_hessian_free(&h, device);
    }
    free(x), free(w), free(a);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_of_two_matrices_are_added),
        cmocka_unit_test(the_factor_solves_its_hessian),
        cmocka_unit_test(shrinkage_spares_what_the_means_explain),
        cmocka_unit_test(the_mean_first_token_is_added_unshrunk),
        cmocka_unit_test(a_singular_hessian_gets_more_damping_and_a_broken_one_gives_up),
        cmocka_unit_test(feedback_is_the_textbook_s_gptq),
        cmocka_unit_test(searching_in_turn_costs_less_and_is_the_same_at_every_level),
        cmocka_unit_test(descent_lowers_the_cost),
    };
    return run_on_each_device(tests, QN_COUNT(tests));
}
