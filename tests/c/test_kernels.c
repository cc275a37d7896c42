/* The elementwise kernels against their plain twins: every tail length, an unaligned start, and guards on both sides.
 */
#include "levels.h"

enum { LONGEST = 67, ROOM = QN_MOMENTS * LONGEST + 10 };

static float a[ROOM], b[ROOM], c[ROOM], got[ROOM], want[ROOM];

static void refill(float size) {
    fill_random(a, ROOM, size);
    fill_random(b, ROOM, size);
    fill_random(c, ROOM, size);
    fill_random(want, ROOM, size);
    memcpy(got, want, sizeof got);
}

TEST(elementwise_kernels_match_bit_for_bit) {
    for (size_t n = 0; n <= LONGEST; n++) {
        refill(3);
        const qn_kernels *tables[] = {plain, level};
        float *outputs[] = {want + 1, got + 1};
        for (size_t i = 0; i < 2; i++) {
            tables[i]->add(outputs[i], a + 1, n);
            tables[i]->subtract(outputs[i], c + 2, n);
            tables[i]->multiply(outputs[i], b + 3, n);
            tables[i]->scale(outputs[i], outputs[i], 0.3f, n);
            tables[i]->blend(outputs[i], 0.7f, a + 3, -1.1f, n);
            tables[i]->convolve(outputs[i] + n, a + 1, b + 2, n % 2 ? c : NULL, n % 5, n);
            tables[i]->fade(outputs[i] + 3 * n, QN_FADED, n);
            tables[i]->rotate(outputs[i], c + 1, n);
            tables[i]->add_moments(outputs[i], a + 2, n < 30 ? 11 : n % 5, n);
        }
        assert_memory_equal(got, want, sizeof got);
        for (size_t i = 0; i < ROOM; i++) a[i] -= 100; /* so that a zero from beyond the end would win */
        assert_true(level->largest(a + 1, n) == plain->largest(a + 1, n));
    }
}

/* The rows of y have a gap between them, which must stay as it is. */
static void check_product(size_t tokens, size_t rows, size_t cols, bool accumulate) {
    size_t stride = rows + 3, count = tokens * stride;
    float *x = random_array(tokens * cols), *w = random_array(rows * cols), *scratch = random_array(QN_PRODUCT_SCRATCH);
    float *ours = random_array(count), *theirs = random_array(count);
    memcpy(theirs, ours, count * sizeof *ours);
    plain->product(&(qn_product){theirs, x, w, stride, tokens, rows, cols, accumulate}, scratch);
    level->product(&(qn_product){ours, x, w, stride, tokens, rows, cols, accumulate}, scratch);
    for (size_t i = 0; i < count; i++) assert_near(ours[i], theirs[i], 1e-4);
    free(x), free(w), free(scratch), free(ours), free(theirs);
}

TEST(products_cover_every_block_and_corner) {
    check_product(1, 1, 1, false);
    check_product(QN_PRODUCT_TOKENS, 64, 32, true);
    check_product(2 * QN_PRODUCT_TOKENS + 1, QN_PRODUCT_ROWS + 21, 37, true);
    check_product(QN_PRODUCT_TOKENS + 5, 83, 2 * QN_PRODUCT_DEPTH + 7, false);
    check_product(2, QN_PRODUCT_ROWS, QN_PRODUCT_DEPTH, false);
}

TEST(sums_and_exponentials_are_close) {
    for (size_t n = 1; n <= LONGEST; n++) {
        refill(n % 2 ? 2 : 40);
        plain->normalize(want + 1, a + 1, (qn_norm){b, 1, .epsilon = 1e-5f}, n);
        level->normalize(got + 1, a + 1, (qn_norm){b, 1, .epsilon = 1e-5f}, n);
        assert_all_near(got, want, ROOM, 1e-6);

        refill(0.5f);
        plain->normalize(want + 1, a + 1, (qn_norm){b, 1, 1e-5f, c, true}, n);
        level->normalize(got + 1, a + 1, (qn_norm){b, 1, 1e-5f, c, true}, n);
        assert_all_near(got, want, ROOM, 1e-6);

        refill(n % 2 ? 2 : 40);
        plain->gate(want + 1, (qn_activation)(n / 2 % 6), want + 1, a, n);
        level->gate(got + 1, (qn_activation)(n / 2 % 6), got + 1, a, n);
        assert_all_near(got, want, ROOM, 1e-6);

        refill(n % 2 ? 2 : 40);
        plain->clamp(want + 1, a + 1, -0.5f, 1.5f, n);
        level->clamp(got + 1, a + 1, -0.5f, 1.5f, n);
        assert_memory_equal(got, want, ROOM * sizeof *got);

        refill(n % 2 ? 2 : 40);
        plain->soft_cap(want + 1, 3, n);
        level->soft_cap(got + 1, 3, n);
        assert_all_near(got, want, ROOM, 1e-6);

        refill(1);
        plain->add_rows(want + 1, qn_rows_of(a + 1, LONGEST), b, n % 5, n);
        level->add_rows(got + 1, qn_rows_of(a + 1, LONGEST), b, n % 5, n);
        assert_all_near(got, want, ROOM, 1e-6);

        refill(n % 2 ? 2 : 40);
        float peak = plain->largest(a, n), sum = plain->exp_sum(want + 1, a, peak, n);
        assert_near(level->exp_sum(got + 1, a, peak, n), sum, 1e-6 * sum);
        assert_all_near(got, want, ROOM, 3e-7);
        assert_near(level->weighted_gap(want + 1, a, b, n), plain->weighted_gap(want + 1, a, b, n), 1e-4);
    }
}

TEST(the_exponential_is_accurate_and_passes_on_nan) {
    for (int step = 0; step < 6000; step++) {
        float x = (float)step * -0.01f, y;
        level->exp_sum(&y, &x, 0, 1);
        assert_near(y / exp((double)x), 1, 3 * 0x1p-23);
    }
    float x = NAN, y;
    assert_true(isnan(level->exp_sum(&y, &x, 0, 1)));
}

static uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

TEST(every_half_widens_and_its_neighbourhood_narrows) {
    for (size_t d = 1; d < QN_COUNT(REAL_DTYPES); d++) {
        qn_dtype dtype = REAL_DTYPES[d];
        float (*widened)(uint16_t) = dtype == QN_BF16 ? qn_from_bf16 : qn_from_f16;
        for (uint32_t pattern = 0; pattern <= UINT16_MAX; pattern++) {
            uint16_t half = (uint16_t)pattern, narrowed[2][4];
            float wide, exact = widened(half);
            level->widen(&wide, &half, dtype, 1);
            assert_true(isnan(exact) ? isnan(wide) : bits_of(wide) == bits_of(exact));
            assert_int_equal(level->all_finite(&half, dtype, 1), isfinite(exact) != 0);

            uint16_t next = (uint16_t)(half + 1);
            float tie = exact / 2 + widened(next) / 2;
            float around[] = {exact, tie, nextafterf(tie, 0), nextafterf(tie, 2 * tie)};
            plain->narrow(narrowed[0], dtype, around, 4);
            level->narrow(narrowed[1], dtype, around, 4);
            assert_memory_equal(narrowed[0], narrowed[1], sizeof narrowed[0]);
            if (!isnan(exact)) assert_int_equal(narrowed[0][0], half);
        }
    }
}

TEST(conversions_keep_to_their_length) {
    for (size_t d = 0; d < QN_COUNT(REAL_DTYPES); d++) {
        qn_dtype dtype = REAL_DTYPES[d];
        for (size_t n = 0; n <= LONGEST; n++) {
            refill(n % 2 ? 1 : 1e5f);
            plain->narrow(want + 1, dtype, a, n);
            level->narrow(got + 1, dtype, a, n);
            assert_memory_equal(got, want, sizeof got);
            refill(1);
            plain->narrow(b, dtype, a, ROOM);
            plain->widen(want + 1, b, dtype, n);
            level->widen(got + 1, b, dtype, n);
            assert_memory_equal(got, want, sizeof got);
            qn_dtype_put(b, n, dtype, n % 2 ? NAN : -INFINITY);
            assert_true(level->all_finite(b, dtype, n));
            assert_false(level->all_finite(b, dtype, n + 1) || level->all_finite(b, dtype, ROOM));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise_kernels_match_bit_for_bit),
        cmocka_unit_test(products_cover_every_block_and_corner),
        cmocka_unit_test(sums_and_exponentials_are_close),
        cmocka_unit_test(the_exponential_is_accurate_and_passes_on_nan),
        cmocka_unit_test(every_half_widens_and_its_neighbourhood_narrows),
        cmocka_unit_test(conversions_keep_to_their_length),
    };
    return run_on_each_level(tests, QN_COUNT(tests));
}
