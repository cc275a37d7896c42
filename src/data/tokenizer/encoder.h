/* One thread's pipeline: added tokens, the normalizer, normalized added tokens, the splitter, merges. */
#ifndef QN_DATA_TOKENIZER_ENCODER_H
#define QN_DATA_TOKENIZER_ENCODER_H

#include "data/tokenizer/normalizer.h"
#include "data/tokenizer/tokenizer.h"

typedef struct qn_encoder qn_encoder;

/* Says that `bytes` of the text are done, by an estimate. A failure ends the encoding. */
typedef qn_status qn_encoder_pulse(void *context, size_t bytes, qn_error *err);

typedef struct {
    qn_span text;
    bool continues;          /* the text starts at a place that qn_encoder_can_part allowed */
    qn_encoder_pulse *pulse; /* may be NULL */
    void *context;
} qn_encoder_input;

qn_status qn_encoder_open(qn_encoder **out, const qn_tokenizer *tokenizer, qn_error *err);
qn_normalizer *qn_encoder_normalizer(const qn_encoder *encoder);
qn_status qn_encoder_run(qn_encoder *encoder, qn_encoder_input input, qn_ids *out, qn_error *err);
/* Whether every stage vouches that the two sides of `at`, an offset inside `text`, encode the same apart. */
bool qn_encoder_can_part(qn_encoder *encoder, qn_span text, size_t at);
void qn_encoder_close(qn_encoder *encoder);

#endif
