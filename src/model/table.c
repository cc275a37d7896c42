#include "model/table.h"

#include "base/alloc.h"

/* Floats that pass through the host at once. They should stay in its cache, but a GPU stands still for each piece. */
enum { HOST_PIECE = 1 << 16, GPU_PIECE = 1 << 22 };

struct qn_table {
    qn_device *device;
    qn_room *room;
    size_t rows, width, window;
    QN_DEV float *data; /* all rows, or else those of the window */
    /* If it is spilled */
    qn_file file;
    size_t first, count; /* the window's rows */
    bool changed;        /* since they were read */
};

static bool is_spilled(const qn_table *t) { return t->file.path; }
static size_t bytes_of(const qn_table *t, size_t rows) { return qn_mul(qn_mul(rows, t->width), sizeof(float)); }
size_t qn_table_bytes(const qn_table *table) { return bytes_of(table, table->rows); }

qn_status qn_room_status(const qn_room *room, qn_status rc, qn_error *err) {
    if (!room->failure.status) return rc;
    *err = room->failure;
    return room->failure.status;
}

qn_status qn_table_open(qn_table **out, qn_device *device, qn_room *room, size_t rows, size_t width, size_t window,
                        qn_error *err) {
    qn_table *t = qn_calloc(1, sizeof *t);
    if (!t) return qn_fail_memory(err);
    *t = (qn_table){device, room, rows, width, .window = qn_min(window, rows)};
    bool spills = qn_room_spills(room, rows, window);
    t->data = device->alloc(device, qn_mul(spills ? window : rows, width), sizeof(float));
    qn_status rc = t->data
                       ? QUERN_OK
                       : qn_fail(err, QUERN_ENOMEM,
                                 "out of memory for the hidden states of %zu tokens; give a lower --memory, so that "
                                 "they go to disk",
                                 rows);
    if (!rc && spills) rc = qn_file_create_unnamed(&t->file, room->folder, "spilled-states", err);
    if (!rc && spills) rc = qn_file_reserve(&t->file, qn_table_bytes(t), err);
    if (rc) qn_table_close(&t);
    *out = t;
    return rc;
}

qn_status qn_table_open_like(qn_table **out, const qn_table *other, qn_error *err) {
    return qn_table_open(out, other->device, other->room, other->rows, other->width, other->window, err);
}

void qn_table_close(qn_table **table) {
    qn_table *t = *table;
    if (!t) return;
    t->device->release(t->device, t->data);
    qn_file_close(&t->file);
    free(t);
    *table = NULL;
}

/* Between the device and a file */

/* Rows of a file, from `offset` on: those that are listed, or else all in order. */
typedef struct {
    const qn_file *file;
    size_t offset, width;
    const size_t *rows;
} place;

/* Where the float `at` lies, and how many of those up to `end` follow it there. */
static size_t locate(size_t *length, const place *p, size_t at, size_t end) {
    *length = end - at;
    if (!p->rows) return p->offset + at * sizeof(float);
    size_t row = at / p->width, next = row + 1;
    while (next * p->width < end && p->rows[next] == p->rows[next - 1] + 1) next++;
    *length = qn_min(next * p->width, end) - at;
    return p->offset + (p->rows[row] * p->width + at % p->width) * sizeof(float);
}

static qn_status read_piece(const void *context, void *to, size_t first, size_t count, qn_error *err) {
    const place *p = context;
    qn_status rc = QUERN_OK;
    for (size_t at = first, length; !rc && at < first + count; at += length) {
        size_t offset = locate(&length, p, at, first + count);
        rc = qn_file_read(p->file, offset, (float *)to + (at - first), length * sizeof(float), err);
    }
    return rc;
}

static qn_status read_rows(const qn_table *t, QN_DEV float *to, place from, size_t rows, qn_error *err) {
    return t->device->upload_feed(t->device, to, (qn_feed){read_piece, &from, QN_F32}, rows * t->width, err);
}

/* `digester` may be NULL. */
static qn_status write_rows(const qn_table *t, place to, const QN_DEV float *from, size_t rows, qn_digester *digester,
                            qn_error *err) {
    bool on_host = qn_device_is_host(t->device);
    size_t count = rows * t->width, most = on_host ? HOST_PIECE : GPU_PIECE;
    float *copy = on_host ? NULL : qn_alloc_aligned(qn_min(most, count), sizeof *copy);
    qn_status rc = on_host || copy ? t->device->finish(t->device, err) : qn_fail_memory(err);
    for (size_t first = 0; !rc && first < count; first += most) {
        size_t end = qn_min(first + most, count), bytes = (end - first) * sizeof *from;
        const float *piece = copy ? copy : from + first;
        if (copy) rc = t->device->download_bytes(t->device, copy, from + first, bytes, err);
        if (!rc && digester) qn_digester_add(digester, piece, bytes);
        for (size_t at = first, length; !rc && at < end; at += length) {
            size_t offset = locate(&length, &to, at, end);
            rc = qn_file_write(to.file, offset, piece + (at - first), length * sizeof *piece, err);
        }
    }
    free(copy);
    return rc;
}

/* The window */

static bool is_sound(const qn_table *t) { return !t->room->failure.status; }
static place own_rows(const qn_table *t, size_t first, const size_t *rows) {
    return (place){&t->file, bytes_of(t, first), t->width, rows};
}

static void flush(qn_table *t) {
    if (t->changed && is_sound(t))
        write_rows(t, own_rows(t, t->first, NULL), t->data, t->count, NULL, &t->room->failure);
    t->changed = false;
}

static QN_DEV float *reach(qn_table *t, size_t first, size_t count, bool reads, bool changes) {
    if (!is_spilled(t)) return t->data + first * t->width;
    if (first < t->first || first + count > t->first + t->count) {
        flush(t);
        t->first = first;
        t->count = count;
        if (reads && is_sound(t)) read_rows(t, t->data, own_rows(t, first, NULL), count, &t->room->failure);
    }
    t->changed |= changes;
    return t->data + (first - t->first) * t->width;
}

const float *qn_table_read(qn_table *table, size_t first, size_t count) {
    return reach(table, first, count, true, false);
}
float *qn_table_edit(qn_table *table, size_t first, size_t count) { return reach(table, first, count, true, true); }
float *qn_table_overwrite(qn_table *table, size_t first, size_t count) {
    return reach(table, first, count, false, true);
}

/* Rows here and there */

void qn_table_gather(qn_table *table, float *y, const size_t *rows, size_t count) {
    flush(table);
    if (!is_spilled(table))
        table->device->gather(table->device, y, table->data, rows, count, table->width);
    else if (is_sound(table))
        read_rows(table, y, own_rows(table, 0, rows), count, &table->room->failure);
}

void qn_table_scatter(qn_table *table, const float *x, const size_t *rows, const float *weights, size_t count) {
    qn_device *device = table->device;
    if (!is_spilled(table)) {
        device->scatter(device, table->data, x, rows, weights, count, table->width);
        return;
    }
    size_t *in_order = qn_calloc(count, sizeof *in_order);
    if (!in_order && is_sound(table)) (void)qn_fail_memory(&table->room->failure);
    for (size_t i = 0; in_order && i < count; i++) in_order[i] = i;
    qn_table_gather(table, table->data, rows, count);
    table->count = 0;
    if (is_sound(table)) {
        device->scatter(device, table->data, x, in_order, weights, count, table->width);
        write_rows(table, own_rows(table, 0, rows), table->data, count, NULL, &table->room->failure);
    }
    free(in_order);
}

/* All rows */

static size_t rows_at_once(const qn_table *t, size_t first) {
    return qn_min(is_spilled(t) ? t->window : t->rows, t->rows - first);
}

void qn_table_blend(qn_table *table, float keep, qn_table *from, float gain) {
    for (size_t first = 0, count; (count = rows_at_once(table, first)); first += count) {
        float *y = reach(table, first, count, keep != 0, true);
        const float *x = from ? qn_table_read(from, first, count) : NULL;
        if (x && keep == 0 && gain == 1)
            table->device->copy(table->device, y, x, count * table->width);
        else
            table->device->blend(table->device, y, keep, x, gain, count * table->width);
    }
}

void qn_table_scale_columns(qn_table *table, const float *factors) {
    for (size_t first = 0, count; (count = rows_at_once(table, first)); first += count)
        table->device->scale_columns(table->device, qn_table_edit(table, first, count), factors, count, table->width);
}

/* Neither the digest nor the writing of one file can be shared out, but they can run side by side. */
static qn_status save_rows(const qn_table *t, place to, const QN_DEV float *from, size_t rows, qn_digester *digester,
                           qn_error *err) {
    if (!qn_device_is_host(t->device) || t->device->threads == 1) return write_rows(t, to, from, rows, digester, err);
    qn_status rc = QUERN_OK;
#pragma omp parallel num_threads(t->device->threads)
    {
#pragma omp master
        rc = write_rows(t, to, from, rows, NULL, err);
#pragma omp single nowait
        qn_digester_add(digester, from, bytes_of(t, rows));
    }
    return rc;
}

qn_status qn_table_save(qn_table *table, const qn_file *file, size_t offset, qn_digester *digester, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t first = 0, count; !rc && (count = rows_at_once(table, first)); first += count)
        rc = save_rows(table, (place){file, offset + bytes_of(table, first), table->width, NULL},
                       qn_table_read(table, first, count), count, digester, err);
    return qn_room_status(table->room, rc, err);
}

qn_status qn_table_restore(qn_table *table, const qn_file *file, size_t offset, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t first = 0, count; !rc && (count = rows_at_once(table, first)); first += count)
        rc = read_rows(table, qn_table_overwrite(table, first, count),
                       (place){file, offset + bytes_of(table, first), table->width, NULL}, count, err);
    return qn_room_status(table->room, rc, err);
}
