#include "data/rows/fields.h"

#include "base/alloc.h"
#include "data/rows/holdings.h"
#include "data/rows/messages.h"

#define NAME_IT "name the sample's with --column NAME, or a question's and its answer's with two"

/* Names the columns that could hold a sample, or if none could, all. */
static qn_status refuse(qn_json *row, const char *cause, const char *remedy, qn_error *err) {
    qn_text names = {0};
    qn_list_candidates(&names, row);
    bool all = !names.length;
    struct json_object_iter field;
    json_object_object_foreachC(row, field) {
        if (all) qn_text_printf(&names, "%s\"%.100s\"", names.length ? ", " : "", field.key);
    }
    qn_error_set(err, QUERN_EINPUT, "%s (%s: %.600s); %s", cause, all ? "its columns" : "candidates",
                 names.data ? names.data : "none", remedy);
    qn_text_free(&names);
    return QUERN_EINPUT;
}

static qn_field field_of(const char *name, qn_json *value) {
    return (qn_field){name, qn_is_missing(value) ? NULL : value};
}

/* Of several synonyms, the preferred one that has a value. */
static qn_status sort_by_name(qn_fields *f, qn_json *row, qn_error *err) {
    const qn_column *best[QN_COLUMN_KINDS] = {0};
    struct json_object_iter member;
    json_object_object_foreachC(row, member) {
        const qn_column *column = qn_column_named(qn_name(member.key));
        qn_field field = field_of(member.key, member.val), *slot = &f->of[column->kind];
        if (!column->kind || (slot->name && !field.value)) continue;
        if (column->kind == QN_COLUMN_DOCUMENTS && !qn_lists_objects(field.value)) continue; /* not a template's */
        if (slot->value && column == best[column->kind])
            return refuse(row, "the names of two columns differ only in case or blanks", "rename one", err);
        if (slot->value && column > best[column->kind]) continue;
        *slot = field;
        best[column->kind] = column;
    }
    return QUERN_OK;
}

static void take_sample(qn_fields *f, qn_column_kind shape, qn_field field) {
    f->shape = field.value ? shape : QN_COLUMN_OTHER;
    f->sample = field;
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
    for (qn_column_kind kind = QN_COLUMN_IDS; kind <= QN_COLUMN_MESSAGES; kind++) {
        if (!f->of[kind].value) continue;
        take_sample(f, kind, f->of[kind]);
        return true;
    }
    if (present[QN_COLUMN_ANSWER] && (present[QN_COLUMN_QUESTION] || present[QN_COLUMN_INPUT])) take_exchange(f);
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

static qn_field find_named(qn_json *row, qn_span name) {
    qn_field found = {0};
    if (!qn_is_object(row)) return found;
    struct json_object_iter member;
    json_object_object_foreachC(row, member) {
        bool exact = strlen(member.key) == name.length && !memcmp(member.key, name.data, name.length);
        if (exact || (!found.name && qn_same_name(name, member.key))) found = field_of(member.key, member.val);
    }
    return found;
}

/* Follows a path such as "choices.0.text", and leaves `*holder` at the last object on the way. */
static qn_field find_path(qn_json **holder, qn_json *value, const char *path) {
    qn_field found = find_named(value, qn_name(path));
    if (qn_is_object(value)) *holder = value;
    if (found.name) return found;
    size_t length = strcspn(path, ".");
    if (qn_is_list(value) && length && strspn(path, "0123456789") == length)
        found = field_of(path, qn_json_at(value, strtoull(path, NULL, 10)));
    else
        found = find_named(value, (qn_span){path, length});
    return found.value && path[length] ? find_path(holder, found.value, path + length + 1) : found;
}

static qn_status find_chosen(qn_fields *f, qn_json *row, qn_field_memory *memory, qn_error *err) {
    qn_column_choice choice = memory->choice;
    qn_json *holder = row; /* the first's, whose tools and system prompt go with it */
    qn_field last = find_path(&holder, row, choice.names[choice.count - 1]);
    qn_field first = find_path(&holder, row, choice.names[0]);
    memory->choice_missed = !first.name && !last.name && memory->choice_is_optional && !memory->choice_held;
    if (memory->choice_missed) return QUERN_OK;
    if (!first.name || !last.name) {
        qn_error_set(err, QUERN_EINPUT, "the row has no column \"%.100s\"", choice.names[first.name != NULL]);
        return refuse(row, err->message, "give --column one of these, or repeat it for a question and its answer", err);
    }
    memory->choice_held = true;
    qn_status rc = sort_by_name(f, holder, err);
    for (size_t kind = 0; kind < QN_COLUMN_KINDS; kind++)
        if (f->of[kind].name == first.name || f->of[kind].name == last.name) f->of[kind] = (qn_field){0};
    if (memory->sees && qn_column_named(qn_name(first.name))->kind == QN_COLUMN_PICTURES) {
        f->of[QN_COLUMN_PICTURES] = first;
        if (choice.count > 1) take_sample(f, QN_COLUMN_TEXT, last);
        return rc;
    }
    qn_fields outer = {0}; /* pictures stay at the top of a row whose words are nested */
    if (!rc && memory->sees && !f->of[QN_COLUMN_PICTURES].name && !(rc = sort_by_name(&outer, row, err)))
        f->of[QN_COLUMN_PICTURES] = outer.of[QN_COLUMN_PICTURES];
    if (choice.count == 1) {
        take_by_value(f, first, true);
        return rc;
    }
    /* An instruction is not whole without its input. */
    if (!qn_same_name(qn_name(first.name), "instruction")) f->of[QN_COLUMN_INPUT] = (qn_field){0};
    f->of[QN_COLUMN_QUESTION] = first;
    f->of[QN_COLUMN_ANSWER] = last;
    take_exchange(f);
    return rc;
}

/* Gives the only field with messages, or the only one with text of any kind. If none has any, gives the one that had it
 * before, or one that is empty. */
static qn_status guess(qn_field *found, qn_json *row, const char *earlier, qn_error *err) {
    qn_field last[QN_HOLDINGS] = {0};
    size_t counts[QN_HOLDINGS] = {0};
    bool alone = json_object_object_length(row) == 1;
    struct json_object_iter member;
    json_object_object_foreachC(row, member) {
        qn_field field = field_of(member.key, member.val);
        qn_holding holding = alone ? qn_holding_of(field.value) : qn_holding_of_column(field.name, field.value);
        if (alone && !holding && qn_json_string(field.value)) holding = QN_HOLDS_TEXT;
        if (holding || (!field.value && (alone || !qn_column_is_label(field.name)))) last[holding] = field;
        counts[holding]++;
    }
    qn_holding best = counts[QN_HOLDS_MESSAGES] ? QN_HOLDS_MESSAGES : QN_HOLDS_TEXT;
    if (counts[best] > 1 || (best == QN_HOLDS_TEXT && counts[QN_HOLDS_NESTED]))
        return refuse(row, "it is not clear which column holds the sample", NAME_IT, err);
    *found = counts[best] ? last[best] : earlier ? find_named(row, qn_name(earlier)) : last[QN_HOLDS_NOTHING];
    return QUERN_OK;
}

static qn_status find_by_value(qn_fields *f, qn_json *row, qn_field_memory *memory, qn_error *err) {
    if (qn_is_message(row))
        return refuse(row, "the row is a single message",
                      "make each row {\"messages\": [...]}, or take its text alone with --column", err);
    if (memory->by_name) return refuse(row, "the row lacks the columns of those before it", "mend or remove it", err);
    qn_field found = f->of[QN_COLUMN_CONTENT];
    f->guessed = !found.name || f->of[QN_COLUMN_QUESTION].name || f->of[QN_COLUMN_ANSWER].name;
    qn_status rc = f->guessed ? guess(&found, row, memory->column, err) : QUERN_OK;
    if (rc) return rc;
    if (!found.name) return refuse(row, "no column of the row holds text or messages", NAME_IT, err);
    if (found.value && memory->column && !qn_same_name(qn_name(found.name), memory->column))
        return refuse(row, "the row has its text in another column than those before it", NAME_IT, err);
    if (found.value && !memory->column && !(memory->column = qn_strdup(found.name))) return qn_fail_memory(err);
    if (f->of[QN_COLUMN_SYSTEM].name == found.name) f->of[QN_COLUMN_SYSTEM] = (qn_field){0};
    take_by_value(f, found, false);
    return QUERN_OK;
}

/* A picture makes a sample of a question alone, of a caption, or of nothing. */
static void find_beside_pictures(qn_fields *f, qn_json *row) {
    static const char *const captions[] = {"caption", "captions"};
    qn_field *answer = &f->of[QN_COLUMN_ANSWER], caption = f->of[QN_COLUMN_CONTENT];
    if (!answer->value) *answer = find_named(row, qn_name("answers"));
    for (size_t i = 0; !caption.value && i < QN_COUNT(captions); i++) caption = find_named(row, qn_name(captions[i]));
    take_exchange(f);
    if (!f->shape) take_sample(f, qn_holds_messages(caption.value) ? QN_COLUMN_MESSAGES : QN_COLUMN_TEXT, caption);
}

void qn_fields_ask_about_pictures(qn_fields *f) {
    f->joined = false;
    if (f->shape && f->shape != QN_COLUMN_TEXT) return;
    const char *text = qn_json_string(f->sample.value);
    bool asks = text && strstr(text, QN_PICTURE_MARK);
    qn_field none = {f->of[QN_COLUMN_PICTURES].name, NULL};
    f->of[QN_COLUMN_QUESTION] = asks ? f->sample : none;
    f->of[QN_COLUMN_ANSWER] = asks ? (qn_field){0} : f->sample;
    f->of[QN_COLUMN_INPUT] = (qn_field){0};
    f->shape = QN_COLUMN_QUESTION;
}

static bool is_blank(char c) { return c == ' ' || c == '\n' || c == '\t'; }

/* TRL joins these two strings as they are, which is meant only if they have a blank between them. The first row of a
 * file that has both decides for all. */
static bool is_continuation(const qn_fields *f, qn_field_memory *memory) {
    qn_field prompt = f->of[QN_COLUMN_QUESTION], completion = f->of[QN_COLUMN_ANSWER];
    if (f->shape != QN_COLUMN_QUESTION || !qn_same_name(qn_name(prompt.name), "prompt") ||
        !qn_same_name(qn_name(completion.name), "completion") || f->of[QN_COLUMN_SYSTEM].value ||
        f->of[QN_COLUMN_INPUT].value || qn_holds_messages(prompt.value) || qn_holds_messages(completion.value))
        return false;
    qn_span first = qn_json_span(prompt.value), second = qn_json_span(completion.value);
    if (!memory->joining_settled && first.length && second.length) {
        memory->joining_settled = true;
        memory->joins = is_blank(first.data[first.length - 1]) || is_blank(second.data[0]);
    }
    return memory->joins;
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
    qn_status rc = memory->choice.count && !memory->choice_missed ? find_chosen(f, row, memory, err) : QUERN_OK;
    if (rc || memory->choice_held || (rc = sort_by_name(f, row, err))) return rc;
    memory->has_pictures |= memory->sees && f->of[QN_COLUMN_PICTURES].name;
    bool named = find_by_name(f);
    /* The questions and answers of such a set are still a sample where its pictures are left out. */
    bool is_visual_qa =
        f->of[QN_COLUMN_PICTURES].name && f->of[QN_COLUMN_QUESTION].value && qn_json_has(row, "answers");
    if ((memory->has_pictures || is_visual_qa) && !f->shape) {
        find_beside_pictures(f, row);
        return QUERN_OK;
    }
    if (!named) return find_by_value(f, row, memory, err);
    memory->by_name = true;
    f->joined = is_continuation(f, memory);
    return memory->column ? refuse(row, "the rows before this one lack its columns", "mend or remove them", err) : rc;
}
