#include "data/rows/losses.h"

#include "data/rows/messages.h"

enum { MOST_SEARCHES = 256, LONGEST_PIECE = 48 };

typedef struct {
    qn_span text;
    size_t searches;
} search;

/* Not what a template may trim, escape, or take for a tag. */
static bool is_plain(char c) { return (unsigned char)c >= ' ' && !strchr("\"'\\<>&[]{}:,", c); }

static bool is_letter(char c) { return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }

/* The last words stand for a string, since templates drop the thoughts at its start on purpose. */
static qn_span last_words(qn_span string) {
    size_t end = string.length;
    while (end && !is_letter(string.data[end - 1]) && !(string.data[end - 1] & 0x80)) end--;
    size_t start = end;
    while (start && end - start < LONGEST_PIECE && is_plain(string.data[start - 1])) start--;
    while (start < end && string.data[start] == ' ') start++;
    return qn_slice(string, start, end);
}

static bool lacks(search *s, qn_json *value) {
    qn_span string = qn_json_span(value);
    if (string.data) {
        qn_span piece = last_words(string);
        return s->searches++ < MOST_SEARCHES && !memmem(s->text.data, s->text.length, piece.data, piece.length);
    }
    for (size_t i = 0; i < qn_json_length(value); i++)
        if (lacks(s, qn_json_at(value, i))) return true;
    if (!qn_is_object(value)) return false;
    struct json_object_iter member;
    json_object_object_foreachC(value, member) {
        if (!qn_column_is_label(member.key) && lacks(s, member.val)) return true;
    }
    return false;
}

qn_loss qn_find_loss(const qn_row *row, qn_span text) {
    search s = {.text = text};
    for (size_t i = 0; i < qn_json_length(row->messages); i++) {
        struct json_object_iter field;
        json_object_object_foreachC(qn_json_at(row->messages, i), field) {
            bool says = !strcmp(field.key, "content") || qn_stands_for_content(field.key);
            if (says && !qn_column_is_label(field.key) && lacks(&s, field.val)) return (qn_loss){field.key, i + 1};
        }
    }
    return (qn_loss){lacks(&s, row->tools) ? "tools" : lacks(&s, row->documents) ? "documents" : NULL, 0};
}
