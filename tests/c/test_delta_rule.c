/* The chunked delta rule against its definition, token by token in double precision. */
#include "devices.h"

enum { MOST_CHANNELS = 72 };

typedef struct {
    size_t key_heads, key_dim, value_heads, value_dim;
    float log_rate, a_size; /* the mean of the one, and the spread of the other */
    float b_mean, b_size;
    float key_spread; /* around one direction; zero for keys that have none in common */
} trial;

static size_t row_width(const qn_delta_rule *rule) {
    return 2 * rule->key_heads * rule->key_dim + rule->value_heads * rule->value_dim;
}

static void normalize(double *y, const float *x, size_t dim) {
    double sum = 1e-6;
    for (size_t i = 0; i < dim; i++) sum += (double)x[i] * x[i];
    for (size_t i = 0; i < dim; i++) y[i] = x[i] / sqrt(sum);
}

static void check_token(const qn_delta_rule *rule, double *state, const float *y, size_t token, size_t head) {
    size_t dim = rule->key_dim, keys = rule->key_heads * dim, at = token * rule->value_heads + head;
    const float *row = rule->qkv + token * row_width(rule), *v = row + 2 * keys + head * rule->value_dim;
    double q[MOST_CHANNELS], k[MOST_CHANNELS], a = (double)rule->a[at] + rule->bias[head];
    row += head / (rule->value_heads / rule->key_heads) * dim;
    normalize(q, row, dim);
    normalize(k, row + keys, dim);
    double decay = exp(-exp((double)rule->log_rate[head]) * (a > 40 ? a : log1p(exp(a))));
    for (size_t j = 0; j < rule->value_dim; j++, state += dim) {
        double recalled = 0, want = 0;
        for (size_t i = 0; i < dim; i++) recalled += k[i] * (state[i] *= decay);
        double change = (v[j] - recalled) / (1 + exp(-(double)rule->b[at]));
        for (size_t i = 0; i < dim; i++) want += q[i] * (state[i] += k[i] * change);
        assert_near(y[at * rule->value_dim + j], want / sqrt((double)dim), 2e-6);
    }
}

static void check_batch(const qn_delta_rule *rule, const float *y, qn_batch batch) {
    for (size_t s = 0; s < batch.count; s++) {
        for (size_t head = 0; head < rule->value_heads; head++) {
            double *state = qn_calloc(rule->key_dim * rule->value_dim, sizeof *state);
            assert_non_null(state);
            for (size_t t = batch.starts[s]; t < batch.starts[s + 1]; t++)
                check_token(rule, state, y, t - batch.starts[0], head);
            free(state);
        }
    }
}

static void check(trial t, qn_batch batch) {
    qn_delta_rule rule = {t.key_heads, t.key_dim, t.value_heads, .value_dim = t.value_dim};
    size_t tokens = qn_batch_tokens(batch), heads = t.value_heads, width = row_width(&rule);
    size_t count = tokens * heads * t.value_dim, keys = t.key_heads * t.key_dim;
    float *qkv = random_array(tokens * width), *a = random_array(tokens * heads), *b = random_array(tokens * heads);
    float *log_rate = random_array(heads), *bias = random_array(heads);
    float *y = random_array(count), *again = random_array(count);
    for (size_t h = 0; h < heads; h++) log_rate[h] += t.log_rate;
    for (size_t i = 0; i < tokens * heads; i++) a[i] *= t.a_size, b[i] = b[i] * t.b_size + t.b_mean;
    for (size_t i = width; t.key_spread > 0 && i < tokens * width; i++)
        if (i % width < 2 * keys) qkv[i] = qkv[keys + i % width % keys] + t.key_spread * qkv[i];
    for (size_t i = 0; i < 2 * keys; i++) qkv[2 * width + i] = 0, qkv[4 * width + i] *= 1e-4f; /* where 1e-6 counts */
    rule.qkv = qkv, rule.a = a, rule.b = b, rule.log_rate = log_rate, rule.bias = bias;
    device->delta_rule(device, y, batch, &rule);
    check_batch(&rule, y, batch);
    device->delta_rule(device, again, batch, &rule);
    assert_memory_equal(y, again, count * sizeof *y);
    free(qkv), free(a), free(b), free(log_rate), free(bias), free(y), free(again);
}

static const size_t ONE_SAMPLE[] = {0, 200};

TEST(samples_of_any_length_start_afresh) {
    const size_t starts[] = {9, 10, 12, 43, 75, 108, 172, 237, 340}, few[] = {3, 73, 74};
    check((trial){2, 5, 4, 7, -3, 1, 0, 1, 0}, (qn_batch){starts, QN_COUNT(starts) - 1});
    check((trial){2, 24, 2, 32, -3, 1, 0, 1, 0}, (qn_batch){few, 2});
    check((trial){1, 8, 3, 70, -2, 1, 0, 1, 0}, (qn_batch){few, 2});
    check((trial){1, 1, 1, 1, -2, 1, 0, 1, 0}, (qn_batch){few, 2});
}

TEST(decay_may_be_absent_overwhelming_or_both_by_turns) {
    check((trial){1, 8, 2, 6, -30, 1, 0, 1, 0}, (qn_batch){ONE_SAMPLE, 1});
    check((trial){1, 8, 2, 6, 2, 1, 0, 1, 0}, (qn_batch){ONE_SAMPLE, 1});
    check((trial){1, 8, 2, 6, 80, 1, 0, 1, 0}, (qn_batch){ONE_SAMPLE, 1});
    check((trial){1, 8, 2, 6, 5, 1000, 0, 100, 0}, (qn_batch){ONE_SAMPLE, 1});
}

TEST(keys_may_be_nearly_parallel) {
    check((trial){1, 16, 2, 6, -30, 1, 20, 1, 1e-3f}, (qn_batch){ONE_SAMPLE, 1});
    check((trial){1, 16, 2, 6, -5, 1, 2, 1, 0.1f}, (qn_batch){ONE_SAMPLE, 1});
}

TEST(a_state_that_is_left_to_decay_never_turns_subnormal) {
    enum { TOKENS = 400 };
    float qkv[3 * TOKENS], a[TOKENS] = {0}, b[TOKENS], y[TOKENS], zero = 0;
    fill_positive(qkv, QN_COUNT(qkv));
    for (size_t t = 0; t < TOKENS; t++) b[t] = t ? -95 : 0;
    device->delta_rule(device, y, (qn_batch){(size_t[]){0, TOKENS}, 1},
                       &(qn_delta_rule){1, 1, 1, 1, qkv, a, b, &zero, &zero});
    for (size_t t = 0; t < TOKENS; t++) assert_true(isnormal(y[t]) || (t > 40 && y[t] == 0));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_of_any_length_start_afresh),
        cmocka_unit_test(decay_may_be_absent_overwhelming_or_both_by_turns),
        cmocka_unit_test(keys_may_be_nearly_parallel),
        cmocka_unit_test(a_state_that_is_left_to_decay_never_turns_subnormal),
    };
    return run_on_each_device(tests, QN_COUNT(tests));
}
