#include "base/extension.h"

#include <string.h>
#include <strings.h>

static const struct {
    const char *extension;
    qn_data_format format;
} EXTENSIONS[] = {{"txt", QN_FORMAT_TEXT},      {"text", QN_FORMAT_TEXT},       {"md", QN_FORMAT_TEXT},
                  {"markdown", QN_FORMAT_TEXT}, {"org", QN_FORMAT_TEXT},        {"rst", QN_FORMAT_TEXT},
                  {"raw", QN_FORMAT_TEXT},      {"json", QN_FORMAT_JSON},       {"jsonl", QN_FORMAT_JSON},
                  {"ndjson", QN_FORMAT_JSON},   {"csv", QN_FORMAT_TABLE},       {"tsv", QN_FORMAT_TABLE},
                  {"tab", QN_FORMAT_TABLE},     {"parquet", QN_FORMAT_PARQUET}, {"pq", QN_FORMAT_PARQUET}};

static bool is_spelled(qn_span extension, const char *name) {
    return strlen(name) == extension.length && !strncasecmp(extension.data, name, extension.length);
}

/* Cuts the last extension off `name`. */
static qn_span split_extension(qn_span *name) {
    qn_span whole = *name;
    const char *dot = memrchr(whole.data, '.', whole.length);
    if (!dot) return qn_slice(whole, whole.length, whole.length);
    name->length = (size_t)(dot - whole.data);
    return qn_slice(whole, name->length + 1, whole.length);
}

qn_span qn_data_extension(const char *path) {
    static const char *const compressions[] = {"gz", "gzip", "zst", "zstd"};
    const char *slash = strrchr(path, '/');
    const char *start = slash ? slash + 1 : path;
    qn_span name = {start, strlen(start)}, extension = split_extension(&name);
    for (size_t i = 0; i < QN_COUNT(compressions); i++)
        if (is_spelled(extension, compressions[i])) return split_extension(&name);
    return extension;
}

qn_data_format qn_format_by_extension(qn_span extension) {
    for (size_t i = 0; i < QN_COUNT(EXTENSIONS); i++)
        if (is_spelled(extension, EXTENSIONS[i].extension)) return EXTENSIONS[i].format;
    return QN_FORMAT_UNKNOWN;
}

qn_data_format qn_format_by_name(const char *path) { return qn_format_by_extension(qn_data_extension(path)); }
