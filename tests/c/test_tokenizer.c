/* Refusals and limits. tests/python/test_tokenizer.py compares the ids with transformers'. */
#include "data/tokenizer/tokenizer.h"
#include "support.h"

#define MODEL                                                                                                          \
    "\"model\": {\"vocab\": {\"a\": 0, \"aa\": 1, \"\\u0000\": 2, \"a\\u0000\": 3}, \"merges\": [\"a a\", \"a "        \
    "\\u0000\"]}"
#define SPLIT(regex)                                                                                                   \
    MODEL ", \"pre_tokenizer\": {\"type\": \"Split\", \"behavior\": \"Isolated\", \"pattern\": {\"Regex\": \"" regex   \
          "\"}}"

static qn_status encode(const char *fields, qn_span text, qn_ids *ids) {
    char *json = qn_format("{%s}", fields);
    put_text("tokenizer.json", json);
    free(json);
    qn_tokenizer *tokenizer = NULL;
    qn_status rc = qn_tokenizer_open(&tokenizer, ".", &test_error);
    if (!rc) rc = qn_tokenizer_encode(tokenizer, text, true, ids, &(qn_monitor){0}, &test_error);
    qn_tokenizer_close(tokenizer);
    return rc;
}

static qn_status open_with(const char *fields) { return encode(fields, (qn_span){"", 0}, &(qn_ids){0}); }

static qn_status encode_repeated(const char *fields, const char *piece, size_t count, qn_ids *ids) {
    qn_text text = {0};
    for (size_t i = 0; i < count; i++) qn_text_append(&text, piece, strlen(piece));
    qn_status rc = encode(fields, qn_span_of(&text), ids);
    qn_text_free(&text);
    return rc;
}

TEST(tokens_may_hold_nul) {
    qn_ids ids = {0};
    assert_ok(encode(MODEL, (qn_span){"\0aaa\0a", 6}, &ids));
    const int32_t want[] = {2, 1, 3, 0};
    assert_int_equal(ids.count, QN_COUNT(want));
    assert_memory_equal(ids.items, want, sizeof want);
    qn_ids_free(&ids);
}

TEST(long_words_are_merged_up_to_the_limits) {
    qn_ids ids = {0};
    assert_ok(encode_repeated(MODEL, "a", 300001, &ids));
    assert_int_equal(ids.count, 150001);
    assert_fails(encode_repeated(MODEL, "aaaaaaaaaaaaaaaaa", 1 << 20, &ids), QUERN_EINPUT, "limit of 16 MiB");
    assert_fails(encode_repeated(MODEL ", \"normalizer\": {\"type\": \"NFC\"}", "\xCC\x81", 4097, &ids), QUERN_EINPUT,
                 "4096 combining marks");
    qn_ids_free(&ids);
}

#define FIVEFOLD "{\"type\": \"Replace\", \"pattern\": {\"String\": \"a\"}, \"content\": \"aaaaa\"}"
#define TWO_STEPS FIVEFOLD ", " FIVEFOLD
#define NORMALIZER(steps) ", \"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [" steps "]}"
#define DECODER(steps) ", \"decoder\": {\"type\": \"Sequence\", \"decoders\": [" steps "]}"

TEST(replacing_has_a_limit_over_all_steps) {
    qn_ids ids = {0};
    assert_fails(encode_repeated(MODEL NORMALIZER(TWO_STEPS ", " FIVEFOLD), "a", 100, &ids), QUERN_EUNSUPPORTED,
                 "normalizer makes a text longer than the limit of 32 times");
    assert_ok(encode_repeated(MODEL NORMALIZER(TWO_STEPS) DECODER(TWO_STEPS ", " FIVEFOLD), "a", 100, &ids));
    assert_int_equal(ids.count, 1250);
    qn_tokenizer *tokenizer = NULL;
    qn_text text = {0};
    assert_ok(qn_tokenizer_open(&tokenizer, ".", &test_error));
    assert_fails(qn_tokenizer_decode(tokenizer, ids.items, ids.count, &text, &test_error), QUERN_EUNSUPPORTED,
                 "decoder makes a text longer than the limit of 32 times");
    qn_text_free(&text);
    qn_tokenizer_close(tokenizer);
    qn_ids_free(&ids);
}

/* The fields `before` a list of `count` items, in which # stands for the item's number, and those `after` it. */
static qn_status encode_with_list(const char *before, const char *item, int count, const char *after,
                                  const char *text) {
    qn_text fields = {0};
    qn_ids ids = {0};
    int head = (int)strcspn(item, "#");
    qn_text_printf(&fields, MODEL ", %s", before);
    for (int i = 0; i < count; i++) {
        qn_text_printf(&fields, "%c%.*s", i ? ',' : '[', head, item);
        if (item[head]) qn_text_printf(&fields, "%d%s", i, item + head + 1);
    }
    qn_text_printf(&fields, "]%s", after);
    qn_status rc = encode_repeated(fields.data, text, 1, &ids);
    qn_ids_free(&ids);
    qn_text_free(&fields);
    return rc;
}

TEST(small_descriptions_cannot_ask_for_much) {
    const char *splitters = "\"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": ";
    const char *doubling = "{\"type\": \"ByteLevel\", \"use_regex\": false}";
    assert_ok(encode_with_list(splitters, doubling, 3, "}", "\xC3\xA9"));
    assert_fails(encode_with_list(splitters, doubling, 14, "}", "\xC3\xA9"), QUERN_EUNSUPPORTED,
                 "pre-tokenizer makes a text longer than the limit of 32 times");

    const char *template = "\"post_processor\": {\"type\": \"TemplateProcessing\", \"single\": [{\"Sequence\": {}}, "
                           "{\"SpecialToken\": {\"id\": \"a\"}}], \"special_tokens\": {\"a\": {\"ids\": ";
    assert_ok(encode_with_list(template, "0", 1024, "}}}", "a"));
    assert_fails(encode_with_list(template, "0", 1025, "}}}", "a"), QUERN_EUNSUPPORTED,
                 "length of the 'post_processor'");

    char *token = qn_format("{\"content\": \"%01000d#\"}", 0);
    assert_fails(encode_with_list("\"added_tokens\": ", token, 8400, "", "a"), QUERN_EUNSUPPORTED,
                 "length of 'added_tokens'");
    free(token);
}

TEST(slow_work_is_limited_over_a_whole_text) {
    qn_ids ids = {0};
    const char *word = "aaaaaaaaaaaaaaaaaaa "; /* on which each search stays below its own limit */
    assert_ok(encode_repeated(SPLIT("(?:a+)+b|."), word, 1, &ids));
    assert_fails(encode_repeated(SPLIT("(?:a+)+b|."), word, 1000, &ids), QUERN_EINPUT, "backtracks less");
    /* Marks that are not of the category Mn, and are sorted among those that are. */
    assert_fails(encode_repeated(MODEL ", \"normalizer\": {\"type\": \"NFKC\"}", "\xCC\x81\xF0\x9D\x85\xA5\xEF\xBE\x9E",
                                 1400, &ids),
                 QUERN_EINPUT, "4096 combining marks");
    qn_ids_free(&ids);
}

static bool keep_report(void *context, const quern_progress *progress) {
    *(double *)context = progress->done;
    return true;
}

TEST(batches_keep_their_order_and_name_the_first_failure) {
    enum { COUNT = 9000, LONG = 5000 };
    put_text("tokenizer.json", "{" MODEL ", \"normalizer\": {\"type\": \"NFC\"}}");
    qn_tokenizer *tokenizer = NULL;
    assert_ok(qn_tokenizer_open(&tokenizer, ".", &test_error));
    qn_text letters = {0}, marks = {0};
    for (size_t i = 0; i < LONG; i++) {
        qn_text_append(&letters, "a", 1);
        qn_text_append(&marks, "\xCC\x81", 2);
    }
    static qn_encoding texts[COUNT];
    double total = 0, reported = 0;
    for (size_t i = 0; i < COUNT; i++) {
        texts[i].text = (qn_span){letters.data, i % 300};
        total += (double)(i % 300);
    }
    qn_monitor monitor = {.on_progress = keep_report, .context = &reported};
    size_t failed = 0;
    assert_ok(qn_tokenizer_encode_many(tokenizer, texts, COUNT, 3, &failed, &monitor, &test_error));
    for (size_t i = 0; i < COUNT; i++) assert_int_equal(texts[i].ids.count, (i % 300 + 1) / 2);
    assert_true(reported == total);
    texts[LONG].text = texts[LONG + 1].text = qn_span_of(&marks);
    assert_fails(qn_tokenizer_encode_many(tokenizer, texts, COUNT, 3, &failed, &monitor, &test_error), QUERN_EINPUT,
                 "combining marks");
    assert_int_equal(failed, LONG);
    for (size_t i = 0; i < COUNT; i++) qn_ids_free(&texts[i].ids);
    qn_text_free(&letters);
    qn_text_free(&marks);
    qn_tokenizer_close(tokenizer);
}

TEST(an_unknown_decoder_hinders_only_decoding) {
    put_text("tokenizer.json", "{" MODEL ", \"decoder\": {\"type\": \"CTC\"}}");
    qn_tokenizer *tokenizer = NULL;
    assert_ok(qn_tokenizer_open(&tokenizer, ".", &test_error));
    assert_fails(qn_tokenizer_decode(tokenizer, NULL, 0, &(qn_text){0}, &test_error), QUERN_EUNSUPPORTED, "'CTC'");
    qn_tokenizer_close(tokenizer);
}

TEST(unknown_parts_are_refused_by_name) {
    const char *const cases[][2] = {
        {"\"model\": {\"type\": \"Unigram\"}", "model 'Unigram'"},
        {"\"model\": {\"type\": \"BPE\", \"dropout\": 0.1}", "'dropout'"},
        {"\"model\": {\"type\": \"BPE\", \"end_of_word_suffix\": \"</w>\"}", "'end_of_word_suffix'"},
        {MODEL ", \"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [{\"type\": \"Lowercase\"}]}",
         "'Lowercase'"},
        {MODEL ", \"pre_tokenizer\": {\"type\": \"Whitespace\"}", "pre-tokenizer 'Whitespace'"},
        {MODEL ", \"post_processor\": {\"type\": \"RobertaProcessing\"}", "'RobertaProcessing'"},
        {SPLIT("a|\\\\w+"), "'\\w+'"},
        {SPLIT("[a-z&&b]"), "'&&b]'"},
        {SPLIT("a{1,3}+"), "'}+'"},
        {SPLIT("(?m:.)"), "'(?m:.)'"},
        {SPLIT("\\\\p{Han}"), "'\\p{Han}'"},
        {SPLIT("a\\\\"), "'\\'"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) assert_fails(open_with(cases[i][0]), QUERN_EUNSUPPORTED, cases[i][1]);
    put_text("tokenizer_config.json", "{\"tokenizer_class\": \"CodeLlamaTokenizer\"}");
    assert_fails(open_with(MODEL), QUERN_EUNSUPPORTED, "tokenizer_class 'CodeLlamaTokenizer'");
    put_text("tokenizer_config.json", "{\"split_special_tokens\": true}");
    assert_fails(open_with(MODEL), QUERN_EUNSUPPORTED, "split_special_tokens");
}

TEST(damage_is_named) {
    const char *const cases[][2] = {
        {"", "tokenizer.json: model is missing"},
        {"\n\"model\": \"\\", "tokenizer.json:2: not valid JSON"},
        {"\"model\": \"\xC0\x80\"", "not valid UTF-8"},
        {"\"model\": {\"merges\": [], \"vocab\": []}", "model.vocab"},
        {"\"model\": {\"merges\": [], \"vocab\": {\"a\": -1}}", "an id in model.vocab"},
        {"\"model\": {\"merges\": [\"ab\"], \"vocab\": {}}", "model.merges"},
        {"\"model\": {\"merges\": [[\"a\", \"a\"]], \"vocab\": {\"a\": 0}}", "the merge into 'aa'"},
        {"\"model\": {\"merges\": [], \"vocab\": {}, \"unk_token\": \"?\"}", "unk_token"},
        {"\"model\": {\"merges\": [], \"vocab\": {\"\\ud800\": 0}}", "model.vocab"},
        {"\"model\": {\"merges\": [], \"vocab\": {\"a\": 0.5}}", "model.vocab"},
        {"\"model\": {\"merges\": [], \"vocab\": {\"a\": 99999999999999999999}}", "an id in model.vocab"},
        {"\"model\": {\"merges\": [[\"a\", \"a\", \"a\"]], \"vocab\": {}}", "model.merges"},
        {"\"model\": {\"merges\": [\n], \"vocab\": {\n}},\n?", "tokenizer.json:4: not valid JSON"},
        {"\"model\": {\"merges\": [], \"vocab\": {\"a\": 0, \"b", "not valid JSON"},
        {MODEL ", \"added_tokens\": [{\"id\": 4}]", "an added token"},
        {MODEL ", \"pre_tokenizer\": {\"type\": \"Metaspace\"}", "replacement"},
        {SPLIT("(a"), "mend the regular expression"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++) assert_fails(open_with(cases[i][0]), QUERN_EINPUT, cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(tokens_may_hold_nul),
        IN_FOLDER(replacing_has_a_limit_over_all_steps),
        IN_FOLDER(small_descriptions_cannot_ask_for_much),
        IN_FOLDER(slow_work_is_limited_over_a_whole_text),
        IN_FOLDER(long_words_are_merged_up_to_the_limits),
        IN_FOLDER(batches_keep_their_order_and_name_the_first_failure),
        IN_FOLDER(an_unknown_decoder_hinders_only_decoding),
        IN_FOLDER(unknown_parts_are_refused_by_name),
        IN_FOLDER(damage_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
