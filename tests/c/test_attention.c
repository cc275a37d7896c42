/* Attention on every table of kernels and on the GPU, against a naive loop. */
#include "devices.h"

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

/* Runs of 50 tokens see each other, between runs that are causal. */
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_is_causal_windowed_and_stays_within_samples),
        cmocka_unit_test(bidirectional_attention_sees_the_whole_sample),
        cmocka_unit_test(attention_follows_a_moving_peak_and_hides_no_fault),
        cmocka_unit_test(attention_reaches_to_the_given_ends),
        cmocka_unit_test(a_softmax_is_carried_over_the_keys_of_long_samples),
    };
    return run_on_each_device(tests, QN_COUNT(tests));
}
