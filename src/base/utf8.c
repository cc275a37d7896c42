#include "base/utf8.h"

#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"

int32_t qn_utf8_next(qn_span text, size_t *at) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    int32_t code = bytes[(*at)++];
    if (code < 0x80) return code;
    code &= code < 0xE0 ? 0x1F : code < 0xF0 ? 0x0F : 0x07;
    size_t end = qn_min(text.length, *at + QN_UTF8_LONGEST - 1);
    while (*at < end && qn_utf8_continues(text.data[*at])) code = code << 6 | (bytes[(*at)++] & 0x3F);
    return code;
}

int32_t qn_utf8_previous(qn_span text, size_t *at) {
    while (--*at && qn_utf8_continues(text.data[*at])) continue;
    size_t start = *at;
    return qn_utf8_next(text, &start);
}

/* It copies, since the sanitizers do not see what utf8proc writes. */
size_t qn_utf8_put(char out[QN_UTF8_LONGEST], int32_t code) {
    utf8proc_uint8_t bytes[QN_UTF8_LONGEST];
    size_t length = (size_t)utf8proc_encode_char(code, bytes);
    memcpy(out, bytes, length);
    return length;
}

int32_t qn_utf8_only(qn_span text) {
    size_t end = 0;
    int32_t code = text.length ? qn_utf8_next(text, &end) : -1;
    return end == text.length ? code : -1;
}

/* Sets `length` to that of the longest start of a character, or to one. True if that is all of the character. */
static inline bool measure(const char *start, size_t left, size_t *length) {
    const unsigned char *at = (const unsigned char *)start;
    size_t wanted = *at < 0x80 ? 1 : *at < 0xC2 || *at > 0xF4 ? 0 : *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : 4, n = 1;
    /* The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF. */
    int low = *at == 0xE0 ? 0xA0 : *at == 0xF0 ? 0x90 : 0x80, high = *at == 0xED ? 0x9F : *at == 0xF4 ? 0x8F : 0xBF;
    for (; n < qn_min(wanted, left) && at[n] >= low && at[n] <= high; n++) {
        low = 0x80;
        high = 0xBF;
    }
    *length = n;
    return n == wanted;
}

void qn_utf8_append_mended(qn_text *out, qn_span bytes) {
    for (size_t at = 0, length; at < bytes.length; at += length)
        if (measure(bytes.data + at, bytes.length - at, &length))
            qn_text_append(out, bytes.data + at, length);
        else
            qn_text_append(out, QN_REPLACEMENT, strlen(QN_REPLACEMENT));
}

size_t qn_utf8_first_length(qn_span bytes) {
    size_t length;
    return bytes.length && measure(bytes.data, bytes.length, &length) ? length : 0;
}

size_t qn_ascii_length(qn_span bytes) {
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= bytes.length; at += sizeof word) {
        memcpy(&word, bytes.data + at, sizeof word);
        uint64_t high_bits = word & 0x8080808080808080;
        if (high_bits) return at + (size_t)__builtin_ctzll(high_bits) / 8;
    }
    while (at < bytes.length && !(bytes.data[at] & 0x80)) at++;
    return at;
}

size_t qn_utf8_valid_length(qn_span bytes) {
    size_t at = 0;
    for (size_t length; at < bytes.length; at += length)
        if (!(bytes.data[at] & 0x80))
            length = qn_ascii_length(qn_slice(bytes, at, bytes.length));
        else if (!measure(bytes.data + at, bytes.length - at, &length))
            break;
    return at;
}
