#include "data/tokenizer/scanner.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static void drop(qn_span *rest, size_t length) { *rest = qn_slice(*rest, length, rest->length); }

static bool is_blank(char byte) { return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; }

static void drop_blanks(qn_span *rest) {
    size_t length = 0;
    while (length < rest->length && is_blank(rest->data[length])) length++;
    drop(rest, length);
}

static bool take(qn_span *rest, char mark) {
    bool there = rest->length && *rest->data == mark;
    drop(rest, there);
    return there;
}

bool qn_scan_mark(qn_span *rest, char mark) {
    drop_blanks(rest);
    return take(rest, mark);
}

bool qn_scan_number(qn_span *rest, size_t largest, size_t *out) {
    drop_blanks(rest);
    size_t length = 0;
    for (*out = 0; length < rest->length && isdigit((unsigned char)rest->data[length]) && *out <= largest; length++)
        *out = 10 * *out + (size_t)(rest->data[length] - '0');
    drop(rest, length);
    return length && *out <= largest;
}

/* Takes "uXXXX". Returns its value, or -1. */
static int32_t take_unit(qn_span *rest) {
    char digits[5] = {0};
    if (!take(rest, 'u') || rest->length < 4) return -1;
    memcpy(digits, rest->data, 4);
    drop(rest, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

/* Takes what follows a backslash. Returns the character, or -1. */
static int32_t take_escape(qn_span *rest) {
    static const char LETTERS[] = "\"\\/bfnrt", MEANINGS[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; LETTERS[i]; i++)
        if (take(rest, LETTERS[i])) return (unsigned char)MEANINGS[i];
    int32_t high = take_unit(rest);
    if (high < 0xD800 || high > 0xDFFF) return high;
    int32_t low = high < 0xDC00 && take(rest, '\\') ? take_unit(rest) : -1;
    return low < 0xDC00 || low > 0xDFFF ? -1 : 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}

bool qn_scan_string(qn_span *rest, qn_text *out) {
    if (!qn_scan_mark(rest, '"')) return false;
    for (;;) {
        size_t length = 0;
        while (length < rest->length && rest->data[length] != '"' && rest->data[length] != '\\') length++;
        qn_text_append(out, rest->data, length);
        drop(rest, length);
        if (take(rest, '"')) return true;
        int32_t code = take(rest, '\\') ? take_escape(rest) : -1;
        if (code < 0) return false;
        char bytes[QN_UTF8_LONGEST];
        qn_text_append(out, bytes, qn_utf8_put(bytes, code));
    }
}

/* The length of the text up to the first comma, colon or closing bracket that is in no string or bracket. */
static size_t item_length(qn_span text) {
    size_t depth = 0;
    for (size_t at = 0; at < text.length; at++) {
        char byte = text.data[at];
        if (byte == '"') {
            while (++at < text.length && text.data[at] != '"') at += text.data[at] == '\\';
        } else if (byte == '[' || byte == '{') {
            depth++;
        } else if (byte == ']' || byte == '}' || byte == ',' || byte == ':') {
            if (!depth) return at;
            depth -= byte == ']' || byte == '}';
        }
    }
    return text.length;
}

qn_span qn_scan_member(qn_span object, const char *key, qn_text *name) {
    qn_span found = {0};
    for (bool more = object.data && qn_scan_mark(&object, '{'); more && !found.data; more = take(&object, ',')) {
        name->length = 0;
        if (!qn_scan_string(&object, name) || name->failed || !qn_scan_mark(&object, ':')) break;
        size_t length = item_length(object);
        if (length < object.length && name->length == strlen(key) && !memcmp(name->data, key, name->length))
            found = qn_slice(object, 0, length);
        drop(&object, length);
    }
    return found;
}

size_t qn_scan_count(qn_span value) {
    if (!value.data || !(qn_scan_mark(&value, '{') || take(&value, '['))) return 0;
    for (size_t count = 1;; count++) {
        do drop(&value, item_length(value));
        while (take(&value, ':'));
        if (!take(&value, ',')) return count;
    }
}
