#include "data/chat.h"

#include <string.h>

#include "base/alloc.h"
#include "data/chat_files.h"
#include "data/template/template.h"

/* A clock would give a run other samples on another day. */
static const int64_t DEFAULT_NOW = 1735689600;   /* 1 January 2025 */
static const int64_t LAST_SECOND = 253402300799; /* of the year 9999 */

struct qn_chat {
    qn_chat_files files;
    qn_template *templates[QN_CHAT_USES];
    qn_error faults[QN_CHAT_USES]; /* why a template is NULL; QUERN_OK if there just is none */
    int64_t now;
};

static qn_status read_clock(int64_t *now, qn_error *err) {
    const char *given = getenv("SOURCE_DATE_EPOCH");
    *now = given && *given ? strtoll(given, NULL, 10) : DEFAULT_NOW;
    if (!given || (!given[strspn(given, "0123456789")] && *now <= LAST_SECOND)) return QUERN_OK;
    return qn_fail(err, QUERN_EUSAGE, "SOURCE_DATE_EPOCH: '%s' is no time; give the seconds since 1970, or unset it",
                   given);
}

static void parse_templates(qn_chat *chat, const char *folder) {
    for (size_t use = 0; use < QN_CHAT_USES; use++) {
        const qn_chat_source *source = &chat->files.sources[use];
        if (*source->place.text)
            qn_template_parse(&chat->templates[use], source->text.data, source->text.length, source->place.text,
                              &chat->faults[use]);
        else if (use == QN_CHAT_DEFAULT)
            qn_error_set(&chat->faults[use], QUERN_EUNSUPPORTED,
                         "%s: none of the chat templates is named 'default'; save one as chat_template.jinja", folder);
    }
}

qn_status qn_chat_open(qn_chat **out, const char *model_folder, bool as_processor, qn_error *err) {
    qn_chat *chat = qn_calloc(1, sizeof *chat);
    if (!chat) return qn_fail_memory(err);
    qn_error *fault = &chat->faults[QN_CHAT_DEFAULT];
    if (qn_chat_files_read(&chat->files, model_folder, as_processor, fault) ||
        (chat->files.found && read_clock(&chat->now, fault))) {
        if (fault->status != QUERN_ENOMEM && fault->status != QUERN_EIO) fault->status = QUERN_EUNSUPPORTED;
    } else if (chat->files.found) {
        parse_templates(chat, model_folder);
    } else {
        qn_chat_close(chat);
        chat = NULL;
    }
    *out = chat;
    return QUERN_OK;
}

/* transformers passes reasoning, under whichever name it comes, as both of those that templates read. */
static qn_status add_message(qn_json *prepared, qn_json *message, qn_error *err) {
    qn_json *reasoning = qn_json_get(message, "reasoning_content");
    if (!reasoning) reasoning = qn_json_get(message, "thinking");
    if (!reasoning) reasoning = qn_json_get(message, "reasoning");
    if (!reasoning) return qn_json_push_nullable(prepared, json_object_get(message), err);
    qn_json *copy = json_object_new_object();
    qn_status rc = qn_json_push(prepared, copy, err);
    if (!rc) rc = qn_json_put(copy, "thinking", json_object_get(reasoning), err);
    struct json_object_iter field;
    json_object_object_foreachC(message, field) {
        if (!rc) rc = qn_json_put_nullable(copy, field.key, json_object_get(field.val), err);
    }
    return rc ? rc : qn_json_put(copy, "reasoning_content", json_object_get(reasoning), err);
}

static bool is_list_of_objects(const qn_json *list) {
    for (size_t i = 0; i < qn_json_length(list); i++)
        if (!json_object_is_type(qn_json_at(list, i), json_type_object)) return false;
    return !list || json_object_is_type(list, json_type_array);
}

static qn_status check(const qn_conversation *conversation, const char *place, qn_error *err) {
    const char *lack = !qn_json_length(conversation->messages)        ? "at least one message"
                       : !is_list_of_objects(conversation->tools)     ? "tools as a list of objects"
                       : !is_list_of_objects(conversation->documents) ? "documents as a list of objects"
                                                                      : NULL;
    if (!lack) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: the chat template needs %s; mend the conversation, or leave it out", place,
                   lack);
}

static size_t count_fields(const qn_json *object) {
    return json_object_is_type(object, json_type_object) ? (size_t)json_object_object_length(object) : 0;
}

static void add_fields(qn_template_variable *variables, size_t *count, const qn_json *object) {
    if (!count_fields(object)) return;
    struct json_object_iter field;
    json_object_object_foreachC(object, field) { variables[(*count)++] = (qn_template_variable){field.key, field.val}; }
}

static qn_status render(const qn_chat *chat, const qn_template *template, const qn_conversation *conversation,
                        qn_text *out, qn_error *err) {
    qn_json *messages = json_object_new_array();
    qn_json *prompt = json_object_new_boolean(conversation->add_generation_prompt);
    const qn_template_variable own[] = {{"messages", messages},
                                        {"tools", conversation->tools},
                                        {"documents", conversation->documents},
                                        {"add_generation_prompt", prompt}};
    qn_template_input input = {.count = QN_COUNT(own), .now = chat->now};
    size_t room = input.count + count_fields(conversation->variables) + count_fields(chat->files.tokens);
    qn_template_variable *variables = qn_calloc(room, sizeof *variables);
    qn_status rc = messages && prompt && variables ? QUERN_OK : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < qn_json_length(conversation->messages); i++)
        rc = add_message(messages, qn_json_at(conversation->messages, i), err);
    if (!rc) {
        input.variables = memcpy(variables, own, sizeof own);
        add_fields(variables, &input.count, conversation->variables);
        add_fields(variables, &input.count, chat->files.tokens);
        rc = qn_template_render(template, &input, out, err);
    }
    free(variables);
    qn_json_free(prompt);
    qn_json_free(messages);
    return rc;
}

qn_status qn_chat_render(const qn_chat *chat, const qn_conversation *conversation, qn_text *out, qn_error *err) {
    bool has_tool_use = chat->templates[QN_CHAT_TOOL_USE] || chat->faults[QN_CHAT_TOOL_USE].status;
    size_t use = conversation->tools && has_tool_use ? QN_CHAT_TOOL_USE : QN_CHAT_DEFAULT;
    if (!chat->templates[use]) {
        *err = chat->faults[use];
        return err->status;
    }
    qn_status rc = check(conversation, chat->files.sources[use].place.text, err);
    return rc ? rc : render(chat, chat->templates[use], conversation, out, err);
}

void qn_chat_close(qn_chat *chat) {
    if (!chat) return;
    for (size_t use = 0; use < QN_CHAT_USES; use++) qn_template_free(chat->templates[use]);
    qn_chat_files_free(&chat->files);
    free(chat);
}
