/* The knapsack against brute force, and the samples on which a mix is measured. */
#include "job/mix/samples.h"
#include "method/knapsack.h"
#include "numbers.h"

enum { ITEMS = 7, OPTIONS = 3 };

static double least_cost(const qn_option *options, size_t items, size_t capacity) {
    double least = items ? INFINITY : 0;
    for (size_t k = 0; items && k < OPTIONS; k++)
        if (options[k].size <= capacity)
            least = fmin(least, options[k].cost + least_cost(options + OPTIONS, items - 1, capacity - options[k].size));
    return least;
}

/* Sizes are up to `most` times `step`. Gives the size of the smallest options together. */
static size_t draw(qn_option *options, size_t step, size_t most) {
    size_t least = 0;
    for (qn_option *item = options; item < options + (size_t)ITEMS * OPTIONS; item += OPTIONS) {
        size_t absent = random_bits() % (2 * OPTIONS), smallest = SIZE_MAX;
        for (size_t k = 0; k < OPTIONS; k++) {
            item[k].size = step * (1 + random_bits() % most);
            item[k].cost = k == absent ? INFINITY : random_uniform() * (double)(step * most) / (double)item[k].size;
            if (k != absent) smallest = qn_min(smallest, item[k].size);
        }
        least += smallest;
    }
    return least;
}

static double cost_of_picks(const qn_option *options, size_t capacity) {
    size_t picks[ITEMS];
    qn_option sum = {0};
    assert_ok(qn_knapsack(picks, options, ITEMS, OPTIONS, capacity, &test_error));
    for (size_t i = 0; i < ITEMS; i++) {
        sum.size += options[i * OPTIONS + picks[i]].size;
        sum.cost += options[i * OPTIONS + picks[i]].cost;
    }
    assert_true(sum.size <= capacity);
    return sum.cost;
}

TEST(sizes_with_a_common_divisor_get_the_best_choice) {
    qn_option options[ITEMS * OPTIONS];
    for (size_t trial = 0; trial < 200; trial++) {
        size_t step = trial % 2 ? 1 : 110592, capacity = draw(options, step, 100) + random_bits() % (500 * step);
        assert_near(cost_of_picks(options, capacity), least_cost(options, ITEMS, capacity), 1e-9);
    }
}

TEST(other_sizes_lose_at_most_a_cell_for_each_item) {
    enum { MOST = 1 << 28 };
    qn_option options[ITEMS * OPTIONS];
    for (size_t trial = 0; trial < 200; trial++) {
        size_t least = draw(options, 1, MOST), room = trial ? random_bits() % (5u * MOST) : 0;
        size_t slack = qn_min(room, ITEMS * (room / QN_KNAPSACK_CELLS + 1));
        assert_true(cost_of_picks(options, least + room) <= least_cost(options, ITEMS, least + room - slack) + 1e-9);
    }
}

/* Each id is its token's place among all. */
static qn_samples numbered(size_t count, size_t length) {
    qn_samples all = {.count = count,
                      .starts = qn_calloc(count + 1, sizeof(size_t)),
                      .ids = qn_calloc(count * length, sizeof(int32_t))};
    assert_true(all.starts && all.ids);
    for (size_t i = 0; i <= count; i++) all.starts[i] = i * length;
    for (size_t t = 0; t < count * length; t++) all.ids[t] = (int32_t)t;
    return all;
}

TEST(the_picked_samples_are_spread_and_as_many_as_forecast) {
    const struct shape {
        size_t samples, seq_len;
    } shapes[] = {{1, 1}, {3, 100}, {32, 512}, {256, 512}, {5000, 7}, {2, 9000}};
    for (const struct shape *s = shapes; s < shapes + QN_COUNT(shapes); s++) {
        qn_samples all = numbered(s->samples, s->seq_len), picked;
        qn_workload want =
            qn_mix_samples_workload((qn_workload){s->samples, .tokens = {s->samples * s->seq_len, s->seq_len}});
        assert_ok(qn_mix_samples_pick(&picked, &all, &test_error));
        assert_int_equal(picked.count, want.samples);
        assert_int_equal(qn_samples_tokens(&picked), want.tokens.total);
        for (size_t i = 0; i < picked.count; i++) {
            size_t first = (size_t)picked.ids[picked.starts[i]], source = first / s->seq_len;
            assert_int_equal(picked.starts[i + 1] - picked.starts[i], want.tokens.longest);
            assert_int_equal(first % s->seq_len, 0);
            assert_near((double)source / (double)s->samples, (double)i / (double)picked.count,
                        1.0 / (double)picked.count);
        }
        qn_mix_samples_free(&picked);
        qn_samples_free(&all);
    }
}

TEST(pictures_stay_whole_and_with_their_tokens) {
    enum { SAMPLES = 8, LENGTH = 1000, EACH = 3, TOKENS = 120 };
    const size_t places[EACH] = {10, 370, 800}; /* the second lies across the cut, and the third beyond it */
    qn_sample_picture pictures[SAMPLES * EACH];
    for (size_t i = 0; i < QN_COUNT(pictures); i++)
        pictures[i] = (qn_sample_picture){.first_token = i / EACH * LENGTH + places[i % EACH], .rows = 10, .cols = 12};
    qn_samples all = numbered(SAMPLES, LENGTH), with = all, picked;
    with.pictures = pictures;
    with.picture_count = QN_COUNT(pictures);
    assert_ok(qn_mix_samples_pick(&picked, &with, &test_error));
    assert_in_range(picked.count, 2, SAMPLES - 1);
    assert_int_equal(picked.picture_count, 2 * picked.count);
    for (size_t i = 0; i < picked.picture_count; i++) {
        size_t first = picked.pictures[i].first_token;
        assert_int_equal(picked.ids[first] % LENGTH, places[i % 2]);
        assert_in_range(first + TOKENS, picked.starts[i / 2] + TOKENS, picked.starts[i / 2 + 1]);
    }
    qn_mix_samples_free(&picked);
    qn_samples_free(&all);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(sizes_with_a_common_divisor_get_the_best_choice),
                                       cmocka_unit_test(other_sizes_lose_at_most_a_cell_for_each_item),
                                       cmocka_unit_test(the_picked_samples_are_spread_and_as_many_as_forecast),
                                       cmocka_unit_test(pictures_stay_whole_and_with_their_tokens)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
