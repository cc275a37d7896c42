/* Many module names in few words. */
#ifndef QN_JOB_BRIEF_H
#define QN_JOB_BRIEF_H

#include "base/text.h"

/* Such as "lm_head; model.layers.0-3,7: mlp.experts.*.up_proj, self_attn.o_proj": a name's first number joins a range,
 * and later ones become '*'. The result is printable and of limited length. The caller frees it; NULL if memory runs
 * out. */
char *qn_names_in_brief(const char *const *names, size_t count);

/* Appends rising numbers, such as "0-3,7". */
void qn_numbers_in_brief(qn_text *text, const size_t *numbers, size_t count);

#endif
