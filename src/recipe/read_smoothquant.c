#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "recipe/modifiers.h"

static const qn_key modifier_keys[] = {
    {"smoothing_strength", QN_KEY_NOT_NULL},
    {"algorithm", QN_KEY_NOT_NULL},
    {"mappings", QN_KEY_OPTIONAL},
    {"ignore", QN_KEY_OPTIONAL},
    {"num_calibration_steps", QN_KEY_NO_EFFECT},
    {"calibration_function", QN_KEY_UNSUPPORTED},
    /* The state of a run, which some releases saved. */
    {"resolved_mappings_", QN_KEY_NO_EFFECT},
    {"scales_", QN_KEY_NO_EFFECT},
};

const char *const qn_algorithm_names[] = {"smoothquant", "log_equalization"};

qn_table qn_smoothquant_keys(void) { return QN_TABLE(modifier_keys); }

/* llm-compressor flattens a mapping, however it is nested, and takes its last name for the smooth layer. So each name
 * is that until another comes. */
static qn_status read_names(qn_reader *in, const qn_yaml *node, qn_mapping *out) {
    qn_status rc = QUERN_OK;
    if (node->kind == QN_YAML_LIST) {
        for (size_t i = 0; i < node->count && !rc; i++) rc = read_names(in, node->entries[i].value, out);
        return rc;
    }
    if (out->smooth_layer.text) rc = qn_targets_take(&out->balance_layers, &out->smooth_layer, in->err);
    return rc ? rc : qn_read_target(in, node, "mappings", &out->smooth_layer);
}

static qn_status read_mapping(qn_reader *in, const qn_yaml *node, qn_mapping *out) {
    qn_status rc = node->kind == QN_YAML_LIST ? read_names(in, node, out) : QUERN_OK;
    if (rc || out->balance_layers.count) return rc;
    return qn_fail_at(in, node, QUERN_EINPUT,
                      "this is no mapping of SmoothQuant; list the balance layers and then the smooth layer, as in "
                      "[['re:.*gate_proj', 're:.*up_proj'], 're:.*post_attention_layernorm']");
}

static qn_status read_formula(qn_reader *in, qn_yaml_entry modifier, qn_smoothquant_modifier *out) {
    const qn_yaml *body = modifier.value, *strength = qn_yaml_get(body, "smoothing_strength");
    const void *algorithm = &qn_algorithm_names[!strcmp(modifier.key->text, "LogarithmicEqualizationModifier")];
    qn_status rc = qn_read_choice(in, body, "algorithm", QN_TABLE(qn_algorithm_names), &algorithm);
    out->logarithmic = algorithm != qn_algorithm_names;
    out->automatic = strength && strength->text && !strcasecmp(strength->text, "auto");
    out->strength = QN_DEFAULT_STRENGTH;
    if (rc || !strength || out->automatic) return rc;
    rc = qn_read_real(in, body, "smoothing_strength", 0, 1, &out->strength);
    if (rc == QUERN_EINPUT) return qn_fail(in->err, rc, "%s, or 'auto'", in->err->message);
    if (rc || !out->logarithmic || out->strength == QN_DEFAULT_STRENGTH) return rc;
    return qn_warn(in->monitor, in->err, "%s:%zu: 'smoothing_strength' has no effect on log_equalization; remove it",
                   in->recipe->place, strength->line);
}

qn_status qn_read_smoothquant(qn_reader *in, qn_yaml_entry modifier) {
    qn_status rc = qn_check_smoother(in, modifier, in->smoothquant);
    if (rc) return rc;
    in->smoothquant = modifier;
    qn_smoothquant_modifier *out = in->recipe->smoothquant = qn_calloc(1, sizeof *out);
    if (!out) return qn_fail_memory(in->err);
    out->after_awq = in->recipe->awq != NULL;
    rc = read_formula(in, modifier, out);
    if (!rc) rc = qn_read_mappings(in, modifier, read_mapping, &out->mappings, &out->mapping_count);
    return rc ? rc : qn_read_targets(in, qn_yaml_get(modifier.value, "ignore"), "ignore", &out->ignore);
}
