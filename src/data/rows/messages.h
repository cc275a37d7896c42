/* Lists of chat messages, brought into the form that templates expect. Messages of failures lack their place. */
#ifndef QN_DATA_ROWS_MESSAGES_H
#define QN_DATA_ROWS_MESSAGES_H

#include "data/rows/values.h"

/* Whether a message's key is "role" or ShareGPT's "from"; and whether "content", "value" or "tool_calls". */
bool qn_names_speaker(qn_span key);
bool qn_names_speech(qn_span key);
/* Whether it is that of something else that a message may say, such as a call or a thought. */
bool qn_stands_for_content(const char *key);
bool qn_is_message(const qn_json *value);
bool qn_message_is_from(const qn_json *message, const char *role);

/* Both append to `messages`. The second takes over `content`. */
qn_status qn_messages_extend(qn_json *messages, const qn_json *more, const char *column, qn_error *err);
qn_status qn_messages_add(qn_json *messages, const char *role, qn_json *content, qn_error *err);

/* Arrow's structs give every object all the fields that any has, as nulls. The first of these tells whether the
 * messages show that; the second removes such nulls, but not that of a "content", which is how people write a mere
 * call. */
bool qn_messages_are_padded(const qn_json *messages);
void qn_messages_unpad(qn_json *messages);
/* Checks the messages, and gives ShareGPT's the usual keys beside their own. */
qn_status qn_messages_tidy(qn_json *messages, qn_error *err);
bool qn_part_is_picture(const qn_json *part);
bool qn_part_is_sound_or_video(const qn_json *part);
/* Removes the content parts of a kind, and returns how many there were. */
size_t qn_messages_remove_parts(qn_json *messages, bool (*is_of_kind)(const qn_json *part));

/* Two forms that some templates insist on: text parts joined into a string; and messages as a server passes them on,
 * with the arguments of calls as objects and without null fields. */
qn_status qn_messages_join_parts(qn_json *messages, qn_error *err);
qn_status qn_messages_as_served(qn_json *messages, bool *changed, qn_error *err);

#endif
