/* An llm-compressor recipe, in one form whichever release it was written for. Knows no model. */
#ifndef QN_RECIPE_RECIPE_H
#define QN_RECIPE_RECIPE_H

#include "base/monitor.h"
#include "recipe/manifest.h"
#include "recipe/target.h"
#include "scheme/observer.h"
#include "scheme/scheme.h"

/* What a GPTQModifier asks for. It is the same for all groups of one modifier. */
typedef struct {
    bool on; /* otherwise the rest means nothing */
    double dampening_frac;
    bool ordered; /* columns are taken by falling diag(H), and stay in their groups */
} qn_gptq;

#define QN_DEFAULT_DAMPENING 0.01

/* The modules that get one scheme. */
typedef struct {
    char *place; /* "file:line" or "--scheme NAME", for messages */
    qn_targets targets;
    qn_scheme scheme;                            /* qn_args_fault finds nothing in it, and its storage fits */
    bool storage_named;                          /* by the recipe's `format`, and not by default */
    qn_observer weight_observer, input_observer; /* the second is all zero unless the inputs need data */
    qn_gptq gptq;
} qn_group;

typedef struct {
    qn_target smooth_layer;
    qn_targets balance_layers;
} qn_mapping;

typedef enum { QN_DUO_OFF, QN_DUO_ON, QN_DUO_BOTH } qn_duo_scaling;

enum { QN_DEFAULT_GRID = 20, QN_MAX_GRID = 1000 };

typedef struct {
    qn_mapping *mappings; /* none: those that follow from the model's description */
    size_t mapping_count;
    qn_duo_scaling duo_scaling;
    size_t n_grid; /* at least 2 with QN_DUO_OFF, 3 with QN_DUO_ON and 4 with QN_DUO_BOTH */
} qn_awq_modifier;

#define QN_DEFAULT_STRENGTH 0.5

typedef struct {
    qn_mapping *mappings; /* none: those that follow from the model's description */
    size_t mapping_count;
    qn_targets ignore;
    double strength;
    bool automatic;   /* in place of the strength */
    bool logarithmic; /* its algorithm is log_equalization */
    bool after_awq;
} qn_smoothquant_modifier;

/* One quantizing modifier. Its `ignore` and `unquantized` bear only on its own groups. */
typedef struct {
    size_t first_group, end_group;
    qn_targets ignore, unquantized;
} qn_quantizer;

typedef struct {
    char *place;          /* the file, or "--scheme NAME" */
    qn_awq_modifier *awq; /* NULL if it has none, as is the next */
    qn_smoothquant_modifier *smoothquant;
    qn_group *groups; /* of all modifiers: at least one, unless there is a `cache` */
    size_t group_count;
    qn_group *cache; /* kv_cache_scheme, as the inputs of a group without targets; or NULL */
    qn_targets ignore;
    qn_targets unquantized; /* of groups without weights: unlike `ignore`, they win only by precedence */
    qn_quantizer *earlier;  /* the modifiers before the last, which has the other groups and the two lists above */
    size_t earlier_count;
    bool refine;            /* it has an AutoRoundModifier, as which all modifiers but GPTQ's are written */
    bool saved_with_refine; /* by the comment with which quern starts a recipe */
    uint64_t digest;        /* of the file, if it was read from one */
    size_t work;            /* that matching has taken so far */
    qn_manifest *bundle;    /* NULL unless it makes one. Then it has one group, without targets, and nothing else */
} qn_recipe;

#define QN_RECIPE_SIGNATURE "# Written by quern "
#define QN_RECIPE_REFINED ", with --refine"

/* YAML, or a manifest. */
qn_status qn_recipe_read(qn_recipe **out, const char *path, qn_monitor *monitor, qn_error *err);
/* A preset on every Linear but the head, after AWQ if its weights have fewer than 8 bits, or else after SmoothQuant if
 * its inputs are integers. A `group_size` of zero keeps the preset's. An unknown name, or a size that the preset cannot
 * take, is QUERN_EUSAGE. */
qn_status qn_recipe_from_preset(qn_recipe **out, const char *name, size_t group_size, qn_error *err);
/* `text` has a NUL after it. */
qn_status qn_recipe_from_manifest(qn_recipe **out, qn_span text, const char *path, qn_monitor *monitor, qn_error *err);
/* Adds the default AWQ if some weights have fewer than 8 bits and the recipe does not smooth. */
qn_status qn_recipe_ensure_smoothing(qn_recipe *recipe, qn_error *err);
void qn_recipe_drop_smoothing(qn_recipe *recipe); /* its AWQ and SmoothQuant modifiers */
void qn_recipe_free(qn_recipe *recipe);

/* The group that claims `module` under llm-compressor's precedence, or NULL if none does or it is ignored.
 * Only the classes Linear and Embedding can be claimed. */
qn_status qn_recipe_group_of(const qn_recipe *recipe, qn_module_id module, const qn_group **group, qn_error *err);
/* `winner` is that group. If there is one, `loser` is a group with another scheme that matches `module` by its name, a
 * pattern or the same class. Otherwise it is NULL. */
qn_status qn_recipe_rivals(const qn_recipe *recipe, qn_module_id module, const qn_group **winner,
                           const qn_group **loser, qn_error *err);
/* Holds all later matching of the recipe's targets to QN_MAX_MATCH_WORK together. The recipe must not move afterwards.
 * qn_recipe_read has done this. */
void qn_recipe_limit_work(qn_recipe *recipe);
/* A view of the modifier with an `index` from 0 to `earlier_count`. */
qn_quantizer qn_recipe_quantizer(const qn_recipe *recipe, size_t index);

/* The name of the preset that has these weights and inputs, or NULL. */
const char *qn_preset_name(const qn_scheme *scheme);

/* Appends YAML that gives the same recipe again, here and in the current llm-compressor. */
qn_status qn_recipe_write(qn_text *out, const qn_recipe *recipe, qn_error *err);

#endif
