#include "data/bytes/charset.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/utf8.h"

/* How some bytes fare as UTF-8. */
typedef struct {
    size_t sound, stray; /* characters beyond ASCII, and bytes that belong to none */
    size_t first_stray;
    size_t length; /* without a character that the next chunk may complete */
} census;

static census take_census(qn_span bytes, bool last) {
    census c = {0};
    while (c.length < bytes.length) {
        qn_span rest = qn_slice(bytes, c.length, bytes.length);
        if (!(*rest.data & 0x80)) {
            c.length += qn_ascii_length(rest);
            continue;
        }
        if (rest.length < QN_UTF8_LONGEST && !last) break;
        size_t length = qn_utf8_first_length(rest);
        if (!length && !c.stray++) c.first_stray = c.length;
        c.sound += length > 0;
        c.length += qn_max(length, 1);
    }
    return c;
}

/* Whether whole lines of UTF-8 come before the first NUL, as they hardly do in UTF-16. */
static bool starts_narrow(qn_span head) {
    size_t length = 0;
    while (length < head.length &&
           ((unsigned char)head.data[length] >= ' ' || isspace((unsigned char)head.data[length])))
        length++;
    const char *end = memrchr(head.data, '\n', length);
    return end && length > 5 && !take_census(qn_slice(head, 0, (size_t)(end - head.data)), true).stray;
}

/* Where three letters of UTF-16 stand, or else the length. PowerShell's >> appends that to any file. */
static size_t find_wide(qn_span bytes) {
    const char *end = bytes.data + bytes.length;
    for (const char *at = bytes.data; (at = memchr(at, 0, (size_t)(end - at))) && end - at > 4; at++)
        if (at > bytes.data && isprint((unsigned char)at[-1]) && isprint((unsigned char)at[1]) && !at[2] &&
            isprint((unsigned char)at[3]) && !at[4])
            return (size_t)(at - 1 - bytes.data);
    return bytes.length;
}

/* Without a BOM, UTF-16 shows in its ASCII characters, whose other byte is zero. In scripts without spaces there may be
 * none but the line ends. */
static const char *guess_utf16(qn_span head) {
    static const char *const names[] = {"UTF-16LE", "UTF-16BE"};
    size_t ascii[2] = {0}, line_ends[2] = {0};
    if (!memchr(head.data, 0, head.length) || starts_narrow(head)) return NULL;
    for (size_t at = 0; at < head.length / 2 * 2; at++) {
        if (head.data[at ^ 1]) continue;
        ascii[at & 1] += head.data[at] && !(head.data[at] & 0x80);
        line_ends[at & 1] += head.data[at] == '\n';
    }
    for (size_t order = 0; order < 2; order++) {
        if (ascii[order] > 1 && ascii[order] > 4 * ascii[!order] && ascii[order] > head.length / 32)
            return names[order];
        if (line_ends[order] > 16 * line_ends[!order] && take_census(head, false).stray) return names[order];
    }
    return NULL;
}

static const char *wide_name(qn_span head) {
    static const struct {
        const char *name, *bom;
        size_t length;
    } marked[] = {{"UTF-32LE", "\xFF\xFE\0\0", 4},
                  {"UTF-32BE", "\0\0\xFE\xFF", 4},
                  {"UTF-16LE", "\xFF\xFE", 2},
                  {"UTF-16BE", "\xFE\xFF", 2}};
    for (size_t i = 0; i < QN_COUNT(marked); i++)
        if (head.length >= marked[i].length && !memcmp(head.data, marked[i].bom, marked[i].length))
            return marked[i].name;
    return guess_utf16(head);
}

static qn_status open_converter(qn_charset *charset, qn_charset_kind kind, const char *name, qn_error *err) {
    iconv_t converter = iconv_open("UTF-8", name);
    if ((intptr_t)converter == -1 && errno == ENOMEM) return qn_fail_memory(err);
    if ((intptr_t)converter == -1) /* glibc does not always tell the two apart */
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "this system's iconv cannot read %s, or memory ran out; save the file as UTF-8", name);
    *charset = (qn_charset){kind, name, converter};
    return QUERN_OK;
}

qn_status qn_charset_open(qn_charset *charset, qn_span head, qn_error *err) {
    const char *name = wide_name(head);
    return name ? open_converter(charset, QN_CHARSET_WIDE, name, err) : QUERN_OK;
}

static qn_status convert(qn_charset *charset, qn_span bytes, bool last, qn_text *out, size_t *used, qn_error *err) {
    size_t left = bytes.length, room = 3 * left;
    if (!qn_reserve(&out->data, &out->capacity, out->length + room + 1, 1)) return qn_fail_memory(err);
    char *from = (char *)bytes.data, *to = out->data + out->length;
    bool sound = iconv(charset->converter, &from, &left, &to, &room) != SIZE_MAX || (errno == EINVAL && !last);
    *to = '\0';
    out->length = (size_t)(to - out->data);
    *used = bytes.length - left;
    if (sound) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "not valid %s%s (byte 0x%02X); save the file as UTF-8",
                   charset->kind == QN_CHARSET_WINDOWS ? "UTF-8 or " : "", charset->name, (unsigned char)*from);
}

/* Western text seldom forms a UTF-8 character by chance, and is mostly ASCII, unlike that of other code pages. */
static bool looks_western(census c) { return c.stray > 16 * c.sound && (c.stray < 32 || c.stray < c.length / 4); }

qn_status qn_charset_decode(qn_charset *charset, qn_span bytes, bool last, qn_text *out, size_t *used, qn_error *err) {
    if (charset->kind == QN_CHARSET_WIDE) return convert(charset, bytes, last, out, used, err);
    size_t wide = find_wide(bytes);
    if (wide < bytes.length) {
        qn_charset_decode(charset, qn_slice(bytes, 0, wide), true, out, used, err); /* to count its lines */
        return qn_fail(err, QUERN_EINPUT, "UTF-16 starts here, as after PowerShell's >>; save all as UTF-8");
    }
    census c = take_census(bytes, last);
    if (charset->kind == QN_CHARSET_ASCII && looks_western(c) && !qn_starts_with(bytes.data, "\xEF\xBB\xBF")) {
        qn_status rc = open_converter(charset, QN_CHARSET_WINDOWS, "Windows-1252", err);
        if (rc) return rc;
    }
    if (charset->kind == QN_CHARSET_WINDOWS) {
        if (c.sound <= c.stray + 2) return convert(charset, bytes, last, out, used, err);
        return qn_fail(err, QUERN_EINPUT, "Windows-1252 comes before this line and UTF-8 after it; save all as UTF-8");
    }
    if (c.sound) charset->kind = QN_CHARSET_UTF8;
    qn_text_append(out, bytes.data, *used = c.stray ? c.first_stray : c.length);
    if (out->failed) return qn_fail_memory(err);
    if (!c.stray) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "not valid UTF-8 (byte 0x%02X), and the file is not Windows-1252 either; mend the line, or convert "
                   "the file with `iconv -f ENCODING -t utf-8`",
                   (unsigned char)bytes.data[c.first_stray]);
}

void qn_charset_close(qn_charset *charset) {
    if (charset->name) iconv_close(charset->converter);
    *charset = (qn_charset){0};
}
