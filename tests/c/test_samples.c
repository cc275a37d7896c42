#include <stdio.h>
#include <unistd.h>

#include "data/samples.h"
#include "support.h"

/* One token for each of a to f, the space and the newline. Rows start with <s>, which is 8. */
static const char TOKENIZER[] =
    "{\"model\": {\"type\": \"BPE\", \"merges\": [], \"vocab\": {\"a\": 0, \"b\": 1, \"c\": 2, \"d\": 3, \"e\": 4,"
    " \"f\": 5, \" \": 6, \"\\n\": 7, \"<s>\": 8, \"?\": 9}, \"unk_token\": \"?\"}, \"post_processor\": {\"type\":"
    " \"TemplateProcessing\", \"single\": [{\"SpecialToken\": {\"id\": \"<s>\"}}, {\"Sequence\": {\"id\": \"A\"}}],"
    " \"special_tokens\": {\"<s>\": {\"ids\": [8]}}}}";

static qn_sample_request request;
static qn_monitor monitor;
static qn_text listing; /* of the last load: ids with spaces between them, and a bar after each sample */

static int set_up(void **state) {
    request = (qn_sample_request){.model_folder = ".", .vocab_size = 1000, .samples = 4, .seq_len = 3};
    monitor = (qn_monitor){0};
    if (enter_folder(state)) return 1;
    put_text("tokenizer.json", TOKENIZER);
    return 0;
}

static int tear_down(void **state) {
    qn_monitor_free(&monitor);
    qn_text_free(&listing);
    return leave_folder(state);
}

static qn_status load_files(const char *const *files, size_t count) {
    qn_sample_request full = request;
    full.files = files;
    full.file_count = count;
    qn_samples samples = {0};
    qn_monitor_free(&monitor);
    qn_text_free(&listing);
    qn_status rc = qn_samples_load(&samples, &full, &monitor, &test_error);
    for (size_t i = 0; i < samples.count; i++)
        for (size_t at = samples.starts[i]; at < samples.starts[i + 1]; at++)
            qn_text_printf(&listing, "%d%c", samples.ids[at], at + 1 < samples.starts[i + 1] ? ' ' : '|');
    qn_samples_free(&samples);
    return rc;
}

static qn_status load(const char *path, const char *content) {
    if (content) put_text(path, content);
    return load_files(&path, 1);
}

static void assert_gives(const char *path, const char *content, const char *want) {
    assert_ok(load(path, content));
    assert_string_equal(listing.data, want);
}

static bool warned(const char *words) {
    for (size_t i = 0; i < monitor.warnings.count; i++)
        if (strstr(monitor.warnings.items[i], words)) return true;
    return false;
}

static void put_repeated(const char *path, const char *piece, size_t count) {
    qn_text text = {0};
    for (size_t i = 0; i < count; i++) qn_text_append(&text, piece, strlen(piece));
    put_bytes(path, text.data, text.length);
    qn_text_free(&text);
}

static void put_numbered_rows(const char *path, int count, const char *between) {
    qn_text rows = {0};
    for (int i = 0; i < count; i++) qn_text_printf(&rows, "{\"input_ids\": [%d]}%s", i, between);
    put_text(path, rows.data);
    qn_text_free(&rows);
}

TEST(a_row_is_one_sample_cut_at_the_length) {
    assert_gives("a.jsonl", "{\"text\": \"abcd\"}\n{\"input_ids\": [7, 8, 9, 10], \"text\": \"f\"}\n{\"text\": \"e\"}",
                 "8 0 1|7 8 9|8 4|");
    assert_true(warned("only 8 tokens"));
    assert_gives("a.jsonl", "{\"input_ids\": [0, 0, 5, 6], \"attention_mask\": [0, 0, 1, 1]}", "5 6|");
}

TEST(ids_need_no_tokenizer) {
    assert_int_equal(remove("tokenizer.json"), 0);
    assert_gives("a.jsonl", "{\"input_ids\": [999]}", "999|");
    assert_fails(load("a.txt", "abc"), QUERN_EINPUT, "tokenizer.json: no such file");
}

TEST(boms_line_ends_and_blank_lines_change_nothing) {
    assert_gives("a.jsonl",
                 "\xEF\xBB\xBF{\"text\": \"a\"}\r\n \t\r\n{\"text\": \"b\"}\r\xEF\xBB\xBF{\"text\": \"c\"}\n\n",
                 "8 0|8 1|8 2|");
    assert_false(warned("empty"));
    assert_gives("a.txt", "\xEF\xBB\xBF f\r\nb\rc\r\r\n", "6 5 7|1 7 2|7 7|");
}

TEST(a_crlf_may_straddle_two_reads) {
    put_repeated("a.txt", "ab \r\nc\r\nd\r\ne\r\nf\r\n", 70000); /* 17 bytes, so byte 2^20 is the last LF of one */
    request.samples = 1;
    request.seq_len = SIZE_MAX;
    assert_ok(load("a.txt", NULL));
    assert_null(strstr(listing.data, "7 7"));
}

TEST(empty_rows_are_skipped_with_a_warning) {
    assert_gives("a.jsonl", "{\"text\": \"\"}\n{\"text\": null}\n{\"input_ids\": []}\n{\"text\": \"a\"}", "8 0|");
    assert_true(warned("a.jsonl: skipped 3 empty rows"));
}

TEST(rows_are_chosen_evenly_by_seed_and_stay_in_order) {
    enum { ROWS = 20, SEEDS = 500 };
    put_numbered_rows("a.jsonl", ROWS, "\n");
    size_t times[ROWS] = {0};
    for (request.seed = 0; request.seed < SEEDS; request.seed++) {
        assert_ok(load("a.jsonl", NULL));
        long last = -1;
        for (char *at = listing.data; *at; at++) {
            long row = strtol(at, &at, 10);
            assert_true(row > last && row < ROWS);
            times[last = row]++;
        }
    }
    for (size_t row = 0; row < ROWS; row++) assert_in_range(times[row], 65, 135); /* 100, give or take 9 */
}

TEST(empty_rows_do_not_move_the_choice) {
    put_numbered_rows("a.jsonl", 900, "\n");
    put_numbered_rows("b.jsonl", 900, "\n\n{\"text\": \"\"}\n");
    assert_ok(load("a.jsonl", NULL));
    char first[64];
    snprintf(first, sizeof first, "%s", listing.data);
    assert_gives("b.jsonl", NULL, first);
}

TEST(text_is_cut_into_windows_that_a_seed_shifts) {
    request.samples = 2;
    assert_gives("a.txt", "abcde", "0 1 2|3 4|");
    assert_gives("a.txt", "abcdefabcdefa", "0 1 2|0 1 2|");
    const char *const shifted[] = {"0 1 2|0 1 2|", "1 2 3|1 2 3|", "2 3 4|2 3 4|", "3 4 5|3 4 5|"};
    unsigned seen = 0;
    for (request.seed = 1; request.seed < 40; request.seed++) {
        assert_ok(load("a.txt", NULL));
        int shift = listing.data[0] - '0';
        assert_in_range(shift, 0, 3);
        assert_string_equal(listing.data, shifted[shift]);
        seen |= 1U << shift;
    }
    assert_int_equal(seen, 15);
}

TEST(files_share_the_samples_and_make_up_for_each_other) {
    const char *const files[] = {"a.jsonl", "b.txt", "c.jsonl"};
    put_repeated("a.jsonl", "{\"input_ids\": [100]}\n", 1);
    put_repeated("b.txt", "b", 100);
    put_repeated("c.jsonl", "{\"input_ids\": [300]}\n", 50);
    request.samples = 6;
    assert_ok(load_files(files, 3));
    assert_string_equal(listing.data, "100|1 1 1|1 1 1|1 1 1|300|300|");
    request.samples = 2;
    assert_ok(load_files(files, 3));
    assert_true(warned("c.jsonl: not used"));
}

TEST(each_data_draws_its_own_lots) {
    put_numbered_rows("a.jsonl", 900, "\n");
    assert_ok(load("a.jsonl", NULL));
    char alone[64];
    size_t length = (size_t)snprintf(alone, sizeof alone, "%s", listing.data);
    request.samples *= 2;
    assert_ok(load_files((const char *const[]){"a.jsonl", "a.jsonl"}, 2));
    assert_memory_equal(listing.data, alone, length);
    assert_string_not_equal(listing.data + length, alone);
}

TEST(built_in_texts_serve_with_a_warning) {
    assert_ok(load_files(NULL, 0));
    assert_true(warned("built-in calibration text") && warned("--data"));
    assert_int_equal(monitor.warnings.count, 1);
    for (size_t i = 0; i < request.samples; i++) assert_memory_equal(listing.data + 6 * i, "8 ", 2);
    request.use = QN_FOR_EVALUATION;
    assert_ok(load_files(NULL, 0));
    assert_true(warned("built-in evaluation text"));
}

TEST(rows_are_recognised_under_any_name_and_prose_is_not) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_true(dprintf(ends[1], "\n{ \"text\": \"a\"}\n") > 0);
    close(ends[1]);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    assert_gives(path, NULL, "8 0|");
    close(ends[0]);
    const char *const prose[] = {"[1] a",
                                 "[Chorus]\na",
                                 "{a} b",
                                 "[\"Yes\", she said",
                                 "[1, 2] show it",
                                 "text, and more text\n",
                                 "a\nb\n{\"c\": 1}\n"};
    for (size_t i = 0; i < QN_COUNT(prose); i++) {
        assert_ok(load("a.txt", prose[i]));
        assert_int_not_equal(listing.data[0], '8');
    }
}

TEST(bad_data_is_named_with_its_line) {
    const char *const cases[][3] = {
        {"a.txt", "", "a.txt: the data is empty"},
        {"a.txt", " \r\n", "a.txt: the data is empty"},
        {"a.jsonl", "{\"text\": \"\"}\n", "a.jsonl: the data is empty"},
        {"a.txt", "\xC3\xA9\r\nb\ncaf\xE9", "a.txt:3: not valid UTF-8"},
        {"a.jsonl", "\n{\"text\": \"\xC3\xA9\xED\xA0\x80\"}", "a.jsonl:2: not valid UTF-8"},
        {"a.txt", "caf\xE9\n\x81", "a.txt:2: not valid UTF-8 or Windows-1252 (byte 0x81)"},
        {"a.txt", "\xFF\xFE\x3C", "a.txt:1: not valid UTF-16LE"},
        {"a.jsonl", "\x1F\x8B\x08", "a.jsonl: the gzip data is damaged (it is cut short)"},
        {"a", "\x28\xB5\x2F\xFD", "a: the zstd data is damaged (it is cut short)"},
        {"a.parquet", "abc", "not Parquet"},
        {"a.json", "[]", "a.json: the data is empty"},
        {"a.csv", "text\n", "a.csv: the data is empty"},
        {"a.jsonl", "{\"text\": \"a\"}\n\n{\"text\": \"a", "a.jsonl:3: not valid JSON"},
        {"a.JSON", "abc", "a.JSON:1: not valid JSON"},
        {"a.txt", "# title\n{\"text\": \"a\"}\n", "a.txt:1: not valid JSON"},
        {"a.jsonl", "12", "a.jsonl:1: the row is no object"},
        {"a.jsonl", "{\"head\": \"b\", \"body\": \"a\"}", "candidates: \"head\", \"body\""},
        {"a.jsonl", "{\"text\": [\"a\"]}", "\"text\" is not a string"},
        {"a.jsonl", "{\"input_ids\": \"1 2\"}", "\"input_ids\" is not a list"},
        {"a.jsonl", "{\"input_ids\": [1, 2, 3, 1000]}", "a.jsonl:1: \"input_ids\" holds 1000"},
        {"a.jsonl", "{\"input_ids\": [-100]}", "holds -100"},
        {"a.jsonl", "{\"input_ids\": [1.5]}", "holds 1.5"},
        {"a.jsonl", "{\"input_ids\": [1], \"attention_mask\": []}", "differ in length"},
        {"a.txt", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"absent.txt", NULL, "check the path"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++)
        assert_fails(load(cases[i][0], cases[i][1]), QUERN_EINPUT, cases[i][2]);
    request.vocab_size = 8;
    assert_fails(load("a.jsonl", "\n{\"text\": \"a\"}"), QUERN_EINPUT, "a.jsonl:2: the tokenizer gives the id 8");
}

TEST(other_formats_are_refused_by_name) {
    const char *const cases[][3] = {
        {"a", "ARROW1", "Arrow"},
        {"a.jsonl", "\xFD\x37zXZ", "xz"},
        {"a.csv", "PK\x03\x04", "an office document"},
        {"a.txt", "%PDF-1.7", "PDF"},
    };
    for (size_t i = 0; i < QN_COUNT(cases); i++)
        assert_fails(load(cases[i][0], cases[i][1]), QUERN_EUNSUPPORTED, cases[i][2]);
    put_bytes("a.txt", "a\0\0\0\0b", 6);
    assert_fails(load("a.txt", NULL), QUERN_EUNSUPPORTED, "binary data");
}

TEST(containers_are_recognised_by_their_content) {
    const char *const same[] = {
        "{\n  \"text\": \"a\"\n}{\"text\": \"b\"}",
        "[\n {\"text\": \"a\"}, {\"text\": \"b\"}]",
        "[\"a\", \"b\"]",
        "[8, 0]\n[8, 1]\n",
        "{\"v\": 1, \"data\": [{\"text\": \"a\"}, {\"text\": \"b\"}], \"more\": {}}",
        "id\t\"text\"\n1\ta\n2\tb",
        "Export of May\n\nText;No\na;1\nb;2\n",
        "sep=|\nbody|id\na|1\nb|2\n",
        "no,body\n1,a\n2,b\n",
        "text\na\nb\n",
    };
    for (size_t i = 0; i < QN_COUNT(same); i++) assert_gives("a", same[i], "8 0|8 1|");
    assert_gives("a", "User\na", "9 9 4|9 7 0|");
    assert_gives("a.txt", "text\na\n", "9 4 9|9 7 0|7|");
}

/* The lines hold the numbers from 0 on, in base 6, so a window tells where it is from. */
TEST(a_long_text_gives_windows_from_all_over_it) {
    enum { LINES = 140000, LINE = 256, DIGITS = 7, SAMPLES = 64 };
    char *text = calloc(LINES, LINE);
    assert_non_null(text);
    memset(text, ' ', (size_t)LINES * LINE);
    for (size_t line = 0; line < LINES; line++) {
        for (size_t i = DIGITS, rest = line; i--; rest /= 6) text[line * LINE + i] = (char)('a' + rest % 6);
        text[line * LINE + LINE - 1] = '\n';
    }
    put_bytes("a.txt", text, (size_t)LINES * LINE);
    free(text);
    request.samples = SAMPLES;
    request.seq_len = DIGITS;
    assert_ok(load("a.txt", NULL));
    assert_int_equal(listing.length, SAMPLES * DIGITS * 2);
    size_t quarters[4] = {0};
    for (size_t i = 0, last = 0; i < SAMPLES; i++) {
        size_t line = 0;
        for (size_t j = 0; j < DIGITS; j++) {
            assert_in_range(listing.data[(i * DIGITS + j) * 2], '0', '5');
            line = line * 6 + (size_t)(listing.data[(i * DIGITS + j) * 2] - '0');
        }
        assert_in_range(line, last, LINES - 1);
        last = line + 1;
        quarters[line * 4 / LINES]++;
    }
    for (size_t i = 0; i < 4; i++) assert_in_range(quarters[i], 6, 26); /* 16, give or take 3.5 */
}

static bool stop_at(void *task, const quern_progress *progress) {
    assert_true(progress->done <= progress->total);
    return strcmp(progress->task, task) != 0;
}

TEST(long_input_can_be_cancelled) {
    put_repeated("a.txt", "abc ", 300000);
    monitor = (qn_monitor){.on_progress = stop_at, .context = "reading data"};
    assert_fails(load("a.txt", NULL), QUERN_ECANCELLED, "reading data");
    monitor.context = "tokenizing";
    assert_fails(load("a.txt", NULL), QUERN_ECANCELLED, "tokenizing");
    put_text("chat_template.jinja", "a");
    monitor.context = "reading data";
    assert_fails(load("a.jsonl", "{\"question\": \"a\", \"answer\": \"b\"}"), QUERN_ECANCELLED, "reading data");
}

#define WITH_MODEL(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_MODEL(a_row_is_one_sample_cut_at_the_length),
        WITH_MODEL(ids_need_no_tokenizer),
        WITH_MODEL(boms_line_ends_and_blank_lines_change_nothing),
        WITH_MODEL(a_crlf_may_straddle_two_reads),
        WITH_MODEL(empty_rows_are_skipped_with_a_warning),
        WITH_MODEL(rows_are_chosen_evenly_by_seed_and_stay_in_order),
        WITH_MODEL(empty_rows_do_not_move_the_choice),
        WITH_MODEL(text_is_cut_into_windows_that_a_seed_shifts),
        WITH_MODEL(files_share_the_samples_and_make_up_for_each_other),
        WITH_MODEL(each_data_draws_its_own_lots),
        WITH_MODEL(built_in_texts_serve_with_a_warning),
        WITH_MODEL(rows_are_recognised_under_any_name_and_prose_is_not),
        WITH_MODEL(bad_data_is_named_with_its_line),
        WITH_MODEL(other_formats_are_refused_by_name),
        WITH_MODEL(containers_are_recognised_by_their_content),
        WITH_MODEL(a_long_text_gives_windows_from_all_over_it),
        WITH_MODEL(long_input_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
