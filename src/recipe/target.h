/* Targets: the entries of `targets`, `ignore` and mappings, and how they match modules. */
#ifndef QN_RECIPE_TARGET_H
#define QN_RECIPE_TARGET_H

#include "base/regex.h"
#include "base/text.h"

/* Of all the targets of a recipe on all modules. A step is the comparison of two names, or one of PCRE2. */
enum { QN_MAX_MATCH_WORK = 2000000000 };

typedef struct {
    char *text;      /* as written: a module's name, a class, or "re:" and a pattern */
    char *place;     /* "file:line", for messages */
    qn_regex *regex; /* NULL unless it is a pattern */
    char *literal;   /* of a pattern: a part of every name that it matches, which may be empty */
    size_t *work;    /* the steps so far, shared with other targets; NULL if only single matches are limited */
} qn_target;

/* Start from {0}, and change it only through the functions below. */
typedef struct {
    qn_target *items;
    size_t count, capacity;
    void *texts;      /* a search tree, so that a long list of names costs no more than a short one */
    size_t *patterns; /* the indices of those items */
    size_t pattern_count, pattern_capacity;
} qn_targets;

/* A module as transformers has it once the model is loaded. */
typedef struct {
    const char *name;          /* "model.layers.0.mlp.up_proj" */
    const char *class_name;    /* "Linear" */
    const qn_strings *aliases; /* other spellings, which match as the name does; may be NULL */
} qn_module_id;

/* How a target matches a module, in rising order of precedence. */
typedef enum { QN_MATCH_NONE, QN_MATCH_CLASS, QN_MATCH_PATTERN, QN_MATCH_NAME } qn_match;

typedef struct {
    qn_match kind;
    const char *text; /* of the target, unless the kind is QN_MATCH_NONE */
} qn_hit;

/* Both copy their strings. After a failure the target or list must still be freed. */
qn_status qn_target_init(qn_target *target, const char *text, const char *place, qn_error *err);
qn_status qn_targets_add(qn_targets *targets, const char *text, const char *place, qn_error *err);
qn_status qn_targets_take(qn_targets *targets, qn_target *target, qn_error *err); /* on success, leaves it zero */
void qn_target_free(qn_target *target);
void qn_targets_free(qn_targets *targets);

bool qn_targets_contain(const qn_targets *targets, const char *text);
void qn_targets_remove(qn_targets *targets, const char *text);

qn_status qn_target_match_kind(const qn_target *target, qn_module_id module, qn_match *kind, qn_error *err);
qn_status qn_target_matches(const qn_target *target, qn_module_id module, bool *matches, qn_error *err);
qn_status qn_targets_match(const qn_targets *targets, qn_module_id module, bool *matches, qn_error *err); /* any */
/* The match of the highest kind, and among those the one whose text sorts first. */
qn_status qn_targets_best(const qn_targets *targets, qn_module_id module, qn_hit *hit, qn_error *err);

#endif
