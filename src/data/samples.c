/* Each file is read once, since it may be a pipe. Only then is it known how many samples each must give. */
#include "data/samples.h"

#include <string.h>

#include "base/alloc.h"
#include "data/format.h"
#include "data/rows.h"
#include "data/tokenizer/tokenizer.h"

extern const unsigned char qn_calibration_text[], qn_evaluation_text[];
extern const size_t qn_calibration_text_size, qn_evaluation_text_size;

enum { FEW_TOKENS = 2048 };

/* A file has rows or a text. */
typedef struct {
    const char *name;
    qn_rows rows;
    qn_ids text;
    size_t available, share; /* in samples */
} data_source;

typedef struct {
    const qn_sample_request *request;
    qn_monitor *monitor;
    qn_tokenizer *tokenizer;
    qn_ids ids;
    size_t *starts, count;
} loader;

static qn_status fail_empty(const char *name, qn_error *err) {
    return qn_fail(err, QUERN_EINPUT,
                   "%s: the data is empty; give a file with text, or with rows of \"text\" or \"input_ids\"", name);
}

/* `line` is zero for a plain text, which gets no special tokens. */
static qn_status encode(loader *l, qn_span text, const char *name, size_t line, qn_ids *out, qn_error *err) {
    qn_status rc = l->tokenizer ? QUERN_OK : qn_tokenizer_open(&l->tokenizer, l->request->model_folder, err);
    if (rc) return rc;
    rc = qn_tokenizer_encode(l->tokenizer, text, line != 0, out, l->monitor, err);
    for (size_t i = 0; !rc && i < out->count; i++)
        if ((size_t)out->items[i] >= l->request->vocab_size)
            rc = qn_fail(err, QUERN_EINPUT,
                         "the tokenizer gives the id %d, but the model's vocabulary has %zu entries; check that the "
                         "tokenizer's files belong to this model",
                         out->items[i], l->request->vocab_size);
    if (rc != QUERN_EINPUT) return rc;
    return line ? qn_fail(err, QUERN_EINPUT, "%s:%zu: %s", name, line, err->message)
                : qn_fail(err, QUERN_EINPUT, "%s: %s", name, err->message);
}

/* A NUL follows `text`. */
static qn_status read_text(loader *l, data_source *source, qn_span text, qn_error *err) {
    if (strspn(text.data, " \t\n") == text.length) return fail_empty(source->name, err);
    qn_status rc = qn_utf8_check(text, source->name, 1, err);
    if (!rc) rc = encode(l, text, source->name, 0, &source->text, err);
    source->available = qn_ceil_div(source->text.count, l->request->seq_len);
    return rc;
}

static qn_status read_built_in(loader *l, data_source *source, qn_error *err) {
    bool calibrating = l->request->use == QN_FOR_CALIBRATION;
    source->name = calibrating ? "the built-in calibration text" : "the built-in evaluation text";
    qn_span text = calibrating ? (qn_span){(const char *)qn_calibration_text, qn_calibration_text_size}
                               : (qn_span){(const char *)qn_evaluation_text, qn_evaluation_text_size};
    qn_status rc =
        qn_warn(l->monitor, err, "no data was given, so %s serves; give --data with text like the model's real input",
                source->name);
    return rc ? rc : read_text(l, source, text, err);
}

static qn_status read_rows(loader *l, data_source *source, qn_reader *reader, qn_error *err) {
    qn_status rc = qn_rows_read(&source->rows, reader, l->request, err);
    source->available = source->rows.count;
    size_t empty = source->rows.empty;
    if (rc || !empty || !source->available) return rc;
    return qn_warn(l->monitor, err, "%s: skipped %zu empty row%s", source->name, empty, empty == 1 ? "" : "s");
}

static qn_status read_file(loader *l, data_source *source, const char *path, qn_error *err) {
    source->name = path;
    qn_reader reader = {0};
    qn_span text;
    bool is_rows = false;
    qn_status rc = qn_reader_open(&reader, path, &text, l->monitor, err);
    if (!rc) rc = qn_detect_format(&is_rows, path, text, err);
    if (!rc && is_rows) rc = read_rows(l, source, &reader, err);
    if (!rc && !is_rows && !(rc = qn_reader_whole(&reader, &text, err))) rc = read_text(l, source, text, err);
    qn_reader_close(&reader);
    return rc || source->available ? rc : fail_empty(path, err);
}

/* Deals the samples out one at a time, among the files that have any left. Returns how many were dealt. */
static size_t deal_shares(data_source *sources, size_t count, size_t wanted) {
    size_t dealt = 0;
    for (size_t before = SIZE_MAX; dealt != before;) {
        before = dealt;
        for (size_t i = 0; i < count && dealt < wanted; i++) {
            if (sources[i].share == sources[i].available) continue;
            sources[i].share++;
            dealt++;
        }
    }
    return dealt;
}

static void add_sample(loader *l, const int32_t *ids, size_t count) {
    if (!count) return;
    qn_ids_append(&l->ids, ids, qn_min(count, l->request->seq_len));
    l->starts[++l->count] = l->ids.count;
}

static void take_windows(loader *l, const data_source *source) {
    size_t length = l->request->seq_len, step = qn_max(source->text.count / source->share, length);
    size_t shift = qn_scramble(l->request->seed) % (step - length + 1); /* zero for seed 0 */
    for (size_t i = 0; i < source->share; i++) {
        size_t start = i * step + shift;
        add_sample(l, source->text.items + start, source->text.count - start);
    }
}

static qn_status take_rows(loader *l, data_source *source, qn_error *err) {
    qn_rows_keep(&source->rows, source->share);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < source->rows.count; i++) {
        qn_row *row = &source->rows.items[i];
        if (row->text.length) rc = encode(l, qn_span_of(&row->text), source->name, row->line, &row->ids, err);
        if (!rc) add_sample(l, row->ids.items, row->ids.count);
        qn_ids_free(&row->ids);
    }
    return rc;
}

static qn_status take_samples(loader *l, data_source *sources, size_t count, qn_error *err) {
    size_t dealt = deal_shares(sources, count, l->request->samples);
    if (!(l->starts = qn_calloc(dealt + 1, sizeof *l->starts))) return qn_fail_memory(err);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < count; i++) {
        if (!sources[i].share)
            rc = qn_warn(l->monitor, err, "%s: not used, as there are more files than samples; raise --samples",
                         sources[i].name);
        else if (sources[i].text.count)
            take_windows(l, &sources[i]);
        else
            rc = take_rows(l, &sources[i], err);
    }
    if (!rc && l->ids.failed) rc = qn_fail_memory(err);
    return rc || l->count ? rc : fail_empty(sources[0].name, err);
}

static qn_status warn_if_few(const loader *l, qn_error *err) {
    const qn_sample_request *request = l->request;
    if (!request->file_count || request->use != QN_FOR_CALIBRATION || l->ids.count >= FEW_TOKENS) return QUERN_OK;
    return qn_warn(l->monitor, err, "the data gave only %zu tokens, and calibration on fewer than %d is unreliable; %s",
                   l->ids.count, FEW_TOKENS,
                   l->count < request->samples ? "give more data" : "raise --samples or --seq-len");
}

qn_status qn_samples_load(qn_samples *out, const qn_sample_request *request, qn_monitor *monitor, qn_error *err) {
    if (!request->samples || !request->seq_len)
        return qn_fail(err, QUERN_EUSAGE, "--samples and --seq-len must be at least 1");
    size_t count = qn_max(request->file_count, 1);
    data_source *sources = qn_calloc(count, sizeof *sources);
    if (!sources) return qn_fail_memory(err);
    loader l = {.request = request, .monitor = monitor};
    qn_status rc = request->file_count ? QUERN_OK : read_built_in(&l, sources, err);
    for (size_t i = 0; !rc && i < request->file_count; i++) rc = read_file(&l, &sources[i], request->files[i], err);
    if (!rc) rc = take_samples(&l, sources, count, err);
    if (!rc) rc = warn_if_few(&l, err);
    for (size_t i = 0; i < count; i++) {
        qn_rows_free(&sources[i].rows);
        qn_ids_free(&sources[i].text);
    }
    free(sources);
    qn_tokenizer_close(l.tokenizer);
    qn_samples samples = {.count = l.count, .starts = l.starts, .ids = l.ids.items};
    if (rc)
        qn_samples_free(&samples);
    else
        *out = samples;
    return rc;
}

void qn_samples_free(qn_samples *samples) {
    free(samples->starts);
    free(samples->ids);
    *samples = (qn_samples){0};
}
