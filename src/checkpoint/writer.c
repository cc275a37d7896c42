#include "checkpoint/writer.h"

#include <errno.h>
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
    qn_status rc = qn_file_create(file, path, err);
    if (rc || (rc = qn_safetensors_write_header(writer->tensors.items + first, end - first, file, err))) return rc;
    writer->bytes += file->size;
    /* A file system that cannot reserve space reports a full disk later, on a write. */
    if (fallocate(file->fd, 0, 0, (off_t)file->size) && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return qn_fail_errno(err, path, "reserve its space");
    return QUERN_OK;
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
    writer->filled = qn_calloc(tensors->count, sizeof *writer->filled);
    if (!writer->files || !writer->filled) return qn_fail_memory(err);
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

qn_status qn_writer_append(qn_writer *writer, const char *name, const void *bytes, size_t length, qn_error *err) {
    const qn_tensor *tensor = qn_tensors_find(&writer->tensors, name);
    size_t *filled = tensor ? &writer->filled[tensor - writer->tensors.items] : NULL;
    if (!filled || length > tensor->bytes - *filled)
        return qn_fail(err, QUERN_EINTERNAL, "tensor %s got more than was declared; please report this", name);
    qn_status rc = qn_file_write(tensor->file, tensor->offset + *filled, bytes, length, err);
    if (rc) return rc;
    *filled += length;
    if (writer->unsynced || (writer->pending += length) < WRITEBACK_BYTES) return QUERN_OK;
    /* Only a head start for the sync at the end, which reports any failure. */
    sync_file_range(tensor->file->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    writer->pending = 0;
    return QUERN_OK;
}

qn_status qn_writer_finish(qn_writer *writer, qn_error *err) {
    for (size_t i = 0; i < writer->tensors.count; i++)
        if (writer->filled[i] != writer->tensors.items[i].bytes)
            return qn_fail(err, QUERN_EINTERNAL, "tensor %s was left unfinished; please report this",
                           writer->tensors.items[i].name);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && !writer->unsynced && i < writer->file_count; i++)
        rc = qn_file_sync(&writer->files[i], err);
    return rc;
}

void qn_writer_close(qn_writer *writer) {
    for (size_t i = 0; i < writer->file_count; i++) qn_file_close(&writer->files[i]);
    qn_tensors_free(&writer->tensors);
    free(writer->files);
    free(writer->filled);
    *writer = (qn_writer){0};
}
