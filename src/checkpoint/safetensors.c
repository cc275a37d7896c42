#include "checkpoint/safetensors.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000 };

#define FETCH_AGAIN "; download or save the file again"

bool qn_shape_equal(qn_shape a, qn_shape b) {
    return a.rank == b.rank && !memcmp(a.dims, b.dims, a.rank * sizeof *a.dims);
}

qn_shape_text qn_shape_print(qn_shape shape) {
    qn_shape_text out = {"["};
    size_t at = 1;
    for (size_t i = 0; i < shape.rank; i++)
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, i ? ", %zu" : "%zu", shape.dims[i]);
    out.text[at] = ']';
    return out;
}

qn_tensor *qn_tensors_add(qn_tensors *list, const char *name, qn_dtype dtype, qn_shape shape) {
    if (!qn_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items)) return NULL;
    qn_tensor *tensor = &list->items[list->count];
    *tensor = (qn_tensor){.name = qn_strdup(name), .dtype = dtype, .shape = shape, .bytes = qn_dtype_size(dtype)};
    if (!tensor->name) return NULL;
    for (size_t i = 0; i < shape.rank; i++) tensor->bytes = qn_mul(tensor->bytes, shape.dims[i]);
    list->count++;
    return tensor;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const qn_tensor *)a)->name, ((const qn_tensor *)b)->name);
}

static int by_place(const void *a, const void *b) {
    const qn_tensor *x = a, *y = b;
    if (x->offset != y->offset) return x->offset < y->offset ? -1 : 1;
    return (x->bytes > y->bytes) - (x->bytes < y->bytes);
}

static int widest_first(const void *a, const void *b) {
    size_t x = qn_dtype_size(((const qn_tensor *)a)->dtype), y = qn_dtype_size(((const qn_tensor *)b)->dtype);
    return x == y ? by_name(a, b) : x > y ? -1 : 1;
}

const qn_tensor *qn_tensors_sort(qn_tensors *list) {
    if (list->count) qsort(list->items, list->count, sizeof *list->items, by_name);
    for (size_t i = 1; i < list->count; i++)
        if (!by_name(&list->items[i - 1], &list->items[i])) return &list->items[i - 1];
    return NULL;
}

const qn_tensor *qn_tensors_find(const qn_tensors *list, const char *name) {
    qn_tensor key = {.name = (char *)name};
    return list->count ? bsearch(&key, list->items, list->count, sizeof key, by_name) : NULL;
}

void qn_tensors_free(qn_tensors *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i].name);
    free(list->items);
    *list = (qn_tensors){0};
}

static bool parse_shape(const qn_json *array, qn_shape *shape) {
    shape->rank = qn_json_length(array);
    if (!json_object_is_type(array, json_type_array) || shape->rank > QN_MAX_RANK) return false;
    for (size_t i = 0; i < shape->rank; i++)
        if (!qn_json_size(qn_json_at(array, i), &shape->dims[i])) return false;
    return true;
}

static qn_status parse_entry(qn_tensors *list, const char *name, const qn_json *entry, const qn_file *file,
                             size_t data_start, qn_error *err) {
    const char *dtype_name = qn_json_string(qn_json_get(entry, "dtype"));
    const qn_json *offsets = qn_json_get(entry, "data_offsets");
    qn_shape shape = {0};
    qn_dtype dtype;
    size_t begin, end;
    if (!dtype_name || !parse_shape(qn_json_get(entry, "shape"), &shape) || qn_json_length(offsets) != 2 ||
        !qn_json_size(qn_json_at(offsets, 0), &begin) || !qn_json_size(qn_json_at(offsets, 1), &end) || end < begin)
        return qn_fail(err, QUERN_EINPUT, "%s: tensor %s: its dtype, shape or offsets are malformed" FETCH_AGAIN,
                       file->path, name);
    if (!qn_dtype_parse(dtype_name, &dtype))
        return qn_fail(err, QUERN_EUNSUPPORTED, "%s: tensor %s: unknown dtype %s; use a model in BF16, F16 or F32",
                       file->path, name, dtype_name);
    qn_tensor *tensor = qn_tensors_add(list, name, dtype, shape);
    if (!tensor) return qn_fail_memory(err);
    tensor->file = file;
    tensor->offset = data_start + begin;
    if (tensor->bytes == end - begin) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: tensor %s: %zu bytes do not fit the shape %s of %s" FETCH_AGAIN, file->path,
                   name, end - begin, qn_shape_print(shape).text, dtype_name);
}

static qn_status check_coverage(qn_tensors *list, size_t first, const qn_file *file, size_t at, qn_error *err) {
    if (list->count > first) qsort(list->items + first, list->count - first, sizeof *list->items, by_place);
    for (size_t i = first; i < list->count; i++) {
        const qn_tensor *tensor = &list->items[i];
        if (tensor->offset != at)
            return qn_fail(err, QUERN_EINPUT, "%s: tensor %s overlaps another or follows a gap" FETCH_AGAIN, file->path,
                           tensor->name);
        at += tensor->bytes;
    }
    if (at == file->size) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: the file is %s: it has %zu bytes, and its header describes %zu" FETCH_AGAIN,
                   file->path, at > file->size ? "truncated" : "too long", file->size, at);
}

size_t qn_safetensors_header_end(const char *start, size_t length, size_t size) {
    uint64_t stated = 0;
    if (length >= LENGTH_BYTES) memcpy(&stated, start, LENGTH_BYTES);
    return stated && stated <= MAX_HEADER_BYTES && LENGTH_BYTES + stated <= size ? LENGTH_BYTES + stated : 0;
}

static qn_status parse_json(qn_json **out, const qn_file *file, const char *text, size_t length, qn_error *err) {
    qn_status rc = qn_json_parse(out, text, length, file->path, 1, err);
    if (rc == QUERN_EINPUT || (!rc && !json_object_is_type(*out, json_type_object)))
        return qn_fail(err, QUERN_EINPUT, "%s: the safetensors header is damaged" FETCH_AGAIN, file->path);
    return rc;
}

qn_status qn_safetensors_parse_header(qn_tensors *list, const qn_file *file, const char *start, size_t length,
                                      qn_error *err) {
    size_t data_start = qn_safetensors_header_end(start, length, file->size), first = list->count;
    if (!data_start || data_start > length)
        return qn_fail(err, QUERN_EINPUT, "%s: not a safetensors file, or truncated within its header" FETCH_AGAIN,
                       file->path);
    qn_json *header = NULL;
    qn_status rc = parse_json(&header, file, start + LENGTH_BYTES, data_start - LENGTH_BYTES, err);
    if (!rc) {
        json_object_object_foreach(header, name, entry) {
            if (strcmp(name, "__metadata__") != 0 && (rc = parse_entry(list, name, entry, file, data_start, err)))
                break;
        }
    }
    qn_json_free(header);
    return rc ? rc : check_coverage(list, first, file, data_start, err);
}

qn_status qn_safetensors_read_header(qn_tensors *list, const qn_file *file, qn_error *err) {
    char prefix[LENGTH_BYTES] = {0};
    qn_status rc = qn_file_read(file, 0, prefix, qn_min(sizeof prefix, file->size), err);
    if (rc) return rc;
    size_t length = qn_safetensors_header_end(prefix, sizeof prefix, file->size);
    char *start = qn_calloc(length, 1);
    if (!start) return qn_fail_memory(err);
    if (!(rc = qn_file_read(file, 0, start, length, err)))
        rc = qn_safetensors_parse_header(list, file, start, length, err);
    free(start);
    return rc;
}

/* It starts with room for its length. */
static qn_text format_header(qn_tensor *tensors, size_t count) {
    qsort(tensors, count, sizeof *tensors, widest_first); /* which leaves every element aligned */
    qn_text header = {0};
    size_t at = 0;
    qn_text_printf(&header, "%*s{\"__metadata__\":{\"format\":\"pt\"}", LENGTH_BYTES, "");
    for (qn_tensor *t = tensors; t < tensors + count; at += t++->bytes) {
        qn_text_printf(&header, ",");
        qn_json_quote(&header, t->name);
        qn_text_printf(&header, ":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%zu,%zu]}", qn_dtype_name(t->dtype),
                       qn_shape_print(t->shape).text, at, at + t->bytes);
    }
    qn_text_printf(&header, "}%*s", (int)(7 - header.length % 8), "");
    return header;
}

qn_status qn_safetensors_measure(size_t *bytes, qn_tensor *tensors, size_t count, qn_error *err) {
    qn_text header = format_header(tensors, count);
    qn_status rc = header.failed ? qn_fail_memory(err) : QUERN_OK;
    *bytes = qn_add(*bytes, header.length);
    for (size_t i = 0; i < count; i++) *bytes = qn_add(*bytes, tensors[i].bytes);
    qn_text_free(&header);
    return rc;
}

qn_status qn_safetensors_write_header(qn_tensor *tensors, size_t count, qn_file *file, qn_error *err) {
    qn_text header = format_header(tensors, count);
    qn_status rc = header.failed ? qn_fail_memory(err) : QUERN_OK;
    if (!rc) {
        uint64_t length = header.length - LENGTH_BYTES;
        memcpy(header.data, &length, LENGTH_BYTES);
        rc = qn_file_write(file, 0, header.data, header.length, err);
    }
    file->size = header.length;
    for (qn_tensor *t = tensors; t < tensors + count; file->size += t++->bytes) {
        t->file = file;
        t->offset = file->size;
    }
    qn_text_free(&header);
    return rc;
}

qn_status qn_tensor_read(const qn_tensor *tensor, size_t offset, void *bytes, size_t length, qn_error *err) {
    if (qn_add(offset, length) > tensor->bytes)
        return qn_fail(err, QUERN_EINTERNAL, "tensor %s: read past its end; please report this", tensor->name);
    return qn_file_read(tensor->file, tensor->offset + offset, bytes, length, err);
}
