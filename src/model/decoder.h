/* The decoder layer that Llama made common: attention and a gated MLP, each behind an RMS norm. */
#ifndef QN_MODEL_DECODER_H
#define QN_MODEL_DECODER_H

#include "model/family.h"

enum { QN_DECODER_SLOTS = 14 };

extern const qn_slot qn_decoder_slots[QN_DECODER_SLOTS];
size_t qn_decoder_work_per_token(const qn_dims *dims);
void qn_decoder_forward(const qn_pass *pass);
void qn_decoder_check(qn_settings *config);

/* The fields of a qn_family that is built of such layers. */
#define QN_DECODER_FAMILY                                                                                              \
    .embedding = "model.embed_tokens", .layer_prefix = "model.layers", .final_norm = "model.norm", .head = "lm_head",  \
    .slots = qn_decoder_slots, .slot_count = QN_DECODER_SLOTS, .work_per_token = qn_decoder_work_per_token,            \
    .check = qn_decoder_check, .forward = qn_decoder_forward

/* The key `sliding_window`, as a family that has one reads it: 4096 if absent, and none (zero) if null. */
size_t qn_decoder_read_window(qn_settings *config);

#endif
