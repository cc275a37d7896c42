#include "data/rows/messages.h"

#include "data/rows/columns.h"
#include "data/tokenizer/fields.h"

bool qn_names_speaker(qn_span key) { return qn_same_name(key, "role") || qn_same_name(key, "from"); }

bool qn_names_speech(qn_span key) {
    return qn_same_name(key, "content") || qn_same_name(key, "value") || qn_same_name(key, "tool_calls");
}

bool qn_stands_for_content(const char *key) {
    static const char *const words[] = {"tool", "function", "reasoning", "thinking", "refusal"};
    for (size_t i = 0; i < QN_COUNT(words); i++)
        if (qn_starts_with(key, words[i])) return true;
    return false;
}

bool qn_is_message(const qn_json *value) {
    if (!qn_is_object(value)) return false;
    bool speaker = false, speech = false;
    struct json_object_iter field;
    json_object_object_foreachC(value, field) {
        speaker |= qn_names_speaker(qn_name(field.key));
        speech |= qn_names_speech(qn_name(field.key));
    }
    return speaker && speech;
}

bool qn_message_is_from(const qn_json *message, const char *role) { return qn_field_is(message, "role", role); }

qn_status qn_messages_extend(qn_json *messages, const qn_json *more, const char *column, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < qn_json_length(more); i++) {
        qn_json *message = NULL;
        if ((rc = qn_unspell(&message, qn_json_at(more, i), column, err))) break;
        if (qn_is_object(message)) {
            rc = qn_json_push(messages, message, err);
            continue;
        }
        qn_json_free(message);
        rc = qn_fail(err, QUERN_EINPUT,
                     "item %zu of \"%.100s\" is no message; write it as {\"role\": \"user\", \"content\": \"...\"}",
                     i + 1, column);
    }
    return rc;
}

qn_status qn_messages_add(qn_json *messages, const char *role, qn_json *content, qn_error *err) {
    qn_json *message = json_object_new_object();
    qn_status rc = qn_json_push(messages, message, err);
    if (!rc) rc = qn_json_put(message, "role", json_object_new_string(role), err);
    if (!rc) return qn_json_put(message, "content", content, err);
    qn_json_free(content);
    return rc;
}

/* If the message lacks `key`, the member that is named `alias`, in any letter case, gives it its value. */
static qn_status adopt(qn_json *message, const char *key, const char *alias, qn_error *err) {
    if (qn_json_get(message, key)) return QUERN_OK;
    struct json_object_iter field;
    json_object_object_foreachC(message, field) {
        if (!qn_same_name(qn_name(field.key), alias)) continue;
        if (qn_json_add(message, key, field.val)) return qn_fail_memory(err);
        json_object_get(field.val);
        break;
    }
    return QUERN_OK;
}

/* ShareGPT has a speaker of its own for calls, and their JSON as its text. */
static qn_status respell_call(qn_json *message, qn_error *err) {
    qn_json *spelled = NULL, *calls = json_object_new_array();
    qn_status rc = qn_json_put(message, "tool_calls", calls, err);
    if (!rc) rc = qn_unspell(&spelled, qn_json_get(message, "content"), "function_call", err);
    for (size_t i = 0; !rc && i < (qn_is_list(spelled) ? qn_json_length(spelled) : 1); i++) {
        qn_json *function = qn_is_list(spelled) ? qn_json_at(spelled, i) : spelled, *call = NULL;
        if (!qn_json_get(function, "name"))
            rc = qn_fail(err, QUERN_EINPUT, "a function_call has no name; write {\"name\": ..., \"arguments\": ...}");
        if (!rc) rc = qn_json_push(calls, call = json_object_new_object(), err);
        if (!rc) rc = qn_json_put(call, "type", json_object_new_string("function"), err);
        if (!rc) rc = qn_json_put(call, "function", json_object_get(function), err);
    }
    qn_json_free(spelled);
    return rc ? rc : qn_json_put(message, "content", json_object_new_string(""), err);
}

/* Under "role", only what no template could mean otherwise is changed. */
static qn_status respell_speaker(qn_json *message, bool sharegpt, qn_error *err) {
    static const struct {
        const char *speaker, *role;
        bool always;
    } roles[] = {{"user", "user", true},
                 {"assistant", "assistant", true},
                 {"system", "system", true},
                 {"tool", "tool", true},
                 {"ai", "assistant", true},
                 {"human", "user", true},
                 {"gpt", "assistant", true},
                 {"chatgpt", "assistant", false},
                 {"model", "assistant", false},
                 {"bot", "assistant", false},
                 {"bard", "assistant", false},
                 {"bing", "assistant", false},
                 {"function_call", "assistant", false},
                 {"observation", "tool", false},
                 {"function_response", "tool", false}};
    qn_span speaker = qn_json_span(qn_json_get(message, "role"));
    qn_status rc = sharegpt && qn_same_name(speaker, "function_call") ? respell_call(message, err) : QUERN_OK;
    for (size_t i = 0; !rc && speaker.data && i < QN_COUNT(roles); i++) {
        if (!strcmp(speaker.data, roles[i].role)) break;
        if ((sharegpt || roles[i].always) && qn_same_name(speaker, roles[i].speaker))
            return qn_json_put(message, "role", json_object_new_string(roles[i].role), err);
    }
    return rc;
}

static qn_status respell(qn_json *message, qn_error *err) {
    qn_status rc = adopt(message, "role", "role", err);
    if (!rc) rc = adopt(message, "content", "content", err);
    bool sharegpt = !qn_json_get(message, "role");
    if (!rc && sharegpt) rc = adopt(message, "role", "from", err);
    if (!rc && sharegpt) rc = adopt(message, "content", "value", err);
    return rc ? rc : respell_speaker(message, sharegpt, err);
}

static bool has_null(qn_json *object, const char *but) {
    if (!qn_is_object(object)) return false;
    struct json_object_iter field;
    json_object_object_foreachC(object, field) {
        if (!field.val && strcmp(field.key, but) != 0) return true;
    }
    return false;
}

/* An SDK writes nulls too, but only for the assistant, whose messages then have more fields than the others. */
bool qn_messages_are_padded(const qn_json *messages) {
    bool nulls = false;
    for (size_t i = 0; i < qn_json_length(messages); i++) {
        qn_json *message = qn_json_at(messages, i), *parts = qn_json_get(message, "content");
        if (json_object_object_length(message) != json_object_object_length(qn_json_at(messages, 0))) return false;
        if (qn_message_is_from(message, "assistant")) continue;
        nulls |= has_null(message, "content") || has_null(qn_json_at(parts, 0), "");
    }
    return nulls;
}

void qn_messages_unpad(qn_json *messages) {
    for (size_t i = 0; i < qn_json_length(messages); i++) qn_drop_nulls(qn_json_at(messages, i), "content", true);
}

static qn_status unspell_calls(qn_json *message, qn_error *err) {
    qn_json *calls = qn_json_get(message, "tool_calls");
    if (!qn_is_spelled_out(calls)) return QUERN_OK;
    qn_status rc = qn_unspell(&calls, calls, "tool_calls", err);
    return rc ? rc : qn_json_put(message, "tool_calls", calls, err);
}

static bool needs_no_content(const qn_json *message) {
    struct json_object_iter field;
    json_object_object_foreachC(message, field) {
        if (field.val && qn_stands_for_content(field.key)) return true;
    }
    return false;
}

static qn_status check(const qn_json *message, size_t number, qn_error *err) {
    const qn_json *content = qn_json_get(message, "content");
    if (!qn_json_span(qn_json_get(message, "role")).length)
        return qn_fail(err, QUERN_EINPUT, "message %zu has no \"role\"; give it one, such as \"user\"", number);
    if (!content && !needs_no_content(message))
        return qn_fail(err, QUERN_EINPUT, "message %zu has no \"content\"; mend or remove the row", number);
    if (!content || qn_json_string(content) || qn_is_list(content) || qn_message_is_from(message, "tool") ||
        qn_message_is_from(message, "ipython"))
        return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "the \"content\" of message %zu is no string or list of parts; make it one",
                   number);
}

qn_status qn_messages_tidy(qn_json *messages, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < qn_json_length(messages); i++) {
        qn_json *message = qn_json_at(messages, i);
        if (!(rc = unspell_calls(message, err)) && !(rc = respell(message, err))) rc = check(message, i + 1, err);
    }
    return rc;
}

static bool is_medium(const qn_json *part, const char *name, const char *url_name) {
    const char *type = qn_field_string(part, "type", NULL);
    return type ? strstr(type, name) != NULL : qn_json_get(part, name) || qn_json_get(part, url_name);
}

bool qn_part_is_picture(const qn_json *part) { return is_medium(part, "image", "image_url"); }

bool qn_part_is_sound_or_video(const qn_json *part) {
    return is_medium(part, "audio", "audio_url") || is_medium(part, "video", "video_url");
}

size_t qn_messages_remove_parts(qn_json *messages, bool (*is_of_kind)(const qn_json *part)) {
    size_t removed = 0;
    for (size_t i = 0; i < qn_json_length(messages); i++) {
        qn_json *parts = qn_json_get(qn_json_at(messages, i), "content");
        size_t count = qn_json_length(parts), kept = 0;
        for (size_t j = 0; j < count; j++) {
            qn_json *part = qn_json_at(parts, j);
            if (!is_of_kind(part)) json_object_array_put_idx(parts, kept++, json_object_get(part));
        }
        if (kept < count) json_object_array_del_idx(parts, kept, count - kept);
        removed += count - kept;
    }
    return removed;
}

/* With a line break between them, as vLLM joins them. A list that holds anything but text stays. */
static qn_status join_parts(qn_json *message, qn_error *err) {
    const qn_json *parts = qn_json_get(message, "content");
    qn_text text = {0};
    bool plain = qn_is_list(parts);
    for (size_t i = 0; plain && i < qn_json_length(parts); i++) {
        const qn_json *part = qn_json_at(parts, i);
        qn_span piece = qn_json_span(qn_is_object(part) ? qn_json_get(part, "text") : part);
        qn_text_append(&text, "\n", i > 0);
        qn_text_append(&text, piece.data, piece.length);
        plain = piece.data != NULL;
    }
    qn_status rc = text.failed ? qn_fail_memory(err) : QUERN_OK;
    if (!rc && plain) rc = qn_json_put(message, "content", qn_json_join(qn_span_of(&text), "", (qn_span){0}), err);
    qn_text_free(&text);
    return rc;
}

qn_status qn_messages_join_parts(qn_json *messages, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < qn_json_length(messages); i++) rc = join_parts(qn_json_at(messages, i), err);
    return rc;
}

static qn_status parse_arguments(qn_json *call, bool *changed, qn_error *err) {
    qn_json *function = qn_json_has(call, "function") ? qn_json_get(call, "function") : call;
    qn_json *arguments = qn_json_get(function, "arguments");
    if (!qn_is_spelled_out(arguments)) return QUERN_OK;
    qn_status rc = qn_unspell(&arguments, arguments, "arguments", err);
    *changed |= !rc;
    return rc ? rc : qn_json_put(function, "arguments", arguments, err);
}

qn_status qn_messages_as_served(qn_json *messages, bool *changed, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; i < qn_json_length(messages); i++) {
        *changed |= qn_drop_nulls(qn_json_at(messages, i), NULL, false) > 0;
        const qn_json *calls = qn_json_get(qn_json_at(messages, i), "tool_calls");
        for (size_t j = 0; !rc && j < qn_json_length(calls); j++)
            rc = parse_arguments(qn_json_at(calls, j), changed, err);
    }
    return rc;
}
