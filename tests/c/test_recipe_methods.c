#include "test_recipe.h"

#define GPTQ(keys) "    GPTQModifier: {" keys "}\n"
#define SMOOTH(keys) "    SmoothQuantModifier: {" keys "}\n"
#define AUTOROUND(keys) "    AutoRoundModifier: {" keys "}\n"
#define ORDERING(value)                                                                                                \
    "config_groups: {g: {targets: [Linear], weights: {num_bits: 4, group_size: 128, actorder: " value "}}}"

static void assert_warned(const char *part) {
    assert_int_equal(monitor.warnings.count, 1);
    assert_non_null(strstr(monitor.warnings.items[0], part));
}

TEST(gptq_marks_only_its_own_groups) {
    assert_ok(read_text(STAGE AWQ("") QUANTIZE("scheme: {FP8: a}") GPTQ("scheme: W4A16, dampening_frac: 0.25")));
    assert_false(recipe->groups[0].gptq.on);
    assert_true(recipe->groups[1].gptq.on && recipe->groups[1].gptq.ordered && !recipe->refine);
    assert_true(recipe->groups[1].gptq.dampening_frac == 0.25);
    assert_ok(read_text(STAGE GPTQ("scheme: W4A16, actorder: null")));
    assert_false(recipe->groups[0].gptq.ordered);
    assert_true(recipe->groups[0].gptq.dampening_frac == 0.01);
}

TEST(every_form_of_gptq_gives_the_same_recipe) {
    const char *const ordered[] = {
        STAGE GPTQ("scheme: W4A16, block_size: 8, offload_hessians: false, batched_quantization: auto, quantize: true, "
                   "sequential_update: true, sequential_targets: [X], dampening_frac: null, actorder: weight"),
        STAGE GPTQ(ORDERING("false")),
        STAGE QUANTIZE(ORDERING("static")) "    GPTQModifier:\n",
    };
    const char *const unordered[] = {
        STAGE W4 GPTQ("targets: [Linear], ignore: []"),
        STAGE GPTQ("quantize: {QuantizationModifier: {scheme: W4A16}}"),
    };
    for (size_t i = 0; i < QN_COUNT(ordered); i++) assert_same(ordered[i], STAGE GPTQ("scheme: W4A16"));
    for (size_t i = 0; i < QN_COUNT(unordered); i++)
        assert_same(unordered[i], STAGE GPTQ("scheme: W4A16, actorder: null"));
}

TEST(an_order_that_is_not_followed_is_a_warning) {
    assert_ok(read_text(STAGE GPTQ("scheme: W4A16, actorder: group")));
    assert_warned("GPTQ runs it as 'static'");
    assert_true(recipe->groups[0].gptq.ordered);
    assert_ok(read_text(STAGE W4 GPTQ("actorder: static")));
    assert_warned("r.yaml:4: 'actorder' has no effect");
    assert_false(recipe->groups[0].gptq.ordered);
}

TEST(autoround_refines_and_says_so_once) {
    assert_ok(
        read_text(STAGE AUTOROUND("scheme: W4A16, iters: 9, lr: 0.1") "  c_modifiers:\n" AUTOROUND("scheme: FP8")));
    assert_warned("r.yaml:3: AutoRoundModifier runs as --refine");
    assert_true(recipe->refine);
    assert_ok(read_text(STAGE W4 AUTOROUND("")));
    assert_true(recipe->refine);
}

TEST(mistakes_in_rounding_are_refused) {
    const char *const cases[][2] = {
        {STAGE GPTQ(""), "r.yaml:3: GPTQModifier quantizes nothing"},
        {STAGE GPTQ("scheme: W4A16") AUTOROUND(""), "r.yaml:4: AutoRoundModifier quantizes nothing"},
        {STAGE GPTQ("kv_cache_scheme: {}"), "has no weights to round"},
        {STAGE GPTQ("scheme: W4A16, dampening_frac: -1"), "from 0 to 1000"},
        {STAGE GPTQ("scheme: W4A16, actorder: statc"), "did you mean 'static'?"},
        {STAGE GPTQ("actorder: null, " ORDERING("weight")), "off here and on in one of the groups"},
        {STAGE GPTQ("scheme: W4A16, quantize: {QuantizationModifier: {scheme: FP8}}"), "a second scheme"},
        {STAGE GPTQ("quantize: {AWQModifier: {}}"), "unknown key 'AWQModifier'"},
        {STAGE GPTQ("scheme: W4A16") AWQ(""), "move it before the GPTQModifier"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) assert_fails(read_text(cases[i][0]), QUERN_EINPUT, cases[i][1]);
    assert_fails(read_text(STAGE W4 GPTQ("ignore: [x]")), QUERN_EUNSUPPORTED, "'x' in GPTQModifier alone");
    assert_fails(read_text(STAGE W4 GPTQ("targets: [x]")), QUERN_EUNSUPPORTED, "'targets' is not supported");
}

TEST(every_form_of_smoothquant_gives_the_same_recipe) {
#define SAVED(tag)                                                                                                     \
    STAGE "    SmoothQuantModifier:\n      mappings:\n      - " tag "\n        - [q, k]\n        - norm\n" W4
    const char *const texts[] = {
        SAVED("!!python/tuple"),
        SAVED("!!python/object/new:llmcompressor.modifiers.smoothquant.utils.LayerMap"),
        STAGE SMOOTH("mappings: [[q, k, norm]], smoothing_strength: '0.5', algorithm: smoothquant, ignore: []") W4,
        STAGE SMOOTH("mappings: [[[q, k], [norm]]], num_calibration_steps: 8, calibration_function: null") W4,
    };
    for (size_t i = 0; i < QN_COUNT(texts); i++) assert_same(texts[i], STAGE SMOOTH("mappings: [[[q, k], norm]]") W4);
    assert_string_equal(recipe->smoothquant->mappings[0].smooth_layer.text, "norm");
    assert_int_equal(recipe->smoothquant->mappings[0].balance_layers.count, 2);
    assert_same(STAGE "    LogarithmicEqualizationModifier:\n" W4, STAGE SMOOTH("algorithm: log_equalization") W4);
    assert_true(recipe->smoothquant->logarithmic);
    assert_same(STAGE AWQ("") SMOOTH("smoothing_strength: Auto") W4,
                STAGE AWQ("") SMOOTH("smoothing_strength: auto") W4);
    assert_true(recipe->smoothquant->automatic && recipe->smoothquant->after_awq);
    assert_ok(read_text(STAGE SMOOTH("algorithm: log_equalization, smoothing_strength: 0.8") W4));
    assert_warned("r.yaml:3: 'smoothing_strength' has no effect");
}

TEST(mistakes_in_smoothquant_are_refused) {
    const char *const cases[][2] = {
        {STAGE SMOOTH(""), "r.yaml:3: SmoothQuantModifier only rescales"},
        {STAGE W4 SMOOTH(""), "r.yaml:4: SmoothQuantModifier would rescale"},
        {STAGE SMOOTH("smoothing_strength: 1.5") W4, "from 0 to 1, or 'auto'"},
        {STAGE SMOOTH("smoothing_strength: .nan") W4, "or 'auto'"},
        {STAGE SMOOTH("algorithm: log_equalisation") W4, "did you mean 'log_equalization'?"},
        {STAGE SMOOTH("mappings: []") W4, "empty 'mappings'"},
        {STAGE SMOOTH("mappings: [[[], norm]]") W4, "no mapping of SmoothQuant"},
        {STAGE SMOOTH("mappings: [[q, k], norm]") W4, "no mapping of SmoothQuant"},
        {STAGE SMOOTH("mappings: [{smooth_layer: a, balance_layers: [b]}]") W4, "no mapping of SmoothQuant"},
        {STAGE SMOOTH("mappings: [[[q], 7]]") W4, "'mappings' has a whole number"},
        {STAGE SMOOTH("scheme: W8A8"), "unknown key 'scheme'"},
        {STAGE "    SmoothQuantModifier:\n    smoothing_strength: 1\n" W4, "indent it under one"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) assert_fails(read_text(cases[i][0]), QUERN_EINPUT, cases[i][1]);
    assert_fails(read_text(STAGE SMOOTH("") "  c_modifiers:\n" SMOOTH("") W4), QUERN_EUNSUPPORTED, "a second Smooth");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(gptq_marks_only_its_own_groups),
        IN_FOLDER(every_form_of_gptq_gives_the_same_recipe),
        IN_FOLDER(an_order_that_is_not_followed_is_a_warning),
        IN_FOLDER(autoround_refines_and_says_so_once),
        IN_FOLDER(mistakes_in_rounding_are_refused),
        IN_FOLDER(every_form_of_smoothquant_gives_the_same_recipe),
        IN_FOLDER(mistakes_in_smoothquant_are_refused),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    forget();
    return failures;
}
