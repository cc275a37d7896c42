/* Choosing experts and moving rows, against naive loops in double precision. */
#include "devices.h"

enum { MOST_EXPERTS = 512, MOST_CHOSEN = 10, TOKENS = 7 };

static void check_token(const qn_route *routes, const float *logits, const qn_routing *routing) {
    double scores[MOST_EXPERTS] = {0}, merits[MOST_EXPERTS] = {0}, total = 0, sum = 0;
    for (size_t e = 0; e < routing->experts; e++) total += exp((double)logits[e]);
    for (size_t e = 0; e < routing->experts; e++) {
        scores[e] = exp((double)logits[e]) / (routing->sigmoid ? 1 + exp((double)logits[e]) : total);
        merits[e] = scores[e] + (routing->bias ? routing->bias[e] : 0);
    }
    for (size_t i = 0; i < routing->chosen; i++) {
        size_t best = 0;
        for (size_t e = 0; e < routing->experts; e++) best = merits[e] > merits[best] ? e : best;
        assert_int_equal(routes[i].expert, best);
        merits[best] = -INFINITY;
        sum += scores[best];
    }
    for (const qn_route *r = routes; r < routes + routing->chosen; r++) {
        double want = scores[r->expert] / (routing->normalized ? sum + routing->epsilon : 1) * routing->scale;
        assert_near(r->weight / want / (routing->gains ? routing->gains[r->expert] : 1), 1, 2e-6);
    }
}

TEST(tokens_take_the_best_experts_and_the_first_of_equals) {
    const size_t sizes[][2] = {{1, 1}, {4, 4}, {21, 1}, {21, 4}, {MOST_EXPERTS, MOST_CHOSEN}};
    float *bias = random_array(MOST_EXPERTS), *gains = random_array(MOST_EXPERTS);
    for (size_t i = 0; i < 16 * QN_COUNT(sizes); i++) {
        size_t experts = sizes[i / 16][0], chosen = sizes[i / 16][1];
        qn_routing routing = {experts, chosen, i & 1, i & 2, 0.01f, 2.5f, i & 4 ? bias : NULL, i & 8 ? gains : NULL};
        float *logits = random_array(TOKENS * experts);
        for (size_t e = 0; e < 2 * experts; e++) logits[e] = roundf(logits[e]);
        qn_route routes[TOKENS * MOST_CHOSEN];
        device->route(device, routes, logits, TOKENS, &routing);
        for (size_t t = 0; t < TOKENS; t++) check_token(routes + t * chosen, logits + t * experts, &routing);
        free(logits);
    }
    free(bias), free(gains);
}

TEST(broken_logits_give_valid_experts_and_a_nan_is_passed_on) {
    const float logits[][4] = {
        {1, 2, 3, NAN}, {NAN, NAN, NAN, NAN}, {0, INFINITY, 0, INFINITY}, {-INFINITY, -INFINITY, -INFINITY, -INFINITY}};
    for (int sigmoid = 0; sigmoid < 2; sigmoid++) {
        for (size_t t = 0; t < QN_COUNT(logits); t++) {
            qn_route routes[2];
            device->route(device, routes, logits[t], 1, &(qn_routing){4, 2, sigmoid, .scale = 1});
            assert_true(routes[0].expert < 4 && routes[1].expert < 4 && routes[0].expert != routes[1].expert);
            assert_true(t > 1 || isnan(routes[0].weight));
        }
    }
}

TEST(rows_go_out_and_come_back_weighted) {
    const size_t rows[] = {4, 0, 3}, width = 6001;
    const float weights[] = {2, -0.5f, 0.25f}, by_row[] = {-0.5f, 0, 0, 0.25f, 2};
    float *x = random_array(5 * width), *y = random_array(5 * width), *before = random_array(5 * width);
    float *taken = random_array(3 * width);
    device->copy(device, y, before, 5 * width);
    device->gather(device, taken, x, rows, 3, width);
    for (size_t i = 0; i < 3; i++) assert_memory_equal(taken + i * width, x + rows[i] * width, width * sizeof *x);
    device->scatter(device, y, taken, rows, weights, 3, width);
    for (size_t i = 0; i < 5 * width; i++) assert_near(y[i], before[i] + (double)by_row[i / width] * x[i], 1e-6);
    free(x), free(y), free(before), free(taken);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_take_the_best_experts_and_the_first_of_equals),
        cmocka_unit_test(broken_logits_give_valid_experts_and_a_nan_is_passed_on),
        cmocka_unit_test(rows_go_out_and_come_back_weighted),
    };
    return run_on_each_device(tests, QN_COUNT(tests));
}
