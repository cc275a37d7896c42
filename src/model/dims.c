#include "model/dims.h"

#include <string.h>

#include "base/alloc.h"

enum { MAX_EXPERTS = 4096, MAX_EXPERTS_IN_ALL = 1 << 17, MAX_TAPS = 256, MAX_HEAD_DIM = 4096 };

static void check_activation(const qn_dims *dims, qn_settings *config) {
    if (dims->activation == QN_GELU_TANH) {
        qn_setting_expect(config, "hidden_activation", "\"gelu_pytorch_tanh\"");
        return;
    }
    const char *activation = qn_setting_string(config, "hidden_act", "silu");
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "hidden_act", "but quern implements only silu for this family");
}

void qn_dims_read(qn_dims *dims, qn_settings *config) {
    dims->layers = qn_setting_size(config, "num_hidden_layers", dims->layers);
    dims->hidden = qn_setting_size(config, "hidden_size", dims->hidden);
    dims->mlp = qn_setting_size(config, "intermediate_size", dims->mlp);
    dims->vocab = qn_setting_size(config, "vocab_size", dims->vocab);
    dims->positions = qn_setting_size(config, "max_position_embeddings", dims->positions);
    dims->norm_epsilon =
        (float)qn_setting_number(config, "rms_norm_eps", dims->norm_epsilon > 0 ? dims->norm_epsilon : 1e-6);
    dims->heads = qn_setting_size(config, "num_attention_heads", dims->heads);
    bool silent = !qn_json_has(config->object, "num_key_value_heads");
    dims->kv_heads =
        qn_setting_size(config, "num_key_value_heads", silent && dims->kv_heads ? dims->kv_heads : dims->heads);
    dims->head_dim = qn_setting_size(config, "head_dim", dims->head_dim ? dims->head_dim : dims->hidden / dims->heads);
    if (dims->layers > QN_MAX_LAYERS)
        qn_setting_refuse(config, QUERN_EINPUT, "num_hidden_layers", "above the limit of 4096; mend it");
    check_activation(dims, config);
    if (!qn_setting_bool(config, "is_causal", true))
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "is_causal", "but quern implements only causal attention");
}

static void limit(qn_settings *config, bool passed, const char *key, const char *problem) {
    if (passed) qn_setting_refuse(config, QUERN_EINPUT, key, problem);
}

void qn_dims_check(const qn_dims *dims, qn_settings *config) {
    const qn_delta_rule *delta = &dims->delta;
    const qn_routing *routing = &dims->routing;
    limit(config, dims->heads % dims->kv_heads, "num_key_value_heads", "but must divide num_attention_heads; mend it");
    limit(config, dims->head_dim % 2 || dims->head_dim > MAX_HEAD_DIM || dims->heads * dims->head_dim > QN_MAX_SETTING,
          "head_dim", "but heads must have an even size up to 4096, and at most 16777216 channels in all; mend it");
    limit(config, !dims->mlp, "intermediate_size", "but with the keys that adjust it the MLP has no width; mend them");
    limit(config, dims->layers * dims->layer_input > QN_MAX_SETTING, "hidden_size_per_layer_input",
          "but all layers together may have at most 16777216 channels; mend it");
    limit(config, dims->taps > MAX_TAPS, delta->key_heads ? "linear_conv_kernel_dim" : "conv_L_cache",
          "above the limit of 256; mend it");
    limit(config, delta->key_heads && delta->value_heads % delta->key_heads, "linear_num_key_heads",
          "but must divide linear_num_value_heads; mend it");
    limit(config, qn_mul(delta->value_heads, qn_mul(delta->key_dim, delta->value_dim)) > QN_MAX_SETTING,
          "linear_num_value_heads", "but the heads' states may have at most 16777216 values in all; mend it");
    if (!qn_dims_have(dims, QN_EXPERTS)) return;
    limit(config, routing->experts > MAX_EXPERTS || routing->experts * dims->layers > MAX_EXPERTS_IN_ALL, "num_experts",
          "above the limit of 4096 in a layer or 131072 in all; mend it");
    limit(config, routing->chosen > routing->experts,
          qn_json_has(config->object, "top_k_experts") ? "top_k_experts" : "num_experts_per_tok",
          "but a token cannot get more experts than there are; mend it");
}

unsigned qn_traits_if(qn_settings *config, const char *key, bool fallback, unsigned traits) {
    return qn_setting_bool(config, key, fallback) ? traits : 0;
}

bool qn_layer_is(qn_settings *config, size_t layer, const char *special, bool fallback) {
    const qn_json *types = qn_json_get(config->object, "layer_types");
    const char *type = qn_json_string(qn_json_at(types, layer));
    if (!types) return fallback;
    if (type && !strcmp(type, special)) return true;
    if (type && !strcmp(type, "full_attention")) return false;
    qn_error problem;
    qn_error_set(&problem, QUERN_EINPUT, "but must give full_attention or %s for each layer; mend it", special);
    qn_setting_refuse(config, QUERN_EINPUT, "layer_types", problem.message);
    return false;
}

bool qn_layer_is_listed(qn_settings *config, const char *key, size_t layer) {
    const qn_json *list = qn_json_get(config->object, key);
    bool sound = !list || json_object_is_type(list, json_type_array), listed = false;
    for (size_t i = 0, number = 0; sound && i < qn_json_length(list); i++)
        listed |= (sound = qn_json_size(qn_json_at(list, i), &number)) && number == layer;
    limit(config, !sound || qn_json_length(list) > QN_MAX_LAYERS, key,
          "but must be a list of layers' numbers; mend it");
    return listed;
}

size_t qn_read_window(qn_settings *config, size_t fallback) {
    if (qn_json_has(config->object, "sliding_window") && !qn_json_get(config->object, "sliding_window")) return 0;
    return qn_setting_size(config, "sliding_window", fallback);
}

void qn_read_expert_sizes(qn_dims *dims, qn_settings *config) {
    dims->routing.chosen = qn_setting_size(config, "num_experts_per_tok", dims->routing.chosen);
    dims->expert_mlp = qn_setting_size(config, "moe_intermediate_size", dims->expert_mlp);
}
