#include "data/pictures/sources.h"

#include <ctype.h>
#include <nettle/base64.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/folder.h"

#define FILE_SCHEME "file://"
#define DATA_SCHEME "data:"

enum { MOST_FILE_MIB = 256, LONGEST_SHOWN = 300 };

/* The bytes of a picture's file, and what messages call it. */
typedef struct {
    char place[LONGEST_SHOWN + 64];
    qn_span bytes;
    char *owned;
} encoded;

static bool has_scheme(const char *text, const char *scheme) { return !strncasecmp(text, scheme, strlen(scheme)); }

qn_status qn_picture_source_check(const qn_json *source, size_t number, qn_error *err) {
    const char *text = qn_json_string(source);
    size_t letters = 0;
    while (text && isalnum((unsigned char)text[letters])) letters++;
    if (!letters || !qn_starts_with(text + letters, "://") || has_scheme(text, FILE_SCHEME)) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "picture %zu is a URL (%.*s), and quern fetches none; download the pictures and give their paths, "
                   "or leave them out with --no-pictures",
                   number, (int)qn_min(strcspn(text, "?"), LONGEST_SHOWN), text);
}

static qn_status take_base64(encoded *e, qn_span digits, qn_error *err) {
    struct base64_decode_ctx context;
    base64_decode_init(&context);
    if (!(e->owned = qn_calloc(BASE64_DECODE_LENGTH(digits.length), 1))) return qn_fail_memory(err);
    e->bytes.data = e->owned;
    if (base64_decode_update(&context, &e->bytes.length, (uint8_t *)e->owned, digits.length, digits.data))
        return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: it is not valid base64; encode the file again", e->place);
}

static qn_status take_data_uri(encoded *e, qn_span uri, qn_error *err) {
    static const char mark[] = ";base64";
    size_t comma = strcspn(uri.data, ",");
    if (uri.data[comma] && comma >= strlen(mark) && has_scheme(uri.data + comma - strlen(mark), mark))
        return take_base64(e, qn_slice(uri, comma + 1, uri.length), err);
    return qn_fail(err, QUERN_EINPUT, "%s: the data URI is not in base64; start it with data:image/png;base64,",
                   e->place);
}

/* Base64 may spell a path too, so it must start as that of a JPEG, PNG, GIF or WebP does, or be too long for one. */
static bool is_base64(qn_span text) {
    static const char *const starts[] = {"/9j/", "iVBORw0KGg", "R0lGOD", "UklGR"};
    for (size_t i = 0; i < QN_COUNT(starts); i++)
        if (qn_starts_with(text.data, starts[i]) && !strchr(text.data, '.')) return true;
    return text.length >= PATH_MAX;
}

/* Leaves `path` at the place where something has this name. */
static bool locate(qn_path *path, const char *name, const char *data_file) {
    const char *slash = *name == '/' ? NULL : strrchr(data_file, '/');
    qn_error ignored;
    if (slash && !qn_path_format(path, &ignored, "%.*s/%s", (int)(slash - data_file), data_file, name) &&
        !access(path->text, F_OK))
        return true;
    return !qn_path_format(path, &ignored, "%s", name) && !access(path->text, F_OK);
}

/* `name` is shorter than PATH_MAX. */
static void unescape(qn_path *out, const char *name) {
    char *to = out->text;
    for (; *name; name++) {
        bool escape = *name == '%' && isxdigit((unsigned char)name[1]) && isxdigit((unsigned char)name[2]);
        long code = escape ? strtol((const char[]){name[1], name[2], '\0'}, NULL, 16) : 0;
        *to++ = (char)(code ? code : *name);
        name += code ? 2 : 0;
    }
    *to = '\0';
}

/* Some write "file://" before a path as it is, and others escape the path as the standard asks. */
static bool locate_uri(qn_path *path, const char *uri, const char *data_file) {
    const char *name = uri + strlen(FILE_SCHEME);
    if (has_scheme(name, "localhost/")) name += strlen("localhost");
    qn_path plain;
    unescape(&plain, name);
    return locate(path, name, data_file) || locate(path, plain.text, data_file);
}

static qn_status read_file(encoded *e, const char *path, qn_error *err) {
    bool found;
    qn_status rc = qn_find_file(&found, path, err);
    if (rc) return rc;
    if (!found) return qn_fail(err, QUERN_EINPUT, "%s: not a regular file; check the path", e->place);
    qn_file file = {0};
    rc = qn_file_open(&file, path, err);
    if (!rc && file.size > (size_t)MOST_FILE_MIB << 20)
        rc = qn_fail(err, QUERN_EINPUT, "the file is larger than the limit of %d MiB; scale the picture down",
                     MOST_FILE_MIB);
    if (!rc && !(e->owned = qn_calloc(file.size, 1))) rc = qn_fail_memory(err);
    if (!rc) rc = qn_file_read(&file, 0, e->owned, file.size, err);
    e->bytes = (qn_span){e->owned, file.size};
    qn_file_close(&file);
    return rc ? qn_fail(err, rc, "%s: %s", e->place, err->message) : rc;
}

static qn_status take_path(encoded *e, qn_span name, size_t number, const char *data_file, qn_error *err) {
    snprintf(e->place, sizeof e->place, "picture %zu (%.*s)", number, LONGEST_SHOWN, name.data);
    qn_path path;
    bool is_uri = has_scheme(name.data, FILE_SCHEME);
    if (strlen(name.data) == name.length && (is_uri ? locate_uri : locate)(&path, name.data, data_file))
        return read_file(e, path.text, err);
    return qn_fail(err, QUERN_EINPUT,
                   "%s: no such file; a relative path starts in the data file's folder, or in the working directory",
                   e->place);
}

static qn_status take_text(encoded *e, qn_span text, size_t number, const char *data_file, qn_error *err) {
    if (has_scheme(text.data, DATA_SCHEME)) return take_data_uri(e, text, err);
    return is_base64(text) ? take_base64(e, text, err) : take_path(e, text, number, data_file, err);
}

qn_status qn_picture_source_load(qn_picture *out, const qn_json *source, size_t number, const char *data_file,
                                 const qn_processor *processor, qn_error *err) {
    encoded e = {.bytes = qn_json_bytes(source)};
    snprintf(e.place, sizeof e.place, "picture %zu", number);
    qn_status rc = e.bytes.data ? QUERN_OK : take_text(&e, qn_json_span(source), number, data_file, err);
    if (!rc) rc = qn_picture_decode(out, e.bytes.data, e.bytes.length, e.place, err);
    free(e.owned);
    if (rc == QUERN_EINPUT || rc == QUERN_EUNSUPPORTED)
        return qn_fail(err, rc, "%s (--no-pictures leaves all pictures out)", err->message);
    return rc ? rc : qn_processor_fit(processor, out, e.place, err);
}
