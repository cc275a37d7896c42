#include "data/rows/values.h"

#include <limits.h>
#include <math.h>

#include "base/literal.h"

#define BLANKS " \t\r\n"

bool qn_is_missing(const qn_json *value) {
    qn_span text = qn_json_span(value);
    if (text.data) return strspn(text.data, BLANKS) == text.length;
    return !value || (json_object_is_type(value, json_type_double) && isnan(json_object_get_double(value)));
}

bool qn_is_spelled_out(const qn_json *value) {
    const char *text = qn_json_string(value);
    if (text) text += strspn(text, BLANKS);
    return text && (*text == '[' || *text == '{');
}

bool qn_lists_objects(const qn_json *value) {
    const char *text = qn_json_string(value);
    if (!text) return qn_is_object(qn_json_at(value, 0));
    text += strspn(text, BLANKS);
    return *text == '[' && text[1 + strspn(text + 1, BLANKS)] == '{';
}

static _Thread_local size_t failures;

size_t qn_unspell_failures(void) { return failures; }

qn_status qn_unspell(qn_json **out, qn_json *value, const char *name, qn_error *err) {
    if (!qn_is_spelled_out(value)) {
        *out = json_object_get(value);
        return QUERN_OK;
    }
    qn_span text = qn_json_span(value);
    qn_literal_fault fault;
    qn_status rc = qn_literal_parse_copy(out, text.data, text.length, QN_SPELLING_PYTHON, &fault);
    failures += rc == QUERN_ENOMEM;
    if (rc != QUERN_EINPUT) return rc ? qn_fail_memory(err) : rc;
    return qn_fail(err, rc, "\"%.100s\" is neither JSON nor a Python literal (%s); write it with json.dumps", name,
                   fault.cause);
}

size_t qn_drop_nulls(qn_json *value, const char *kept, bool deep) {
    size_t dropped = 0;
    for (size_t i = 0; deep && i < qn_json_length(value); i++)
        dropped += qn_drop_nulls(qn_json_at(value, i), NULL, deep);
    if (!qn_is_object(value)) return dropped;
    struct lh_table *members = json_object_get_object(value);
    for (struct lh_entry *member = lh_table_head(members), *next; member; member = next) {
        next = lh_entry_next(member);
        if (!lh_entry_v(member) && (!kept || strcmp(lh_entry_k(member), kept) != 0))
            dropped += !lh_table_delete_entry(members, member);
        else if (deep)
            dropped += qn_drop_nulls(lh_entry_v(member), NULL, deep);
    }
    return dropped;
}

qn_json *qn_json_join(qn_span first, const char *between, qn_span second) {
    qn_text text = {0};
    qn_text_append(&text, first.data, first.length);
    qn_text_append(&text, between, strlen(between));
    qn_text_append(&text, second.data, second.length);
    qn_json *joined =
        text.failed || text.length > INT_MAX ? NULL : json_object_new_string_len(text.data, (int)text.length);
    qn_text_free(&text);
    return joined;
}
