/* What is known of vision and audio towers without a description of them. */
#ifndef QN_MODEL_TOWERS_H
#define QN_MODEL_TOWERS_H

#include "model/model.h"

bool qn_module_in_siglip(const qn_model *model, const qn_module *module);
/* Whether vLLM builds this Linear of a tower without a thought of quantization. */
bool qn_tower_is_plain_in_vllm(const qn_model *model, const qn_module *module);

/* For a model with a family: fails if a tower has gaps, and warns if it is absent or spelt so that vLLM stops. */
qn_status qn_towers_check(const qn_model *model, qn_monitor *monitor, qn_error *err);

/* An entry for `ignore` that covers all of a family's annexes, under any spelling. */
qn_tensor_name qn_annexes_pattern(const qn_variant *variant);

#endif
