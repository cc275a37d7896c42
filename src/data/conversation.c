#include "data/conversation.h"

#include "data/rows/messages.h"

/* A template that expects strings fails on a list of parts, drops it, or prints it as Python would. */
static qn_status probe_parts(qn_renderer *r, qn_error *err) {
    static const char probe[] = "[{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"q-probe\"}]}]";
    qn_json *messages = NULL;
    qn_status rc = qn_json_parse(&messages, probe, strlen(probe), "the probe", 1, err);
    if (rc) return rc;
    qn_text text = {0};
    rc = qn_chat_render(r->chat, &(qn_conversation){.messages = messages}, &text, err);
    r->knows_parts = !rc && text.length && strstr(text.data, "q-probe") && !strstr(text.data, "'q-probe'}");
    qn_text_free(&text);
    qn_json_free(messages);
    return rc == QUERN_ENOMEM ? rc : QUERN_OK;
}

qn_status qn_renderer_open(qn_renderer *r, qn_error *err) {
    if (r->opened) return QUERN_OK;
    qn_status rc = qn_chat_open(&r->chat, r->model_folder, err);
    if (rc) return rc;
    r->opened = true;
    if (r->chat) return probe_parts(r, err);
    return qn_warn(
        r->monitor, err,
        "the model has no chat template, so conversations become lines of \"role: content\"; if it is a chat "
        "model, put its chat_template.jinja in %s",
        r->model_folder);
}

static void write_line(qn_text *out, const char *label, qn_json *value) {
    if (!value) return;
    qn_span text = qn_json_span(value);
    if (!text.data) text.data = json_object_to_json_string_length(value, JSON_C_TO_STRING_NOSLASHESCAPE, &text.length);
    out->failed |= !text.data;
    qn_text_printf(out, "%s: ", label);
    qn_text_append(out, text.data, text.length);
    qn_text_append(out, "\n", 1);
}

static qn_status render_plainly(const qn_row *row, qn_text *out, qn_error *err) {
    write_line(out, "tools", row->tools);
    write_line(out, "documents", row->documents);
    for (size_t i = 0; i < qn_json_length(row->messages); i++) {
        const qn_json *message = qn_json_at(row->messages, i);
        const char *role = qn_field_string(message, "role", "");
        write_line(out, role, qn_json_get(message, "content"));
        if (qn_json_length(qn_json_get(message, "tool_calls")))
            write_line(out, role, qn_json_get(message, "tool_calls"));
    }
    return out->failed ? qn_fail_memory(err) : QUERN_OK;
}

qn_status qn_render_row(qn_renderer *r, qn_row *row, qn_text *out, qn_error *err) {
    qn_status rc = r->knows_parts ? QUERN_OK : qn_messages_join_parts(row->messages, err);
    if (rc) return rc;
    if (!r->chat) return render_plainly(row, out, err);
    qn_conversation conversation = {row->messages, row->tools, row->documents, row->variables, row->awaits_answer};
    if ((rc = qn_chat_render(r->chat, &conversation, out, err)) != QUERN_EINPUT) return rc;
    /* Logs of OpenAI's protocol have arguments as JSON text, which servers parse before a template sees them. */
    bool changed = false;
    qn_error ignored;
    if (qn_messages_parse_arguments(row->messages, &changed, &ignored) || !changed) return rc;
    return qn_chat_render(r->chat, &conversation, out, err);
}
