#include "base/text.h"
#include "recipe/yaml_tree.h"
#include "support.h"

static qn_yaml_tree tree;

static qn_status read_bytes(const char *path, const char *bytes, size_t length) {
    qn_yaml_free(&tree);
    put_bytes(path, bytes, length);
    return qn_yaml_read(&tree, path, &test_error);
}

static qn_status read_text(const char *text) { return read_bytes("r.yaml", text, strlen(text)); }

static qn_status read_built(qn_text *text) {
    qn_status rc = read_bytes("r.yaml", text->data, text->length);
    qn_text_free(text);
    return rc;
}

static void assert_b_is_2_on_line(size_t line) {
    const qn_yaml *node = qn_yaml_get(tree.root, "b");
    assert_non_null(node);
    assert_int_equal(node->integer, 2);
    assert_int_equal(node->line, line);
}

TEST(files_from_any_editor_read_alike) {
    const char *const texts[] = {"a: 1\nb: 2", "a: 1\r\nb: 2\r\n", "\357\273\277a: 1\nb: 2\n", "---\nb: 2\n...\n",
                                 "{\"a\":1,\n\t\"b\":2}"};
    for (size_t i = 0; i < QN_COUNT(texts); i++) {
        assert_ok(read_text(texts[i]));
        assert_b_is_2_on_line(2);
    }
    const char utf16[] = "\377\376\n\0b\0:\0 \0002\0";
    assert_ok(read_bytes("r.yaml", utf16, sizeof utf16 - 1));
    assert_b_is_2_on_line(2);
}

TEST(markdown_gives_its_front_matter) {
    const char card[] = "---\r\na: 1\r\nb: 2\r\n---\r\n`text` that: is: [no YAML\r\n", plain[] = "# Title\nb: 2\n";
    assert_ok(read_bytes("r.MD", card, strlen(card)));
    assert_b_is_2_on_line(3);
    assert_fails(read_bytes("r.md", plain, strlen(plain)), QUERN_EINPUT, "r.md:1: no front matter");
}

TEST(saved_python_tags_are_plain_values) {
    assert_ok(read_text("t: !!python/tuple [a]\nd: !!python/object/apply:torch.device [cpu]\n"
                        "k: &k !!python/object/apply:compressed_tensors.quantization.quant_args.QuantizationType [\n"
                        "  int]\nagain: *k\n"));
    assert_int_equal(qn_yaml_get(tree.root, "t")->kind, QN_YAML_LIST);
    assert_string_equal(qn_yaml_get(tree.root, "d")->text, "cpu");
    assert_string_equal(qn_yaml_get(tree.root, "again")->text, "int");
}

TEST(faults_have_a_line) {
    const char *const cases[][2] = {
        {"a: 1\nb: 2\n'a': 3\n", "r.yaml:3: 'a' is already given on line 1"},
        {"a: &a {x: 1}\nb: {<<: *a, x: 2, x: 3}\n", "r.yaml:2: 'x' is already given"},
        {"a:\n\tb: 1\n", "r.yaml:2: found character"},
        {"a: 1\nb: [1,\n", "r.yaml:3: did not find"},
        {"a: 1\nb: caf\xe9 x\n", "r.yaml:2: invalid trailing UTF-8"},
        {"a: *b\n", "r.yaml:1: the alias *b"},
        {"a: &a [*a]\n", "r.yaml:1: the alias *a"},
        {"a: &x 1\nb: &x 2\n", "r.yaml:2: the anchor &x is defined twice"},
        {"a: 1\n<<: [3]\n", "r.yaml:2: '<<' cannot merge"},
        {"[a]: 1\n", "r.yaml:1: a key is a list"},
        {"a: !!python/name:torch.int8 ''\n", "r.yaml:1: unknown tag"},
        {"a: !!int x\n", "does not suit"},
        {"a: \"x\\0y\"\n", "NUL"},
        {"a: 1\n---\nb: 2\n", "r.yaml:2: a second document"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) assert_fails(read_text(cases[i][0]), QUERN_EINPUT, cases[i][1]);
}

TEST(depth_is_limited_through_aliases_too) {
    qn_text text = {0};
    for (int i = 0; i < 100000; i++) qn_text_append(&text, "[", 1);
    assert_fails(read_built(&text), QUERN_EINPUT, "limit of 32 levels");
    qn_text_printf(&text, "- &a0 x\n");
    for (int i = 0; i < 40; i++) qn_text_printf(&text, "- &a%d [*a%d]\n", i + 1, i);
    assert_fails(read_built(&text), QUERN_EINPUT, "r.yaml:33: nested deeper");
}

TEST(size_is_limited_with_aliases_written_out) {
    qn_text text = {0};
    qn_text_printf(&text, "- &a0 x\n");
    for (int i = 0; i < 25; i++) qn_text_printf(&text, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    assert_fails(read_built(&text), QUERN_EINPUT, "limit of 200000 values");
    qn_text_printf(&text, "[&a %0*d, *a, *a, *a, *a, *a, *a, *a, *a]", QN_YAML_MAX_BYTES / 8, 9);
    assert_fails(read_built(&text), QUERN_EINPUT, "8388608 bytes");
    qn_text_printf(&text, "#%*s", QN_YAML_MAX_BYTES, "");
    assert_fails(read_built(&text), QUERN_EINPUT, "limit of 8388608 bytes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(files_from_any_editor_read_alike),     IN_FOLDER(markdown_gives_its_front_matter),
        IN_FOLDER(saved_python_tags_are_plain_values),   IN_FOLDER(faults_have_a_line),
        IN_FOLDER(depth_is_limited_through_aliases_too), IN_FOLDER(size_is_limited_with_aliases_written_out),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    qn_yaml_free(&tree);
    return failures;
}
