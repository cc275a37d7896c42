#include "data/rows/holdings.h"

#include <stdio.h>
#include <strings.h>

#include "data/rows/messages.h"

enum { ITEMS_SEEN = 16, LONGEST_LIST = 400, LONGEST_PATH = 160 };

bool qn_holds_messages(qn_json *value) {
    qn_json *list = NULL;
    qn_error ignored;
    bool holds = !qn_unspell(&list, value, "", &ignored) && qn_is_message(qn_json_at(list, 0));
    qn_json_free(list);
    return holds;
}

/* In a table, numbers, dates and truth values are strings too. */
static bool is_text(const char *text) {
    return text[strspn(text, "0123456789+-.,:/%eTZ []\t\n")] && strcasecmp(text, "true") != 0 &&
           strcasecmp(text, "false") != 0;
}

qn_holding qn_holding_of(qn_json *value) {
    if (qn_holds_messages(value)) return QN_HOLDS_MESSAGES;
    if (qn_json_string(value)) return is_text(qn_json_string(value)) ? QN_HOLDS_TEXT : QN_HOLDS_NOTHING;
    for (size_t i = 0; i < qn_json_length(value) && i < ITEMS_SEEN; i++)
        if (qn_holding_of(qn_json_at(value, i))) return QN_HOLDS_NESTED;
    if (!qn_is_object(value)) return QN_HOLDS_NOTHING;
    struct json_object_iter member;
    json_object_object_foreachC(value, member) {
        if (qn_holding_of_column(member.key, member.val)) return QN_HOLDS_NESTED;
    }
    return QN_HOLDS_NOTHING;
}

qn_holding qn_holding_of_column(const char *name, qn_json *value) {
    qn_column_kind kind = qn_column_named(qn_name(name))->kind;
    if (kind == QN_COLUMN_HISTORY) return qn_holding_of(value) ? QN_HOLDS_NESTED : QN_HOLDS_NOTHING; /* never all */
    bool may = kind ? qn_holds_sample(kind) || kind == QN_COLUMN_SYSTEM || kind == QN_COLUMN_DOCUMENTS
                    : !qn_column_is_label(name);
    return may ? qn_holding_of(value) : QN_HOLDS_NOTHING;
}

static void list(qn_text *out, const char *name, const char *remark) {
    if (out->length < LONGEST_LIST) qn_text_printf(out, "%s\"%.150s\"%s", out->length ? ", " : "", name, remark);
}

static void list_paths(qn_text *out, const char *start, const char *name, qn_json *value) {
    char path[LONGEST_PATH];
    snprintf(path, sizeof path, "%s%s%s", start, *start ? "." : "", name);
    if (qn_is_object(value)) {
        struct json_object_iter member;
        json_object_object_foreachC(value, member) {
            if (qn_holding_of_column(member.key, member.val)) list_paths(out, path, member.key, member.val);
        }
    } else if (qn_holding_of(value) != QN_HOLDS_NESTED) {
        list(out, path, "");
    } else if (qn_json_length(value) == 1) {
        list_paths(out, path, "0", qn_json_at(value, 0));
    } else {
        list(out, path, " once its items are messages with \"role\" and \"content\"");
    }
}

void qn_list_candidates(qn_text *out, qn_json *row) { list_paths(out, "", "", row); }

static bool is_used(const qn_fields *f, qn_column_kind kind, const qn_json *value, const qn_json *messages) {
    bool asks = f->shape == QN_COLUMN_QUESTION;
    if (value == (asks ? f->of[QN_COLUMN_QUESTION] : f->sample).value) return true;
    if (asks && value == f->of[QN_COLUMN_ANSWER].value) return true;
    if (value != f->of[kind].value) return false;
    if (kind == QN_COLUMN_SYSTEM || kind == QN_COLUMN_DOCUMENTS) return messages != NULL;
    return asks && kind != QN_COLUMN_CONTENT;
}

/* Many sets repeat the first message as "prompt". */
static bool is_said(const qn_json *messages, qn_json *value) {
    for (size_t i = 0; i < qn_json_length(messages); i++)
        if (json_object_equal(qn_json_get(qn_json_at(messages, i), "content"), value)) return true;
    return false;
}

/* Under an unknown name, a single word of ASCII is a tag. */
static bool is_tag(const char *text) {
    while (text && *text > ' ' && *text <= '~') text++;
    return text && !*text;
}

void qn_list_unused(qn_text *out, qn_json *row, const qn_fields *f, const qn_json *messages) {
    if (!qn_is_object(row) || f->shape == QN_COLUMN_IDS) return;
    struct json_object_iter member;
    json_object_object_foreachC(row, member) {
        qn_column_kind kind = qn_column_named(qn_name(member.key))->kind;
        if (qn_is_missing(member.val) || is_used(f, kind, member.val, messages)) continue;
        if (!kind && is_tag(qn_json_string(member.val))) continue;
        bool rival = qn_holds_sample(kind) && f->of[kind].value != member.val; /* a synonym, even with a number */
        rival |= kind == QN_COLUMN_PICTURES && f->of[kind].value != member.val && qn_json_length(member.val);
        if ((rival || qn_holding_of_column(member.key, member.val)) && !is_said(messages, member.val))
            list(out, member.key, "");
    }
}
