/* quantization_config against what the engines take. */
#include <string.h>

#include "job/export.h"
#include "job/inspect/inspect.h"
#include "job/serving/serving.h"
#include "model/assumed.h"

static void report_refusal(qn_inspection *in, const char *key, const qn_error *refusal) {
    /* The last remedy is the other engine, which the user may have chosen already. */
    const char *end =
        in->job.options.engine == QUERN_ENGINE_VLLM ? NULL : strstr(refusal->message, ", or pass --engine");
    qn_inspect_report(in, QN_FAULT_IN_VLLM, "%s: '%s': %.*s", in->model->config.path.text, key,
                      (int)(end ? (size_t)(end - refusal->message) : strlen(refusal->message)), refusal->message);
}

static void check_group(qn_inspection *in, const qn_config_group *group) {
    const char *path = in->model->config.path.text;
    if (in->description.quantization.uncompressed)
        qn_inspect_report(in, qn_packed_of(&group->scheme, 1, 1, QN_F32).streams ? QN_FAULT : QN_WARNING,
                          "%s: 'quantization_status' is not \"compressed\"; transformers then looks for plain weights, "
                          "and puts random ones in the place of packed ones",
                          path);
    if (group->reordered)
        qn_inspect_report(in, QN_FAULT, "%s: 'actorder' is \"group\"; current loaders refuse reordered groups", path);
    if (group->format_implied && group->scheme.storage == QN_STORAGE_PACKED)
        qn_inspect_report(in, QN_FAULT_IN_VLLM, "%s: a group of packed weights has no 'format'; vLLM stops at that",
                          path);
    qn_error refusal;
    const char *doubt = qn_serving_doubt(&group->scheme);
    if (qn_serving_check_scheme(&group->scheme, QUERN_ENGINE_VLLM, &refusal))
        report_refusal(in, "config_groups", &refusal);
    else if (doubt)
        qn_inspect_report(in, QN_WARNING, "%s: 'config_groups': %s", path, doubt);
}

static void check_cache(qn_inspection *in, const qn_quantization *q) {
    qn_error refusal;
    if (qn_serving_check_scheme(&q->cache, QUERN_ENGINE_VLLM, &refusal))
        report_refusal(in, "kv_cache_scheme", &refusal);
    bool has_scales = false;
    for (size_t i = 0; i < in->model->module_count; i++) has_scales |= in->model->modules[i].kind == QN_CACHE;
    if (!has_scales)
        qn_inspect_report(in, QN_FAULT,
                          "%s: 'kv_cache_scheme' is set, but no k_scale is stored; the cache goes unscaled",
                          in->model->config.path.text);
    if (!q->group_count)
        qn_inspect_report(in, QN_FAULT_IN_TRANSFORMERS,
                          "%s: 'kv_cache_scheme' stands alone, without a group; transformers stops at that",
                          in->model->config.path.text);
}

static void check_module(qn_inspection *in, const qn_module *module) {
    const qn_scheme *scheme = in->description.schemes[module->index];
    qn_error refusal;
    if (qn_serving_check_module(module, in->description.schemes, QUERN_ENGINE_VLLM, &refusal))
        report_refusal(in, "config_groups", &refusal);
    if (qn_serving_check_module(module, in->description.schemes, QUERN_ENGINE_TRANSFORMERS, &refusal))
        qn_inspect_report(in, QN_FAULT_IN_TRANSFORMERS, "%s: %s", in->model->config.path.text, refusal.message);
    if (scheme && scheme->weights.group_size && module->cols % scheme->weights.group_size)
        qn_inspect_report(in, QN_FAULT,
                          "%s: 'group_size' is %zu, but %s has %zu inputs; loaders stop at a partial group",
                          in->model->config.path.text, scheme->weights.group_size, module->name, module->cols);
}

static void check_experts(qn_inspection *in) {
    const qn_model *model = in->model;
    qn_error refusal;
    if (qn_serving_check_experts(model, in->description.schemes, &refusal))
        qn_inspect_report(in, QN_FAULT, "%s: %s", model->config.path.text, refusal.message);
    else if (qn_serving_check_transformers(model, in->description.schemes, &refusal))
        qn_inspect_report(in, QN_FAULT_IN_TRANSFORMERS, "%s: %s", model->config.path.text, refusal.message);
    const qn_tensors *tensors = &model->store->tensors;
    for (size_t i = 0; qn_starts_with(qn_model_type(model), "lfm2") && i < tensors->count; i++) {
        const char *name = tensors->items[i].name;
        if (!qn_experts_prefix(name) || !strstr(name, "_proj.")) continue;
        qn_inspect_report(in, QN_FAULT, "%s: %s is not spelt w1, w2 or w3; loaders drop LFM2's experts without a word",
                          model->store->folder, name);
        return;
    }
}

static void check_tying(qn_inspection *in) {
    const qn_model *model = in->model;
    if (qn_export_unties(model, in->description.schemes))
        qn_inspect_report(in, QN_FAULT,
                          "%s: 'tie_word_embeddings' is true, but the head or the embedding is quantized; loaders tie "
                          "only plain weights, and drop the head's own",
                          model->config.path.text);
}

void qn_inspect_config(qn_inspection *in) {
    const qn_quantization *q = &in->description.quantization;
    for (size_t i = 0; i < q->group_count; i++) check_group(in, &q->groups[i]);
    if (q->cache.inputs.bits) check_cache(in, q);
    check_tying(in);
    if (q->bundle) return; /* the rest is about the engines */
    check_experts(in);
    for (size_t i = 0; i < in->model->module_count && !in->status; i++) check_module(in, &in->model->modules[i]);
}
