/* AWQ's default mappings, spelt out for a saved recipe. llm-compressor's own defaults fail on some families. */
#ifndef QN_JOB_DEFAULT_MAPPINGS_H
#define QN_JOB_DEFAULT_MAPPINGS_H

#include "job/plan.h"

/* Gives a modifier without mappings those that choose every site of the decoder. It owns them even if this fails. */
qn_status qn_spell_default_mappings(qn_awq_modifier *awq, const qn_model *model, const char *place, qn_error *err);

#endif
