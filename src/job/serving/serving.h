/* What the engines ask of a checkpoint, for a plan and for a checkpoint that exists. */
#ifndef QN_JOB_SERVING_H
#define QN_JOB_SERVING_H

#include "model/model.h"

/* Each fails with QUERN_EINPUT if the engine would refuse or misread this. The message has a cause and a remedy, and
 * the caller adds the place. A scheme without weights is that of the KV cache. */
qn_status qn_serving_check_scheme(const qn_scheme *scheme, quern_engine engine, qn_error *err);
/* What depends on a module's shape, kind and fused set. `schemes` has one or NULL for each of the model's modules. */
qn_status qn_serving_check_module(const qn_module *module, const qn_scheme *const *schemes, quern_engine engine,
                                  qn_error *err);

/* Both engines make one module of a layer's experts. */
qn_status qn_serving_check_experts(const qn_model *model, const qn_scheme *const *schemes, qn_error *err);

/* What transformers makes of experts, towers and some whole architectures. It fails with QUERN_EUNSUPPORTED. */
qn_status qn_serving_check_transformers(const qn_model *model, const qn_scheme *const *schemes, qn_error *err);

/* Why vLLM may be slow on a scheme that it accepts, or run it otherwise than it says; or NULL. */
const char *qn_serving_doubt(const qn_scheme *scheme);
/* The GPUs on which vLLM runs the scheme natively, in words. */
const char *qn_serving_gpus(const qn_scheme *scheme);

#endif
