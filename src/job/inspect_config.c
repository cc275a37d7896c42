/* quantization_config as the engines see it. The description has matched it as transformers does; here it is matched
 * again as vLLM does. */
#include <stdio.h>
#include <string.h>

#include "job/inspect.h"
#include "job/serving.h"

/* vLLM's classes. A Linear's depends on its place in the model, but every one has "ParallelLinear" in its name. */
typedef enum { LINEAR, HEAD, EMBEDDING, CLASSES } vllm_class;
static const char *const CLASS_NAMES[CLASSES] = {"RowParallelLinear", "ParallelLMHead", "VocabParallelEmbedding"};

typedef struct {
    const char *target; /* NULL if none matches */
    const qn_scheme *scheme;
} choice;

typedef struct {
    qn_inspection *in;
    const qn_recipe *recipe;
    const char *path;
    choice by_class[CLASSES];
} matcher;

/* vLLM keeps one scheme for each target, that of the last group which lists it. */
static choice choose(const matcher *m, const char *target) {
    size_t i = m->recipe->group_count - 1;
    while (!qn_targets_contain(&m->recipe->groups[i].targets, target)) i--;
    return (choice){target, &m->recipe->groups[i].scheme};
}

/* The entry that is this name or a pattern for it, or NULL. */
static const char *entry_for(const matcher *m, const qn_targets *targets, const char *name) {
    qn_hit hit = {QN_MATCH_NONE, ""};
    if (!m->in->status) m->in->status = qn_targets_best(targets, (qn_module_id){name, "", NULL}, &hit, m->in->err);
    return hit.kind > QN_MATCH_CLASS ? hit.text : NULL;
}

static choice choose_by_name(const matcher *m, const char *name) {
    for (size_t i = 0; i < m->recipe->group_count; i++) {
        const char *target = entry_for(m, &m->recipe->groups[i].targets, name);
        if (target) return choose(m, target);
    }
    return (choice){0};
}

static choice choose_by_class(const matcher *m, const char *class_name) {
    for (size_t i = 0; i < m->recipe->group_count; i++) {
        const qn_targets *targets = &m->recipe->groups[i].targets;
        const char *target = entry_for(m, targets, class_name);
        for (size_t j = 0; !target && j < targets->count; j++)
            if (strcasestr(class_name, targets->items[j].text)) target = targets->items[j].text;
        if (target) return choose(m, target);
    }
    return (choice){0};
}

/* The first member decides, but only if every member has a target. */
static choice choose_by_members(const matcher *m, const qn_module *first) {
    for (const qn_module *other = first->next_fused; other && other != first; other = other->next_fused)
        if (!choose_by_name(m, other->name).target) return (choice){0};
    return choose_by_name(m, first->name);
}

static vllm_class class_of(const qn_model *model, const qn_module *module) {
    if (module->kind == QN_EMBEDDING) return EMBEDDING;
    return module == model->head || qn_ends_with(module->name, "lm_head") ? HEAD : LINEAR;
}

static qn_tensor_name vllm_name(const qn_module *module) {
    qn_tensor_name name;
    const char *dot = strrchr(module->name, '.');
    int kept = (int)(!module->fused_as ? strlen(module->name) : dot ? (size_t)(dot + 1 - module->name) : 0);
    snprintf(name.text, sizeof name.text, "%.*s%s", kept, module->name, module->fused_as ? module->fused_as : "");
    return name;
}

/* The entry of `ignore` for which vLLM skips a set, or NULL. `*split` tells whether its members disagree. */
static const char *ignoring_entry(const matcher *m, const qn_module *first, const char *name, bool *split) {
    const char *entry = entry_for(m, &m->recipe->ignore, name);
    if (entry) return entry;
    entry = entry_for(m, &m->recipe->ignore, first->name);
    for (const qn_module *other = first->next_fused; other && other != first; other = other->next_fused)
        *split |= !entry_for(m, &m->recipe->ignore, other->name) != !entry;
    return entry;
}

static void report_disagreement(const matcher *m, const qn_module *first, const char *name, const char *ignoring,
                                choice chosen) {
    if (ignoring)
        qn_inspect_report(m->in, QN_FAULT_IN_VLLM,
                          "%s: '%.200s' in 'ignore' matches vLLM's %s; it takes the quantized %s for a plain weight",
                          m->path, ignoring, name, first->name);
    else if (chosen.target)
        qn_inspect_report(m->in, QN_FAULT_IN_VLLM,
                          "%s: the target '%.200s' is vLLM's first match for %s; it reads %s by a scheme that "
                          "transformers does not give it",
                          m->path, chosen.target, name, first->name);
    else
        qn_inspect_report(m->in, QN_FAULT_IN_VLLM,
                          "%s: no target matches %s in vLLM, whose classes have other names; it takes the quantized %s "
                          "for a plain weight",
                          m->path, name, first->name);
}

static void compare_matching(const matcher *m, const qn_module *first) {
    const qn_scheme *const *schemes = m->in->description.schemes;
    for (const qn_module *other = first->next_fused; other && other != first; other = other->next_fused)
        if (!qn_scheme_equal(schemes[other->index], schemes[first->index])) return; /* the serving checks say so */
    qn_tensor_name name = vllm_name(first);
    vllm_class class = class_of(m->in->model, first);
    bool split = false;
    const char *ignoring = ignoring_entry(m, first, name.text, &split);
    choice chosen = {0};
    if (!ignoring && !(chosen = choose_by_name(m, name.text)).target && !(chosen = choose_by_members(m, first)).target)
        chosen = m->by_class[class];
    if (split)
        qn_inspect_report(m->in, QN_FAULT_IN_VLLM, "%s: 'ignore' matches only some members of %s; vLLM stops at that",
                          m->path, name.text);
    else if (!qn_scheme_equal(chosen.scheme, schemes[first->index]))
        report_disagreement(m, first, name.text, ignoring, chosen);
    else if (!ignoring && !chosen.target && class == LINEAR && m->recipe->group_count)
        qn_inspect_report(m->in, QN_WARNING,
                          "%s: %s matches neither a target nor 'ignore'; older releases of vLLM stop at that", m->path,
                          first->name);
}

static void check_matching(qn_inspection *in) {
    const qn_model *model = in->model;
    matcher m = {.in = in, .recipe = in->description.recipe, .path = model->config.path.text};
    for (size_t i = 0; i < CLASSES; i++) m.by_class[i] = choose_by_class(&m, CLASS_NAMES[i]);
    for (size_t i = 0; i < model->module_count && !in->status; i++) {
        const qn_module *module = &model->modules[i];
        if ((module->kind == QN_LINEAR || module->kind == QN_EMBEDDING) && qn_module_first_fused(module))
            compare_matching(&m, module);
    }
}

static void report_refusal(qn_inspection *in, const char *key, const qn_error *refusal) {
    /* The last remedy is the other engine, which the user may have chosen already. */
    const char *end =
        in->job.options.engine == QUERN_ENGINE_VLLM ? NULL : strstr(refusal->message, ", or pass --engine");
    qn_inspect_report(in, QN_FAULT_IN_VLLM, "%s: '%s': %.*s", in->model->config.path.text, key,
                      (int)(end ? (size_t)(end - refusal->message) : strlen(refusal->message)), refusal->message);
}

static void check_group(qn_inspection *in, const qn_config_group *group) {
    const char *path = in->model->config.path.text;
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
    if (!q->group_count)
        qn_inspect_report(in, in->job.options.engine == QUERN_ENGINE_VLLM ? QN_WARNING : QN_FAULT,
                          "%s: 'kv_cache_scheme' stands alone, without a group; transformers stops at that",
                          in->model->config.path.text);
}

static void check_module(qn_inspection *in, const qn_module *module) {
    const qn_scheme *scheme = in->description.schemes[module->index];
    qn_error refusal;
    if (qn_serving_check_module(module, in->description.schemes, QUERN_ENGINE_VLLM, &refusal))
        report_refusal(in, "config_groups", &refusal);
    if (scheme && scheme->weights.group_size && module->cols % scheme->weights.group_size)
        qn_inspect_report(in, QN_FAULT,
                          "%s: 'group_size' is %zu, but %s has %zu inputs; loaders stop at a partial group",
                          in->model->config.path.text, scheme->weights.group_size, module->name, module->cols);
}

static void check_tying(qn_inspection *in) {
    const qn_model *model = in->model;
    const qn_scheme *const *schemes = in->description.schemes;
    if (model->head && model->embedding && model->dims.tied &&
        (schemes[model->head->index] || schemes[model->embedding->index]))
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
    for (size_t i = 0; i < in->model->module_count && !in->status; i++) check_module(in, &in->model->modules[i]);
    check_matching(in);
}
