#include "checkpoint/files.h"

#include <string.h>

#include "base/folder.h"
#include "base/json.h"

enum { MAX_INDEX_BYTES = 256 << 20, MAX_SHARDS = 4096 };

const qn_weight_names qn_namings[QN_NAMINGS] = {{"model", QN_WEIGHTS_FILE, QN_INDEX_FILE},
                                                {"bundle", "bundle.safetensors", "bundle.safetensors.index.json"}};

bool qn_is_weight_file(const char *name) {
    static const char *const weight_endings[] = {".safetensors", ".index.json", ".bin",  ".pt",        ".pth",
                                                 ".ckpt",        ".gguf",       ".onnx", ".onnx_data", ".h5",
                                                 ".msgpack",     ".ot",         ".npz",  ".tflite",    ".nemo"};
    for (size_t i = 0; i < QN_COUNT(weight_endings); i++)
        if (qn_ends_with(name, weight_endings[i])) return true;
    return false;
}

bool qn_is_side_file(const char *name) {
    if (!strcmp(name, QN_CONFIG_FILE) || !strcmp(name, QN_RECIPE_FILE)) return false;
    if (!strcmp(name, QN_REPORT_FILE) || !strcmp(name, QN_REPORT_PAGE)) return false;
    if (qn_starts_with(name, QN_TEMPLATES_FOLDER "/")) name += sizeof QN_TEMPLATES_FOLDER;
    return name[0] != '.' && !strchr(name, '/') && !qn_is_weight_file(name);
}

/* The keys of `seen` are the shards so far. */
static qn_status add_entry(qn_index *index, qn_json *seen, const char *tensor, const char *shard, const char *path,
                           qn_error *err) {
    if (!shard || !qn_path_stays_inside(shard))
        return qn_fail(err, QUERN_EINPUT, "%s: tensor %s is not in a file inside the model's folder; mend the index",
                       path, tensor);
    if (!qn_strings_add(&index->tensors, tensor) || !qn_strings_add(&index->shard_of, shard))
        return qn_fail_memory(err);
    if (qn_json_has(seen, shard)) return QUERN_OK;
    if (qn_json_put_nullable(seen, shard, NULL, err) || !qn_strings_add(&index->shards, shard))
        return qn_fail_memory(err);
    if (index->shards.count > MAX_SHARDS)
        return qn_fail(err, QUERN_EINPUT, "%s: more than %d shards; save the model in larger ones", path, MAX_SHARDS);
    return QUERN_OK;
}

qn_status qn_index_read(qn_index *index, const char *path, qn_error *err) {
    qn_json *json = NULL;
    qn_status rc = qn_json_read_object(&json, path, MAX_INDEX_BYTES, err);
    if (rc) return rc;
    qn_json *map = qn_json_get(json, "weight_map"), *seen = json_object_new_object();
    if (json_object_is_type(map, json_type_object)) {
        json_object_object_foreach(map, tensor, shard) {
            if ((rc = add_entry(index, seen, tensor, qn_json_string(shard), path, err))) break;
        }
    }
    qn_json_free(seen);
    qn_json_free(json);
    if (!rc && !index->tensors.count)
        return qn_fail(err, QUERN_EINPUT, "%s: 'weight_map' is missing or empty; fetch the file again", path);
    qn_strings_sort(&index->shards);
    return rc;
}

void qn_index_free(qn_index *index) {
    qn_strings_free(&index->tensors);
    qn_strings_free(&index->shard_of);
    qn_strings_free(&index->shards);
}
