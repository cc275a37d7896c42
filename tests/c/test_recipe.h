/* What the tests of recipes share: recipes in one line, and the one that was read last. */
#ifndef TEST_RECIPE_H
#define TEST_RECIPE_H

#include "recipe/recipe.h"
#include "support.h"

/* Modifiers start on line 3. */
#define STAGE "a_stage:\n  b_modifiers:\n"
#define AWQ(keys) "    AWQModifier: {" keys "}\n"
#define QUANTIZE(keys) "    QuantizationModifier: {" keys "}\n"
#define W4 QUANTIZE("scheme: W4A16")
#define GROUP(keys) STAGE QUANTIZE("config_groups: {g: {targets: [Linear], " keys "}}")
#define WEIGHTS(keys) GROUP("weights: {" keys "}")

static qn_recipe *recipe;
static qn_monitor monitor;

static inline void forget(void) {
    qn_recipe_free(recipe);
    recipe = NULL;
    qn_monitor_free(&monitor);
}

static inline qn_status read_text(const char *text) {
    forget();
    put_text("r.yaml", text);
    return qn_recipe_read(&recipe, "r.yaml", &monitor, &test_error);
}

/* Both texts give one recipe, without a warning, and so does its saved form. */
static inline void assert_same(const char *a, const char *b) {
    qn_text saved[3] = {0};
    for (size_t i = 0; i < QN_COUNT(saved); i++) {
        assert_ok(read_text(i == 0 ? a : i == 1 ? b : saved[0].data));
        assert_int_equal(monitor.warnings.count, 0);
        assert_ok(qn_recipe_write(&saved[i], recipe, &test_error));
        assert_string_equal(saved[i].data, saved[0].data);
    }
    for (size_t i = 0; i < QN_COUNT(saved); i++) qn_text_free(&saved[i]);
}

#endif
