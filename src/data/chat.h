/* A model's chat template: found where transformers looks, and rendered as its apply_chat_template does. */
#ifndef QN_DATA_CHAT_H
#define QN_DATA_CHAT_H

#include "base/json.h"

typedef struct qn_chat qn_chat;

/* All is borrowed, and all but `messages` may be NULL. */
typedef struct {
    const qn_json *messages;  /* an array */
    const qn_json *tools;     /* an array of objects; with one, even if empty, a template named tool_use is chosen */
    const qn_json *documents; /* an array of objects */
    const qn_json *variables; /* an object of further variables, such as enable_thinking; they hide special tokens */
    bool add_generation_prompt;
} qn_conversation;

/* Succeeds with *out NULL if the model has no chat template. A template is parsed here, but a fault in it is reported
 * only by qn_chat_render, so that it stops no one who has no conversations. Where a processor would take another
 * template than the tokenizer, `as_processor` chooses that. */
qn_status qn_chat_open(qn_chat **out, const char *model_folder, bool as_processor, qn_error *err);

/* Appends the conversation to `out` as UTF-8. Threads may share `chat`, but not messages. After a failure `out` has its
 * old length, and the message starts with the template's file and line; the caller adds the row's place. The status
 * says whose fault: QUERN_EINPUT        this conversation's: the template raised an exception, met a value that it
 * can't use, or passed a limit. Another conversation may do. QUERN_EUNSUPPORTED  the template's: it is malformed, or
 * uses something that quern doesn't know. */
qn_status qn_chat_render(const qn_chat *chat, const qn_conversation *conversation, qn_text *out, qn_error *err);

void qn_chat_close(qn_chat *chat); /* takes NULL */

#endif
