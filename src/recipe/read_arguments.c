/* One argument block: `weights`, `input_activations` or `kv_cache_scheme`. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "recipe/modifiers.h"

static const qn_key keys[] = {
    {"num_bits", QN_KEY_NOT_NULL}, {"type", QN_KEY_NOT_NULL},       {"symmetric", QN_KEY_NOT_NULL},
    {"strategy", QN_KEY_OPTIONAL}, {"group_size", QN_KEY_OPTIONAL}, {"block_structure", QN_KEY_OPTIONAL},
    {"dynamic", QN_KEY_OPTIONAL},  {"actorder", QN_KEY_OPTIONAL},   {"scale_dtype", QN_KEY_OPTIONAL},
    {"zp_dtype", QN_KEY_OPTIONAL}, {"observer", QN_KEY_OPTIONAL},   {"observer_kwargs", QN_KEY_OPTIONAL},
};

const char *const qn_role_keys[] = {
    [QN_ROLE_WEIGHTS] = "weights", [QN_ROLE_INPUTS] = "input_activations", [QN_ROLE_CACHE] = "kv_cache_scheme"};

typedef enum { UNORDERED, ORDERED, REGROUPED } ordering;

static const struct ordering_name {
    const char *name;
    ordering ordering;
} orderings[] = {
    {"weight", ORDERED}, {"static", ORDERED}, {"group", REGROUPED}, {"dynamic", REGROUPED}, {"true", REGROUPED},
    {"yes", REGROUPED},  {"on", REGROUPED},   {"false", UNORDERED}, {"no", UNORDERED},      {"off", UNORDERED},
};

/* Numbers */

static qn_status read_number(qn_reader *in, const qn_yaml *block, qn_quant_args *out) {
    const void *type = &qn_type_names[QN_TYPE_INT];
    int64_t bits = 8;
    qn_status rc = qn_read_choice(in, block, "type", QN_TABLE(qn_type_names), &type);
    if (!rc) rc = qn_read_bool(in, block, "symmetric", &out->symmetric);
    if (!rc) rc = qn_read_int(in, block, "num_bits", 1, QN_MAX_BITS, &bits);
    out->type = (qn_type)((const char *const *)type - qn_type_names);
    out->bits = (int)bits;
    if (rc || bits >= QN_MIN_BITS) return rc;
    return qn_fail_at(in, qn_yaml_get(block, "num_bits"), QUERN_EUNSUPPORTED,
                      "'num_bits: %d' is not supported; use %d to %d", out->bits, QN_MIN_BITS, QN_MAX_BITS);
}

static bool names_dtype(const qn_yaml *node, const char *dtype) {
    return !strcmp(node->text + (qn_starts_with(node->text, "torch.") ? strlen("torch.") : 0), dtype);
}

static qn_status read_scale_type(qn_reader *in, const qn_yaml *node, qn_quant_args *out) {
    qn_status rc = node ? qn_expect(in, node, "scale_dtype", QN_YAML_STRING) : QUERN_OK;
    if (rc || !node) return rc;
    for (qn_scale_type type = QN_SCALE_E4M3; type < QN_SCALE_TYPES; type++)
        if (names_dtype(node, qn_scale_type_names[type])) out->scale_type = type;
    if (out->scale_type != QN_SCALE_REAL) return QUERN_OK;
    return qn_fail_at(in, node, QUERN_EUNSUPPORTED,
                      "'scale_dtype: %.100s' is not supported; use null for the model's dtype, 'float8_e4m3fn' for "
                      "NVFP4 or 'uint8' for MX",
                      node->text);
}

/* Only what llm-compressor fills in by itself, or has in its presets. */
static qn_status check_zero_point_type(qn_reader *in, const qn_yaml *node, const qn_quant_args *args) {
    qn_status rc = node ? qn_expect(in, node, "zp_dtype", QN_YAML_STRING) : QUERN_OK;
    if (rc || !node) return rc;
    const char *usual = args->type == QN_TYPE_INT ? "int8" : "float8_e4m3fn";
    if (names_dtype(node, usual) || (args->scale_type == QN_SCALE_E8M0 && names_dtype(node, "uint8"))) return QUERN_OK;
    return qn_fail_at(in, node, QUERN_EUNSUPPORTED, "'zp_dtype: %.100s' is not supported here; use '%s' or null",
                      node->text, usual);
}

/* Units */

static bool parse_side(const char **text, char end, size_t *side) {
    char *after;
    long long value = strtoll(*text, &after, 10);
    after += strspn(after, " ");
    *side = (size_t)value;
    *text = after + 1;
    return value > 0 && *after == end;
}

static bool take_side(const qn_yaml *node, size_t *side) {
    *side = (size_t)node->integer;
    return node->kind == QN_YAML_INT && node->integer > 0;
}

static bool take_sides(const qn_yaml *node, qn_quant_args *out) {
    const char *text = node->text;
    if (text) return parse_side(&text, 'x', &out->block_rows) && parse_side(&text, '\0', &out->block_cols);
    return node->kind == QN_YAML_LIST && node->count == 2 && take_side(node->entries[0].value, &out->block_rows) &&
           take_side(node->entries[1].value, &out->block_cols);
}

static qn_status read_unit(qn_reader *in, const qn_yaml *block, qn_quant_args *out) {
    const void *named = NULL;
    const qn_yaml *sides = qn_yaml_get(block, "block_structure");
    int64_t size = 0;
    qn_status rc = qn_read_choice(in, block, "strategy", QN_TABLE(qn_strategy_names), &named);
    if (!rc) rc = qn_read_int(in, block, "group_size", -1, INT32_MAX, &size);
    if (rc) return rc;
    out->group_size = size > 0 ? (size_t)size : 0;
    if (named)
        out->strategy = (qn_strategy)((const char *const *)named - qn_strategy_names);
    else if (qn_yaml_get(block, "group_size"))
        out->strategy = size == -1 ? QN_STRATEGY_CHANNEL : QN_STRATEGY_GROUP;
    else
        out->strategy = QN_STRATEGY_TENSOR;
    if (sides && !take_sides(sides, out))
        return qn_fail_at(in, sides, QUERN_EINPUT,
                          "'block_structure' needs two positive whole numbers; write [128, 128] or 128x128");
    if (sides && !named)
        return qn_fail_at(in, sides, QUERN_EINPUT, "'block_structure' implies no strategy; add 'strategy: block'");
    return QUERN_OK;
}

/* The rest */

static qn_status read_timing(qn_reader *in, const qn_yaml *block, qn_quant_args *out) {
    const qn_yaml *node = qn_yaml_get(block, "dynamic");
    bool local = node && node->text && !strcasecmp(node->text, "local"), dynamic = false;
    qn_status rc = local ? QUERN_OK : qn_read_bool(in, block, "dynamic", &dynamic);
    out->timing = local ? QN_LOCAL : dynamic ? QN_DYNAMIC : QN_STATIC;
    return rc == QUERN_EINPUT ? qn_fail(in->err, rc, "%s, or 'local'", in->err->message) : rc;
}

/* One kind used to change the checkpoint, and no loader takes that any more. */
qn_status qn_read_ordering(qn_reader *in, const qn_yaml *map, bool *ordered) {
    const void *row = NULL;
    qn_status rc = qn_read_choice(in, map, "actorder", QN_TABLE(orderings), &row);
    const struct ordering_name *named = row;
    *ordered = named && named->ordering != UNORDERED;
    if (!named || named->ordering != REGROUPED) return rc;
    return qn_warn(in->monitor, in->err,
                   "%s:%zu: 'actorder: %s' has no effect on groups, which are always adjacent columns; GPTQ runs it as "
                   "'static'",
                   in->recipe->place, qn_yaml_get(map, "actorder")->line, named->name);
}

static qn_status check_ordering(qn_reader *in, qn_block block) {
    bool ordered;
    qn_status rc = qn_read_ordering(in, block.node, &ordered);
    if (rc || !ordered || block.role == QN_ROLE_WEIGHTS) return rc;
    return qn_fail_at(in, qn_yaml_get(block.node, "actorder"), QUERN_EINPUT,
                      "only weights have an 'actorder'; remove it");
}

static qn_status check_whole(qn_reader *in, qn_block block, const qn_quant_args *args) {
    const char *fault = qn_args_fault(args, block.role);
    if (!fault) return QUERN_OK;
    return qn_fail_at(in, block.node, QUERN_EINPUT, "'%s' (%s%d, %s): %s", qn_role_keys[block.role],
                      qn_type_names[args->type], args->bits, qn_strategy_names[args->strategy], fault);
}

qn_status qn_read_arguments(qn_reader *in, qn_block block, qn_quant_args *args, qn_observer *observer) {
    *args = (qn_quant_args){.symmetric = true};
    qn_status rc = qn_check_keys(in, block.node, qn_role_keys[block.role], &QN_TABLE(keys), 1);
    if (!rc) rc = read_number(in, block.node, args);
    if (!rc) rc = read_unit(in, block.node, args);
    if (!rc) rc = read_timing(in, block.node, args);
    if (!rc) rc = read_scale_type(in, qn_yaml_get(block.node, "scale_dtype"), args);
    if (rc) return rc;
    qn_args_complete(args);
    rc = check_whole(in, block, args);
    if (!rc) rc = check_zero_point_type(in, qn_yaml_get(block.node, "zp_dtype"), args);
    if (!rc) rc = check_ordering(in, block);
    return rc ? rc : qn_read_observer(in, block, args, observer);
}
