/* probe_template FILE: renders each line of FILE, and prints {"status": ..., "text": ...} for it, where the text of a
 * failure is its message. A line has "variables" and either a "template", or a model's "folder" with the other fields
 * of a qn_conversation. The status of a model without a template is null. */
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "data/chat.h"
#include "data/template/template.h"
#include "requests.h"

enum { NO_TEMPLATE = -1, MAX_VARIABLES = 64 };

static qn_status render_template(const qn_json *request, qn_text *out, qn_error *err) {
    qn_template_variable variables[MAX_VARIABLES];
    qn_template_input input = {.variables = variables};
    struct json_object_iter field;
    json_object_object_foreachC(qn_json_get(request, "variables"), field) {
        if (input.count == MAX_VARIABLES) return qn_fail(err, QUERN_EUSAGE, "too many variables for the probe");
        variables[input.count++] = (qn_template_variable){field.key, field.val};
    }
    const qn_json *source = qn_json_get(request, "template");
    qn_template *template = NULL;
    qn_status rc =
        qn_template_parse(&template, qn_json_string(source), (size_t)json_object_get_string_len(source), "t", err);
    if (!rc) rc = qn_template_render(template, &input, out, err);
    qn_template_free(template);
    return rc;
}

static int render_chat(const qn_json *request, qn_text *out, qn_error *err) {
    qn_conversation conversation = {.messages = qn_json_get(request, "messages"),
                                    .tools = qn_json_get(request, "tools"),
                                    .documents = qn_json_get(request, "documents"),
                                    .variables = qn_json_get(request, "variables")};
    qn_json_bool(qn_json_get(request, "add_generation_prompt"), &conversation.add_generation_prompt);
    qn_chat *chat = NULL;
    int rc = (int)qn_chat_open(&chat, qn_json_string(qn_json_get(request, "folder")), false, err);
    if (!rc) rc = chat ? (int)qn_chat_render(chat, &conversation, out, err) : NO_TEMPLATE;
    qn_chat_close(chat);
    return rc;
}

static void answer(const qn_json *request) {
    qn_text out = {0};
    qn_error err = {0};
    int rc =
        qn_json_has(request, "folder") ? render_chat(request, &out, &err) : (int)render_template(request, &out, &err);
    if (rc && out.length) abort(); /* a failure must leave no text behind */
    qn_json *text = rc ? json_object_new_string(err.message) : json_object_new_string_len(out.data, (int)out.length);
    printf(rc == NO_TEMPLATE ? "{\"status\": null" : "{\"status\": %d", rc);
    printf(", \"text\": %s}\n", json_object_to_json_string(text));
    fflush(stdout); /* so that a crash shows which line caused it */
    qn_json_free(text);
    qn_text_free(&out);
}

int main(int argc, char **argv) { return argc == 2 ? answer_requests(argv[1], answer) : 2; }
