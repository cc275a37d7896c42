#include "model/family.h"

#include <string.h>

#include "base/alloc.h"

static const qn_family *const FAMILIES[] = {
    &qn_family_gemma3, &qn_family_gemma4,    &qn_family_gemma4_unified, &qn_family_lfm2,       &qn_family_lfm2_moe,
    &qn_family_llama,  &qn_family_mistral,   &qn_family_qwen2,          &qn_family_qwen2_vl,   &qn_family_qwen2_5_vl,
    &qn_family_qwen3,  &qn_family_qwen3_moe, &qn_family_qwen3_5,        &qn_family_qwen3_5_moe};

static qn_status refuse_family(qn_settings *settings) {
    qn_text problem = {0};
    qn_text_printf(&problem, "a family that quern does not know (it knows");
    for (size_t i = 0; i < QN_COUNT(FAMILIES); i++)
        qn_text_printf(&problem, "%s %s", i ? "," : "", FAMILIES[i]->variants[0].model_type);
    qn_text_printf(&problem, ")");
    if (problem.failed)
        settings->status = qn_fail_memory(settings->err);
    else
        qn_setting_refuse(settings, QUERN_EUNSUPPORTED, "model_type", problem.data);
    qn_text_free(&problem);
    return settings->status;
}

static const qn_variant *find_variant(const qn_family *family, const char *model_type) {
    for (size_t i = 0; i < QN_MAX_VARIANTS && family->variants[i].model_type; i++)
        if (!strcmp(model_type, family->variants[i].model_type)) return &family->variants[i];
    return NULL;
}

qn_status qn_family_find(const qn_family **family, const qn_variant **variant, const qn_config *config, qn_error *err) {
    qn_settings settings = {config->path.text, config->json, err, QUERN_OK};
    const char *model_type = qn_setting_string(&settings, "model_type", "");
    const char *class_name = qn_json_string(qn_json_at(qn_json_get(config->json, "architectures"), 0));
    for (size_t i = 0; i < QN_COUNT(FAMILIES); i++) {
        const qn_variant *found = find_variant(FAMILIES[i], model_type);
        if (!found) continue;
        /* Another class has other Linears, which the checkpoint would then describe wrongly. */
        if (class_name && strcmp(class_name, found->class_name) != 0)
            return qn_fail(err, QUERN_EUNSUPPORTED,
                           "%s: 'architectures' names %s, but of this family quern handles only %s", config->path.text,
                           class_name, found->class_name);
        *family = FAMILIES[i];
        *variant = found;
        return QUERN_OK;
    }
    return refuse_family(&settings);
}
