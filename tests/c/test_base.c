#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utf8proc.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/json.h"
#include "base/literal.h"
#include "base/misspelling.h"
#include "base/monitor.h"
#include "base/prefetch.h"
#include "base/regex.h"
#include "base/utf8.h"
#include "support.h"

TEST(sizes_saturate_and_then_fail_to_allocate) {
    assert_int_equal(qn_mul((size_t)1 << 32, (size_t)1 << 32), SIZE_MAX);
    assert_int_equal(qn_add(SIZE_MAX - 1, 2), SIZE_MAX);
    assert_int_equal(qn_ceil_div(SIZE_MAX, 2), (size_t)1 << 63);
    assert_null(qn_calloc((size_t)1 << 33, (size_t)1 << 31));
    assert_null(qn_alloc_aligned(SIZE_MAX, 1));
}

TEST(messages_lose_control_characters_and_can_wrap_themselves) {
    qn_error_set(&test_error, QUERN_EINPUT, "a\033[2J\n\xff \xc3\xa9");
    qn_error_set(&test_error, QUERN_EIO, "outer: %s", test_error.message);
    assert_string_equal(test_error.message, "outer: a?[2J?? \xc3\xa9");
}

TEST(a_misspelling_finds_its_name) {
    const char *const names[] = {"targets", "ignore", "group_size"};
    assert_string_equal(qn_nearest("groupsize", names, 3), "group_size");
    assert_string_equal(qn_nearest("IGNORE", names, 3), "ignore");
    assert_null(qn_nearest("mappings", names, 3));
}

TEST(names_cannot_leave_their_folder) {
    const char *const outside[] = {"", "/etc", "..", "../a", "a/../../b", "a//b", "a/", "./a"};
    for (size_t i = 0; i < QN_COUNT(outside); i++) assert_false(qn_path_stays_inside(outside[i]));
    assert_true(qn_path_stays_inside("a/..b/.c"));
}

TEST(bad_files_are_named) {
    qn_file file = {0};
    qn_text text = {0};
    char bytes[8];
    assert_fails(qn_file_open(&file, "absent", &test_error), QUERN_EINPUT, "absent: cannot open it");
    put_text("pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n");
    assert_fails(qn_file_open(&file, "pointer", &test_error), QUERN_EINPUT, "git lfs pull");
    assert_fails(qn_read_whole(&text, "pointer", 1000, &test_error), QUERN_EINPUT, "git lfs pull");
    put_text("eight", "12345678");
    assert_fails(qn_read_whole(&text, "eight", 7, &test_error), QUERN_EINPUT, "limit of 7 bytes");
    assert_ok(qn_file_open(&file, "eight", &test_error));
    assert_int_equal(truncate("eight", 4), 0);
    assert_fails(qn_file_read(&file, 0, bytes, 8, &test_error), QUERN_EIO, "shrank");
    qn_file_close(&file);
}

TEST(removing_a_folder_follows_no_link) {
    assert_ok(qn_folder_make("doomed/inner", &test_error));
    assert_ok(qn_folder_make("kept", &test_error));
    put_text("kept/file", "x");
    assert_int_equal(symlink("../kept", "doomed/link"), 0);
    assert_ok(qn_folder_remove("doomed", &test_error));
    assert_false(qn_is_folder("doomed"));
    assert_true(qn_is_file("kept/file"));
}

TEST(a_file_that_changes_or_is_replaced_while_open_is_named) {
    qn_file file = {0};
    char byte;
    put_text("f", "first");
    assert_ok(qn_file_open(&file, "f", &test_error));
    assert_int_equal(rename("f", "moved"), 0);
    assert_ok(qn_stamp_check_path(&file.stamp, "f", &test_error));
    put_text("f", "second");
    assert_ok(qn_file_read(&file, 0, &byte, 1, &test_error));
    assert_fails(qn_stamp_check_path(&file.stamp, "f", &test_error), QUERN_EIO, "f: the file changed");
    assert_int_equal(utimensat(AT_FDCWD, "moved", (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    assert_fails(qn_file_read(&file, 0, &byte, 1, &test_error), QUERN_EIO, "f: the file changed");
    assert_int_equal(truncate("moved", 2), 0);
    assert_fails(qn_file_read(&file, 0, &byte, 1, &test_error), QUERN_EIO, "f: the file shrank");
    qn_file_close(&file);
}

static qn_status parse(qn_json **out, const char *text) {
    return qn_json_parse(out, text, strlen(text), "f", 10, &test_error);
}

TEST(a_broken_character_has_at_most_four_bytes) {
    size_t at = 0;
    assert_in_range(qn_utf8_next((qn_span){"\xDF\xBF\xBF\xBF\xBF\xBF\xBF", 7}, &at), 0, 1 << 23);
    assert_int_equal(at, QN_UTF8_LONGEST);
}

TEST(a_broken_escape_writes_nothing_past_its_text) {
    char text[] = "\"\\....";
    qn_json *json = NULL;
    assert_int_equal(qn_literal_parse(&json, text, 2, QN_SPELLING_JSON, &(qn_literal_fault){0}), QUERN_EINPUT);
    assert_string_equal(text + 2, "....");
}

TEST(json_faults_have_a_line_and_numbers_are_checked) {
    qn_json *json = NULL;
    assert_fails(parse(&json, "{\n\"a\": 1,\n oops}"), QUERN_EINPUT, "f:12: not valid JSON");
    assert_fails(parse(&json, "{} {}"), QUERN_EINPUT, "not valid JSON");
    assert_fails(parse(&json, "{\"a\": "), QUERN_EINPUT, "not valid JSON");
    assert_fails(parse(&json, ""), QUERN_EINPUT, "not valid JSON");
    assert_fails(parse(&json, "{\"\\\"'\": 1,\n'a': 1}"), QUERN_EINPUT, "f:11: not valid JSON (a key in double quotes");
    assert_ok(parse(&json, "[7, -1, 9223372036854775807, 1.5, Infinity] \n"));
    size_t size = 0;
    double number = 0;
    assert_true(qn_json_size(qn_json_at(json, 0), &size) && size == 7);
    for (size_t i = 1; i < 6; i++) assert_false(qn_json_size(qn_json_at(json, i), &size));
    assert_false(qn_json_number(qn_json_at(json, 4), &number));
    qn_json_free(json);
}

TEST(json_is_written_as_it_was_read) {
    const char text[] = "{\"a\\n\":[null,true,-7,1.50,1e400,100000000000000000000,NaN,-Infinity,{},[]],"
                        "\"b\":\"\\\"\\\\/\\b\\f\\r\\t\\u0000\\u001f\xc3\xa9\"}";
    qn_json *json = NULL;
    qn_text out = {0};
    assert_ok(parse(&json, text));
    qn_json_write(&out, json);
    assert_string_equal(out.data, text);
    qn_text_free(&out);
    qn_json_free(json);
    assert_fails(parse(&json, "[\n\"\xff\"]"), QUERN_EINPUT, "f:11: not valid JSON (it is not UTF-8)");
}

TEST(patterns_anchor_and_give_up) {
    qn_regex *regex = NULL;
    qn_regex_match match;
    assert_fails(qn_regex_compile(&regex, "(", QN_REGEX_AT_START, "f:3", &test_error), QUERN_EINPUT, "f:3: pattern");
    assert_ok(qn_regex_compile(&regex, "(a|aa)+$", QN_REGEX_AT_START, "f:3", &test_error));
    assert_ok(qn_regex_search(regex, "baa", 3, 0, &match, &test_error));
    assert_false(match.found);
    char subject[80];
    memset(subject, 'a', sizeof subject);
    subject[sizeof subject - 1] = 'b';
    assert_fails(qn_regex_search(regex, subject, sizeof subject, 0, &match, &test_error), QUERN_EINPUT, "backtracks");
    qn_regex_free(regex);
}

static size_t plain_valid_length(const uint8_t *bytes, size_t length) {
    size_t at = 0;
    int32_t code;
    for (ssize_t step; at < length && (step = utf8proc_iterate(bytes + at, (ssize_t)(length - at), &code)) > 0;)
        at += (size_t)step;
    return at;
}

TEST(utf8_is_valid_where_utf8proc_says_so) {
    static const uint8_t edges[] = {0,    0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF,
                                    0xC1, 0xC2, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5};
    for (size_t n = 0; n < 1 << 16; n++) {
        uint8_t bytes[32];
        size_t start = n % 19, length = start + 2 + n % 11;
        memset(bytes, 'a', sizeof bytes);
        for (size_t i = 0; i < 4; i++) bytes[start + i] = edges[n >> 4 * i & 15];
        assert_int_equal(qn_utf8_valid_length((qn_span){(const char *)bytes, length}),
                         plain_valid_length(bytes, length));
    }
}

TEST(a_number_keeps_its_spelling_or_gets_the_shortest) {
    qn_json *made = json_object_new_double(0.1), *parsed = json_object_new_double_s(0.1, "0.10");
    assert_string_equal(qn_json_spelling(made), "0.1");
    assert_string_equal(qn_json_spelling(parsed), "0.10");
    qn_json_free(made);
    qn_json_free(parsed);
}

static bool stop_half_way(void *context, const quern_progress *progress) {
    (void)context;
    return progress->done < progress->total / 2;
}

TEST(the_monitor_cancels_and_drops_repeats) {
    qn_monitor monitor = {.on_progress = stop_half_way};
    assert_ok(qn_progress(&monitor, "testing", QUERN_UNIT_LAYERS, 1, 4, &test_error));
    assert_fails(qn_progress(&monitor, "testing", QUERN_UNIT_LAYERS, 2, 4, &test_error), QUERN_ECANCELLED, "testing");
    for (int i = 0; i < 3; i++) assert_ok(qn_warn(&monitor, &test_error, "warning %d", i / 2));
    assert_int_equal(monitor.warnings.count, 2);
    qn_monitor_free(&monitor);
}

static bool is_cached(const qn_file *file, size_t offset) {
    unsigned char resident = 0;
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, file->fd, (off_t)offset);
    assert_false(mincore(page, 1, &resident) || munmap(page, 1));
    return resident & 1;
}

TEST(prefetching_fills_the_cache_up_to_its_limit) {
    const size_t mib = 1 << 20, probe = 1 << 16;
    char *bytes = qn_calloc(32, mib);
    assert_ok(qn_write_whole("file", bytes, 32 * mib, &test_error));
    free(bytes);
    qn_file file = {0};
    assert_ok(qn_file_open(&file, "file", &test_error));
    posix_fadvise(file.fd, 0, 0, POSIX_FADV_DONTNEED);
    bool has_disk = !is_cached(&file, 20 * mib - probe);
    qn_prefetch prefetch = {0};
    qn_prefetch_add(&prefetch, &file, 28 * mib, mib);
    qn_prefetch_add(&prefetch, &file, 8 * mib, 18 * mib);
    qn_prefetch_start(&prefetch, 13 * mib);
    for (int i = 0; i < 3000 && !(is_cached(&file, 28 * mib) && is_cached(&file, 20 * mib - probe)); i++) usleep(10000);
    qn_prefetch_stop(&prefetch);
    bool arrived = is_cached(&file, 28 * mib) && is_cached(&file, 20 * mib - probe), more = is_cached(&file, 24 * mib);
    qn_file_close(&file);
    if (!has_disk) skip();
    assert_true(arrived && !more);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(prefetching_fills_the_cache_up_to_its_limit),
        cmocka_unit_test(sizes_saturate_and_then_fail_to_allocate),
        cmocka_unit_test(messages_lose_control_characters_and_can_wrap_themselves),
        cmocka_unit_test(a_misspelling_finds_its_name),
        cmocka_unit_test(names_cannot_leave_their_folder),
        IN_FOLDER(bad_files_are_named),
        IN_FOLDER(a_file_that_changes_or_is_replaced_while_open_is_named),
        IN_FOLDER(removing_a_folder_follows_no_link),
        cmocka_unit_test(a_broken_character_has_at_most_four_bytes),
        cmocka_unit_test(a_broken_escape_writes_nothing_past_its_text),
        cmocka_unit_test(json_faults_have_a_line_and_numbers_are_checked),
        cmocka_unit_test(utf8_is_valid_where_utf8proc_says_so),
        cmocka_unit_test(a_number_keeps_its_spelling_or_gets_the_shortest),
        cmocka_unit_test(json_is_written_as_it_was_read),
        cmocka_unit_test(patterns_anchor_and_give_up),
        cmocka_unit_test(the_monitor_cancels_and_drops_repeats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
