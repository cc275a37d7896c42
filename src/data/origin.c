#include "data/origin.h"

#include <unistd.h>

#include "base/alloc.h"
#include "checkpoint/hub/dataset.h"
#include "data/containers/format.h"
#include "data/containers/listing.h"

qn_origin qn_origin_start(const char *name, qn_marks *marks, qn_renderer *renderer, uint64_t seed) {
    return (qn_origin){
        .name = name, .rows = qn_intake_start(marks, renderer, seed), .text = qn_prose_start(marks->coder, name, seed)};
}

/* The texts of several files are joined, each starting on a new line. */
static qn_status read_plain_text(qn_origin *o, qn_reader *reader, qn_error *err) {
    const qn_coder *coder = o->text.coder;
    if (!qn_strings_add(&o->plain, reader->input->name)) return qn_fail_memory(err);
    if (o->rows.pool.count) return QUERN_OK;
    qn_status rc = qn_prose_append(&o->text, (qn_span){"\n", o->mid_line}, err);
    o->mid_line = false;
    if (!rc && coder->request->column_count)
        rc = qn_warn(coder->monitor, err, "%s: plain text has no columns, so --column does not apply to it", o->name);
    while (!rc && qn_reader_reach(reader, 0)) {
        size_t length = qn_reader_length(reader);
        qn_span text = {qn_reader_take(reader, length), length};
        o->mid_line = text.data[length - 1] != '\n';
        rc = qn_prose_append(&o->text, text, err);
    }
    return rc ? rc : reader->status;
}

static qn_status read_text(qn_origin *o, qn_input *input, const qn_sink *sink, qn_error *err) {
    qn_reader reader = {0};
    qn_data_format format = QN_FORMAT_UNKNOWN;
    qn_status rc = qn_reader_open(&reader, input, err);
    if (!rc) rc = qn_format_of_text(&format, &reader, sink->columns, err);
    if (!rc)
        rc = format == QN_FORMAT_JSON    ? qn_read_json_rows(&reader, sink, err)
             : format == QN_FORMAT_TABLE ? qn_read_table_rows(&reader, sink, err)
                                         : read_plain_text(o, &reader, err);
    qn_reader_close(&reader);
    return rc;
}

static qn_status read_file(qn_origin *o, const char *path, const char *name, qn_error *err) {
    qn_input input = {0};
    qn_data_format format = QN_FORMAT_UNKNOWN;
    qn_status rc = qn_input_open(&input, path, name, o->text.coder->monitor, err);
    if (!rc) rc = qn_format_of_bytes(&format, &input, err);
    qn_sink sink = qn_intake_sink(&o->rows, format == QN_FORMAT_PARQUET);
    if (!rc)
        rc = format == QN_FORMAT_PARQUET ? qn_read_parquet_rows(&input, &sink, err) : read_text(o, &input, &sink, err);
    qn_input_close(&input);
    return rc;
}

static qn_status read_folder(qn_origin *o, const char *folder, qn_error *err) {
    const qn_coder *coder = o->text.coder;
    qn_status rc =
        qn_list_data_files(&o->files, folder, coder->request->sight.kind != QN_SIGHT_NONE, coder->monitor, err);
    for (size_t i = 0; !rc && i < o->files.count; i++) rc = read_file(o, o->files.items[i], o->files.items[i], err);
    return rc;
}

static bool has_enough(const qn_origin *o) {
    size_t wanted = o->rows.pool.wanted;
    return o->rows.pool.count >= wanted || qn_prose_suffices(&o->text, wanted);
}

static qn_status read_data_set(qn_origin *o, const char *name, qn_error *err) {
    qn_monitor *monitor = o->text.coder->monitor;
    qn_dataset *set = NULL;
    qn_status rc = qn_dataset_open(&set, name, monitor, err);
    if (rc) return rc;
    size_t count = 0, done = 0;
    const qn_dataset_file *files = qn_dataset_files(set, &count);
    for (qn_path local; !rc && done < count && !has_enough(o); done++) {
        rc = qn_strings_add(&o->files, files[done].label) ? qn_dataset_fetch(set, done, &local, err)
                                                          : qn_fail_memory(err);
        if (!rc) rc = read_file(o, local.text, o->files.items[done], err);
    }
    qn_dataset_close(set);
    if (rc || done == count) return rc;
    return qn_warn(monitor, err,
                   "%s: the samples come from the first %zu of its %zu files; to draw from all, download the files of "
                   "this split alone, and give their folder",
                   name, done, count);
}

/* Beside rows, a text is a list of links or a note, and would take half the samples. */
static qn_status drop_plain_text(qn_origin *o, qn_error *err) {
    qn_prose_free(&o->text);
    o->text.is_long = false;
    return qn_warn_of_skipped(&o->plain, o->name, "plain text beside rows, which needs a --data of its own",
                              o->text.coder->monitor, err);
}

static bool may_name_data_set(const char *path) {
    const char *slash = strchr(path, '/');
    return slash && *path != '/' && *path != '.' && !strchr(slash + 1, '/') && !qn_format_by_name(path) &&
           access(path, F_OK) != 0;
}

qn_status qn_origin_read(qn_origin *o, const char *path, qn_error *err) {
    bool on_hub = qn_starts_with(path, QN_DATASET_PREFIX);
    if (!on_hub && may_name_data_set(path))
        return qn_fail(err, QUERN_EINPUT,
                       "%s: no such file or folder; check the path, or for a data set on the hub give %s%s", path,
                       QN_DATASET_PREFIX, path);
    bool is_folder = false;
    qn_status rc = on_hub || !strcmp(path, QN_STANDARD_INPUT) ? QUERN_OK : qn_find_folder(&is_folder, path, err);
    if (rc) return rc;
    rc = on_hub      ? read_data_set(o, path, err)
         : is_folder ? read_folder(o, path, err)
                     : read_file(o, path, o->name, err);
    if (!rc && o->rows.pool.count) rc = drop_plain_text(o, err);
    return rc ? rc : qn_intake_finish(&o->rows, o->name, err);
}

void qn_origin_free(qn_origin *o) {
    qn_strings_free(&o->files);
    qn_strings_free(&o->plain);
    qn_intake_free(&o->rows);
    qn_prose_free(&o->text);
}
