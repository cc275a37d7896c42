#include "recipe/target.h"
#include "support.h"

static qn_match kind_of(const char *text, const char *name, const char *class_name) {
    qn_target target;
    qn_match kind;
    assert_ok(qn_target_init(&target, text, "r.yaml:1", &test_error));
    assert_ok(qn_target_match_kind(&target, (qn_module_id){name, class_name, NULL}, &kind, &test_error));
    qn_target_free(&target);
    return kind;
}

TEST(a_name_matches_whole_and_without_globs) {
    assert_int_equal(kind_of("model.mlp.up", "model.mlp.up", "Linear"), QN_MATCH_NAME);
    assert_int_equal(kind_of("model.mlp", "model.mlp.up", "Linear"), QN_MATCH_NONE);
    assert_int_equal(kind_of("up", "model.mlp.up", "Linear"), QN_MATCH_NONE);
    assert_int_equal(kind_of("model.*", "model.mlp.up", "Linear"), QN_MATCH_NONE);
}

TEST(a_pattern_is_anchored_only_at_the_start) {
    assert_int_equal(kind_of("re:.*mlp.gate", "model.mlp.gate_proj", "Linear"), QN_MATCH_PATTERN);
    assert_int_equal(kind_of("re:.*mlp.gate$", "model.mlp.gate_proj", "Linear"), QN_MATCH_NONE);
    assert_int_equal(kind_of("re:x|mlp", "model.mlp.gate_proj", "Linear"), QN_MATCH_NONE);
    assert_int_equal(kind_of("re:Linear", "model.mlp.gate_proj", "Linear"), QN_MATCH_NONE);
}

/* A name is first searched for the pattern's plain text, which must never lose a match. */
TEST(optional_text_is_not_required) {
    const char *const patterns[] = {"re:up_projx?", "re:up_x*proj",    "re:up_projx{0}",      "re:absent|up",
                                    "re:(?i)UP",    "re:(absent)?up",  "re:[absentu]p",       "re:up\\.?_proj",
                                    "re:u\\x70_p",  "re:upx(?#note)?", "re:up\xc3\xa9?_proj", "re:^up\\_proj$"};
    for (size_t i = 0; i < QN_COUNT(patterns); i++)
        assert_int_equal(kind_of(patterns[i], "up_proj", "Linear"), QN_MATCH_PATTERN);
}

TEST(a_class_matches_itself_or_as_the_base) {
    assert_int_equal(kind_of("Linear", "lm_head", "Linear"), QN_MATCH_CLASS);
    assert_int_equal(kind_of("Module", "lm_head", "Linear"), QN_MATCH_CLASS);
    assert_int_equal(kind_of("linear", "lm_head", "Linear"), QN_MATCH_NONE);
    assert_int_equal(kind_of("Embedding", "lm_head", "Linear"), QN_MATCH_NONE);
}

TEST(bad_patterns_name_their_place) {
    qn_targets list = {0};
    assert_fails(qn_targets_add(&list, "re:*.mlp", "r.yaml:7", &test_error), QUERN_EINPUT, "r.yaml:7: pattern '*.mlp'");
    assert_fails(qn_targets_add(&list, "re:a{,2}", "r.yaml:8", &test_error), QUERN_EUNSUPPORTED, "{0,2}");
    qn_targets_free(&list);
}

TEST(a_runaway_pattern_is_stopped) {
    qn_targets list = {0};
    bool matches;
    qn_module_id module = {"model.language_model.layers.10.self_attn.q_proj", "Linear", NULL};
    assert_ok(qn_targets_add(&list, "re:(.*)*(.*)*\\d$", "r.yaml:9", &test_error));
    assert_fails(qn_targets_match(&list, module, &matches, &test_error), QUERN_EINPUT, "backtracks less");
    qn_targets_free(&list);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_matches_whole_and_without_globs),
        cmocka_unit_test(a_pattern_is_anchored_only_at_the_start),
        cmocka_unit_test(optional_text_is_not_required),
        cmocka_unit_test(a_class_matches_itself_or_as_the_base),
        cmocka_unit_test(bad_patterns_name_their_place),
        cmocka_unit_test(a_runaway_pattern_is_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
