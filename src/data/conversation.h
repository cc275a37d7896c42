/* From a conversation to the text that the model sees, with a template that is read only once there is one. */
#ifndef QN_DATA_CONVERSATION_H
#define QN_DATA_CONVERSATION_H

#include "base/monitor.h"
#include "data/chat.h"
#include "data/rows/row.h"

/* Set the first three, and close `chat` afterwards. */
typedef struct {
    const char *model_folder;
    qn_monitor *monitor;
    bool as_processor;
    qn_chat *chat; /* NULL if the model has no template */
    bool opened;
    bool knows_parts; /* whether the template reads content that is a list */
} qn_renderer;

qn_status qn_renderer_open(qn_renderer *renderer, qn_error *err); /* may be repeated */
/* Fills an empty `out`, and may change the row. Fails as qn_chat_render does. */
qn_status qn_render_row(qn_renderer *renderer, qn_row *row, qn_text *out, qn_error *err);
/* Whether the failure is that of a template that has passed a limit, which takes seconds. */
bool qn_render_ran_away(const qn_error *err);

#endif
