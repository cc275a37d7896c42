/* Norms, rotations, gates, caps and convolutions against naive loops in double precision. */
#include <float.h>

#include "devices.h"

static const qn_activation ACTIVATIONS[] = {QN_IDENTITY, QN_SIGMOID, QN_SILU, QN_GELU_TANH};
static const size_t STARTS[] = {50, 51, 53, 64}, POSITIONS[] = {0, 0, 1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
static const qn_batch BATCH = {STARTS, 3};

static double activated(double x, qn_activation activation) {
    if (activation == QN_GELU_TANH) return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    if (activation == QN_IDENTITY) return x;
    return (activation == QN_SILU ? x : 1) / (1 + exp(-x));
}

TEST(a_norm_takes_strided_rows_an_offset_and_no_gain) {
    const size_t rows = 5, width = 37, stride = 50;
    float *x = random_array(rows * stride), *gain = random_array(width), *y = random_array(rows * width);
    const qn_norm norms[] = {{gain, 0, 1e-6f}, {gain, 1, 0.5f}, {NULL, 0, 0.5f}, {NULL, 1, 1e-6f}};
    for (const qn_norm *norm = norms; norm < norms + QN_COUNT(norms); norm++) {
        device->rms_norm(device, y, qn_rows_of(x, stride), rows, width, *norm);
        for (size_t r = 0; r < rows; r++) {
            double sum = 0;
            for (size_t i = 0; i < width; i++) sum += pow(x[r * stride + i], 2);
            for (size_t i = 0; i < width; i++) {
                double normed = x[r * stride + i] / sqrt(sum / (double)width + norm->epsilon);
                assert_near(y[r * width + i], normed * (norm->gain ? norm->offset + gain[i] : 1), 3e-6);
            }
        }
    }
    free(x), free(gain), free(y);
}

TEST(rope_turns_only_its_pairs) {
    const size_t heads = 3, dim = 50, pairs = 19, count = QN_COUNT(POSITIONS) * heads * dim;
    float *x = random_array(count), *y = random_array(count), *angles = random_array(11 * (2 * pairs));
    device->copy(device, y, x, count);
    device->rope(device, y, angles, BATCH, heads, dim, pairs);
    for (size_t at = 0; at < count; at++) {
        size_t i = at % dim;
        const float *angle = angles + POSITIONS[at / dim / heads] * 2 * pairs + i % pairs;
        double want = x[at];
        if (i < 2 * pairs) want = want * angle[0] + (double)(i < pairs ? -x[at + pairs] : x[at - pairs]) * angle[pairs];
        assert_near(y[at], want, 2e-6);
    }
    free(x), free(y), free(angles);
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
        cmocka_unit_test(a_norm_takes_strided_rows_an_offset_and_no_gain),
        cmocka_unit_test(rope_turns_only_its_pairs),
        cmocka_unit_test(gates_take_dense_strided_and_single_values),
        cmocka_unit_test(activations_and_caps_are_accurate_at_every_size),
        cmocka_unit_test(activations_and_caps_pass_on_nan),
        cmocka_unit_test(blends_and_caps_reach_every_element),
        cmocka_unit_test(a_convolution_is_causal_and_stays_within_samples),
    };
    return run_on_each_device(tests, QN_COUNT(tests));
}
