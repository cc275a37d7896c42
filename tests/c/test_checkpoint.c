#include <stdio.h>
#include <unistd.h>

#include "checkpoint/config.h"
#include "checkpoint/output.h"
#include "checkpoint/store.h"
#include "checkpoint/writer.h"
#include "support.h"

static void put_safetensors(const char *header, size_t data_bytes) {
    char file[512] = {0};
    uint64_t length = (uint64_t)snprintf(file + 8, sizeof file - 8, "%s", header);
    memcpy(file, &length, 8);
    put_bytes("model.safetensors", file, 8 + length + data_bytes);
}

#define ENTRY(name, dtype, shape, offsets)                                                                             \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"

TEST(damaged_headers_are_refused) {
    const struct {
        const char *header;
        size_t data_bytes;
        const char *words;
    } cases[] = {
        {"{" ENTRY("a", "F32", "[2]", "[0,8]") "}", 7, "truncated"},
        {"{" ENTRY("a", "F32", "[2]", "[0,8]") "}", 9, "too long"},
        {"{" ENTRY("a", "F32", "[3]", "[0,8]") "}", 8, "do not fit the shape [3]"},
        {"{" ENTRY("a", "F32", "[4294967296,4294967296]", "[0,0]") "}", 0, "do not fit"},
        {"{" ENTRY("a", "F32", "[-2]", "[0,8]") "}", 8, "malformed"},
        {"{" ENTRY("a", "F32", "[2]", "[8,0]") "}", 8, "malformed"},
        {"{" ENTRY("a", "F32", "[1,1,1,1,1,1,1,1,1]", "[0,4]") "}", 4, "malformed"},
        {"{" ENTRY("a", "U8", "[8]", "[0,8]") "," ENTRY("b", "U8", "[4]", "[4,8]") "}", 8, "tensor b overlaps"},
        {"{\"a\":", 0, "header is damaged"},
        {"[]", 0, "header is damaged"},
        {"", 0, "not a safetensors file"},
    };
    qn_store *store = NULL;
    for (size_t i = 0; i < QN_COUNT(cases); i++) {
        put_safetensors(cases[i].header, cases[i].data_bytes);
        assert_fails(qn_store_open(&store, ".", &test_error), QUERN_EINPUT, cases[i].words);
    }
    put_safetensors("{" ENTRY("a", "F128", "[1]", "[0,16]") "}", 16);
    assert_fails(qn_store_open(&store, ".", &test_error), QUERN_EUNSUPPORTED, "F128");
}

static const char *const NAMES[] = {"m.\"odd\"", "m.wide", "m.large", "m.empty"};
static const char BYTES[] = "0123456789abcdefghijklmnopqrstuvwxyz";

static void begin_four(qn_writer *writer, size_t shard_bytes) {
    assert_ok(qn_writer_declare(writer, NAMES[0], QN_U8, QN_VECTOR(3), &test_error));
    assert_ok(qn_writer_declare(writer, NAMES[1], QN_I64, QN_VECTOR(1), &test_error));
    assert_ok(qn_writer_declare(writer, NAMES[2], QN_BF16, QN_MATRIX(3, 5), &test_error));
    assert_ok(qn_writer_declare(writer, NAMES[3], QN_F32, QN_VECTOR(0), &test_error));
    assert_ok(qn_writer_begin(writer, ".", shard_bytes, &test_error));
}

static void write_shards(void) {
    qn_writer writer = {0};
    begin_four(&writer, 12);
    assert_ok(qn_writer_append(&writer, NAMES[2], BYTES + 2, 20, &test_error));
    assert_ok(qn_writer_append(&writer, NAMES[0], BYTES, 3, &test_error));
    assert_ok(qn_writer_append(&writer, NAMES[1], BYTES + 1, 8, &test_error));
    assert_ok(qn_writer_append(&writer, NAMES[2], BYTES + 22, 10, &test_error));
    assert_ok(qn_writer_finish(&writer, &test_error));
    qn_writer_close(&writer);
}

TEST(shards_written_in_any_order_read_back_aligned) {
    write_shards();
    qn_store *store = NULL;
    assert_ok(qn_store_open(&store, ".", &test_error));
    assert_int_equal(store->file_count, 3);
    for (size_t i = 0; i < QN_COUNT(NAMES); i++) {
        const qn_tensor *tensor = qn_tensors_find(&store->tensors, NAMES[i]);
        char bytes[32];
        assert_ok(qn_tensor_read(tensor, 0, bytes, tensor->bytes, &test_error));
        assert_memory_equal(bytes, BYTES + i, tensor->bytes);
        assert_int_equal(tensor->offset % qn_dtype_size(tensor->dtype), 0);
    }
    qn_store_close(store);
}

TEST(a_wrong_index_is_refused) {
    write_shards();
    qn_store *store = NULL;
    put_text("model.safetensors.index.json", "{\"weight_map\": {\"ghost\": \"model-00001-of-00003.safetensors\"}}");
    assert_fails(qn_store_open(&store, ".", &test_error), QUERN_EINPUT, "tensor ghost is missing");
    assert_ok(qn_copy_file("model-00002-of-00003.safetensors", "copy", &test_error));
    put_text("model.safetensors.index.json",
             "{\"weight_map\": {\"a\": \"model-00002-of-00003.safetensors\", \"b\": \"copy\"}}");
    assert_fails(qn_store_open(&store, ".", &test_error), QUERN_EINPUT, "m.large is also in");
    put_text("model.safetensors.index.json", "{\"weight_map\": {\"a\": \"../outside\"}}");
    assert_fails(qn_store_open(&store, ".", &test_error), QUERN_EINPUT, "inside the model's folder");
}

TEST(the_writer_refuses_too_much_and_too_little) {
    qn_writer writer = {0};
    begin_four(&writer, 1000);
    assert_true(qn_is_file("model.safetensors") && !qn_is_file("model.safetensors.index.json"));
    assert_fails(qn_writer_append(&writer, NAMES[0], BYTES, 4, &test_error), QUERN_EINTERNAL, "more than");
    assert_fails(qn_writer_finish(&writer, &test_error), QUERN_EINTERNAL, "unfinished");
    qn_writer_close(&writer);
}

static void check_extension(const char *before, const char *after) {
    qn_text text = {0};
    qn_text_printf(&text, "%s", before);
    qn_config_set(&text, "q", "7");
    assert_string_equal(text.data, after);
    qn_text_free(&text);
}

TEST(a_config_only_gains_its_key) {
    check_extension("{\"z\": 1e-05,\"a\":{}\r\n}\n", "{\"z\": 1e-05,\"a\":{},\n  \"q\": 7\r\n}\n");
    check_extension("{\"q\":true,\"r\":1}", "{\"q\":7,\"r\":1}");
    check_extension("{\"q\":null,\"\\u0071\":null}", "{\"q\":null,\"\\u0071\":7}");
    check_extension("{ }", "{\n  \"q\": 7 }");
    check_extension("{\"a\": {\"q\": null}, \"\\\"{\": \"q\", \"q\" : null}",
                    "{\"a\": {\"q\": null}, \"\\\"{\": \"q\", \"q\" : 7}");
}

TEST(a_finished_checkpoint_is_kept_if_its_place_was_taken) {
    qn_output output = {0};
    qn_monitor monitor = {0};
    assert_ok(qn_output_locate(&output, "new/out/", &test_error));
    assert_ok(qn_output_open(&output, false, &monitor, &test_error));
    qn_path staging = output.staging;
    assert_ok(qn_folder_make("new/out/theirs", &test_error));
    assert_fails(qn_output_commit(&output, &monitor, &test_error), QUERN_EIO, staging.text);
    qn_output_close(&output);
    assert_true(qn_is_folder(staging.text) && qn_is_folder("new/out/theirs"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_FOLDER(damaged_headers_are_refused), IN_FOLDER(shards_written_in_any_order_read_back_aligned),
        IN_FOLDER(a_wrong_index_is_refused),    IN_FOLDER(the_writer_refuses_too_much_and_too_little),
        IN_FOLDER(a_config_only_gains_its_key), IN_FOLDER(a_finished_checkpoint_is_kept_if_its_place_was_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
