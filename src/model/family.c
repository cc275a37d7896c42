#include "model/family.h"

#include <string.h>

static const qn_family *const FAMILIES[] = {&qn_family_llama, &qn_family_mistral, &qn_family_qwen2, &qn_family_qwen3};

enum { MAX_LAYERS = 4096 };

static qn_status refuse_family(qn_settings *settings) {
    qn_text problem = {0};
    qn_text_printf(&problem, "a family that quern does not know (it knows");
    for (size_t i = 0; i < QN_COUNT(FAMILIES); i++)
        qn_text_printf(&problem, "%s %s", i ? "," : "", FAMILIES[i]->model_type);
    qn_text_printf(&problem, ")");
    if (problem.failed)
        settings->status = qn_fail_memory(settings->err);
    else
        qn_setting_refuse(settings, QUERN_EUNSUPPORTED, "model_type", problem.data);
    qn_text_free(&problem);
    return settings->status;
}

qn_status qn_family_find(const qn_family **out, const qn_config *config, qn_error *err) {
    qn_settings settings = {config->path.text, config->json, err, QUERN_OK};
    const char *model_type = qn_setting_string(&settings, "model_type", "");
    const char *class_name = qn_json_string(qn_json_at(qn_json_get(config->json, "architectures"), 0));
    for (size_t i = 0; i < QN_COUNT(FAMILIES); i++) {
        if (strcmp(model_type, FAMILIES[i]->model_type) != 0) continue;
        /* Another class has other Linears, which the checkpoint would then describe wrongly. */
        if (class_name && strcmp(class_name, FAMILIES[i]->class_name) != 0)
            return qn_fail(err, QUERN_EUNSUPPORTED,
                           "%s: 'architectures' names %s, but of this family quern handles only %s", config->path.text,
                           class_name, FAMILIES[i]->class_name);
        *out = FAMILIES[i];
        return QUERN_OK;
    }
    return refuse_family(&settings);
}

static void read_heads(qn_dims *dims, const qn_family *family, qn_settings *config) {
    dims->heads = qn_setting_size(config, "num_attention_heads", QN_REQUIRED);
    bool silent = !qn_json_has(config->object, "num_key_value_heads");
    dims->kv_heads = qn_setting_size(config, "num_key_value_heads",
                                     silent && family->default_kv_heads ? family->default_kv_heads : dims->heads);
    dims->head_dim = qn_setting_size(config, "head_dim",
                                     family->default_head_dim ? family->default_head_dim : dims->hidden / dims->heads);
    if (dims->heads % dims->kv_heads)
        qn_setting_refuse(config, QUERN_EINPUT, "num_key_value_heads", "but must divide num_attention_heads; mend it");
    if (dims->head_dim % 2 || dims->heads * dims->head_dim > QN_MAX_SETTING)
        qn_setting_refuse(config, QUERN_EINPUT, "head_dim",
                          "but heads must have an even size, and at most 16777216 channels in all; mend it");
}

void qn_dims_read(qn_dims *dims, const qn_family *family, qn_settings *config) {
    dims->layers = qn_setting_size(config, "num_hidden_layers", QN_REQUIRED);
    dims->hidden = qn_setting_size(config, "hidden_size", QN_REQUIRED);
    dims->mlp = qn_setting_size(config, "intermediate_size", QN_REQUIRED);
    dims->vocab = qn_setting_size(config, "vocab_size", QN_REQUIRED);
    dims->positions = qn_setting_size(config, "max_position_embeddings", family->default_positions);
    dims->norm_epsilon = (float)qn_setting_number(config, "rms_norm_eps", 1e-6);
    dims->tied = qn_setting_bool(config, "tie_word_embeddings", false);
    read_heads(dims, family, config);
    family->check(config);
    dims->traits = family->read_traits(config);
    if (dims->layers > MAX_LAYERS)
        qn_setting_refuse(config, QUERN_EINPUT, "num_hidden_layers", "above the limit of 4096; mend it");
}

size_t qn_dims_size(const qn_dims *dims, qn_dim dim) {
    const size_t sizes[] = {[QN_DIM_HIDDEN] = dims->hidden,
                            [QN_DIM_QUERIES] = dims->heads * dims->head_dim,
                            [QN_DIM_KEYS] = dims->kv_heads * dims->head_dim,
                            [QN_DIM_KV_HEADS] = dims->kv_heads,
                            [QN_DIM_HEAD] = dims->head_dim,
                            [QN_DIM_MLP] = dims->mlp,
                            [QN_DIM_VOCAB] = dims->vocab};
    return sizes[dim];
}
