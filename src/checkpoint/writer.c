#include "checkpoint/writer.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/folder.h"
#include "base/json.h"

enum { WRITEBACK_BYTES = 32 << 20 };

qn_status qn_writer_declare(qn_writer *writer, const char *name, qn_dtype dtype, qn_shape shape, qn_error *err) {
    return qn_tensors_add(&writer->tensors, name, dtype, shape) ? QUERN_OK : qn_fail_memory(err);
}

/* Where the shard that starts at tensor `first` ends. A tensor larger than a shard gets one to itself. */
static size_t shard_end(const qn_tensors *tensors, size_t first, size_t shard_bytes) {
    size_t end = first + 1, bytes = tensors->items[first].bytes;
    while (end < tensors->count && (bytes += tensors->items[end].bytes) <= shard_bytes) end++;
    return end;
}

qn_status qn_writer_measure(qn_writer *writer, size_t shard_bytes, qn_error *err) {
    qn_tensors *tensors = &writer->tensors;
    qn_status rc = QUERN_OK;
    for (size_t first = 0, end; !rc && first < tensors->count; first = end) {
        end = shard_end(tensors, first, shard_bytes);
        rc = qn_safetensors_measure(&writer->bytes, tensors->items + first, end - first, err);
    }
    return rc;
}

static qn_status begin_shard(qn_writer *writer, const char *path, size_t first, size_t end, qn_error *err) {
    qn_file *file = &writer->files[writer->file_count++];
    qn_status rc = qn_file_reopen(file, path, err);
    if (rc || (rc = qn_safetensors_write_header(writer->tensors.items + first, end - first, file, err))) return rc;
    writer->bytes += file->size;
    return qn_file_reserve(file, file->size, err);
}

static qn_status write_index(const qn_tensors *tensors, const char *folder, const char *name, qn_error *err) {
    size_t total = 0;
    for (size_t i = 0; i < tensors->count; i++) total += tensors->items[i].bytes;
    qn_text text = {0};
    qn_text_printf(&text, "{\n  \"metadata\": {\n    \"total_size\": %zu\n  },\n  \"weight_map\": {", total);
    for (size_t i = 0; i < tensors->count; i++) {
        qn_text_printf(&text, i ? ",\n    " : "\n    ");
        qn_json_quote(&text, tensors->items[i].name);
        qn_text_printf(&text, ": \"%s\"", strrchr(tensors->items[i].file->path, '/') + 1);
    }
    qn_text_printf(&text, "\n  }\n}\n");
    qn_status rc = qn_write_text_in(folder, name, &text, err);
    qn_text_free(&text);
    return rc;
}

qn_status qn_writer_begin(qn_writer *writer, const char *folder, size_t shard_bytes, qn_error *err) {
    qn_tensors *tensors = &writer->tensors;
    const qn_weight_names *names = &qn_namings[writer->naming];
    size_t shards = 0;
    for (size_t first = 0; first < tensors->count; first = shard_end(tensors, first, shard_bytes)) shards++;
    writer->files = qn_calloc(shards, sizeof *writer->files);
    writer->fillings = qn_calloc(tensors->count, sizeof *writer->fillings);
    if (!writer->files || !writer->fillings) return qn_fail_memory(err);
    for (size_t first = 0, end; first < tensors->count; first = end) {
        end = shard_end(tensors, first, shard_bytes);
        qn_path path;
        qn_status rc = shards == 1 ? qn_path_format(&path, err, "%s/%s", folder, names->file)
                                   : qn_path_format(&path, err, "%s/%s-%05zu-of-%05zu.safetensors", folder, names->stem,
                                                    writer->file_count + 1, shards);
        if (rc || (rc = begin_shard(writer, path.text, first, end, err))) return rc;
    }
    const qn_tensor *twice = qn_tensors_sort(tensors);
    if (twice) return qn_fail(err, QUERN_EINTERNAL, "tensor %s was declared twice; please report this", twice->name);
    return shards > 1 ? write_index(tensors, folder, names->index, err) : QUERN_OK;
}

static qn_status note_bytes(qn_writer *writer, size_t index, const void *bytes, size_t length, qn_error *err) {
    struct qn_filling *filling = &writer->fillings[index];
    if (!length) return QUERN_OK;
    if (!filling->digester) {
        if (!(filling->digester = qn_digester_open(index))) return qn_fail_memory(err);
        writer->unfinished++;
    }
    qn_digester_add(filling->digester, bytes, length);
    if ((filling->bytes += length) < writer->tensors.items[index].bytes) return QUERN_OK;
    writer->digest += qn_digester_close(filling->digester);
    filling->digester = NULL;
    writer->unfinished--;
    return QUERN_OK;
}

qn_status qn_writer_append(qn_writer *writer, const char *name, const void *bytes, size_t length, qn_error *err) {
    const qn_tensor *tensor = qn_tensors_find(&writer->tensors, name);
    size_t index = tensor ? (size_t)(tensor - writer->tensors.items) : 0;
    if (!tensor || length > tensor->bytes - writer->fillings[index].bytes)
        return qn_fail(err, QUERN_EINTERNAL, "tensor %s got more than was declared; please report this", name);
    qn_status rc = qn_file_write(tensor->file, tensor->offset + writer->fillings[index].bytes, bytes, length, err);
    if (rc || (rc = note_bytes(writer, index, bytes, length, err))) return rc;
    if (writer->unsynced || (writer->pending += length) < WRITEBACK_BYTES) return QUERN_OK;
    /* Only a head start for the sync at the end, which reports any failure. */
    sync_file_range(tensor->file->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    writer->pending = 0;
    return QUERN_OK;
}

void qn_writer_list_whole(qn_text *out, const qn_writer *writer) {
    for (size_t i = 0; writer->fillings && i < writer->tensors.count; i++) {
        size_t bytes = writer->fillings[i].bytes;
        qn_text_append(out, &(char){(char)(bytes && bytes == writer->tensors.items[i].bytes)}, 1);
    }
}

qn_status qn_writer_recover(bool *recovered, qn_writer *writer, qn_span list, uint64_t digest, qn_monitor *monitor,
                            qn_error *err) {
    const qn_tensor *tensors = writer->tensors.items;
    *recovered = false;
    if (list.length != writer->tensors.count) return QUERN_OK;
    double done = 0, total = 0;
    uint64_t found = 0;
    for (size_t i = 0; i < list.length; i++) total += list.data[i] ? (double)tensors[i].bytes : 0;
    for (size_t i = 0; i < list.length; i++) {
        if (!list.data[i]) continue;
        uint64_t own;
        qn_status rc = qn_file_digest(&own, tensors[i].file, tensors[i].offset, tensors[i].bytes, i, err);
        done += (double)tensors[i].bytes;
        if (rc || (rc = qn_progress(monitor, "checking what was written", QUERN_UNIT_BYTES, done, total, err)))
            return rc;
        found += own;
    }
    *recovered = found == digest;
    for (size_t i = 0; *recovered && i < list.length; i++)
        writer->fillings[i].bytes = list.data[i] ? tensors[i].bytes : 0;
    if (*recovered) writer->digest = digest;
    return QUERN_OK;
}

qn_status qn_writer_finish(qn_writer *writer, qn_error *err) {
    for (size_t i = 0; i < writer->tensors.count; i++)
        if (writer->fillings[i].bytes != writer->tensors.items[i].bytes)
            return qn_fail(err, QUERN_EINTERNAL, "tensor %s was left unfinished; please report this",
                           writer->tensors.items[i].name);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < writer->file_count; i++)
        rc = writer->unsynced ? qn_file_finish(&writer->files[i], err) : qn_file_sync(&writer->files[i], err);
    return rc;
}

void qn_writer_close(qn_writer *writer) {
    for (size_t i = 0; i < writer->file_count; i++) qn_file_close(&writer->files[i]);
    for (size_t i = 0; writer->fillings && i < writer->tensors.count; i++)
        qn_digester_close(writer->fillings[i].digester);
    qn_tensors_free(&writer->tensors);
    free(writer->files);
    free(writer->fillings);
    *writer = (qn_writer){0};
}
