/* The readers of a modifier's parts. A modifier is an entry: its class and its body, whose keys are checked first. */
#ifndef QN_RECIPE_MODIFIERS_H
#define QN_RECIPE_MODIFIERS_H

#include "recipe/reader.h"

/* An argument block, and what its surroundings say about it. */
typedef struct {
    const qn_yaml *node;
    qn_role role;
    const char *observer; /* that the modifier puts in place of the block's own, or NULL */
} qn_block;

/* read.c */
qn_status qn_read_modifier(qn_reader *in, qn_yaml_entry modifier);

/* read_arguments.c */
extern const char *const qn_role_keys[]; /* by qn_role */
qn_status qn_read_arguments(qn_reader *in, qn_block block, qn_quant_args *args, qn_observer *observer);
qn_status qn_read_ordering(qn_reader *in, const qn_yaml *map, bool *ordered); /* its `actorder`; null is false */

/* read_observer.c */
qn_status qn_read_observer(qn_reader *in, qn_block block, const qn_quant_args *args, qn_observer *out);
/* The observers that a modifier gives to all its groups; NULL where it gives none. */
typedef struct {
    const char *weights, *inputs;
} qn_overrides;
qn_status qn_read_overrides(qn_reader *in, const qn_yaml *body, qn_overrides *out);
qn_table qn_gatherer_keys(void);
qn_status qn_read_gatherer(qn_reader *in, qn_yaml_entry modifier);

/* read_quantization.c: the keys that every quantizing modifier has. */
qn_table qn_quantization_keys(void);
bool qn_names_a_scheme(const qn_yaml *body);
qn_status qn_read_quantization(qn_reader *in, qn_yaml_entry modifier);
/* A modifier without a scheme may repeat what a quantizing modifier ignores, but add nothing. */
qn_status qn_check_repeated_ignore(qn_reader *in, qn_yaml_entry modifier);

/* read_rounding.c */
qn_table qn_gptq_keys(void);
qn_status qn_read_gptq(qn_reader *in, qn_yaml_entry modifier);
qn_table qn_autoround_keys(void);
qn_status qn_read_autoround(qn_reader *in, qn_yaml_entry modifier);

/* read_smoothers.c */
/* `earlier` is the modifier of the same kind that was read before, or has no key. */
qn_status qn_check_smoother(qn_reader *in, qn_yaml_entry modifier, qn_yaml_entry earlier);
qn_status qn_check_followed(qn_reader *in, qn_yaml_entry modifier); /* by weights to quantize, if it has a key */
typedef qn_status qn_mapping_reader(qn_reader *in, const qn_yaml *node, qn_mapping *out);
qn_status qn_read_mappings(qn_reader *in, qn_yaml_entry modifier, qn_mapping_reader *read, qn_mapping **out,
                           size_t *count);

/* read_smoothquant.c */
extern const char *const qn_algorithm_names[2]; /* by whether it is logarithmic */
qn_table qn_smoothquant_keys(void);
qn_status qn_read_smoothquant(qn_reader *in, qn_yaml_entry modifier);

/* read_awq.c */
qn_table qn_awq_keys(void);
qn_status qn_read_awq(qn_reader *in, qn_yaml_entry modifier);
qn_status qn_check_awq(qn_reader *in); /* against the groups, once all modifiers are read */

#endif
