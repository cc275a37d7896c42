/* quern's own choices for GPTQ. */
#ifndef QN_METHOD_GPTQ_H
#define QN_METHOD_GPTQ_H

#include "method/hessian.h"

/* Whether each unit's range is chosen when its turn comes. Other units get theirs beforehand. */
bool qn_gptq_searches(const qn_coding *coding, size_t cols);
qn_stretches qn_gptq_stretches(const qn_quant_args *args);

enum { QN_DESCENT_SWEEPS = 5 }; /* of --refine */

/* The products of different channels tell as much about the calibration text as about the model, and with few tokens
 * they are mostly chance. So their diagonal is added again, `least` + `per_input` * inputs / tokens times. */
typedef struct {
    float least, per_input;
} qn_ridge;

#define QN_ROUNDING_RIDGE ((qn_ridge){1, 5})
#define QN_REFIT_RIDGE ((qn_ridge){1.3f, 10})

qn_factoring qn_gptq_factoring(qn_ridge ridge, const qn_hessian *hessian, size_t run);
static inline bool qn_gptq_lacks_tokens(size_t tokens, size_t width) { return tokens < width; }

#endif
