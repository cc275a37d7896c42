/* Observers: a block's own with its settings, a modifier's overrides, and the IMatrixGatherer. */
#include <string.h>
#include <strings.h>

#include "recipe/modifiers.h"
#include "recipe/observers.h"

enum { MAX_GRID = 1000000, MAX_NORM = 16, MAX_EXPAND = 16 };
#define MIN_NORM 0.01

static const qn_key search_keys[] = {
    {"maxshrink", QN_KEY_NOT_NULL},
    {"grid", QN_KEY_NOT_NULL},
    {"grid_type", QN_KEY_OPTIONAL},
    {"patience", QN_KEY_NOT_NULL},
    {"norm", QN_KEY_NOT_NULL},
    {"expand", QN_KEY_NOT_NULL},
    {"magnitude_normalization", QN_KEY_NOT_NULL},
};

static const qn_key other_keys[] = {
    {"averaging_constant", QN_KEY_NOT_NULL}, {"strict", QN_KEY_OPTIONAL}, {"triton_error_buffer", QN_KEY_NO_EFFECT}};

static const char *const grid_types[] = {"linear", "exponential"};

static qn_status read_name(qn_reader *in, const qn_yaml *map, const char *key, const char **name) {
    const void *row = NULL;
    qn_status rc = qn_read_choice(in, map, key, qn_observer_names(), &row);
    *name = row ? *(const char *const *)row : NULL;
    return rc;
}

/* A block's observer */

static qn_status read_search(qn_reader *in, const qn_yaml *settings, qn_observer *out) {
    const void *grid_type = &grid_types[out->exponential];
    int64_t patience = (int64_t)out->patience;
    qn_status rc = qn_read_real(in, settings, "maxshrink", 0, 1, &out->maxshrink);
    if (!rc) rc = qn_read_real(in, settings, "grid", 1, MAX_GRID, &out->grid);
    if (!rc) rc = qn_read_real(in, settings, "norm", MIN_NORM, MAX_NORM, &out->norm);
    if (!rc) rc = qn_read_real(in, settings, "expand", 1, MAX_EXPAND, &out->expand);
    if (!rc) rc = qn_read_int(in, settings, "patience", 0, INT32_MAX, &patience);
    if (!rc) rc = qn_read_choice(in, settings, "grid_type", QN_TABLE(grid_types), &grid_type);
    if (!rc) rc = qn_read_bool(in, settings, "magnitude_normalization", &out->magnitude_normalization);
    out->patience = (size_t)patience;
    out->exponential = grid_type != grid_types;
    size_t steps = (size_t)(out->maxshrink * out->grid);
    if (rc || steps <= QN_MAX_OBSERVER_STEPS) return rc;
    return qn_fail_at(in, settings, QUERN_EINPUT,
                      "'maxshrink' times 'grid' makes %zu steps, past the limit of %d; lower one", steps,
                      QN_MAX_OBSERVER_STEPS);
}

static qn_status warn_of_idle_search(qn_reader *in, const qn_yaml *settings) {
    for (size_t i = 0; i < QN_COUNT(search_keys); i++) {
        const qn_yaml *node = qn_yaml_get(settings, search_keys[i].name);
        if (node)
            return qn_warn(in->monitor, in->err,
                           "%s:%zu: '%s' has no effect, since no observer searches here; remove it, "
                           "or name one such as 'mse'",
                           in->recipe->place, node->line, search_keys[i].name);
    }
    return QUERN_OK;
}

/* Settings that the observer does not use are checked, and leave it as it is. */
static qn_status read_settings(qn_reader *in, const qn_yaml *settings, qn_role role, qn_observer *out) {
    const qn_table tables[] = {QN_TABLE(search_keys), QN_TABLE(other_keys)};
    qn_observer given = *out;
    qn_status rc = qn_check_keys(in, settings, "observer_kwargs", tables, QN_COUNT(tables));
    if (!rc) rc = read_search(in, settings, &given);
    if (rc) return rc;
    if (out->kind != QN_OBSERVE_MINMAX) *out = given;
    rc = qn_read_real(in, settings, "averaging_constant", 0, 1, &given.averaging_constant);
    if (out->memory == QN_KEEP_AVERAGE && role != QN_ROLE_WEIGHTS) out->averaging_constant = given.averaging_constant;
    return rc || out->kind != QN_OBSERVE_MINMAX ? rc : warn_of_idle_search(in, settings);
}

static qn_status check_strict(qn_reader *in, qn_block block, const qn_quant_args *args, const qn_observer *observer) {
    const qn_yaml *settings = qn_yaml_get(block.node, "observer_kwargs");
    bool strict = false;
    qn_status rc = qn_read_bool(in, settings, "strict", &strict);
    bool weighted =
        block.role == QN_ROLE_WEIGHTS && args->strategy != QN_STRATEGY_TENSOR && args->strategy != QN_STRATEGY_BLOCK;
    if (rc || !strict || observer->kind != QN_OBSERVE_IMATRIX || weighted) return rc;
    return qn_fail_at(in, qn_yaml_get(settings, "strict"), QUERN_EINPUT,
                      "%s weighs columns only for weights by channel or group; remove 'strict' to weigh all alike",
                      observer->name);
}

qn_status qn_read_observer(qn_reader *in, qn_block block, const qn_quant_args *args, qn_observer *out) {
    const qn_yaml *own = qn_yaml_get(block.node, "observer"), *settings = qn_yaml_get(block.node, "observer_kwargs");
    /* Early releases saved this name with dynamic activations. */
    bool obsolete = args->timing == QN_DYNAMIC && own && own->text && !strcasecmp(own->text, "memoryless");
    const char *name = NULL;
    qn_status rc = obsolete ? QUERN_OK : read_name(in, block.node, "observer", &name);
    *out = qn_observer_named(block.observer ? block.observer : name, args, block.role);
    if (!rc && settings) rc = read_settings(in, settings, block.role, out);
    return rc ? rc : check_strict(in, block, args, out);
}

/* Modifiers */

/* The two ways to override observers: these keys of `observer`, or one key each on the modifier. */
enum { WEIGHTS, INPUT, OUTPUT, ROLE_COUNT };
static const qn_key role_keys[ROLE_COUNT] = {
    {"weights", QN_KEY_OPTIONAL}, {"input", QN_KEY_OPTIONAL}, {"output", QN_KEY_OPTIONAL}};
static const char *const single_role_keys[ROLE_COUNT] = {"weight_observer", "input_observer", "output_observer"};

qn_status qn_read_overrides(qn_reader *in, const qn_yaml *body, qn_overrides *out) {
    const qn_yaml *map = qn_yaml_get(body, "observer");
    const char *names[ROLE_COUNT] = {0};
    qn_status rc = map ? qn_check_keys(in, map, "observer", &QN_TABLE(role_keys), 1) : QUERN_OK;
    for (size_t i = 0; i < ROLE_COUNT && !rc; i++) {
        const qn_yaml *single = qn_yaml_get(body, single_role_keys[i]);
        if (map && single)
            return qn_fail_at(in, single, QUERN_EINPUT, "'%s' and 'observer' exclude each other; keep one",
                              single_role_keys[i]);
        rc = read_name(in, map ? map : body, map ? role_keys[i].name : single_role_keys[i], &names[i]);
    }
    *out = (qn_overrides){names[WEIGHTS], names[INPUT]};
    return rc;
}

/* The observers that need its statistics gather them for themselves. */
static const qn_key gatherer_keys[] = {
    {"targets", QN_KEY_NO_EFFECT}, {"ignore", QN_KEY_NO_EFFECT}, {"weight_observer", QN_KEY_NO_EFFECT}};

qn_table qn_gatherer_keys(void) { return QN_TABLE(gatherer_keys); }

qn_status qn_read_gatherer(qn_reader *in, qn_yaml_entry modifier) {
    in->waiting_gatherer = modifier.key;
    return QUERN_OK;
}
