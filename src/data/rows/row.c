#include "data/rows/row.h"

#include "base/alloc.h"
#include "data/rows/holdings.h"
#include "data/rows/messages.h"

/* Gives a new reference, or NULL for a missing field. */
static qn_status take_list(qn_json **list, qn_field field, const char *example, qn_error *err) {
    qn_status rc = qn_unspell(list, field.value, field.name, err);
    if (rc || !*list || qn_is_list(*list)) return rc;
    return qn_fail(err, QUERN_EINPUT, "\"%.100s\" is not a list; write it as %s", field.name, example);
}

/* Padding is no data, so positions that the row's attention_mask hides are left out. */
static qn_status copy_ids(qn_row *row, const qn_json *ids, const qn_json *mask, const char *name, qn_row_rules rules,
                          qn_error *err) {
    size_t count = qn_json_length(ids);
    if (mask && qn_json_length(mask) != count)
        return qn_fail(err, QUERN_EINPUT, "\"attention_mask\" and \"%.100s\" differ in length; mend or remove the mask",
                       name);
    if (!qn_reserve(&row->ids.items, &row->ids.capacity, qn_min(count, rules.most_ids), sizeof *row->ids.items))
        return qn_fail_memory(err);
    for (size_t i = 0, id; i < count; i++) {
        if (mask && !json_object_get_boolean(qn_json_at(mask, i))) continue;
        qn_json *item = qn_json_at(ids, i);
        if (!json_object_is_type(item, json_type_int) && !json_object_is_type(item, json_type_double))
            return qn_fail(err, QUERN_EINPUT,
                           "\"%.100s\" is no flat list of ids or of messages; give one sample in each row", name);
        if (!qn_json_size(item, &id) || id >= qn_min(rules.vocab_size, INT32_MAX)) {
            const char *spelling = qn_json_spelling(item);
            return qn_fail(
                err, QUERN_EINPUT,
                "\"%.100s\" holds %.40s, but the model's vocabulary is the whole numbers from 0 to %zu; give "
                "ids from this model's tokenizer",
                name, spelling ? spelling : "a value", rules.vocab_size - 1);
        }
        if (row->ids.count < rules.most_ids) row->ids.items[row->ids.count++] = (int32_t)id;
    }
    return QUERN_OK;
}

/* A tokenizer that returns tensors gives a batch of one. */
static const qn_json *unbatch(const qn_json *list) {
    return qn_json_length(list) == 1 && qn_is_list(qn_json_at(list, 0)) ? qn_json_at(list, 0) : list;
}

static qn_status make_ids(qn_row *row, const qn_fields *f, qn_row_rules rules, qn_error *err) {
    qn_json *ids = NULL, *mask = NULL;
    qn_status rc = take_list(&ids, f->sample, "[1, 2, 3]", err);
    if (!rc) rc = take_list(&mask, f->of[QN_COLUMN_MASK], "[1, 1, 0]", err);
    if (!rc) rc = copy_ids(row, unbatch(ids), unbatch(mask), f->sample.name, rules, err);
    qn_json_free(ids);
    qn_json_free(mask);
    return rc;
}

static qn_status fail_no_string(const char *name, qn_error *err) {
    return qn_fail(err, QUERN_EINPUT,
                   "\"%.100s\" is not a string; give each sample as one string, or name other columns with --column",
                   name);
}

/* An answer may be a number, which a table would hold as a string. */
static qn_status take_string(qn_span *text, qn_field field, qn_error *err) {
    if (qn_is_list(field.value) || qn_is_object(field.value)) return fail_no_string(field.name, err);
    if ((*text = qn_json_span(field.value)).data) return QUERN_OK;
    const char *spelling = field.value ? qn_json_spelling(field.value) : "";
    if (!spelling) return qn_fail_memory(err);
    *text = qn_name(spelling);
    return QUERN_OK;
}

/* `more` follows after a blank line. */
static qn_status add_turn(qn_json *messages, const char *role, qn_field field, qn_field more, qn_error *err) {
    if (qn_json_string(field.value) && !more.value)
        return qn_messages_add(messages, role, json_object_get(field.value), err);
    qn_span first, second;
    qn_status rc = take_string(&first, field, err);
    if (!rc) rc = take_string(&second, more, err);
    return rc ? rc : qn_messages_add(messages, role, qn_json_join(first, second.length ? "\n\n" : "", second), err);
}

static qn_status add_list(qn_json *messages, qn_field field, qn_error *err) {
    qn_json *list = NULL;
    qn_status rc = take_list(&list, field, "[{\"role\": \"user\", \"content\": \"...\"}]", err);
    if (!rc) rc = qn_messages_extend(messages, list, field.name, err);
    qn_json_free(list);
    return rc;
}

/* Alpaca's history is a list of [question, answer] pairs. */
static qn_status add_history(qn_json *messages, qn_field field, qn_error *err) {
    if (qn_holds_messages(field.value)) return add_list(messages, field, err);
    static const char *const roles[] = {"user", "assistant"};
    static const char example[] = "[[\"question\", \"answer\"]]";
    qn_json *pairs = NULL;
    qn_status rc = take_list(&pairs, field, example, err);
    for (size_t i = 0; !rc && i < 2 * qn_json_length(pairs); i++) {
        const qn_json *pair = qn_json_at(pairs, i / 2);
        rc = qn_json_length(pair) == 2
                 ? add_turn(messages, roles[i % 2], (qn_field){field.name, qn_json_at(pair, i % 2)}, (qn_field){0}, err)
                 : qn_fail(err, QUERN_EINPUT, "\"%.100s\" is not a list of pairs; write it as %s", field.name, example);
    }
    qn_json_free(pairs);
    return rc;
}

/* Preference data often repeats the prompt at the start of the chosen conversation. */
static bool repeats_question(qn_json *answer) {
    qn_json *list = NULL;
    qn_error ignored;
    const qn_json *first = qn_unspell(&list, answer, "", &ignored) ? NULL : qn_json_at(list, 0);
    bool repeats = qn_message_is_from(first, "user") || qn_message_is_from(first, "system");
    qn_json_free(list);
    return repeats;
}

/* Sets of questions on pictures list several answers that would do, as strings or as VQA's {"answer": ...}. */
static qn_status add_answer(qn_json *messages, qn_field field, qn_error *err) {
    qn_json *list = NULL;
    qn_error ignored;
    bool several = qn_same_name(qn_name(field.name), "answers") || qn_same_name(qn_name(field.name), "captions");
    if (several && !qn_unspell(&list, field.value, field.name, &ignored) && qn_is_list(list)) {
        qn_json *first = qn_json_at(list, 0);
        field.value = qn_json_has(first, "answer") ? qn_json_get(first, "answer") : first;
    }
    qn_status rc = field.value ? add_turn(messages, "assistant", field, (qn_field){0}, err) : QUERN_OK;
    qn_json_free(list);
    return rc;
}

static qn_status add_exchange(qn_json *messages, const qn_fields *f, qn_error *err) {
    qn_field question = f->of[QN_COLUMN_QUESTION], answer = f->of[QN_COLUMN_ANSWER];
    bool answers_in_messages = qn_holds_messages(answer.value);
    qn_status rc = add_history(messages, f->of[QN_COLUMN_HISTORY], err);
    if (rc) return rc;
    if (qn_holds_messages(question.value))
        rc = add_list(messages, question, err);
    else if (!answers_in_messages || !repeats_question(answer.value))
        rc = add_turn(messages, "user", question, f->of[QN_COLUMN_INPUT], err);
    if (rc || !answer.value) return rc;
    return answers_in_messages ? add_list(messages, answer, err) : add_answer(messages, answer, err);
}

/* Unless the messages have their own. */
static qn_status prepend_system(qn_row *row, qn_field system, qn_error *err) {
    if (!system.value || qn_message_is_from(qn_json_at(row->messages, 0), "system")) return QUERN_OK;
    qn_json *rest = row->messages;
    qn_json *parts = NULL;
    row->messages = json_object_new_array();
    qn_status rc = qn_lists_objects(system.value) ? qn_unspell(&parts, system.value, system.name, err) : QUERN_OK;
    if (!rc)
        rc = parts ? qn_messages_add(row->messages, "system", parts, err)
                   : add_turn(row->messages, "system", system, (qn_field){0}, err);
    if (!rc) rc = qn_messages_extend(row->messages, rest, "", err);
    qn_json_free(rest);
    return rc;
}

/* A null in JSON text was written on purpose, as in "default": null, so each item keeps those that it spells out. */
static qn_status take_tools(qn_row *row, qn_field field, bool padded, qn_error *err) {
    static const char example[] = "[{\"type\": \"function\", \"function\": {...}}]";
    if (!field.value) return QUERN_OK;
    if (padded) qn_drop_nulls(field.value, NULL, true);
    qn_json *tools = NULL;
    qn_status rc = take_list(&tools, field, example, err);
    if (!rc && padded && qn_json_string(field.value) && strstr(qn_json_string(field.value), "': None"))
        qn_drop_nulls(tools, NULL, true);
    if (!rc && !(row->tools = json_object_new_array())) rc = qn_fail_memory(err);
    if (!rc && (rc = qn_messages_extend(row->tools, tools, field.name, err)) == QUERN_EINPUT)
        rc = qn_fail(err, QUERN_EINPUT, "\"%.100s\" is not a list of objects; write it as %s", field.name, example);
    qn_json_free(tools);
    return rc;
}

static qn_status take_extras(qn_row *row, const qn_fields *f, bool padded, qn_error *err) {
    qn_field documents = f->of[QN_COLUMN_DOCUMENTS], variables = f->of[QN_COLUMN_VARIABLES];
    qn_status rc = take_tools(row, f->of[QN_COLUMN_TOOLS], padded, err);
    if (!rc) rc = qn_unspell(&row->documents, documents.value, documents.name, err);
    if (!rc) rc = qn_unspell(&row->variables, variables.value, variables.name, err);
    if (rc) return rc;
    if (padded) {
        qn_drop_nulls(row->documents, NULL, true);
        qn_drop_nulls(row->variables, NULL, false);
    }
    if (!row->variables || qn_is_object(row->variables)) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "\"%.100s\" is no object; write it as {\"enable_thinking\": false}",
                   variables.name);
}

static qn_status make_conversation(qn_row *row, const qn_fields *f, qn_row_rules rules, qn_error *err) {
    bool listed = f->shape == QN_COLUMN_MESSAGES;
    if (!(row->messages = json_object_new_array())) return qn_fail_memory(err);
    if (rules.from_structs) { /* before any JSON text is parsed, whose nulls are meant */
        qn_messages_unpad(f->sample.value);
        for (size_t kind = 0; kind < QN_COLUMN_KINDS; kind++) qn_messages_unpad(f->of[kind].value);
    }
    qn_status rc = listed ? add_list(row->messages, f->sample, err) : add_exchange(row->messages, f, err);
    if (rc) return rc;
    bool padded = qn_messages_are_padded(row->messages);
    if (padded) qn_messages_unpad(row->messages);
    if ((rc = qn_messages_tidy(row->messages, err))) return rc;
    size_t count = qn_json_length(row->messages);
    if (!count) {
        qn_row_free(row);
        return QUERN_OK;
    }
    bool is_prompt = !listed || qn_column_named(qn_name(f->sample.name))->kind == QN_COLUMN_QUESTION;
    row->awaits_answer = is_prompt && qn_message_is_from(qn_json_at(row->messages, count - 1), "user");
    rc = prepend_system(row, f->of[QN_COLUMN_SYSTEM], err);
    return rc ? rc : take_extras(row, f, padded || rules.from_structs, err);
}

/* A column named "conversation" may hold a transcript, even one that starts with "[10:00]". */
static bool is_transcript(qn_field field) {
    if (!qn_json_string(field.value) || qn_lists_objects(field.value) || qn_same_name(qn_name(field.name), "messages"))
        return false;
    qn_json *parsed = NULL;
    qn_error ignored;
    bool is_text = qn_unspell(&parsed, field.value, "", &ignored) == QUERN_EINPUT || parsed == field.value;
    qn_json_free(parsed);
    return is_text;
}

static qn_status join_exchange(qn_row *row, const qn_fields *f, qn_error *err) {
    qn_span prompt, completion;
    qn_status rc = take_string(&prompt, f->of[QN_COLUMN_QUESTION], err);
    if (rc || (rc = take_string(&completion, f->of[QN_COLUMN_ANSWER], err))) return rc;
    return (row->text = qn_json_join(prompt, "", completion)) ? QUERN_OK : qn_fail_memory(err);
}

qn_status qn_row_make(qn_row *row, const qn_fields *f, qn_row_rules rules, qn_error *err) {
    if (!f->shape) return QUERN_OK;
    if (f->shape == QN_COLUMN_IDS) return make_ids(row, f, rules, err);
    if (f->shape == QN_COLUMN_TEXT || (f->shape == QN_COLUMN_MESSAGES && is_transcript(f->sample))) {
        if (!qn_json_string(f->sample.value)) return fail_no_string(f->sample.name, err);
        row->text = json_object_get(f->sample.value);
        return QUERN_OK;
    }
    return f->joined ? join_exchange(row, f, err) : make_conversation(row, f, rules, err);
}

void qn_row_free(qn_row *row) {
    qn_ids_free(&row->ids);
    qn_json *const values[] = {row->text, row->messages, row->tools, row->documents, row->variables, row->pictures};
    for (size_t i = 0; i < QN_COUNT(values); i++) qn_json_free(values[i]);
    *row = (qn_row){0};
}
