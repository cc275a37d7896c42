#include "data/rows/columns.h"

#include <string.h>
#include <strings.h>

static const qn_column COLUMNS[] = {
    {"text", QN_COLUMN_TEXT},
    {"input_ids", QN_COLUMN_IDS},
    {"token_ids", QN_COLUMN_IDS},
    {"attention_mask", QN_COLUMN_MASK},
    {"messages", QN_COLUMN_MESSAGES},
    {"conversations", QN_COLUMN_MESSAGES},
    {"conversation", QN_COLUMN_MESSAGES},
    {"instruction", QN_COLUMN_QUESTION},
    {"prompt", QN_COLUMN_QUESTION},
    {"question", QN_COLUMN_QUESTION},
    {"query", QN_COLUMN_QUESTION},
    {"problem", QN_COLUMN_QUESTION},
    {"inputs", QN_COLUMN_QUESTION},
    {"human", QN_COLUMN_QUESTION},
    {"user", QN_COLUMN_QUESTION},
    {"input", QN_COLUMN_INPUT},
    {"context", QN_COLUMN_INPUT},
    {"output", QN_COLUMN_ANSWER},
    {"completion", QN_COLUMN_ANSWER},
    {"response", QN_COLUMN_ANSWER},
    {"solution", QN_COLUMN_ANSWER},
    {"answer", QN_COLUMN_ANSWER},
    {"assistant", QN_COLUMN_ANSWER},
    {"reply", QN_COLUMN_ANSWER},
    {"chosen", QN_COLUMN_ANSWER},
    {"outputs", QN_COLUMN_ANSWER},
    {"targets", QN_COLUMN_ANSWER},
    {"target", QN_COLUMN_ANSWER},
    {"content", QN_COLUMN_CONTENT},
    {"system", QN_COLUMN_SYSTEM},
    {"system_prompt", QN_COLUMN_SYSTEM},
    {"system_message", QN_COLUMN_SYSTEM},
    {"history", QN_COLUMN_HISTORY},
    {"tools", QN_COLUMN_TOOLS},
    {"documents", QN_COLUMN_DOCUMENTS},
    {"chat_template_kwargs", QN_COLUMN_VARIABLES},
    {"role", QN_COLUMN_ROLE},
    {"image", QN_COLUMN_PICTURES},
    {"images", QN_COLUMN_PICTURES},
    {"image_path", QN_COLUMN_PICTURES},
    {"image_paths", QN_COLUMN_PICTURES},
    {"audio", QN_COLUMN_MEDIA},
    {"audios", QN_COLUMN_MEDIA},
    {"video", QN_COLUMN_MEDIA},
    {"videos", QN_COLUMN_MEDIA},
};

static const char *const LABELS[] = {"",      "id",        "idx",      "index", "uuid",   "hash",     "key",
                                     "url",   "path",      "filename", "file",  "source", "split",    "license",
                                     "label", "tags",      "category", "type",  "topic",  "lang",     "language",
                                     "date",  "time",      "created",  "title", "author", "metadata", "timestamp",
                                     "meta",  "signature", "rejected"};

qn_span qn_name(const char *name) { return (qn_span){name, strlen(name)}; }

/* The next character that counts, in lower case, or zero. */
static int32_t next_letter(qn_span name, size_t *at) {
    enum { NO_BREAK_SPACE = 0xA0, ZERO_WIDTH_SPACE = 0x200B, BOM = 0xFEFF };
    while (*at < name.length) {
        int32_t c = name.data[*at] & 0x80 ? qn_utf8_next(name, at) : name.data[(*at)++];
        if (c > ' ' && c != '_' && c != '-' && c != NO_BREAK_SPACE && c != ZERO_WIDTH_SPACE && c != BOM)
            return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
    }
    return 0;
}

static bool same_letters(qn_span first, qn_span second) {
    for (size_t a = 0, b = 0;;) {
        int32_t letter = next_letter(first, &a);
        if (letter != next_letter(second, &b)) return false;
        if (!letter) return true;
    }
}

bool qn_same_name(qn_span name, const char *other) { return same_letters(name, qn_name(other)); }

const qn_column *qn_column_named(qn_span name) {
    static const qn_column other = {"", QN_COLUMN_OTHER};
    int32_t first = next_letter(name, &(size_t){0});
    for (const qn_column *c = COLUMNS; c < COLUMNS + QN_COUNT(COLUMNS); c++)
        if (*c->name == first && qn_same_name(name, c->name)) return c;
    return &other;
}

bool qn_column_is_chosen(qn_column_choice choice, qn_span name) {
    for (size_t i = 0; i < choice.count; i++) {
        const char *path = choice.names[i];
        size_t first = strcspn(path, ".");
        if (qn_same_name(name, path) || (first && same_letters(name, (qn_span){path, first}))) return true;
    }
    return false;
}

bool qn_column_is_label(const char *name) {
    qn_span whole = qn_name(name);
    for (size_t i = 0; i < QN_COUNT(LABELS); i++)
        if (qn_same_name(whole, LABELS[i])) return true;
    const char *tail = name + (whole.length > 3 ? whole.length - 3 : 0);
    return !strcasecmp(tail, "_id") || !strcasecmp(tail, " id") || !strcasecmp(tail, "_at") ||
           !strncasecmp(name, "Unnamed: ", 9) || qn_starts_with(name, "__index");
}

bool qn_columns_make_shape(const bool present[QN_COLUMN_KINDS]) {
    return present[QN_COLUMN_IDS] || present[QN_COLUMN_TEXT] || present[QN_COLUMN_MESSAGES] ||
           (present[QN_COLUMN_ANSWER] && (present[QN_COLUMN_QUESTION] || present[QN_COLUMN_INPUT]));
}
