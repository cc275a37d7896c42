#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "recipe/modifiers.h"

static const qn_key modifier_keys[] = {
    {"mappings", QN_KEY_OPTIONAL},
    {"duo_scaling", QN_KEY_NOT_NULL},
    {"n_grid", QN_KEY_NOT_NULL},
    {"offload_device", QN_KEY_NO_EFFECT},
    {"max_chunk_memory", QN_KEY_NO_EFFECT},
    /* In llm-compressor 0.5.1 the search had a format of its own. */
    {"num_bits", QN_KEY_OPTIONAL},
    {"symmetric", QN_KEY_OPTIONAL},
    {"group_size", QN_KEY_OPTIONAL},
};

static const qn_key mapping_keys[] = {
    {"smooth_layer", QN_KEY_REQUIRED},
    {"balance_layers", QN_KEY_REQUIRED},
    {"activation_hook_target", QN_KEY_UNSUPPORTED},
};

/* With fewer candidates, the spacing of the grid would divide by zero. */
static const int64_t smallest_grid[] = {[QN_DUO_OFF] = 2, [QN_DUO_ON] = 3, [QN_DUO_BOTH] = 4};

qn_table qn_awq_keys(void) { return QN_TABLE(modifier_keys); }

static qn_status read_mapping(qn_reader *in, const qn_yaml *node, qn_mapping *out) {
    const qn_yaml *balance = qn_yaml_get(node, "balance_layers");
    qn_status rc = qn_check_keys(in, node, "mappings", &QN_TABLE(mapping_keys), 1);
    if (!rc) rc = qn_read_target(in, qn_yaml_get(node, "smooth_layer"), "smooth_layer", &out->smooth_layer);
    if (!rc) rc = qn_read_targets(in, balance, "balance_layers", &out->balance_layers);
    if (rc || out->balance_layers.count) return rc;
    return qn_fail_at(in, node, QUERN_EINPUT, "'balance_layers' is empty; name the layers that '%.100s' feeds",
                      out->smooth_layer.text);
}

static qn_status read_search(qn_reader *in, const qn_yaml *body, qn_awq_modifier *awq) {
    const qn_yaml *duo = qn_yaml_get(body, "duo_scaling");
    bool both = duo && duo->text && !strcasecmp(duo->text, "both"), on = true;
    qn_status rc = both ? QUERN_OK : qn_read_bool(in, body, "duo_scaling", &on);
    if (rc == QUERN_EINPUT) return qn_fail(in->err, rc, "%s, or 'both'", in->err->message);
    awq->duo_scaling = both ? QN_DUO_BOTH : on ? QN_DUO_ON : QN_DUO_OFF;
    int64_t grid = QN_DEFAULT_GRID;
    if (!rc) rc = qn_read_int(in, body, "n_grid", smallest_grid[awq->duo_scaling], QN_MAX_GRID, &grid);
    awq->n_grid = (size_t)grid;
    return rc;
}

qn_status qn_read_awq(qn_reader *in, qn_yaml_entry modifier) {
    qn_status rc = qn_check_smoother(in, modifier, in->awq);
    if (rc) return rc;
    in->awq = modifier;
    qn_awq_modifier *awq = in->recipe->awq = qn_calloc(1, sizeof *awq);
    if (!awq) return qn_fail_memory(in->err);
    rc = read_search(in, modifier.value, awq);
    if (!rc) rc = qn_read_mappings(in, modifier, read_mapping, &awq->mappings, &awq->mapping_count);
    return rc || !qn_names_a_scheme(modifier.value) ? rc : qn_read_quantization(in, modifier);
}

static qn_status check_search_format(qn_reader *in, const qn_group *group) {
    const qn_quant_args *weights = &group->scheme.weights;
    const int64_t group_size = weights->group_size ? (int64_t)weights->group_size : -1;
    int64_t search_bits = weights->bits, search_group_size = group_size;
    bool search_symmetric = weights->symmetric;
    qn_status rc = qn_read_int(in, in->awq.value, "num_bits", 1, QN_MAX_BITS, &search_bits);
    if (!rc) rc = qn_read_int(in, in->awq.value, "group_size", -1, INT32_MAX, &search_group_size);
    if (!rc) rc = qn_read_bool(in, in->awq.value, "symmetric", &search_symmetric);
    if (rc ||
        (search_bits == weights->bits && search_group_size == group_size && search_symmetric == weights->symmetric))
        return rc;
    return qn_warn(
        in->monitor, in->err,
        "%s:%zu: AWQModifier's own num_bits, symmetric or group_size differs from the scheme that is written; "
        "the search uses that scheme",
        in->recipe->place, in->awq.key->line);
}

qn_status qn_check_awq(qn_reader *in) {
    qn_status rc = qn_check_followed(in, in->awq);
    if (!rc && !qn_names_a_scheme(in->awq.value)) rc = qn_check_repeated_ignore(in, in->awq);
    for (size_t i = 0; i < in->recipe->group_count && !rc; i++) rc = check_search_format(in, &in->recipe->groups[i]);
    return rc;
}
