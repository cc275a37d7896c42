#include "data/rows/fields.h"

#include <strings.h>

#include "base/alloc.h"
#include "data/rows/messages.h"

#define NAME_IT "name the sample's with --column NAME, or a question's and its answer's with two"

static qn_status refuse(qn_json *row, const char *cause, const char *remedy, qn_error *err) {
    qn_text names = {0};
    struct json_object_iter field;
    json_object_object_foreachC(row, field) qn_text_printf(&names, "%s\"%.100s\"", names.length ? ", " : "", field.key);
    qn_error_set(err, QUERN_EINPUT, "%s (its columns: %.600s); %s", cause, names.data ? names.data : "none", remedy);
    qn_text_free(&names);
    return QUERN_EINPUT;
}

bool qn_holds_messages(qn_json *value) {
    qn_json *list = NULL;
    qn_error ignored;
    bool holds = !qn_unspell(&list, value, "", &ignored) && qn_is_message(qn_json_at(list, 0));
    qn_json_free(list);
    return holds;
}

static qn_field field_of(const char *name, qn_json *value) {
    return (qn_field){name, qn_is_missing(value) ? NULL : value};
}

static bool asks(qn_column_kind kind) { return kind >= QN_COLUMN_QUESTION && kind <= QN_COLUMN_ANSWER; }

/* Of several synonyms, the preferred one that has a value. */
static qn_status sort_by_name(qn_fields *f, qn_json *row, qn_error *err) {
    const qn_column *best[QN_COLUMN_KINDS] = {0};
    struct json_object_iter member;
    json_object_object_foreachC(row, member) {
        const qn_column *column = qn_column_named(qn_name(member.key));
        qn_field field = field_of(member.key, member.val), *slot = &f->of[column->kind];
        if (!column->kind || (slot->name && !field.value)) continue;
        if (slot->value && column == best[column->kind])
            return refuse(row, "the names of two columns differ only in case or blanks", "rename one", err);
        bool wins = !slot->value || column < best[column->kind];
        if (slot->value && qn_holds_sample(column->kind)) {
            f->used = wins ? field.name : slot->name;
            f->unused = wins ? slot->name : field.name;
        }
        if (!wins) continue;
        *slot = field;
        best[column->kind] = column;
    }
    return QUERN_OK;
}

static void take_sample(qn_fields *f, qn_column_kind shape, qn_field field) {
    f->shape = field.value ? shape : QN_COLUMN_OTHER;
    f->sample = field;
    f->used = f->unused = NULL;
}

static void take_exchange(qn_fields *f) {
    qn_field *question = &f->of[QN_COLUMN_QUESTION], *input = &f->of[QN_COLUMN_INPUT];
    if (!question->value && input->name) {
        *question = *input;
        *input = (qn_field){0};
    }
    f->shape = question->value || f->of[QN_COLUMN_ANSWER].value ? QN_COLUMN_QUESTION : QN_COLUMN_OTHER;
}

static bool find_by_name(qn_fields *f) {
    bool present[QN_COLUMN_KINDS];
    for (size_t kind = 0; kind < QN_COLUMN_KINDS; kind++) present[kind] = f->of[kind].name;
    if (!qn_columns_make_shape(present)) return false;
    const qn_field *question = &f->of[QN_COLUMN_QUESTION], *messages = &f->of[QN_COLUMN_MESSAGES];
    for (qn_column_kind kind = QN_COLUMN_IDS; kind <= QN_COLUMN_MESSAGES; kind++) {
        if (!f->of[kind].value) continue;
        take_sample(f, kind, f->of[kind]);
        if (kind != QN_COLUMN_TEXT) return true;
        f->used = f->sample.name;
        f->unused = messages->value                                    ? messages->name
                    : question->value && f->of[QN_COLUMN_ANSWER].value ? question->name
                                                                       : NULL;
        return true;
    }
    if (present[QN_COLUMN_ANSWER] && (question->name || present[QN_COLUMN_INPUT])) take_exchange(f);
    return true;
}

static bool holds_numbers(const qn_json *value) {
    const char *text = qn_json_string(value);
    if (!text) return json_object_is_type(qn_json_at(value, 0), json_type_int);
    return *text == '[' && strpbrk(text, "0123456789") && !text[strspn(text, "[], \n0123456789")];
}

/* The shape of a value whose name may say nothing. */
static void take_by_value(qn_fields *f, qn_field field, bool may_be_ids) {
    qn_column_kind kind = qn_column_named(qn_name(field.name))->kind;
    if (kind < QN_COLUMN_IDS || kind > QN_COLUMN_MESSAGES)
        kind = qn_holds_messages(field.value)             ? QN_COLUMN_MESSAGES
               : may_be_ids && holds_numbers(field.value) ? QN_COLUMN_IDS
                                                          : QN_COLUMN_TEXT;
    take_sample(f, kind, field);
}

static qn_field find_named(qn_json *row, const char *name) {
    if (qn_json_has(row, name)) return field_of(name, qn_json_get(row, name));
    struct json_object_iter member;
    json_object_object_foreachC(row, member) {
        if (qn_same_name(qn_name(member.key), name)) return field_of(member.key, member.val);
    }
    return (qn_field){0};
}

static qn_status find_chosen(qn_fields *f, qn_json *row, qn_field_memory *memory, qn_error *err) {
    qn_column_choice choice = memory->choice;
    qn_field first = find_named(row, choice.names[0]), last = find_named(row, choice.names[choice.count - 1]);
    memory->choice_missed = !first.name && !last.name && memory->choice_is_optional && !memory->choice_held;
    if (memory->choice_missed) return QUERN_OK;
    if (!first.name || !last.name) {
        qn_error_set(err, QUERN_EINPUT, "the row has no column \"%.100s\"", choice.names[first.name != NULL]);
        return refuse(row, err->message, "give --column one of these, or repeat it for a question and its answer", err);
    }
    memory->choice_held = true;
    for (size_t kind = 0; kind < QN_COLUMN_KINDS; kind++)
        if (f->of[kind].name && qn_column_is_chosen(choice, qn_name(f->of[kind].name))) f->of[kind] = (qn_field){0};
    f->used = f->unused = NULL;
    if (choice.count == 1) {
        take_by_value(f, first, true);
        return QUERN_OK;
    }
    /* An instruction is not whole without its input. */
    if (!qn_same_name(qn_name(first.name), "instruction")) f->of[QN_COLUMN_INPUT] = (qn_field){0};
    f->of[QN_COLUMN_QUESTION] = first;
    f->of[QN_COLUMN_ANSWER] = last;
    take_exchange(f);
    return QUERN_OK;
}

/* In a table, numbers, dates and truth values are strings too. */
static bool holds_text(qn_json *value) {
    const char *text = qn_json_string(value);
    if (!text) return qn_is_message(qn_json_at(value, 0));
    return text[strspn(text, "0123456789+-.,:/%eTZ []")] && strcasecmp(text, "true") != 0 &&
           strcasecmp(text, "false") != 0;
}

static bool may_hold_sample(const char *name) {
    qn_column_kind kind = qn_column_named(qn_name(name))->kind;
    return kind ? asks(kind) || kind == QN_COLUMN_CONTENT || kind == QN_COLUMN_SYSTEM : !qn_column_is_label(name);
}

/* Gives the only field with text; failing that the one that had it before, or one that is empty. */
static qn_status find_only_text(qn_field *found, qn_json *row, const char *earlier, qn_error *err) {
    qn_field empty = {0};
    bool alone = json_object_object_length(row) == 1;
    struct json_object_iter member;
    json_object_object_foreachC(row, member) {
        qn_field field = field_of(member.key, member.val);
        if (!alone && !may_hold_sample(field.name)) continue;
        if (!field.value) empty = field;
        if (!holds_text(field.value) && !(alone && qn_json_string(field.value))) continue;
        if (found->name) return refuse(row, "more than one column could hold the sample", NAME_IT, err);
        *found = field;
    }
    if (!found->name) *found = earlier ? find_named(row, earlier) : empty;
    return QUERN_OK;
}

static qn_status find_by_value(qn_fields *f, qn_json *row, qn_field_memory *memory, qn_error *err) {
    if (qn_is_message(row))
        return refuse(row, "the row is a single message",
                      "make each row {\"messages\": [...]}, or take its text alone with --column", err);
    qn_field found =
        f->of[QN_COLUMN_QUESTION].name || f->of[QN_COLUMN_ANSWER].name ? (qn_field){0} : f->of[QN_COLUMN_CONTENT];
    qn_status rc = found.name ? QUERN_OK : find_only_text(&found, row, memory->column, err);
    if (rc) return rc;
    if (memory->by_name) return refuse(row, "the row lacks the columns of those before it", "mend or remove it", err);
    if (!found.name) return refuse(row, "no column of the row holds text or messages", NAME_IT, err);
    if (found.value && memory->column && !qn_same_name(qn_name(found.name), memory->column))
        return refuse(row, "the row has its text in another column than those before it", NAME_IT, err);
    if (found.value && !memory->column && !(memory->column = qn_strdup(found.name))) return qn_fail_memory(err);
    f->of[QN_COLUMN_SYSTEM] = (qn_field){0};
    take_by_value(f, found, false);
    return QUERN_OK;
}

/* A row may be the bare sample. */
static qn_status find_bare(qn_fields *f, qn_json *row, qn_error *err) {
    if (row && !qn_json_string(row) && !qn_is_list(row))
        return qn_fail(err, QUERN_EINPUT, "the row is no object, string or list; write it as {\"text\": \"...\"}");
    qn_column_kind shape = !qn_is_list(row)                   ? QN_COLUMN_TEXT
                           : qn_is_object(qn_json_at(row, 0)) ? QN_COLUMN_MESSAGES
                                                              : QN_COLUMN_IDS;
    take_sample(f, shape, field_of("the row", row));
    return QUERN_OK;
}

qn_status qn_fields_find(qn_fields *f, qn_json *row, qn_field_memory *memory, qn_error *err) {
    *f = (qn_fields){0};
    if (!qn_is_object(row)) return find_bare(f, row, err);
    qn_status rc = sort_by_name(f, row, err);
    if (!rc && memory->choice.count && !memory->choice_missed) rc = find_chosen(f, row, memory, err);
    if (rc || memory->choice_held) return rc;
    if (!find_by_name(f)) return find_by_value(f, row, memory, err);
    memory->by_name = true;
    return memory->column ? refuse(row, "the rows before this one lack its columns", "mend or remove them", err) : rc;
}
