#include "test_recipe.h"

static void assert_weights(const qn_group *group, int bits, bool symmetric, size_t group_size) {
    const qn_quant_args want = {.bits = bits,
                                .symmetric = symmetric,
                                .group_size = group_size,
                                .strategy = group_size ? QN_STRATEGY_GROUP : QN_STRATEGY_CHANNEL};
    assert_true(qn_scheme_equal(&group->scheme, &(qn_scheme){.weights = want}));
}

TEST(every_field_is_read) {
    assert_ok(read_text(
        STAGE "    AWQModifier:\n"
              "      mappings: [{smooth_layer: 're:.*norm', balance_layers: [q, k]}]\n"
              "      duo_scaling: both\n"
              "      n_grid: 8\n"
              "      ignore: [lm_head]\n"
              "      config_groups:\n"
              "        a: {targets: [q], weights: {num_bits: 3, symmetric: no, group_size: 32, observer: MSE}}\n"
              "        b: {targets: [k], weights: {group_size: -1}}\n"));
    assert_int_equal(recipe->awq->duo_scaling, QN_DUO_BOTH);
    assert_int_equal(recipe->awq->n_grid, 8);
    assert_int_equal(recipe->awq->mapping_count, 1);
    assert_string_equal(recipe->awq->mappings[0].smooth_layer.place, "r.yaml:4");
    assert_string_equal(recipe->awq->mappings[0].balance_layers.items[1].text, "k");
    assert_string_equal(recipe->ignore.items[0].text, "lm_head");
    assert_int_equal(recipe->group_count, 2);
    assert_weights(&recipe->groups[0], 3, false, 32);
    assert_weights(&recipe->groups[1], 8, true, 0);
    assert_string_equal(recipe->groups[1].place, "r.yaml:10");
    assert_string_equal(recipe->groups[0].weight_observer.name, "mse");
    assert_int_equal(recipe->groups[1].weight_observer.kind, QN_OBSERVE_MINMAX);
}

TEST(every_outline_gives_the_same_recipe) {
    const char *const texts[] = {
        STAGE AWQ("scheme: w4a16, targets: Linear, sequential_targets: [X], max_chunk_memory: 9, offload_device: cpu"),
        STAGE AWQ("num_bits: 4, symmetric: true, group_size: 128, ignore: [], mappings: null") W4,
        STAGE "    AWQModifier:\n" QUANTIZE("scheme: {W4A16: Linear}, index: 1, num_calibration_steps: 4"),
        "version: 1\nmetadata: {GPTQModifier: x}\n" STAGE AWQ(
            "") "c_stage_2:\n  run_type: oneshot\n  d_modifiers:\n" W4,
        "b_modifiers:\n" AWQ("") W4,
        "stages:\n first:\n  b_modifiers:\n" AWQ("") W4,
        "base: &base\n" AWQ("") STAGE "    <<: *base\n" W4,
    };
    for (size_t i = 0; i < QN_COUNT(texts); i++) assert_same(texts[i], STAGE AWQ("") W4);
}

TEST(harmless_keys_and_spellings_change_nothing) {
    assert_same(WEIGHTS("num_bits: '4', group_size: 128.0, symmetric: 'True', type: INT, strategy: Group"), STAGE W4);
    assert_same(GROUP("input_activations: null, format: null, weights: {num_bits: 4, group_size: 128, "
                      "dynamic: false, actorder: weight, block_structure: ~, scale_dtype: ~, zp_dtype: torch.int8, "
                      "observer_kwargs: {averaging_constant: 0.1}}"),
                STAGE W4);
    assert_same(STAGE QUANTIZE("scheme: W4A16, observer: {weights: mse, input: minmax}"),
                STAGE QUANTIZE("weight_observer: mse, config_groups: {g: {targets: [Linear], weights: "
                               "{num_bits: 4, group_size: 128, observer: minmax}}}"));
}

TEST(awkward_targets_survive_saving) {
    const char *text =
        STAGE QUANTIZE("scheme: W4A16, ignore: ['no', '0', '~', '*x', 're:a: #b\\.''c', \"re:\\t\xc3\xa9\"]");
    assert_same(text, text);
    assert_string_equal(recipe->ignore.items[4].text, "re:a: #b\\.'c");
    assert_string_equal(recipe->ignore.items[5].text, "re:\t\xc3\xa9");
}

TEST(doubts_are_warnings) {
    assert_ok(read_text(STAGE AWQ("num_bits: 4, symmetric: false") W4 "  ignore: [lm_head]\n"));
    assert_int_equal(monitor.warnings.count, 2);
    assert_non_null(strstr(monitor.warnings.items[0], "r.yaml:5: 'ignore' has no effect"));
    assert_non_null(strstr(monitor.warnings.items[1], "r.yaml:3: AWQModifier's own"));
}

TEST(what_is_not_implemented_is_refused_by_name) {
    const char *const cases[][2] = {
        {STAGE W4 "    QuIPModifier:\n", "r.yaml:4: QuIPModifier is not supported"},
        {STAGE AWQ("scheme: W4A16") QUANTIZE("kv_cache_scheme: {}"), "r.yaml:4: a 'kv_cache_scheme' alone after"},
        {STAGE AWQ("") "  c_modifiers:\n" AWQ("") W4, "r.yaml:5: a second AWQModifier"},
        {STAGE AWQ("ignore: [x]") W4, "r.yaml:3: to 'ignore' 'x'"},
        {STAGE AWQ("mappings: [{smooth_layer: a, balance_layers: [b], activation_hook_target: c}]") W4,
         "'activation_hook_target'"},
        {WEIGHTS("group_size: eval(size)"), "eval()"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) assert_fails(read_text(cases[i][0]), QUERN_EUNSUPPORTED, cases[i][1]);
}

TEST(mistakes_get_line_cause_and_remedy) {
    const char *const cases[][2] = {
        {"", "r.yaml:1: the recipe has no modifier"},
        {"- a\n", "no modifier"},
        {STAGE, "no modifier"},
        {"a_stage:\n  quant_modifier:\n" W4, "r.yaml:2: 'quant_modifier' does not end in '_modifiers'"},
        {STAGE W4 "a_stag:\n  b_modifiers:\n" W4, "r.yaml:4: 'a_stag' does not end in '_stage'"},
        {"t: &t\n" AWQ("") "x_stage: {awq: *t}\n" STAGE W4, "r.yaml:3: 'awq' does not end in"},
        {"a_stage:\n" W4, "r.yaml:2: QuantizationModifier is in no group"},
        {STAGE "    - QuantizationModifier:\n", "r.yaml:3: 'b_modifiers' has a list"},
        {STAGE W4 "    ignore: [x]\n", "r.yaml:4: 'ignore' is not a modifier"},
        {STAGE "    AwqModifier:\n", "r.yaml:3: unknown modifier 'AwqModifier'; did you mean 'AWQModifier'?"},
        {STAGE AWQ(""), "r.yaml:3: AWQModifier only rescales"},
        {STAGE W4 AWQ(""), "r.yaml:4: AWQModifier would rescale"},
        {STAGE AWQ("n_grid: 2") W4, "from 3 to 1000"},
        {STAGE AWQ("n_grid: 99999999999999999999999") W4, "from 3 to 1000"},
        {STAGE AWQ("duo_scaling: maybe") W4, "'both'"},
        {STAGE AWQ("mappings: []") W4, "empty 'mappings'"},
        {STAGE AWQ("mappings: [{smooth_layer: a}]") W4, "lacks 'balance_layers'"},
        {STAGE AWQ("mappings: [{smooth_layer: a, balance_layers: []}]") W4, "'balance_layers' is empty"},
        {STAGE QUANTIZE(""), "r.yaml:3: QuantizationModifier quantizes nothing"},
        {STAGE QUANTIZE("scheme: UNQUANTIZED"), "quantizes nothing"},
        {STAGE QUANTIZE("scheme: W4A16_ASM"), "did you mean 'W4A16_ASYM'?"},
        {STAGE QUANTIZE("scheme: W4A16, ignor: []"), "r.yaml:3: unknown key 'ignor'; did you mean 'ignore'?"},
        {STAGE QUANTIZE("scheme: W4A16, ignore: ['re:(a']"), "r.yaml:3: pattern '(a'"},
        {STAGE QUANTIZE("scheme: W4A16, ignore: [re: a]"), "remove the space"},
        {STAGE QUANTIZE("scheme: W4A16, ignore: 'a, b'"), "not one name"},
        {STAGE QUANTIZE("scheme: W4A16, targets: []"), "no targets"},
        {STAGE QUANTIZE("scheme: W4A16, config_groups: {}"), "exclude each other"},
        {STAGE QUANTIZE("scheme: W4A16, observer: {}, weight_observer: mse"), "exclude each other"},
        {STAGE QUANTIZE("config_groups: {g: {weights: {group_size: 8}}}"), "'g' lacks 'targets'"},
        {WEIGHTS("group_size: 8, observer: minmx"), "did you mean 'minmax'?"},
        {WEIGHTS("group_size: 8, symmetric: "), "'symmetric' has no value"},
        {WEIGHTS("group_size: 8, num_bits: 16"), "'num_bits' is 16"},
        {WEIGHTS("group_size: 8.5"), "write a whole number"},
        {WEIGHTS("strategy: group"), "needs a positive 'group_size'"},
        {WEIGHTS("strategy: channel, group_size: 8"), "has no 'group_size'"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) assert_fails(read_text(cases[i][0]), QUERN_EINPUT, cases[i][1]);
}

TEST(long_lists_meet_their_limits) {
    const char *const cases[][3] = {{"scheme: W4A16, ignore: [", "]", "limit of 10000 patterns"},
                                    {"scheme: {UNQUANTIZED: [", "]}", "limit of 1000 unquantized"}};
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        qn_text text = {0};
        qn_text_printf(&text, STAGE "    QuantizationModifier: {%s", cases[i][0]);
        for (int j = 0; j <= 10000; j++) qn_text_printf(&text, "'%sa%d',", i ? "" : "re:", j);
        qn_text_printf(&text, "%s}", cases[i][1]);
        assert_fails(read_text(text.data), QUERN_EINPUT, cases[i][2]);
        qn_text_free(&text);
    }
}

TEST(modifiers_meet_their_limit) {
    qn_text text = {0};
    for (int i = 0; i <= 100; i++) qn_text_printf(&text, "m%d_modifiers:\n" W4, i);
    assert_fails(read_text(text.data), QUERN_EINPUT, "r.yaml:202: past the limit of 100 quantizing");
    qn_text_free(&text);
}

/* The widths of both, or zero. */
static void assert_rivals(const char *name, int winner_bits, int loser_bits) {
    const qn_group *winner, *loser;
    assert_ok(qn_recipe_rivals(recipe, (qn_module_id){name, "Linear", NULL}, &winner, &loser, &test_error));
    assert_int_equal(winner ? winner->scheme.weights.bits : 0, winner_bits);
    assert_int_equal(loser ? loser->scheme.weights.bits : 0, loser_bits);
}

TEST(rivals_are_groups_that_meant_the_module) {
#define FIRST QUANTIZE("scheme: {W2A16: Linear, W3A16: 're:a', W4A16: ['re:.b', ac]}, ignore: [abi, z]")
#define SECOND QUANTIZE("scheme: {W5A16: [ad, abi, y], W3A16: ae, UNQUANTIZED: af}, ignore: [y]")
    const char *text = STAGE FIRST "  c_modifiers:\n" SECOND;
    assert_same(text, text);
    assert_rivals("a", 3, 0);
    assert_rivals("ab", 4, 3);
    assert_rivals("ac", 4, 3);
    assert_rivals("ad", 5, 3);
    assert_rivals("ae", 3, 0);
    assert_rivals("af", 0, 0);
    assert_rivals("abi", 5, 0);
    assert_rivals("y", 2, 0);
    assert_rivals("z", 0, 0);
    assert_ok(read_text(STAGE QUANTIZE("scheme: {W2A16: Linear, W3A16: Linear}")));
    assert_rivals("a", 3, 2);
}

/* Each match is far within its own limit. */
TEST(slow_patterns_use_up_the_work_of_the_recipe) {
    const qn_module_id module = {"model.layers.10.self_attn.q_proj", "Linear", NULL};
    const qn_group *group;
    assert_ok(read_text(STAGE QUANTIZE("scheme: W4A16, ignore: ['re:.*.*.*.*\\d$']")));
    assert_ok(qn_recipe_group_of(recipe, module, &group, &test_error));
    assert_in_range(recipe->work, 1000, 10000000);
    recipe->work = QN_MAX_MATCH_WORK - recipe->work / 2;
    assert_fails(qn_recipe_group_of(recipe, module, &group, &test_error), QUERN_EINPUT, "fewer or simpler patterns");
}

TEST(long_lists_of_names_and_plain_patterns_are_cheap) {
    qn_text text = {0};
    const qn_group *group;
    qn_text_printf(&text, STAGE "    QuantizationModifier: {scheme: W4A16, ignore: [");
    for (int i = 0; i < 20000; i++) qn_text_printf(&text, i < 100 ? "'re:.*layers\\.%d\\.up$'," : "layers.%d.up,", i);
    qn_text_printf(&text, "]}");
    assert_ok(read_text(text.data));
    assert_ok(qn_recipe_group_of(recipe, (qn_module_id){"layers.7.down", "Linear", NULL}, &group, &test_error));
    assert_non_null(group);
    assert_in_range(recipe->work, 1, 500);
    qn_text_free(&text);
}

TEST(a_preset_is_a_whole_recipe) {
    const qn_group *group;
    forget();
    assert_fails(qn_recipe_from_preset(&recipe, "W4A1", 0, &test_error), QUERN_EUSAGE, "did you mean 'W4A16'?");
    assert_fails(qn_recipe_from_preset(&recipe, "UNQUANTIZED", 0, &test_error), QUERN_EUSAGE, "quantizes nothing");
    assert_ok(qn_recipe_from_preset(&recipe, "w4a16_asym", 32, &test_error));
    assert_int_equal(recipe->awq->n_grid, 20);
    assert_ok(qn_recipe_group_of(recipe, (qn_module_id){"lm_head", "Linear", NULL}, &group, &test_error));
    assert_null(group);
    assert_ok(qn_recipe_group_of(recipe, (qn_module_id){"model.up", "Linear", NULL}, &group, &test_error));
    assert_weights(group, 4, false, 32);
    forget();
    assert_ok(qn_recipe_from_preset(&recipe, "W8A16", 0, &test_error));
    assert_null(recipe->awq);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(every_field_is_read),
        IN_FOLDER(every_outline_gives_the_same_recipe),
        IN_FOLDER(harmless_keys_and_spellings_change_nothing),
        IN_FOLDER(awkward_targets_survive_saving),
        IN_FOLDER(doubts_are_warnings),
        IN_FOLDER(what_is_not_implemented_is_refused_by_name),
        IN_FOLDER(mistakes_get_line_cause_and_remedy),
        IN_FOLDER(long_lists_meet_their_limits),
        IN_FOLDER(modifiers_meet_their_limit),
        IN_FOLDER(rivals_are_groups_that_meant_the_module),
        IN_FOLDER(slow_patterns_use_up_the_work_of_the_recipe),
        IN_FOLDER(long_lists_of_names_and_plain_patterns_are_cheap),
        IN_FOLDER(a_preset_is_a_whole_recipe),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    forget();
    return failures;
}
