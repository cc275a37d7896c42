#include "data/containers/format.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/literal.h"
#include "data/containers/records.h"
#include "data/parquet/parquet.h"

#define EXPORT "write its rows with Dataset.to_parquet or Dataset.to_json"
#define LIST_PICTURES "give rows such as {\"image\": \"PATH\", \"question\": \"...\"}"

enum { HEAD = 1 << 20, TAR_MARK_AT = 257 };

static const struct {
    const char *mark, *name, *remedy;
} REFUSED[] = {
    {"ARROW1", "Arrow", EXPORT},
    {"\xFF\xFF\xFF\xFF", "Arrow", EXPORT},
    {"\x1F\x8B", "compressed twice", "unpack it once"},
    {"\x28\xB5\x2F\xFD", "compressed twice", "unpack it once"},
    {"\xFD\x37zXZ", "xz", "pipe `xz -dc FILE` into --data -"},
    {"BZh91AY", "bzip2", "pipe `bzip2 -dc FILE` into --data -"},
    {"PK\x03\x04", "a zip archive or an office document", "unpack it, or save it as CSV or plain text"},
    {"\xD0\xCF\x11\xE0", "an office document", "save it as CSV or plain text"},
    {"%PDF-", "PDF", "save it as plain text"},
    {"\x89PNG", "a picture on its own", LIST_PICTURES},
    {"\xFF\xD8\xFF", "a picture on its own", LIST_PICTURES},
    {"{\\rtf", "RTF", "save it as plain text"},
};

static const char LFS_MARK[] = "version https://git-lfs.github.com/spec/";

static qn_status refuse(const qn_input *input, const char *format, const char *remedy, qn_error *err) {
    return qn_fail(err, QUERN_EUNSUPPORTED, "%s: this is %s, which quern does not read; %s", input->name, format,
                   remedy);
}

/* Text may start with the mark too, but has no control character after it. */
static bool is_parquet(const qn_input *input) {
    if (!qn_parquet_has_mark(input->data, input->length)) return false;
    return qn_format_by_name(input->name) == QN_FORMAT_PARQUET || input->data[4] == '\x15' ||
           memchr(input->data, 0, input->length);
}

qn_status qn_format_of_bytes(qn_data_format *format, const qn_input *input, qn_error *err) {
    *format = is_parquet(input) ? QN_FORMAT_PARQUET : QN_FORMAT_UNKNOWN;
    if (*format) return QUERN_OK;
    if (qn_starts_with(input->data, LFS_MARK))
        return qn_fail(err, QUERN_EINPUT,
                       "%s: this is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository",
                       input->name);
    for (size_t i = 0; i < QN_COUNT(REFUSED); i++)
        if (qn_starts_with(input->data, REFUSED[i].mark)) return refuse(input, REFUSED[i].name, REFUSED[i].remedy, err);
    if (input->length > TAR_MARK_AT && !input->data[TAR_MARK_AT - 1] &&
        qn_starts_with(input->data + TAR_MARK_AT, "ustar"))
        return refuse(input, "a tar archive", "unpack it, and give the folder", err);
    if (qn_format_by_name(input->name) != QN_FORMAT_PARQUET) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: this is not Parquet, despite its name; fetch it again, or rename it",
                   input->name);
}

/* A text may have a stray NUL, but not many. */
static bool is_binary(qn_span head) {
    size_t count = 0;
    for (size_t i = 0; i < head.length; i++) count += !head.data[i];
    return count > 2 && count >= head.length / 16;
}

static const char *skip_blanks(const char *at) { return at + strspn(at, " \t\n"); }

static bool opens_object(const char *at) { return *at == '{' && *skip_blanks(at + 1) == '"'; }

/* Prose may start with "[1]", "[Chorus]" or a quotation in brackets, so the first line must be the start of data. */
static bool opens_array(const char *start) {
    if (*start != '[') return false;
    const char *at = start + strspn(start, "[ \t\n");
    if (opens_object(at)) return true;
    if (*at != '"' && (!isdigit((unsigned char)*at) || at[strspn(at, "0123456789")] != ',')) return false;
    size_t length = strcspn(start, "\n");
    if (length >= HEAD) return true;
    qn_json *value = NULL;
    qn_literal_fault fault = {0};
    qn_status rc = qn_literal_parse_copy(&value, start, length, QN_SPELLING_JSON, &fault);
    qn_json_free(value);
    return rc != QUERN_EINPUT || fault.at_end;
}

/* Catches rows under a title or a comment, and rows that are not quite JSON. */
static bool is_mostly_objects(const char *at) {
    size_t lines = 0, objects = 0;
    while (*(at = skip_blanks(at))) {
        size_t length = strcspn(at, "\n");
        lines++;
        objects += *at == '{' && (opens_object(at) || at[1] == '\'');
        at += length;
    }
    return objects && 2 * objects >= lines;
}

/* Prose may start with a heading such as "Question", and a .txt file with any, but hardly with one above a list. */
static bool starts_with_column(qn_reader *reader, qn_column_choice choice, bool named_text) {
    const char *start = skip_blanks(qn_reader_data(reader));
    qn_span line = {start, strcspn(start, "\n")};
    const char *below = skip_blanks(start + line.length);
    bool telling = !named_text || below[*below == '"'] == '[';
    if (line.length > 1 && *start == '"' && start[line.length - 1] == '"') line = qn_slice(line, 1, line.length - 1);
    qn_column_kind kind = qn_column_named(line)->kind;
    return qn_column_is_chosen(choice, line) || (telling && kind >= QN_COLUMN_IDS && kind <= QN_COLUMN_MESSAGES);
}

/* Prose has commas too, so without a table's name it takes a telling header and rows that fit it. */
static bool is_table(qn_reader *reader, const qn_table_layout *t, qn_column_choice choice, bool named_text) {
    if (t->declared) return true;
    if (!t->fitting) return false;
    if (t->width == 1) return starts_with_column(reader, choice, named_text);
    if (t->known && t->terse && !t->above && !t->dialect.spaced) return true;
    return !t->unfitting && (t->known ? t->named : t->terse && t->fitting > 1 && !named_text);
}

static qn_status table_or_text(qn_data_format *format, qn_reader *reader, qn_column_choice choice, bool named_text,
                               qn_error *err) {
    qn_table_layout t = qn_table_find_layout(reader, choice);
    *format = is_table(reader, &t, choice, named_text) ? QN_FORMAT_TABLE : QN_FORMAT_TEXT;
    bool alike = t.width == 1 ? starts_with_column(reader, choice, false)
                              : t.named && t.fitting > 1 && !t.unfitting && (t.terse || t.dialect.separator == '\t');
    if (reader->status || *format == QN_FORMAT_TABLE || !alike) return reader->status;
    return qn_warn(reader->input->monitor, err,
                   "%s: it looks like a table, but is read as plain text; for rows, name columns with --column",
                   reader->input->name);
}

qn_status qn_format_of_text(qn_data_format *format, qn_reader *reader, qn_column_choice choice, qn_error *err) {
    qn_reader_reach(reader, HEAD);
    if (reader->status) return reader->status;
    if (is_binary((qn_span){qn_reader_data(reader), qn_reader_length(reader)}))
        return refuse(reader->input, "binary data", "give text, JSON, CSV or Parquet", err);
    qn_data_format named = qn_format_by_name(reader->input->name);
    const char *start = skip_blanks(qn_reader_data(reader));
    if (named == QN_FORMAT_JSON || opens_object(start) || opens_array(start) ||
        (named != QN_FORMAT_TABLE && is_mostly_objects(start)))
        *format = QN_FORMAT_JSON;
    else if (named == QN_FORMAT_TABLE)
        *format = QN_FORMAT_TABLE;
    else
        return table_or_text(format, reader, choice, named == QN_FORMAT_TEXT, err);
    return reader->status;
}
