/* Lists of chat messages, brought into the form that templates expect. Messages of failures lack their place. */
#ifndef QN_DATA_ROWS_MESSAGES_H
#define QN_DATA_ROWS_MESSAGES_H

#include "data/rows/values.h"

/* Whether a message's key is "role" or ShareGPT's "from"; and whether "content", "value" or "tool_calls". */
bool qn_names_speaker(qn_span key);
bool qn_names_speech(qn_span key);
bool qn_is_message(const qn_json *value);
bool qn_message_is_from(const qn_json *message, const char *role);

/* Both append to `messages`. The second takes over `content`. */
qn_status qn_messages_extend(qn_json *messages, const qn_json *more, const char *column, qn_error *err);
qn_status qn_messages_add(qn_json *messages, const char *role, qn_json *content, qn_error *err);

/* Checks the messages, respells ShareGPT's, and drops null fields. `*padded` is set if these show that the row has
 * been through Arrow's structs, which add nulls at any depth. */
qn_status qn_messages_tidy(qn_json *messages, bool *padded, qn_error *err);
/* Removes the content parts that are pictures, sound or video, and returns how many there were. */
size_t qn_messages_remove_media(qn_json *messages);

/* Two forms that some templates insist on: text parts joined into a string, and arguments of calls as objects. */
qn_status qn_messages_join_parts(qn_json *messages, qn_error *err);
qn_status qn_messages_parse_arguments(qn_json *messages, bool *changed, qn_error *err);

#endif
