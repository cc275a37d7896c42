#include "data/format.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define EXPORT "write its rows as JSON Lines with a \"text\" field, as Dataset.to_json does"
#define RECODE "convert it with `iconv -f utf-16 -t utf-8`"

/* The marks are as the reader gives them, with no CR. */
static const struct {
    const char *mark, *name, *remedy;
} CONTAINERS[] = {
    {"PAR1\x15", "Parquet", EXPORT},
    {"ARROW1", "Arrow", EXPORT},
    {"\xFF\xFF\xFF\xFF", "Arrow", EXPORT},
    {"\x1F\x8B", "gzip", "unpack it, or give --data <(gzip -dc FILE)"},
    {"\x28\xB5\x2F\xFD", "zstd", "unpack it, or give --data <(zstd -dc FILE)"},
    {"\xFD\x37zXZ", "xz", "unpack it, or give --data <(xz -dc FILE)"},
    {"BZh91AY", "bzip2", "unpack it, or give --data <(bzip2 -dc FILE)"},
    {"PK\x03\x04", "a zip archive or an office document", "unpack it, or save its text as plain UTF-8"},
    {"%PDF-", "PDF", "save its text as plain UTF-8"},
    {"{\\rtf", "RTF", "save its text as plain UTF-8"},
    {"\xFF\xFE", "UTF-16", RECODE},
    {"\xFE\xFF", "UTF-16", RECODE},
};

static const char LFS_MARK[] = "version https://git-lfs.github.com/spec/";

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot + 1, extension);
}

static const char *skip_blanks(const char *at) { return at + strspn(at, " \t\n"); }

/* UTF-16 without a BOM can be valid UTF-8, but no text is one quarter NUL. */
static bool is_full_of_nul(qn_span head) {
    size_t count = 0;
    for (size_t i = 0; i < head.length; i++) count += !head.data[i];
    return count > 1 && count >= head.length / 4;
}

/* A first line of column names, none with a space in it and one of them a name that holds samples. */
static bool has_table_header(const char *at) {
    static const char *const names[] = {"text", "input_ids", "messages"};
    bool known = false;
    for (size_t columns = 1;; columns++, at++) {
        at += *at == '"';
        size_t length = strcspn(at, "\",;\t \n");
        for (size_t i = 0; i < QN_COUNT(names); i++)
            known |= length == strlen(names[i]) && !strncasecmp(at, names[i], length);
        at += length + (at[length] == '"');
        if (!*at || !strchr(",;\t", *at)) return *at == '\n' && known && columns > 1;
    }
}

static bool opens_object(const char *at) { return *at == '{' && *skip_blanks(at + 1) == '"'; }

/* Prose may start with "[1]" or "[Chorus]", so the first element must look like data. */
static bool opens_array(const char *at) {
    if (*at != '[') return false;
    at += strspn(at, "[ \t\n");
    return *at == '"' || opens_object(at) || (isdigit((unsigned char)*at) && at[strspn(at, "0123456789")] == ',');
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

static qn_status refuse(const char *path, const char *format, const char *remedy, qn_error *err) {
    return qn_fail(err, QUERN_EUNSUPPORTED, "%s: this is %s, which quern does not read; %s", path, format, remedy);
}

qn_status qn_detect_format(bool *is_rows, const char *path, qn_span head, qn_error *err) {
    if (qn_starts_with(head.data, LFS_MARK))
        return qn_fail(err, QUERN_EINPUT,
                       "%s: this is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository",
                       path);
    for (size_t i = 0; i < QN_COUNT(CONTAINERS); i++)
        if (qn_starts_with(head.data, CONTAINERS[i].mark))
            return refuse(path, CONTAINERS[i].name, CONTAINERS[i].remedy, err);
    if (has_extension(path, "parquet")) return refuse(path, "Parquet", EXPORT, err);
    if (is_full_of_nul(head)) return refuse(path, "UTF-16 or binary data", "if it is text, " RECODE, err);
    const char *start = skip_blanks(head.data);
    if (has_extension(path, "csv") || has_extension(path, "tsv") || has_table_header(start))
        return refuse(path, "a CSV or TSV table", EXPORT, err);
    bool named_json = has_extension(path, "jsonl") || has_extension(path, "ndjson") || has_extension(path, "json");
    if (named_json ? *start == '[' : opens_array(start))
        return refuse(path, "a JSON array", "write one object on each line, as `jq -c '.[]'` does", err);
    *is_rows = named_json || opens_object(start) || is_mostly_objects(start);
    return QUERN_OK;
}
