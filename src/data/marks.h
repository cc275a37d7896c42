/* Until a picture is decoded, one token marks its place: the one that is then repeated. This makes rows with pictures
 * into texts that have exactly one mark for each. Messages of failures lack their place. */
#ifndef QN_DATA_MARKS_H
#define QN_DATA_MARKS_H

#include "data/coder.h"
#include "data/conversation.h"

/* Nothing is read before a row has a picture. */
typedef struct {
    qn_coder *coder;
    qn_renderer renderer; /* with the processor's template */
    qn_json *named;       /* the tokenizer's special tokens */
    qn_text token;        /* the mark's spelling */
    qn_text framed;       /* the same between the tokens that a template would put around it */
} qn_marks;

qn_marks qn_marks_start(qn_coder *coder);
/* As qn_row_make, for a model that takes pictures. */
qn_status qn_marks_make_row(qn_marks *marks, qn_row *row, qn_fields *fields, qn_row_rules rules, qn_error *err);
/* As qn_render_row, for a row with pictures, once the renderer is open. Also says whether the text gets the tokens that
 * the tokenizer adds. */
qn_status qn_marks_render(qn_marks *marks, qn_row *row, qn_text *out, bool *special_tokens, qn_error *err);
/* The tokens that the processor itself puts before and after a picture's: none, or two. */
qn_status qn_marks_frame(qn_marks *marks, qn_ids *frame, qn_error *err);
void qn_marks_free(qn_marks *marks);

#endif
