#include "job/report/card_text.h"

#include <string.h>

/* Takes the first line off `text`, with its ending. */
static qn_span take_line(qn_span *text) {
    const char *newline = memchr(text->data, '\n', text->length);
    qn_span line = {text->data, newline ? (size_t)(newline - text->data) + 1 : text->length};
    *text = qn_slice(*text, line.length, text->length);
    return line;
}

static qn_span between(const char *start, const char *end) { return (qn_span){start, (size_t)(end - start)}; }

static bool starts_with(qn_span line, const char *prefix) {
    return line.length >= strlen(prefix) && !memcmp(line.data, prefix, strlen(prefix));
}

/* Whether the line is this, but for blanks at its end. */
static bool reads(qn_span line, const char *words) {
    while (line.length && strchr(" \t\r\n", line.data[line.length - 1])) line.length--;
    return line.length == strlen(words) && starts_with(line, words);
}

static qn_span without_blank_lines(qn_span text) {
    for (qn_span rest = text; rest.length && reads(take_line(&rest), "");) text = rest;
    return text;
}

qn_card_text qn_card_text_of(qn_span text) {
    static const char mark[] = "\xEF\xBB\xBF";
    if (starts_with(text, mark)) text = qn_slice(text, strlen(mark), text.length);
    qn_span rest = text = without_blank_lines(text), none = {text.data, 0};
    bool opened = reads(take_line(&rest), "---");
    for (const char *first = rest.data; opened && rest.length;) {
        qn_span line = take_line(&rest);
        if (reads(line, "---")) return (qn_card_text){between(text.data, rest.data), between(first, line.data), rest};
    }
    return (qn_card_text){none, none, text};
}

static bool sets(qn_span line, const char *key) {
    size_t quote = starts_with(line, "\"") || starts_with(line, "'"), at = 2 * quote + strlen(key);
    if (at >= line.length || !starts_with(qn_slice(line, quote, line.length), key)) return false;
    while (at + 1 < line.length && line.data[at] == ' ') at++;
    return line.data[at] == ':';
}

void qn_front_matter_with_base(qn_text *out, qn_span entries, const char *base) {
    qn_text_printf(out, "---\n");
    for (bool dropping = false; entries.length;) {
        qn_span line = take_line(&entries);
        bool continues = strchr(" \t\r\n#]", *line.data) || starts_with(line, "- ") || reads(line, "-");
        if (!continues) dropping = sets(line, "base_model") || sets(line, "base_model_relation");
        if (!dropping || *line.data == '#') qn_text_append(out, line.data, line.length);
    }
    qn_text_printf(out, "base_model: %s\nbase_model_relation: quantized\n---\n", base);
}

static void keep(qn_text *out, qn_span text) {
    if (!out->length) text = without_blank_lines(text);
    qn_text_append(out, text.data, text.length);
}

/* Marks in a block of code are the author's, and so is the text after a mark that lacks its fellow. */
void qn_card_body_without_section(qn_text *out, qn_span body) {
    const char *kept = body.data, *begin = NULL;
    for (bool in_code = false; body.length;) {
        qn_span line = take_line(&body);
        in_code ^= starts_with(line, "```") || starts_with(line, "~~~");
        if (!in_code && reads(line, QN_CARD_BEGIN)) begin = line.data;
        if (in_code || !begin || !reads(line, QN_CARD_END)) continue;
        keep(out, between(kept, begin));
        kept = body.data;
        begin = NULL;
    }
    keep(out, between(kept, body.data));
}
