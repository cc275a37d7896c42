#include "base/alloc.h"
#include "data/containers/sink.h"
#include "data/parquet/parquet.h"

enum { REPORT_EVERY = 64 };

/* If the names don't settle which columns hold the sample, their values must. If they do, other text is still read, to
 * warn that it is not used. Gives the name of a column of sound, video or pictures that is not read, or NULL. */
static const char *choose_columns(qn_parquet *parquet, const qn_sink *sink) {
    qn_column_choice choice = sink->columns;
    bool present[QN_COLUMN_KINDS] = {0}, has_text = false;
    size_t count = qn_parquet_columns(parquet), chosen = 0;
    for (size_t i = 0; i < count; i++) {
        qn_span name = qn_name(qn_parquet_column_name(parquet, i));
        present[qn_column_named(name)->kind] = true;
        chosen += qn_column_is_chosen(choice, name);
        has_text |= qn_parquet_column_kind(parquet, i) == QN_PARQUET_TEXT;
    }
    bool settled = choice.count ? chosen >= choice.count : qn_columns_make_shape(present);
    bool may_warn = !choice.count && !present[QN_COLUMN_IDS];
    const char *media = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *name = qn_parquet_column_name(parquet, i);
        qn_column_kind named = qn_column_named(qn_name(name))->kind;
        qn_parquet_kind kind = qn_parquet_column_kind(parquet, i);
        bool possible = kind == QN_PARQUET_BINARY ? !has_text : kind != QN_PARQUET_OTHER;
        bool rival = may_warn && (kind == QN_PARQUET_TEXT || kind == QN_PARQUET_LIST) && !qn_column_is_label(name);
        bool usable = named == QN_COLUMN_PICTURES ? sink->takes_pictures : named != QN_COLUMN_MEDIA;
        bool wanted = qn_column_is_chosen(choice, qn_name(name)) || (named ? usable : settled ? rival : possible);
        if (named && !wanted) media = name;
        qn_parquet_choose(parquet, i, wanted);
    }
    return media;
}

/* Pictures under an unknown name would be missed without a word. Without any annotated text, bytes may be text. */
static qn_status warn_of_bytes(const qn_parquet *parquet, const qn_input *input, qn_column_choice choice,
                               qn_error *err) {
    const char *found = NULL;
    bool has_text = false;
    for (size_t i = 0; i < qn_parquet_columns(parquet); i++)
        has_text |= qn_parquet_column_kind(parquet, i) == QN_PARQUET_TEXT;
    for (size_t i = 0; !found && i < qn_parquet_columns(parquet); i++) {
        const char *name = qn_parquet_column_name(parquet, i);
        if (qn_parquet_column_has_bytes(parquet, i) &&
            (has_text || qn_parquet_column_kind(parquet, i) != QN_PARQUET_BINARY) &&
            !qn_column_named(qn_name(name))->kind && !qn_column_is_label(name) &&
            !qn_column_is_chosen(choice, qn_name(name)))
            found = name;
    }
    if (!found) return QUERN_OK;
    return qn_warn(input->monitor, err,
                   "the column \"%.100s\" holds bytes; if they are pictures to use, name it \"images\"", found);
}

static qn_status take_rows(qn_parquet *parquet, const qn_input *input, size_t size, const qn_sink *sink,
                           qn_error *err) {
    size_t count = qn_parquet_rows(parquet);
    qn_status rc = QUERN_OK;
    for (size_t number = 1; !rc && number <= count; number++) {
        qn_json *row = NULL;
        rc = qn_parquet_next(parquet, &row, err);
        if (!rc) rc = sink->take(sink->context, row, (qn_place){input->name, 0, number}, err);
        qn_json_free(row);
        if (!rc && (number % REPORT_EVERY == 0 || number == count))
            rc = qn_progress(input->monitor, "reading data", QUERN_UNIT_BYTES,
                             (double)number / (double)count * (double)size, (double)size, err);
    }
    return rc;
}

qn_status qn_read_parquet_rows(qn_input *input, const qn_sink *sink, qn_error *err) {
    qn_file file = {0};
    qn_parquet *parquet = NULL;
    qn_status rc = qn_input_as_file(input, &file, err);
    if (!rc && !(rc = qn_parquet_open(&parquet, &file, qn_max(input->size, input->bytes_read), err))) {
        const char *media = choose_columns(parquet, sink);
        if (media)
            rc = qn_warn(input->monitor, err, "left out the column \"%.100s\", since %s", media, sink->why_left_out);
        if (!rc && sink->takes_pictures) rc = warn_of_bytes(parquet, input, sink->columns, err);
        if (!rc) rc = take_rows(parquet, input, file.size, sink, err);
    }
    qn_parquet_close(parquet);
    qn_file_close(&file);
    return rc;
}
