#include "data/conversation.h"

#include "data/rows/messages.h"
#include "data/tokenizer/fields.h"

static const char PARTS[] = "[{\"role\": \"user\", \"content\": [{\"type\": \"text\", \"text\": \"q-probe\"}]}]";
static const char CALL[] = "[{\"role\": \"user\", \"content\": \"?\"}, {\"role\": \"assistant\", \"content\": \"\", "
                           "\"tool_calls\": [{\"id\": \"123456789\", \"type\": \"function\", \"function\": {\"name\": "
                           "\"q-probe\", \"arguments\": {}}}]}]";

/* Sets `*shows` if the template prints the word q-probe of the messages as text. One that expects other messages fails,
 * drops the word, or prints its object as Python would. */
static qn_status probe(const qn_renderer *r, const char *spelling, const qn_json *tools, bool *shows, qn_error *err) {
    qn_json *messages = NULL;
    qn_status rc = qn_json_parse(&messages, spelling, strlen(spelling), "the probe", 1, err);
    if (rc) return rc;
    qn_text text = {0};
    qn_error fault;
    rc = qn_chat_render(r->chat, &(qn_conversation){.messages = messages, .tools = tools}, &text, &fault);
    *shows = !rc && text.length && strstr(text.data, "q-probe") && !strstr(text.data, "'q-probe'}");
    qn_text_free(&text);
    qn_json_free(messages);
    return rc == QUERN_ENOMEM ? qn_fail_memory(err) : QUERN_OK;
}

qn_status qn_renderer_open(qn_renderer *r, qn_error *err) {
    if (r->opened) return QUERN_OK;
    qn_status rc = qn_chat_open(&r->chat, r->model_folder, r->as_processor, err);
    if (rc) return rc;
    r->opened = true;
    if (r->chat) return probe(r, PARTS, NULL, &r->knows_parts, err);
    return qn_warn(
        r->monitor, err,
        "the model has no chat template, so conversations become lines of \"role: content\"; if it is a chat "
        "model, put its chat_template.jinja in %s",
        r->model_folder);
}

static void write_line(qn_text *out, const char *label, qn_json *value) {
    if (!value) return;
    qn_span text = qn_json_span(value);
    qn_text_printf(out, "%s: ", label);
    if (text.data)
        qn_text_append(out, text.data, text.length);
    else
        qn_json_write(out, value);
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

bool qn_render_ran_away(const qn_error *err) {
    return strstr(err->message, "the chat template needs more than") != NULL;
}

/* A template without tools fails on a call's missing content, or on a list of parts, in words that help no one. */
static qn_status explain_refusal(const qn_renderer *r, const qn_row *row, qn_error *err) {
    bool calls = false, parts = false, knows_calls = true;
    for (size_t i = 0; i < qn_json_length(row->messages); i++) {
        const qn_json *message = qn_json_at(row->messages, i);
        calls |= qn_json_length(qn_json_get(message, "tool_calls")) || qn_json_get(message, "function_call");
        parts |= qn_is_list(qn_json_get(message, "content"));
    }
    qn_status rc = calls ? probe(r, CALL, row->tools, &knows_calls, err) : QUERN_OK;
    if (rc || (knows_calls && (r->knows_parts || !parts))) return rc ? rc : QUERN_EINPUT;
    return qn_fail(err, QUERN_EINPUT, "this model's chat template cannot take %s; give conversations without them",
                   knows_calls ? "parts that are not text, such as tool_use" : "tool calls");
}

qn_status qn_render_row(qn_renderer *r, qn_row *row, qn_text *out, qn_error *err) {
    qn_status rc = r->knows_parts ? QUERN_OK : qn_messages_join_parts(row->messages, err);
    if (rc) return rc;
    if (!r->chat) return render_plainly(row, out, err);
    qn_conversation conversation = {row->messages, row->tools, row->documents, row->variables, row->awaits_answer};
    if ((rc = qn_chat_render(r->chat, &conversation, out, err)) != QUERN_EINPUT || qn_render_ran_away(err)) return rc;
    /* Logs of OpenAI's protocol have what servers tidy before a template sees it. */
    bool changed = false;
    qn_error own;
    qn_status tidied = qn_messages_as_served(row->messages, &changed, &own);
    if (tidied == QUERN_ENOMEM) return qn_fail_memory(err);
    if (!tidied && changed) rc = qn_chat_render(r->chat, &conversation, out, err);
    return rc == QUERN_EINPUT && !qn_render_ran_away(err) ? explain_refusal(r, row, err) : rc;
}
