/* Names and messages without the folders and hosts of the user's machine. */
#include <string.h>

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/dataset.h"
#include "job/report/parts.h"

static size_t without_last_slashes(const char *path) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') length--;
    return length;
}

static qn_span last_part(const char *path, size_t length) {
    const char *slash = memrchr(path, '/', length), *start = slash ? slash + 1 : path;
    return (qn_span){start, length - (size_t)(start - path)};
}

char *qn_public_name(const char *path) {
    if (!strcmp(path, "-")) return qn_strdup("standard input");
    qn_path whole;
    qn_span name = last_part(path, without_last_slashes(path));
    if (strspn(name.data, ".") == name.length && realpath(path, whole.text))
        name = last_part(whole.text, strlen(whole.text));
    char *copy = qn_starts_with(path, QN_DATASET_PREFIX) ? qn_strdup(path) : qn_strndup(name.data, name.length);
    if (copy) qn_make_printable(copy);
    return copy;
}

/* In the hub's cache the last part is only a commit, as in models--org--name/snapshots/COMMIT. */
char *qn_public_model_name(const char *folder) {
    static const char repo[] = "/models--", snapshots[] = "/snapshots/";
    const char *start = strstr(folder, repo), *end = start ? strchr(start + 1, '/') : NULL;
    if (!end || !qn_starts_with(end, snapshots)) return qn_public_name(folder);
    start += strlen(repo);
    char *name = qn_strndup(start, (size_t)(end - start)), *dashes = name ? strstr(name, "--") : NULL;
    if (dashes) {
        *dashes = '/';
        memmove(dashes + 1, dashes + 2, strlen(dashes + 2) + 1);
    }
    if (name) qn_make_printable(name);
    return name;
}

/* The longest of the run's own paths that a text starts with. Only these can be told from words if they hold blanks. */
typedef struct {
    const char *text;
    const char *path;
    size_t length;
} match;

static void try_path(match *m, const char *path) {
    if (!path || !strchr(path, '/') || qn_starts_with(path, QN_DATASET_PREFIX)) return;
    qn_path printed; /* as a message has it */
    qn_error ignored;
    size_t length = without_last_slashes(path);
    if (length <= m->length || qn_path_format(&printed, &ignored, "%.*s", (int)length, path)) return;
    qn_make_printable(printed.text);
    if (qn_starts_with(m->text, printed.text) && strchr("/:;, )\"'", m->text[length]))
        *m = (match){m->text, path, length};
}

static match own_path_at(const qn_report *r, const char *text) {
    const quern_options *o = r->options;
    match m = {.text = text};
    try_path(&m, qn_source_folder(r->model->source));
    try_path(&m, o->recipe);
    try_path(&m, o->output);
    for (size_t i = 0; i < o->data_count; i++) try_path(&m, o->data[i]);
    for (size_t i = 0; i < o->eval_data_count; i++) try_path(&m, o->eval_data[i]);
    return m;
}

/* Folders' names may hold blanks, so a path that is not the run's own may be as long as its clause. */
static size_t clause_length(const char *text) {
    size_t length = 0;
    while (text[length] && !(strchr(":;,", text[length]) && text[length + 1] == ' ')) length++;
    return length;
}

/* Appends the last part of the path that `text` may start with, and returns that path's length. */
static size_t shorten_path(qn_text *out, const qn_report *r, const char *text) {
    match m = own_path_at(r, text);
    if (m.path && m.path == qn_source_folder(r->model->source)) {
        qn_text_printf(out, "%s", r->source);
        return m.length;
    }
    if (!m.path && (*text != '/' || text[1] == ' ')) return 0;
    size_t length = m.path ? m.length : clause_length(text);
    while (length > 1 && text[length - 1] == '/') length--;
    qn_span name = last_part(text, length);
    qn_text_append(out, name.data, name.length);
    return name.length ? length : 0;
}

char *qn_public_message(const qn_report *r, const char *message) {
    const char *stale = strstr(message, QN_STALE_CACHE); /* what follows names the hub's or a proxy's host */
    const char *end = stale ? stale + strlen(QN_STALE_CACHE) : message + strlen(message);
    qn_text out = {0};
    qn_text_append(&out, "", 0);
    for (const char *at = message; at < end;) {
        bool starts_word = at == message || strchr(" (\"'", at[-1]);
        size_t length = starts_word ? shorten_path(&out, r, at) : 0;
        if (!length) qn_text_append(&out, at, length = 1);
        at += length;
    }
    if (out.failed) qn_text_free(&out);
    return out.data;
}
