/* Parts: two shards and their index. Without an index the first is model.safetensors. A shard that starts with '{' is a
 * header and then, after a line break, its data: it gets its length here. */
#include "checkpoint/store.h"
#include "harness.h"

static void put_shard(const char *name, qn_span bytes) {
    qn_text file = {0};
    const char *line_end = memchr(bytes.data, '\n', bytes.length);
    uint64_t length = line_end ? (size_t)(line_end - bytes.data) + 1 : bytes.length;
    if (length && *bytes.data == '{') qn_text_append(&file, &length, sizeof length);
    qn_text_append(&file, bytes.data, bytes.length);
    if (file.length) put_file(name, qn_span_of(&file));
    qn_text_free(&file);
}

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    (void)monitor;
    qn_span first = next_part(&input), second = next_part(&input);
    put_shard(input.length ? "a.safetensors" : QN_WEIGHTS_FILE, first);
    put_shard("b.safetensors", second);
    put_file(QN_INDEX_FILE, input);
    qn_store *store = NULL;
    qn_status rc = qn_store_open(&store, scratch(), err);
    for (size_t i = 0; !rc && i < store->tensors.count; i++) {
        const qn_tensor *tensor = &store->tensors.items[i];
        char *bytes = qn_calloc(tensor->bytes, 1);
        REQUIRE(bytes && !qn_tensor_read(tensor, 0, bytes, tensor->bytes, err));
        REQUIRE(qn_tensors_find(&store->tensors, tensor->name) == tensor);
        REQUIRE(qn_starts_with(tensor->file->path, scratch()) &&
                !strstr(tensor->file->path + strlen(scratch()), "/../"));
        free(bytes);
    }
    qn_store_close(store);
    return rc;
}
