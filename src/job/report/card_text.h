/* The parts of a model card's text. */
#ifndef QN_JOB_REPORT_CARD_TEXT_H
#define QN_JOB_REPORT_CARD_TEXT_H

#include "base/text.h"

#define QN_CARD_BEGIN "<!-- quern: begin -->"
#define QN_CARD_END "<!-- quern: end -->"

typedef struct {
    qn_span front, entries; /* the front matter with and without its lines of ---; both are empty if there is none */
    qn_span body;
} qn_card_text;

qn_card_text qn_card_text_of(qn_span text);
/* Appends front matter with these entries, in which the model is a quantized form of `base`, a name on the hub. */
void qn_front_matter_with_base(qn_text *out, qn_span entries, const char *base);
/* Appends all but the blank lines at the start, and what lies between the two marks above. */
void qn_card_body_without_section(qn_text *out, qn_span body);

#endif
