/* Argument blocks and observers. */
#include "test_recipe.h"

#define INPUTS(keys) GROUP("weights: {}, input_activations: {" keys "}")
#define CACHE(keys) STAGE QUANTIZE("kv_cache_scheme: {" keys "}")
#define SETTINGS(name, keys) WEIGHTS("observer: " name ", observer_kwargs: {" keys "}")
#define NVFP4 "num_bits: 4, type: float, strategy: Tensor_Group, group_size: 16"
#define MXFP4 "num_bits: 4, type: FLOAT, group_size: 32, scale_dtype: torch.uint8"
#define FP8_BLOCK(sides)                                                                                               \
    GROUP("weights: {type: float, strategy: block, block_structure: " sides "}, "                                      \
          "input_activations: {type: float, group_size: 128, dynamic: true, observer: memoryless}")

TEST(blocks_spell_out_presets) {
    const char *const cases[][2] = {
        {FP8_BLOCK("[128, 128]"), STAGE QUANTIZE("scheme: fp8_block")},
        {FP8_BLOCK("128x128"), STAGE QUANTIZE("scheme: FP8_BLOCK, input_observer: mse")},
        {WEIGHTS(NVFP4), STAGE QUANTIZE("scheme: NVFP4A16")},
        {WEIGHTS(MXFP4 ", zp_dtype: uint8"), STAGE QUANTIZE("scheme: MXFP4A16")},
        {GROUP("weights: {" NVFP4 ", scale_dtype: torch.float8_e4m3fn, zp_dtype: torch.float8_e4m3fn}, "
               "input_activations: {" NVFP4 ", dynamic: Local, observer: static_minmax}"),
         STAGE QUANTIZE("scheme: NVFP4")},
        {GROUP("weights: {type: float}, input_activations: {type: float}"),
         STAGE QUANTIZE("scheme: FP8, observer: {input: minmax}")},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        assert_same(cases[i][0], cases[i][1]);
        assert_non_null(qn_preset_name(&recipe->groups[0].scheme));
    }
}

TEST(a_format_is_chosen_or_named) {
    assert_ok(read_text(INPUTS("")));
    assert_int_equal(recipe->groups[0].scheme.storage, QN_STORAGE_INT);
    assert_false(recipe->groups[0].storage_named);
    assert_null(qn_preset_name(&recipe->groups[0].scheme));
    const char *text = GROUP("weights: {}, input_activations: {}, format: Pack-Quantized");
    assert_same(text, text);
    assert_int_equal(recipe->groups[0].scheme.storage, QN_STORAGE_PACKED);
    assert_true(recipe->groups[0].storage_named);
}

TEST(a_cache_stands_alone_and_keeps_its_observer) {
    assert_same(STAGE QUANTIZE("input_observer: mse, kv_cache_scheme: {type: float, strategy: attn_head}"),
                CACHE("type: float, strategy: attn_head, observer: minmax"));
    assert_int_equal(recipe->group_count, 0);
    assert_int_equal(recipe->cache->scheme.inputs.strategy, QN_STRATEGY_ATTN_HEAD);
    assert_int_equal(recipe->cache->input_observer.memory, QN_KEEP_AVERAGE);
    assert_same(CACHE("") "  c_modifiers:\n" W4, STAGE QUANTIZE("scheme: W4A16, kv_cache_scheme: {}"));
}

TEST(settings_are_read_and_saved_exactly) {
    const char *text =
        INPUTS("observer: mse, observer_kwargs: {averaging_constant: 1e-5, maxshrink: 0.30000000000000004, "
               "grid: 50, patience: 0, norm: 2, expand: 1.5, grid_type: exponential, "
               "magnitude_normalization: true, triton_error_buffer: 0.3}");
    assert_same(text, text);
    const qn_observer *got = &recipe->groups[0].input_observer;
    assert_true(got->averaging_constant == 1e-5 && got->maxshrink == 0.30000000000000004 && got->grid == 50);
    assert_true(!got->patience && got->norm == 2 && got->expand == 1.5);
    assert_true(got->exponential && got->magnitude_normalization);
}

TEST(a_gatherer_changes_nothing) {
    assert_same(STAGE
                "    IMatrixGatherer: {ignore: [lm_head]}\n" QUANTIZE("scheme: W4A16, weight_observer: imatrix_mse"),
                WEIGHTS("num_bits: 4, group_size: 128, observer: imatrix_mse, observer_kwargs: {strict: true}"));
}

TEST(idle_keys_are_warnings) {
    assert_ok(read_text(WEIGHTS("group_size: 8, actorder: group, observer_kwargs: {maxshrink: 0.1}")));
    assert_int_equal(monitor.warnings.count, 2);
    assert_non_null(strstr(monitor.warnings.items[0], "r.yaml:3: 'actorder: group' has no effect"));
    assert_non_null(strstr(monitor.warnings.items[1], "r.yaml:3: 'maxshrink' has no effect"));
}

TEST(what_is_not_implemented_is_refused_by_name) {
    const char *const cases[][2] = {
        {GROUP("input_activations: {}"), "r.yaml:3: 'input_activations' without 'weights'"},
        {GROUP("weights: {}, output_activations: {}"), "'output_activations'"},
        {GROUP("weights: {}, format: float-quantized"), "use 'pack-quantized'"},
        {GROUP("weights: {}, format: marlin-24"), "'format: marlin-24'"},
        {GROUP("format: pack-quantized"), "use 'dense'"},
        {WEIGHTS("num_bits: 1"), "'num_bits: 1'"},
        {WEIGHTS("scale_dtype: float16"), "'scale_dtype: float16'"},
        {WEIGHTS("zp_dtype: uint8"), "'zp_dtype: uint8'"},
        {WEIGHTS(NVFP4 ", zp_dtype: torch.int8"), "use 'float8_e4m3fn'"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) assert_fails(read_text(cases[i][0]), QUERN_EUNSUPPORTED, cases[i][1]);
}

TEST(mistakes_get_line_cause_and_remedy) {
    const char *const cases[][2] = {
        {WEIGHTS("type: float, num_bits: 5"), "r.yaml:3: 'weights' (float5, tensor): floats have"},
        {WEIGHTS("group_size: 8, dynamic: true"), "write 'dynamic: false'"},
        {WEIGHTS("group_size: 0"), "positive 'group_size'"},
        {WEIGHTS("block_structure: [8, 8]"), "add 'strategy: block'"},
        {WEIGHTS("observer: memoryless"), "unknown observer"},
        {WEIGHTS("scale_dtype: [uint8]"), "'scale_dtype' has a list"},
        {FP8_BLOCK("128"), "two positive"},
        {FP8_BLOCK("128x"), "two positive"},
        {FP8_BLOCK("8x8x8"), "two positive"},
        {FP8_BLOCK("[8, -8]"), "two positive"},
        {FP8_BLOCK("99999999999999999999x8"), "from 1 to 4096"},
        {INPUTS("strategy: token"), "write 'dynamic: true'"},
        {INPUTS("dynamic: sometimes"), "or 'local'"},
        {INPUTS("actorder: weight"), "only weights"},
        {CACHE("group_size: 8"), "'kv_cache_scheme' (int8, group)"},
        {STAGE AWQ("") QUANTIZE("kv_cache_scheme: {}"), "nothing quantizes weights"},
        {STAGE W4 "    IMatrixGatherer:\n", "r.yaml:4: IMatrixGatherer only gathers"},
        {SETTINGS("mse", "maxshrink: 1.5"), "from 0 to 1"},
        {SETTINGS("mse", "maxshrink: '0,5'"), "write a number"},
        {SETTINGS("mse", "norm: nan"), "from 0.01 to 16"},
        {SETTINGS("mse", "expand: 0.9"), "from 1 to 16"},
        {SETTINGS("mse", "maxshrink: 1, grid: 10001"), "limit of 10000"},
        {SETTINGS("mse", "max_shrink: 1"), "did you mean 'maxshrink'?"},
        {SETTINGS("imatrix_mse", "strict: true"), "remove 'strict'"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) assert_fails(read_text(cases[i][0]), QUERN_EINPUT, cases[i][1]);
}

TEST(only_integer_presets_take_a_group_size) {
    forget();
    assert_fails(qn_recipe_from_preset(&recipe, "NVFP4", 32, &test_error), QUERN_EUSAGE, "fixes its groups at 16");
    assert_fails(qn_recipe_from_preset(&recipe, "FP8_BLOCK", 32, &test_error), QUERN_EUSAGE, "a scale per block");
    assert_fails(qn_recipe_from_preset(&recipe, "W4A16", SIZE_MAX, &test_error), QUERN_EUSAGE, "too large");
    assert_ok(qn_recipe_from_preset(&recipe, "int8", 64, &test_error));
    assert_int_equal(recipe->groups[0].scheme.weights.strategy, QN_STRATEGY_GROUP);
    assert_int_equal(recipe->groups[0].scheme.weights.group_size, 64);
    forget();
    assert_ok(qn_recipe_from_preset(&recipe, "mxfp4xfp8", 32, &test_error));
    assert_string_equal(qn_preset_name(&recipe->groups[0].scheme), "MXFP4xFP8");
    assert_non_null(recipe->awq);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(blocks_spell_out_presets),
        IN_FOLDER(a_format_is_chosen_or_named),
        IN_FOLDER(a_cache_stands_alone_and_keeps_its_observer),
        IN_FOLDER(settings_are_read_and_saved_exactly),
        IN_FOLDER(a_gatherer_changes_nothing),
        IN_FOLDER(idle_keys_are_warnings),
        IN_FOLDER(what_is_not_implemented_is_refused_by_name),
        IN_FOLDER(mistakes_get_line_cause_and_remedy),
        IN_FOLDER(only_integer_presets_take_a_group_size),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    forget();
    return failures;
}
