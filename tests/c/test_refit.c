/* The refit, against the equations that define a ridge regression. */
#include "devices.h"
#include "method/gptq.h"
#include "method/refit.h"
#include "method/token_weights.h"

enum { TOKENS = 200, SECOND_SAMPLE = 120, COLS = 24, ROWS = 10 };

typedef struct {
    float x[TOKENS * COLS], z[TOKENS * COLS], owed[TOKENS * ROWS], weights[TOKENS], w[ROWS * COLS];
} problem;

static problem problem_of(bool at_output) {
    problem p;
    float *values = random_array(sizeof p / sizeof(float));
    memcpy(&p, values, sizeof p);
    free(values);
    for (size_t i = 0; i < QN_COUNT(p.z); i++) p.z[i] = 0.7f * p.x[i] + 0.5f * p.z[i];
    for (size_t t = 0; t < TOKENS; t++) p.weights[t] = at_output ? 1 + p.weights[t] * p.weights[t] : 1;
    if (!at_output) memset(p.owed, 0, sizeof p.owed);
    return p;
}

/* What the output of row `r` lacks for token `t`. */
static double gap_of(const problem *p, size_t t, size_t r) {
    double gap = p->owed[t * ROWS + r];
    for (size_t j = 0; j < COLS; j++) gap += p->w[r * COLS + j] * (p->x[t * COLS + j] - p->z[t * COLS + j]);
    return gap;
}

/* The step s of a row must solve (H + ridge + sink) s = sum of gap z, in which the sink counts as one more token. */
static void assert_solves(const problem *p, const float *step, size_t r, qn_factoring how, double sink_weight) {
    double kept = 1 - how.shrinkage, diagonal[COLS] = {0}, mean = 0, left[COLS] = {0}, right[COLS] = {0};
    double sink_output = 0, sink_gap = (gap_of(p, 0, r) + gap_of(p, SECOND_SAMPLE, r)) / 2, sink[COLS];
    for (size_t t = 0; t < TOKENS; t++) {
        const float *z = p->z + t * COLS;
        double weight = p->weights[t] * p->weights[t], output = 0;
        for (size_t j = 0; j < COLS; j++) output += step[j] * z[j];
        for (size_t j = 0; j < COLS; j++) {
            left[j] += weight * output * z[j];
            right[j] += weight * gap_of(p, t, r) * z[j];
            diagonal[j] += weight * z[j] * z[j];
            mean += weight * z[j] * z[j] / COLS;
        }
    }
    for (size_t j = 0; j < COLS; j++)
        sink_output += step[j] * (sink[j] = (p->z[j] + p->z[(size_t)SECOND_SAMPLE * COLS + j]) / 2);
    for (size_t j = 0; j < COLS; j++) {
        double ridge = (how.shrinkage * diagonal[j] + how.damping * mean) / kept;
        assert_near(left[j] + ridge * step[j] + sink_weight / kept * (sink_output - sink_gap) * sink[j], right[j],
                    0.02);
    }
}

static void check_refit(qn_slot_id slot, bool at_output) {
    const problem p = problem_of(at_output);
    problem used = p;
    qn_module module = {.rows = ROWS, .cols = COLS, .slot = slot, .leader = &module};
    qn_weights linear = {.module = &module, .weight = used.w};
    qn_hessian hessian = {0};
    qn_refit refit = {0};
    float zeros[COLS] = {0};
    assert_ok(qn_hessian_begin(&hessian, device, &module, &test_error));
    hessian.input = &(qn_input_statistics){.mean = zeros, .mean_square = zeros};
    assert_ok(qn_refit_begin(&refit, device, &hessian, at_output ? &linear : NULL, &test_error));
    qn_batch batch = {(size_t[]){0, SECOND_SAMPLE, TOKENS}, 2};
    qn_refit_add(&refit, (qn_refit_tokens){batch, used.x, used.z, used.owed, at_output ? used.weights : NULL});
    assert_ok(qn_refit_factor(&refit, &test_error));
    assert_ok(qn_refit_apply(&refit, &linear, &test_error));
    for (size_t r = 0; r < ROWS; r++) {
        float step[COLS];
        for (size_t j = 0; j < COLS; j++)
            step[j] = (used.w[r * COLS + j] - p.w[r * COLS + j]) / (at_output ? QN_REFIT_OUTPUT_GAIN : 1);
        assert_solves(&p, step, r, hessian.asked, slot == QN_Q ? hessian.asked.sink_share * TOKENS : 0);
    }
    qn_refit_free(&refit);
    qn_hessian_free(&hessian, device);
}

TEST(drift_at_the_input_is_undone) { check_refit(QN_UP, false); }
TEST(the_sink_counts_as_a_heavy_token) { check_refit(QN_Q, false); }
TEST(what_is_owed_at_the_output_is_made_up_for_by_weight) { check_refit(QN_DOWN, true); }

TEST(a_larger_state_counts_less_and_a_zero_one_finitely) {
    float states[] = {1, -1, 16, 16, 0, 0}, scratch[QN_COUNT(states)];
    qn_token_weights weights = {0};
    assert_ok(qn_token_weights_begin(&weights, device, 3, 2, &test_error));
    assert_ok(qn_token_weights_find(&weights, device, states, scratch, 3, &test_error));
    assert_near(weights.factors[0], 1, 1e-4);
    assert_near(weights.factors[1], 0.25, 1e-4);
    assert_true(isfinite(weights.factors[2]));
    qn_token_weights_free(&weights, device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drift_at_the_input_is_undone),
        cmocka_unit_test(the_sink_counts_as_a_heavy_token),
        cmocka_unit_test(what_is_owed_at_the_output_is_made_up_for_by_weight),
        cmocka_unit_test(a_larger_state_counts_less_and_a_zero_one_finitely),
    };
    return run_on_each_device(tests, QN_COUNT(tests));
}
