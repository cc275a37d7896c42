/* A layer's forward pass: the blocks that its traits call for. It has two halves. If it has experts, they run between
 * the halves, once all batches are through the first. */
#ifndef QN_MODEL_DECODER_H
#define QN_MODEL_DECODER_H

#include "model/blocks.h"

/* Mixes the tokens, and routes them. A tower's first and last layers have only this half. */
void qn_decoder_first_half(const qn_pass *pass);
void qn_decoder_second_half(const qn_pass *pass);

/* The floats of pass->work that each token needs, in the experts too. */
size_t qn_decoder_work(const qn_dims *dims);

#endif
