#include "data/template/strings.h"

void qn_str_write_code(qn_run *run, int32_t code) {
    char bytes[QN_UTF8_LONGEST];
    qn_run_write(run, bytes, qn_utf8_put(bytes, code));
}

bool qn_code_is_space(int32_t code) {
    if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
    return code == 0x85 || code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) || code == 0x2028 ||
           code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}

size_t qn_str_count(qn_run *run, qn_value string) {
    qn_spend_bytes(run, string.length);
    size_t count = 0;
    for (size_t i = 0; i < string.length; i++) count += !qn_utf8_continues(string.text[i]);
    return count;
}

size_t qn_str_offset(qn_run *run, qn_value string, int64_t index) {
    size_t start = index < 0 ? string.length : 0, at = start;
    for (; index > 0 && at < string.length; index--) qn_str_next(string, &at);
    for (; index < 0 && at; index++) qn_str_previous(string, &at);
    qn_spend(run, (qn_max(at, start) - qn_min(at, start)) / 4);
    return at;
}

bool qn_str_has_at(qn_run *run, qn_value string, qn_value part, size_t at) {
    if (at > string.length || string.length - at < part.length) return false;
    qn_spend_bytes(run, part.length);
    return !memcmp(string.text + at, part.text, part.length);
}

size_t qn_str_find(qn_run *run, qn_value string, qn_value part, size_t from) {
    const char *found = memmem(string.text + from, string.length - from, part.text, part.length);
    size_t end = found ? (size_t)(found - string.text) + part.length : string.length;
    qn_spend(run, 1 + (end - from) / 8);
    return found ? end - part.length : SIZE_MAX;
}

size_t qn_str_find_last(qn_run *run, qn_value string, qn_value part) {
    if (!part.length) return string.length;
    for (size_t end = string.length; end;) {
        const char *found = memrchr(string.text, part.text[0], end);
        size_t at = found ? (size_t)(found - string.text) : 0;
        qn_spend_bytes(run, end - at);
        if (found && qn_str_has_at(run, string, part, at)) return at;
        end = at;
    }
    return SIZE_MAX;
}

/* Takes one character from a side of a string that is not empty. */
static qn_value take(qn_value *rest, qn_sides side, int32_t *code) {
    qn_value whole = *rest;
    size_t at = side == QN_LEFT ? 0 : whole.length;
    *code = side == QN_LEFT ? qn_str_next(whole, &at) : qn_str_previous(whole, &at);
    qn_value before = qn_substr(whole, 0, at), after = qn_substr(whole, at, whole.length);
    *rest = side == QN_LEFT ? after : before;
    return side == QN_LEFT ? before : after;
}

/* What is left after those characters at one side that are among `characters`, or else those that are not. */
static qn_value skip(qn_run *run, qn_value string, qn_value characters, qn_sides side, bool among) {
    for (qn_value rest = string; rest.length; string = rest) {
        int32_t code;
        qn_value one = take(&rest, side, &code);
        qn_spend(run, 1);
        if (among !=
            (qn_is_given(characters) ? qn_str_find(run, characters, one, 0) != SIZE_MAX : qn_code_is_space(code)))
            break;
    }
    return string;
}

qn_value qn_str_strip(qn_run *run, qn_value string, qn_value characters, qn_sides sides) {
    if (qn_is_given(characters)) qn_value_string(run, characters);
    if (sides & QN_LEFT) string = skip(run, string, characters, QN_LEFT, true);
    return sides & QN_RIGHT ? skip(run, string, characters, QN_RIGHT, true) : string;
}

static qn_value split_words(qn_run *run, qn_value rest, int64_t most, qn_sides from) {
    qn_value words = qn_value_empty(QN_LIST);
    while ((rest = skip(run, rest, qn_none(), from, true)).length) {
        qn_value whole = rest;
        rest = words.length == (size_t)most ? qn_cstr("") : skip(run, rest, qn_none(), from, false);
        size_t start = from == QN_LEFT ? 0 : rest.length;
        qn_value_push(run, &words, qn_substr(whole, start, start + whole.length - rest.length));
    }
    return words;
}

static qn_value split_at(qn_run *run, qn_value rest, qn_value separator, int64_t most, qn_sides from) {
    if (!qn_value_string(run, separator).length) qn_run_fail(run, "the chat template splits at an empty separator");
    qn_value parts = qn_value_empty(QN_LIST);
    while (parts.length != (size_t)most) {
        size_t at = from == QN_LEFT ? qn_str_find(run, rest, separator, 0) : qn_str_find_last(run, rest, separator);
        if (at == SIZE_MAX) break;
        qn_value before = qn_substr(rest, 0, at), after = qn_substr(rest, at + separator.length, rest.length);
        qn_value_push(run, &parts, from == QN_LEFT ? before : after);
        rest = from == QN_LEFT ? after : before;
    }
    qn_value_push(run, &parts, rest);
    return parts;
}

qn_value qn_str_split(qn_run *run, qn_value string, qn_value separator, int64_t most, qn_sides from) {
    qn_value parts =
        qn_is_given(separator) ? split_at(run, string, separator, most, from) : split_words(run, string, most, from);
    if (from == QN_LEFT) return parts;
    qn_value forwards = qn_value_empty(QN_LIST);
    for (size_t i = parts.length; i--;) qn_value_push(run, &forwards, parts.items[i]);
    return forwards;
}

static bool ends_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

qn_value qn_str_lines(qn_run *run, qn_value string, bool keep_ends) {
    qn_spend(run, string.length / 4);
    qn_value lines = qn_value_empty(QN_LIST);
    size_t start = 0;
    for (size_t at = 0; at < string.length;) {
        size_t end = at;
        int32_t code = qn_str_next(string, &at);
        if (!ends_line(code)) continue;
        if (code == '\r' && at < string.length && string.text[at] == '\n') at++;
        qn_value_push(run, &lines, qn_substr(string, start, keep_ends ? at : end));
        start = at;
    }
    if (start < string.length) qn_value_push(run, &lines, qn_substr(string, start, string.length));
    return lines;
}

qn_value qn_str_replace(qn_run *run, qn_value string, qn_value old, qn_value new, int64_t most) {
    size_t start = run->out->length, copied = 0;
    for (size_t from = 0, at, done = 0; done != (size_t)most; done++) {
        if ((at = qn_str_find(run, string, old, from)) == SIZE_MAX) break;
        qn_run_write(run, string.text + copied, at - copied);
        qn_run_write(run, new.text, new.length);
        from = copied = at + old.length;
        if (from == string.length) break;
        if (!old.length) qn_str_next(string, &from);
    }
    if (!copied && run->out->length == start) return qn_substr(string, 0, string.length);
    qn_run_write(run, string.text + copied, string.length - copied);
    return qn_value_capture(run, start);
}

qn_value qn_str_pad(qn_run *run, qn_value string, int64_t width, qn_value fill, qn_sides sides) {
    if (qn_str_count(run, qn_value_string(run, fill)) != 1) qn_value_unfit(run, fill, "one character");
    int64_t count = (int64_t)qn_str_count(run, string), spare = width > count ? width - count : 0;
    int64_t left = sides == QN_BOTH ? spare / 2 + (spare & width & 1) : sides == QN_LEFT ? spare : 0;
    size_t start = run->out->length;
    qn_run_repeat(run, fill.text, fill.length, left);
    qn_run_write(run, string.text, string.length);
    qn_run_repeat(run, fill.text, fill.length, spare - left);
    return qn_value_capture(run, start);
}

qn_value qn_str_escape(qn_run *run, qn_value string) {
    static const char *const entities[][2] = {
        {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
    if (string.markup) return string;
    for (size_t i = 0; i < QN_COUNT(entities); i++)
        string = qn_str_replace(run, string, qn_cstr(entities[i][0]), qn_cstr(entities[i][1]), -1);
    string.markup = true;
    return string;
}
