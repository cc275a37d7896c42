/* The readers of a modifier's parts. A modifier is an entry: its class and its body, whose keys are checked first. */
#ifndef QN_RECIPE_MODIFIERS_H
#define QN_RECIPE_MODIFIERS_H

#include "recipe/presets.h"
#include "recipe/reader.h"

/* read_arguments.c: one argument block. `observer` stays as it is unless the block names one. */
qn_status qn_read_arguments(qn_reader *in, const qn_yaml *block, qn_quant_args *out, const qn_observer **observer);

/* read_quantization.c: the keys that every quantizing modifier has. */
qn_table qn_quantization_keys(void);
bool qn_names_a_scheme(const qn_yaml *body);
qn_status qn_read_quantization(qn_reader *in, qn_yaml_entry modifier);

/* read_awq.c */
qn_table qn_awq_keys(void);
qn_status qn_read_awq(qn_reader *in, qn_yaml_entry modifier);
qn_status qn_check_awq(qn_reader *in); /* against the groups, once all modifiers are read */

#endif
