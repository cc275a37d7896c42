/* A few huge tokens must not decide how an input is smoothed. */
#include "devices.h"
#include "method/reservoir.h"

TEST(a_huge_token_and_its_channel_are_capped) {
    enum { TOKENS = 5, WIDTH = 3 };
    float x[TOKENS * WIDTH] = {0, 1000, 0, 2, 0, 0, -2, 0, 0, 2, 0, 0, 2, 0, 0}, rows[TOKENS * WIDTH], tempered[WIDTH];
    const float mean_square[WIDTH] = {3, 200000, 0.1f};
    qn_reservoir kept;
    assert_ok(qn_reservoir_begin(&kept, device, TOKENS, WIDTH, &test_error));
    qn_reservoir_add(&kept, device, x, TOKENS);
    assert_ok(qn_reservoir_temper(rows, tempered, &kept, device, mean_square, &test_error));
    x[1] = 8; /* four times the median norm */
    assert_all_near(rows, x, QN_COUNT(x), 1e-4);
    assert_all_near(tempered, ((float[]){3, 64.0f / TOKENS + 4.0f / 16, 0.1f}), WIDTH, 1e-4);
    qn_reservoir_free(&kept, device);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_huge_token_and_its_channel_are_capped)};
    return run_on_each_device(tests, QN_COUNT(tests));
}
