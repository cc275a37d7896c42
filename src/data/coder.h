/* From text to ids, with a tokenizer that is read only once there is text. */
#ifndef QN_DATA_CODER_H
#define QN_DATA_CODER_H

#include "data/pool.h"
#include "data/samples.h"
#include "data/tokenizer/tokenizer.h"

/* Set the first two, and close `tokenizer` afterwards. */
typedef struct {
    const qn_sample_request *request;
    qn_monitor *monitor;
    qn_tokenizer *tokenizer;
} qn_coder;

/* So many bytes of text hold a sample's tokens nearly always, and are cheap to keep. */
size_t qn_sample_bytes(const qn_sample_request *request);

qn_status qn_coder_open(qn_coder *coder, qn_error *err); /* may be repeated */
int qn_coder_threads(const qn_coder *coder);
/* Gives a pick its text. Of a long one it gets the first ids instead, so that picks stay small. */
qn_status qn_coder_hold(qn_coder *coder, qn_pick *pick, qn_span text, qn_error *err);
/* Turns the texts of picks into ids, on some of the request's threads. */
qn_status qn_coder_run(qn_coder *coder, qn_pick *picks, size_t count, qn_error *err);
/* If the pick's own text starts with the BOS that the tokenizer has added, removes one and returns true. */
bool qn_coder_undouble_bos(const qn_coder *coder, qn_pick *pick);

#endif
