/* Targets: the entries of `targets`, `ignore` and mappings, and how they match modules. */
#ifndef QN_RECIPE_TARGET_H
#define QN_RECIPE_TARGET_H

#include "base/regex.h"

typedef struct {
    char *text;      /* as written: a module's name, a class, or "re:" and a pattern */
    char *place;     /* "file:line", for messages */
    qn_regex *regex; /* NULL unless it is a pattern */
} qn_target;

typedef struct {
    qn_target *items;
    size_t count, capacity;
} qn_targets;

/* A module as transformers has it once the model is loaded. */
typedef struct {
    const char *name;       /* "model.layers.0.mlp.up_proj" */
    const char *class_name; /* "Linear" */
} qn_module_id;

/* How a target matches a module, in rising order of precedence. */
typedef enum { QN_MATCH_NONE, QN_MATCH_CLASS, QN_MATCH_PATTERN, QN_MATCH_NAME } qn_match;

/* Both copy their strings. After a failure the target or list must still be freed. */
qn_status qn_target_init(qn_target *target, const char *text, const char *place, qn_error *err);
qn_status qn_targets_add(qn_targets *targets, const char *text, const char *place, qn_error *err);
void qn_target_free(qn_target *target);
void qn_targets_free(qn_targets *targets);

bool qn_targets_contain(const qn_targets *targets, const char *text);
void qn_targets_remove(qn_targets *targets, const char *text);

qn_status qn_target_match_kind(const qn_target *target, qn_module_id module, qn_match *kind, qn_error *err);
qn_status qn_target_matches(const qn_target *target, qn_module_id module, bool *matches, qn_error *err);
qn_status qn_targets_match(const qn_targets *targets, qn_module_id module, bool *matches, qn_error *err); /* any */

#endif
