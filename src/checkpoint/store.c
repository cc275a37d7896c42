#include "checkpoint/store.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/folder.h"

static qn_status fail_without_weights(const char *folder, qn_error *err) {
    qn_strings names = {0};
    qn_status rc = qn_folder_list(&names, folder, err);
    const char *remedy = "download the model's weights into it";
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (qn_starts_with(name, "pytorch_model"))
            remedy = "convert its .bin weights with transformers' save_pretrained";
        if (!strcmp(name, QN_MANIFEST_FILE)) remedy = "if it is a bundle, restore bundle.safetensors or its index";
        if (qn_starts_with(name, "model-") && qn_ends_with(name, ".safetensors")) remedy = "restore the shards' index";
    }
    qn_strings_free(&names);
    return rc ? rc : qn_fail(err, QUERN_EINPUT, "%s: no " QN_WEIGHTS_FILE " or " QN_INDEX_FILE "; %s", folder, remedy);
}

static qn_status list_shards(qn_index *index, const char *folder, qn_error *err) {
    for (const qn_weight_names *names = qn_namings; names < qn_namings + QN_NAMINGS; names++) {
        qn_path path;
        qn_status rc = qn_path_format(&path, err, "%s/%s", folder, names->file);
        bool found;
        if (rc || (rc = qn_find_file(&found, path.text, err))) return rc;
        if (found) return qn_strings_add(&index->shards, names->file) ? QUERN_OK : qn_fail_memory(err);
        if ((rc = qn_path_format(&path, err, "%s/%s", folder, names->index)) ||
            (rc = qn_find_file(&found, path.text, err)))
            return rc;
        if (found) return qn_index_read(index, path.text, err);
    }
    return fail_without_weights(folder, err);
}

static qn_status open_shard(qn_tensors *list, qn_file *file, const char *path, qn_error *err) {
    bool found;
    qn_status rc = qn_find_file(&found, path, err);
    if (rc) return rc;
    if (!found)
        return qn_fail(err, QUERN_EINPUT, "%s: this shard is missing, though the index names it; download it again",
                       path);
    rc = qn_file_open(file, path, err);
    return rc ? rc : qn_safetensors_read_header(list, file, err);
}

static qn_status add_shard(qn_store *store, const char *name, const qn_shard_preview *preview, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/%s", store->folder, name);
    if (rc) return rc;
    qn_file *file = &store->files[store->file_count++];
    if (preview->absent) {
        *file = (qn_file){.path = qn_strdup(path.text), .fd = -1, .size = preview->size};
        if (!file->path) return qn_fail_memory(err);
        rc = qn_safetensors_parse_header(&store->tensors, file, preview->start.data, preview->start.length, err);
    } else {
        rc = open_shard(&store->tensors, file, path.text, err);
    }
    store->bytes = qn_add(store->bytes, file->size);
    return rc;
}

static qn_status sort_and_check(qn_store *store, const qn_index *index, qn_error *err) {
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

qn_status qn_store_open_shards(qn_store **out, const char *folder, const qn_index *index, qn_preview_fn *preview,
                               void *context, qn_error *err) {
    qn_store *store = qn_calloc(1, sizeof *store);
    if (!store) return qn_fail_memory(err);
    store->folder = qn_strdup(folder);
    store->files = qn_calloc(index->shards.count, sizeof *store->files);
    qn_status rc = store->folder && store->files ? QUERN_OK : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < index->shards.count; i++) {
        qn_shard_preview seen = {0};
        if (preview) rc = preview(&seen, context, index->shards.items[i], err);
        if (!rc) rc = add_shard(store, index->shards.items[i], &seen, err);
        qn_text_free(&seen.start);
    }
    if (rc || (rc = sort_and_check(store, index, err)))
        qn_store_close(store);
    else
        *out = store;
    return rc;
}

qn_status qn_store_open(qn_store **out, const char *folder, qn_error *err) {
    qn_index index = {0};
    qn_status rc = list_shards(&index, folder, err);
    if (!rc) rc = qn_store_open_shards(out, folder, &index, NULL, NULL, err);
    qn_index_free(&index);
    return rc;
}

const char *qn_store_absent_shard(const qn_store *store, size_t i) {
    return store->files[i].fd < 0 ? store->files[i].path + strlen(store->folder) + 1 : NULL;
}

static bool lists_the_same(const qn_store *store, const qn_file *file, const qn_tensors *real) {
    size_t count = 0;
    for (size_t i = 0; i < store->tensors.count; i++) count += store->tensors.items[i].file == file;
    for (size_t i = 0; i < real->count; i++) {
        const qn_tensor *is = &real->items[i], *was = qn_tensors_find(&store->tensors, is->name);
        if (!was || was->file != file || was->dtype != is->dtype || was->offset != is->offset ||
            !qn_shape_equal(was->shape, is->shape))
            return false;
    }
    return count == real->count;
}

qn_status qn_store_check_header(const qn_store *store, const qn_file *file, const qn_file *real, qn_error *err) {
    qn_tensors tensors = {0};
    qn_status rc = qn_safetensors_read_header(&tensors, real, err);
    if (!rc && (real->size != file->size || !lists_the_same(store, file, &tensors)))
        rc = qn_fail(err, QUERN_ENETWORK,
                     "%s: its header is not the one that came first; run again, and check any proxy", file->path);
    qn_tensors_free(&tensors);
    return rc;
}

qn_status qn_store_complete(qn_store *store, size_t i, qn_error *err) {
    qn_file *file = &store->files[i], real = {0};
    qn_status rc = qn_file_open(&real, file->path, err);
    if (!rc) rc = qn_store_check_header(store, file, &real, err);
    if (!rc) { /* only the descriptor moves, since callers may have borrowed the path */
        file->fd = real.fd;
        file->stamp = real.stamp;
        real.fd = -1;
    }
    qn_file_close(&real);
    return rc;
}

qn_status qn_store_check_unchanged(const qn_store *store, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < store->file_count; i++)
        rc = qn_stamp_check_path(&store->files[i].stamp, store->files[i].path, err);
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

size_t qn_layer_prefix(const char *name) {
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
        size_t digits = strspn(dot + 1, "0123456789");
        if (digits && dot[1 + digits] == '.') return (size_t)(dot - name) + digits + 2;
    }
    return 0;
}

qn_tensor_name qn_tensor_name_of(const char *module, const char *suffix) {
    qn_tensor_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", module, *suffix ? "." : "", suffix);
    return name;
}

const qn_tensor *qn_store_find(const qn_store *store, const char *module, const char *suffix) {
    return qn_tensors_find(&store->tensors, qn_tensor_name_of(module, suffix).text);
}

bool qn_store_has_adapter(const qn_store *store) {
    for (size_t i = 0; i < store->tensors.count; i++) {
        const char *name = store->tensors.items[i].name;
        if (strstr(name, ".lora_A.") || strstr(name, ".base_layer.") || qn_starts_with(name, "base_model.model."))
            return true;
    }
    return false;
}

qn_status qn_store_fail_missing(const qn_store *store, const char *name, qn_error *err) {
    return qn_fail(err, QUERN_EINPUT, "%s: tensor %s is missing; %s", store->folder, name,
                   qn_store_has_adapter(store) ? QN_MERGE_ADAPTER
                                               : "check that the weights are whole and belong with " QN_CONFIG_FILE);
}

qn_status qn_store_require(const qn_tensor **out, const qn_store *store, const char *module, const char *suffix,
                           qn_shape shape, qn_error *err) {
    const qn_tensor *tensor = qn_store_find(store, module, suffix);
    if (!tensor) return qn_store_fail_missing(store, qn_tensor_name_of(module, suffix).text, err);
    if (!qn_shape_equal(tensor->shape, shape))
        return qn_fail(
            err, QUERN_EINPUT,
            "%s: tensor %s has the shape %s, where " QN_CONFIG_FILE " implies %s; check that they belong together",
            tensor->file->path, tensor->name, qn_shape_print(tensor->shape).text, qn_shape_print(shape).text);
    *out = tensor;
    return QUERN_OK;
}
