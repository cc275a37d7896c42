/* Norms, rotations, gates, caps and convolutions against naive loops in double precision. */
#include <float.h>

#include "devices.h"

static const qn_activation ACTIVATIONS[] = {QN_IDENTITY, QN_SIGMOID, QN_SILU, QN_GELU_TANH, QN_GELU, QN_QUICK_GELU};
static const size_t STARTS[] = {50, 51, 53, 64}, POSITIONS[] = {0, 0, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
static const qn_batch BATCH = {STARTS, 3};

static double activated(double x, qn_activation activation) {
    if (activation == QN_GELU_TANH) return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    if (activation == QN_GELU) return x / 2 * (1 + erf(x / sqrt(2)));
    if (activation == QN_QUICK_GELU) return x / (1 + exp(-1.702 * x));
    if (activation == QN_IDENTITY) return x;
    return (activation == QN_SILU ? x : 1) / (1 + exp(-x));
}

static void check_normed(const float *y, const float *x, const qn_norm *norm, size_t width) {
    double mean = 0, sum = 0;
    for (size_t i = 0; norm->centered && i < width; i++) mean += x[i] / (double)width;
    for (size_t i = 0; i < width; i++) sum += pow(x[i] - mean, 2);
    for (size_t i = 0; i < width; i++) {
        double normed = (x[i] - mean) / sqrt(sum / (double)width + norm->epsilon);
        double gain = norm->gain ? norm->offset + norm->gain[i] : 1;
        assert_near(y[i], normed * gain + (norm->bias ? norm->bias[i] : 0), 3e-6);
    }
}

TEST(a_norm_takes_strided_rows_and_each_option) {
    const size_t rows = 5, width = 37, stride = 50;
    float *x = random_array(rows * stride), *y = random_array(rows * width);
    float *gain = random_array(width), *bias = random_array(width);
    for (size_t i = 0; i < stride; i++) x[i] += 3;
    const qn_norm norms[] = {{gain, 0, 1e-6f, NULL, false}, {gain, 1, 0.5f, NULL, false}, {NULL, 0, 0.5f, NULL, false},
                             {NULL, 1, 1e-6f, NULL, false}, {gain, 0, 1e-6f, bias, true}, {gain, 1, 0.5f, bias, false},
                             {NULL, 0, 0.5f, NULL, true}};
    for (const qn_norm *norm = norms; norm < norms + QN_COUNT(norms); norm++) {
        device->normalize(device, y, qn_rows_of(x, stride), rows, width, *norm);
        for (size_t r = 0; r < rows; r++) check_normed(y + r * width, x + r * stride, norm, width);
    }
    free(x), free(gain), free(bias), free(y);
}

static void check_rope(size_t dim, size_t pairs, size_t parts, bool per_token) {
    const size_t heads = 3, tokens = QN_COUNT(POSITIONS), count = tokens * heads * dim, part_dim = dim / parts;
    float *x = random_array(count), *y = random_array(count);
    float *angles = random_array((per_token ? tokens : 11) * parts * 2 * pairs);
    device->copy(device, y, x, count);
    device->rope(device, y, BATCH, heads, dim, (qn_rotation){angles, pairs, parts, per_token});
    for (size_t at = 0; at < count; at++) {
        size_t i = at % part_dim, token = at / dim / heads, row = per_token ? token : POSITIONS[token];
        const float *angle = angles + (row * parts + at % dim / part_dim) * 2 * pairs + i % pairs;
        double want = x[at];
        if (i < 2 * pairs) want = want * angle[0] + (double)(i < pairs ? -x[at + pairs] : x[at - pairs]) * angle[pairs];
        assert_near(y[at], want, 2e-6);
    }
    free(x), free(y), free(angles);
}

TEST(rope_turns_only_the_pairs_of_each_part) {
    check_rope(50, 19, 1, false);
    check_rope(80, 40, 1, true);
    check_rope(72, 18, 2, true);
    check_rope(21, 2, 3, false);
}

static void check_gate(qn_activation activation, size_t rows, size_t cols, size_t gate_stride, bool per_row,
                       size_t value_stride) {
    float *gates = random_array((rows - 1) * gate_stride + (per_row ? 1 : cols));
    float *values = random_array(rows * value_stride), *y = random_array(rows * cols);
    bool in_place = value_stride == cols;
    if (in_place) device->copy(device, y, values, rows * cols);
    device->gate(device, y, activation, (qn_view){gates, gate_stride, per_row},
                 qn_rows_of(in_place ? y : values, value_stride), rows, cols);
    for (size_t r = 0; r < rows; r++) {
        for (size_t i = 0; i < cols; i++) {
            double opening = activated(gates[r * gate_stride + (per_row ? 0 : i)], activation);
            assert_near(y[r * cols + i], opening * values[r * value_stride + i], 3e-6);
        }
    }
    free(gates), free(values), free(y);
}

TEST(gates_take_dense_strided_and_single_values) {
    for (size_t a = 0; a < QN_COUNT(ACTIVATIONS); a++) {
        check_gate(ACTIVATIONS[a], 3, 21, 21, false, 21);
        check_gate(ACTIVATIONS[a], 300, 5, 10, false, 7);
        check_gate(ACTIVATIONS[a], 300, 5, 3, true, 5);
        check_gate(ACTIVATIONS[a], 3, 19, 0, true, 20);
    }
    check_gate(QN_SILU, 3, 6001, 6001, false, 6001);
    check_gate(QN_SILU, 2, QN_CPU_GRAIN + 3, QN_CPU_GRAIN + 9, false, QN_CPU_GRAIN + 4);
    check_gate(QN_SIGMOID, 2, QN_CPU_GRAIN + 3, 1, true, QN_CPU_GRAIN + 3);
}

TEST(a_gate_without_values_is_the_bare_activation) {
    const size_t rows = 900, cols = 21;
    float *x = random_array(rows * (cols + 2)), *y = random_array(rows * cols);
    const qn_view views[] = {{x, cols, false}, {x, cols + 2, false}, {x, 2, true}};
    for (const qn_view *view = views; view < views + QN_COUNT(views); view++) {
        device->gate(device, y, QN_GELU, *view, (qn_view){0}, rows, cols);
        for (size_t at = 0; at < rows * cols; at++)
            assert_near(y[at], activated(x[at / cols * view->stride + (view->per_row ? 0 : at % cols)], QN_GELU), 1e-6);
    }
    free(x), free(y);
}

TEST(a_clamp_reaches_every_element_and_passes_on_nan) {
    size_t count = QN_CPU_GRAIN + 21;
    float *x = random_array(count), *y = random_array(count);
    x[0] = NAN, x[1] = INFINITY, x[2] = -INFINITY;
    device->clamp(device, y, x, -0.25f, INFINITY, count);
    device->clamp(device, y, y, -INFINITY, 0.5f, count);
    assert_true(isnan(y[0]));
    for (size_t i = 1; i < count; i++) assert_true(y[i] == fminf(fmaxf(x[i], -0.25f), 0.5f));
    free(x), free(y);
}

static void check_accuracy_at(float x) {
    const float one = 1;
    float y = x;
    device->soft_cap(device, &y, 30, 1);
    assert_near(y / (30 * tanh(x / 30.0)), 1, 4 * FLT_EPSILON);
    for (size_t a = 0; a < QN_COUNT(ACTIVATIONS); a++) {
        device->gate(device, &y, ACTIVATIONS[a], qn_rows_of(&x, 1), qn_rows_of(&one, 1), 1, 1);
        double want = activated(x, ACTIVATIONS[a]);
        /* The left tails magnify the rounding of their argument, but are tiny. */
        assert_near(y, want, 4 * FLT_EPSILON * fabs(want) + (x < -1 ? 3e-8 : 0));
    }
}

TEST(activations_and_caps_are_accurate_at_every_size) {
    for (int step = -1000; step <= 1270; step += abs(step) < 100 ? 1 : 10) {
        check_accuracy_at(exp2f((float)step / 10));
        check_accuracy_at(-exp2f((float)step / 10));
    }
    check_accuracy_at(FLT_MAX);
    check_accuracy_at(-FLT_MAX);
}

TEST(activations_and_caps_pass_on_nan) {
    float x[] = {NAN, INFINITY, -INFINITY, 0}, y;
    for (size_t a = 0; a < QN_COUNT(ACTIVATIONS); a++) {
        device->gate(device, &y, ACTIVATIONS[a], qn_rows_of(x, 1), qn_rows_of(x + 3, 1), 1, 1);
        assert_true(isnan(y));
    }
    device->soft_cap(device, x, 30, 4);
    assert_true(isnan(x[0]) && x[1] == 30 && x[2] == -30 && x[3] == 0);
}

TEST(blends_and_caps_reach_every_element) {
    size_t count = QN_CPU_GRAIN + 21;
    float *x = random_array(count), *before = random_array(count), *y = random_array(count);
    device->copy(device, y, before, count);
    device->blend(device, y, 0.5f, x, -3, count);
    device->blend(device, y, 2, NULL, 7, count);
    device->soft_cap(device, y, 4, count);
    for (size_t i = 0; i < count; i++) assert_near(y[i], 4 * tanh((before[i] - 6.0 * x[i]) / 4), 2e-6);
    free(x), free(before), free(y);
}

static void check_convolution(size_t channels, size_t width, bool biased, qn_activation activation) {
    size_t count = QN_COUNT(POSITIONS) * channels;
    float *x = random_array(count), *y = random_array(count);
    float *taps = random_array(channels * width), *bias = random_array(channels);
    device->convolve(device, y, x, BATCH, &(qn_convolution){taps, biased ? bias : NULL, channels, width, activation});
    for (size_t at = 0; at < count; at++) {
        size_t c = at % channels;
        double sum = biased ? bias[c] : 0;
        for (size_t back = 0; back < width && back <= POSITIONS[at / channels]; back++)
            sum += (double)taps[c * width + width - 1 - back] * x[at - back * channels];
        assert_near(y[at], activated(sum, activation), 4e-6);
    }
    free(x), free(y), free(taps), free(bias);
}

TEST(a_convolution_is_causal_and_stays_within_samples) {
    check_convolution(37, 4, false, QN_SILU);
    check_convolution(32, 3, true, QN_IDENTITY);
    check_convolution(3, 1, true, QN_SILU);
    check_convolution(1, 20, false, QN_IDENTITY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_norm_takes_strided_rows_and_each_option),
        cmocka_unit_test(rope_turns_only_the_pairs_of_each_part),
        cmocka_unit_test(a_gate_without_values_is_the_bare_activation),
        cmocka_unit_test(a_clamp_reaches_every_element_and_passes_on_nan),
        cmocka_unit_test(gates_take_dense_strided_and_single_values),
        cmocka_unit_test(activations_and_caps_are_accurate_at_every_size),
        cmocka_unit_test(activations_and_caps_pass_on_nan),
        cmocka_unit_test(blends_and_caps_reach_every_element),
        cmocka_unit_test(a_convolution_is_causal_and_stays_within_samples),
    };
    return run_on_each_device(tests, QN_COUNT(tests));
}
