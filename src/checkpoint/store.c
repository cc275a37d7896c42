#include "checkpoint/store.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/folder.h"
#include "checkpoint/files.h"

static qn_status fail_without_weights(const char *folder, qn_error *err) {
    qn_strings names = {0};
    qn_status rc = qn_folder_list(&names, folder, err);
    const char *remedy = "download the model's weights into it";
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (qn_starts_with(name, "pytorch_model"))
            remedy = "convert its .bin weights with transformers' save_pretrained";
        if (qn_starts_with(name, "model-") && qn_ends_with(name, ".safetensors")) remedy = "restore the shards' index";
    }
    qn_strings_free(&names);
    return rc ? rc : qn_fail(err, QUERN_EINPUT, "%s: no " QN_WEIGHTS_FILE " or " QN_INDEX_FILE "; %s", folder, remedy);
}

static qn_status list_shards(qn_index *index, const char *folder, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/" QN_WEIGHTS_FILE, folder);
    if (rc) return rc;
    if (qn_is_file(path.text)) return qn_strings_add(&index->shards, QN_WEIGHTS_FILE) ? QUERN_OK : qn_fail_memory(err);
    if ((rc = qn_path_format(&path, err, "%s/" QN_INDEX_FILE, folder))) return rc;
    return qn_is_file(path.text) ? qn_index_read(index, path.text, err) : fail_without_weights(folder, err);
}

static qn_status add_shard(qn_store *store, const char *name, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/%s", store->folder, name);
    if (rc) return rc;
    if (!qn_is_file(path.text))
        return qn_fail(err, QUERN_EINPUT, "%s: this shard is missing, though the index names it; download it again",
                       path.text);
    qn_file *file = &store->files[store->file_count++];
    if ((rc = qn_file_open(file, path.text, err))) return rc;
    store->bytes += file->size;
    return qn_safetensors_read_header(&store->tensors, file, err);
}

static qn_status read_shards(qn_store *store, const qn_index *index, qn_error *err) {
    if (!(store->files = qn_calloc(index->shards.count, sizeof *store->files))) return qn_fail_memory(err);
    for (size_t i = 0; i < index->shards.count; i++) {
        qn_status rc = add_shard(store, index->shards.items[i], err);
        if (rc) return rc;
    }
    const qn_tensor *twice = qn_tensors_sort(&store->tensors);
    if (twice)
        return qn_fail(err, QUERN_EINPUT, "%s: tensor %s is also in %s; save the model again", twice->file->path,
                       twice->name, twice[1].file->path);
    for (size_t i = 0; i < index->tensors.count; i++)
        if (!qn_tensors_find(&store->tensors, index->tensors.items[i]))
            return qn_fail(err, QUERN_EINPUT,
                           "%s/%s: tensor %s is missing, though the index has it here; download both again",
                           store->folder, index->shard_of.items[i], index->tensors.items[i]);
    return QUERN_OK;
}

qn_status qn_store_open(qn_store **out, const char *folder, qn_error *err) {
    qn_index index = {0};
    qn_store *store = qn_calloc(1, sizeof *store);
    qn_status rc = store && (store->folder = qn_strdup(folder)) ? QUERN_OK : qn_fail_memory(err);
    if (rc || (rc = list_shards(&index, folder, err)) || (rc = read_shards(store, &index, err))) goto done;
    *out = store;
    store = NULL;
done:
    qn_index_free(&index);
    qn_store_close(store);
    return rc;
}

void qn_store_close(qn_store *store) {
    if (!store) return;
    for (size_t i = 0; i < store->file_count; i++) qn_file_close(&store->files[i]);
    qn_tensors_free(&store->tensors);
    free(store->files);
    free(store->folder);
    free(store);
}

qn_tensor_name qn_tensor_name_of(const char *module, const char *suffix) {
    qn_tensor_name name;
    snprintf(name.text, sizeof name.text, "%s.%s", module, suffix);
    return name;
}

const qn_tensor *qn_store_find(const qn_store *store, const char *module, const char *suffix) {
    return qn_tensors_find(&store->tensors, qn_tensor_name_of(module, suffix).text);
}

qn_status qn_store_require(const qn_tensor **out, const qn_store *store, const char *module, const char *suffix,
                           qn_shape shape, qn_error *err) {
    const qn_tensor *tensor = qn_store_find(store, module, suffix);
    if (!tensor)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: tensor %s.%s is missing; check that the weights are whole and belong with " QN_CONFIG_FILE,
                       store->folder, module, suffix);
    if (!qn_shape_equal(tensor->shape, shape))
        return qn_fail(
            err, QUERN_EINPUT,
            "%s: tensor %s has the shape %s, where " QN_CONFIG_FILE " implies %s; check that they belong together",
            tensor->file->path, tensor->name, qn_shape_print(tensor->shape).text, qn_shape_print(shape).text);
    *out = tensor;
    return QUERN_OK;
}
