#include <string.h>

#include "recipe/modifiers.h"

static const qn_key keys[] = {
    {"num_bits", QN_KEY_NOT_NULL}, {"type", QN_KEY_NOT_NULL},       {"symmetric", QN_KEY_NOT_NULL},
    {"strategy", QN_KEY_OPTIONAL}, {"group_size", QN_KEY_OPTIONAL}, {"block_structure", QN_KEY_UNSUPPORTED},
    {"dynamic", QN_KEY_OPTIONAL},  {"actorder", QN_KEY_OPTIONAL},   {"scale_dtype", QN_KEY_UNSUPPORTED},
    {"zp_dtype", QN_KEY_OPTIONAL}, {"observer", QN_KEY_OPTIONAL},   {"observer_kwargs", QN_KEY_OPTIONAL},
};

/* A weight is observed once, so there is nothing to average. */
static const qn_key observer_keys[] = {
    {"averaging_constant", QN_KEY_NO_EFFECT},
    {"maxshrink", QN_KEY_UNSUPPORTED},
    {"grid", QN_KEY_UNSUPPORTED},
    {"grid_type", QN_KEY_UNSUPPORTED},
    {"patience", QN_KEY_UNSUPPORTED},
    {"norm", QN_KEY_UNSUPPORTED},
    {"expand", QN_KEY_UNSUPPORTED},
    {"magnitude_normalization", QN_KEY_UNSUPPORTED},
    {"strict", QN_KEY_UNSUPPORTED},
    {"triton_error_buffer", QN_KEY_NO_EFFECT},
};

typedef struct {
    const char *name;
    bool supported;
    qn_strategy strategy;
} choice;

static const choice types[] = {{"int", .supported = true}, {"float", .supported = false}};

static const choice strategies[] = {
    {"group", true, QN_STRATEGY_GROUP},   {"channel", true, QN_STRATEGY_CHANNEL}, {"tensor", .supported = false},
    {"tensor_group", .supported = false}, {"block", .supported = false},          {"token", .supported = false},
    {"attn_head", .supported = false},
};

static const choice dynamics[] = {
    {"false", .supported = true}, {"no", .supported = true},    {"off", .supported = true},
    {"0", .supported = true},     {"true", .supported = false}, {"yes", .supported = false},
    {"on", .supported = false},   {"1", .supported = false},    {"local", .supported = false},
};

/* Only GPTQ orders columns, so these are checked and then have no effect. */
static const char *const orderings[] = {"weight", "static", "group", "dynamic", "true",
                                        "false",  "yes",    "no",    "on",      "off"};

static qn_status read_supported(qn_reader *in, const qn_yaml *block, const char *key, qn_table table,
                                const choice **out) {
    const void *row = NULL;
    qn_status rc = qn_read_choice(in, block, key, table, &row);
    const choice *chosen = row, *first = table.rows;
    if (out) *out = chosen;
    if (!chosen || chosen->supported) return rc;
    return qn_fail_at(in, qn_yaml_get(block, key), QUERN_EUNSUPPORTED,
                      "'%s: %s' is not supported for weights; use '%s'", key, chosen->name, first->name);
}

static qn_status read_bits(qn_reader *in, const qn_yaml *block, qn_quant_args *out) {
    int64_t bits = 8;
    qn_status rc = qn_read_int(in, block, "num_bits", 1, QN_MAX_BITS, &bits);
    out->bits = (int)bits;
    if (rc || bits >= QN_MIN_BITS) return rc;
    return qn_fail_at(in, qn_yaml_get(block, "num_bits"), QUERN_EUNSUPPORTED,
                      "'num_bits: %d' is not supported; use %d to %d", out->bits, QN_MIN_BITS, QN_MAX_BITS);
}

static qn_status read_unit(qn_reader *in, const qn_yaml *block, const choice *named, qn_quant_args *out) {
    int64_t size = 0;
    qn_status rc = qn_read_int(in, block, "group_size", -1, INT32_MAX, &size);
    if (rc) return rc;
    const qn_yaml *given = qn_yaml_get(block, "group_size");
    if (!named && !given)
        return qn_fail_at(in, block, QUERN_EUNSUPPORTED,
                          "with neither 'strategy' nor 'group_size' the strategy is 'tensor', which is not supported; "
                          "add a group_size or 'strategy: channel'");
    out->strategy = named ? named->strategy : size == -1 ? QN_STRATEGY_CHANNEL : QN_STRATEGY_GROUP;
    out->group_size = size > 0 ? (size_t)size : 0;
    if (out->strategy == QN_STRATEGY_GROUP && !out->group_size)
        return qn_fail_at(in, given ? given : block, QUERN_EINPUT,
                          "the strategy 'group' needs a positive 'group_size'; write one, such as 128");
    if (out->strategy != QN_STRATEGY_GROUP && given && out->group_size)
        return qn_fail_at(in, given, QUERN_EINPUT, "the strategy '%s' has no 'group_size'; remove one of the two",
                          qn_strategy_name(out->strategy));
    return QUERN_OK;
}

static qn_status check_zero_point_type(qn_reader *in, const qn_yaml *block) {
    const qn_yaml *node = qn_yaml_get(block, "zp_dtype");
    if (!node) return QUERN_OK;
    qn_status rc = qn_expect(in, node, "zp_dtype", QN_YAML_STRING);
    if (rc || !strcmp(node->text, "int8") || !strcmp(node->text, "torch.int8")) return rc;
    return qn_fail_at(in, node, QUERN_EUNSUPPORTED, "'zp_dtype: %.100s' is not supported; use 'int8' or null",
                      node->text);
}

static qn_status read_observer(qn_reader *in, const qn_yaml *block, const qn_observer **observer) {
    const void *row = *observer;
    const qn_yaml *settings = qn_yaml_get(block, "observer_kwargs");
    qn_status rc = qn_read_choice(in, block, "observer", qn_observers(), &row);
    *observer = row;
    return rc || !settings ? rc : qn_check_keys(in, settings, "observer_kwargs", &QN_TABLE(observer_keys), 1);
}

qn_status qn_read_arguments(qn_reader *in, const qn_yaml *block, qn_quant_args *out, const qn_observer **observer) {
    const choice *strategy = NULL;
    const void *ordering;
    *out = (qn_quant_args){.symmetric = true};
    /* The type and strategy come before the keys, since they are the reason for a block_structure or scale_dtype. */
    qn_status rc = read_supported(in, block, "type", QN_TABLE(types), NULL);
    if (!rc) rc = read_supported(in, block, "strategy", QN_TABLE(strategies), &strategy);
    if (!rc) rc = qn_check_keys(in, block, "weights", &QN_TABLE(keys), 1);
    if (!rc) rc = read_supported(in, block, "dynamic", QN_TABLE(dynamics), NULL);
    if (!rc) rc = read_bits(in, block, out);
    if (!rc) rc = qn_read_bool(in, block, "symmetric", &out->symmetric);
    if (!rc) rc = read_unit(in, block, strategy, out);
    if (!rc) rc = qn_read_choice(in, block, "actorder", QN_TABLE(orderings), &ordering);
    if (!rc) rc = check_zero_point_type(in, block);
    return rc ? rc : read_observer(in, block, observer);
}
