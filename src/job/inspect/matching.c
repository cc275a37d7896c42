/* Targets and `ignore`, matched as vLLM does and compared with the description, which matched as transformers does. */
#include <stdio.h>
#include <string.h>

#include "job/inspect/inspect.h"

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

static qn_module_id named(const char *name) { return (qn_module_id){name, "", NULL}; }

/* The entry that is one of its names or a pattern for one, or NULL. */
static const char *entry_for(const matcher *m, const qn_targets *targets, qn_module_id id) {
    qn_hit hit = {QN_MATCH_NONE, ""};
    if (!m->in->status) m->in->status = qn_targets_best(targets, id, &hit, m->in->err);
    return hit.kind > QN_MATCH_CLASS ? hit.text : NULL;
}

static choice choose_by_name(const matcher *m, qn_module_id id) {
    for (size_t i = 0; i < m->recipe->group_count; i++) {
        const char *target = entry_for(m, &m->recipe->groups[i].targets, id);
        if (target) return choose(m, target);
    }
    return (choice){0};
}

static choice choose_by_class(const matcher *m, const char *class_name) {
    for (size_t i = 0; i < m->recipe->group_count; i++) {
        const qn_targets *targets = &m->recipe->groups[i].targets;
        const char *target = entry_for(m, targets, named(class_name));
        for (size_t j = 0; !target && j < targets->count; j++)
            if (strcasestr(class_name, targets->items[j].text)) target = targets->items[j].text;
        if (target) return choose(m, target);
    }
    return (choice){0};
}

/* Where the values are the keys, as in Gemma 4's global layers, vLLM still takes a v_proj for a member of the set.
 * Its name is empty otherwise. */
static qn_tensor_name absent_member(const qn_module *first) {
    qn_tensor_name name = {""};
    if (first->next_fused && qn_module_lacks_values(first->next_fused))
        snprintf(name.text, sizeof name.text, "%.*sv_proj", (int)(strlen(first->name) - strlen("q_proj")), first->name);
    return name;
}

/* The first member decides, but only if every member has a target. */
static choice choose_by_members(const matcher *m, const qn_module *first) {
    for (const qn_module *other = first->next_fused; other && other != first; other = other->next_fused)
        if (!choose_by_name(m, qn_module_id_of(other)).target) return (choice){0};
    qn_tensor_name absent = absent_member(first);
    if (*absent.text && !choose_by_name(m, named(absent.text)).target) return (choice){0};
    return choose_by_name(m, qn_module_id_of(first));
}

static vllm_class class_of(const qn_module *module) {
    if (module->kind == QN_EMBEDDING) return EMBEDDING;
    return qn_module_is_head(module) ? HEAD : LINEAR;
}

/* vLLM's Llama, which is its Mistral too, gives the embedding no name. Only its class can be matched. */
static bool is_nameless(const qn_model *model, const qn_module *module) {
    return module == model->embedding && (model->family == &qn_family_llama || model->family == &qn_family_mistral);
}

/* Experts are looked up under their own names. */
static qn_tensor_name vllm_name(const qn_module *module) {
    const char *fused_as = module->duty == QN_DUTY_EXPERT ? NULL : module->fused_as;
    qn_tensor_name name;
    const char *dot = strrchr(module->name, '.');
    int kept = (int)(!fused_as ? strlen(module->name) : dot ? (size_t)(dot + 1 - module->name) : 0);
    snprintf(name.text, sizeof name.text, "%.*s%s", kept, module->name, fused_as ? fused_as : "");
    return name;
}

/* The entry of `ignore` for which vLLM skips a set, or NULL. `*split` tells whether its members disagree. */
static const char *ignoring_entry(const matcher *m, const qn_module *first, const char *name, bool *split) {
    const char *entry = entry_for(m, &m->recipe->ignore, named(name));
    if (entry) return entry;
    entry = entry_for(m, &m->recipe->ignore, qn_module_id_of(first));
    for (const qn_module *other = first->next_fused; other && other != first; other = other->next_fused)
        *split |= !entry_for(m, &m->recipe->ignore, qn_module_id_of(other)) != !entry;
    qn_tensor_name absent = absent_member(first);
    *split |= *absent.text && !entry_for(m, &m->recipe->ignore, named(absent.text)) != !entry;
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
    else if (is_nameless(m->in->model, first))
        qn_inspect_report(
            m->in, QN_FAULT_IN_VLLM,
            "%s: vLLM knows the quantized %s only by the target 'Embedding'; it takes it for a plain weight", m->path,
            name);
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
    vllm_class class = class_of(first);
    bool split = false;
    bool has_name = !is_nameless(m->in->model, first);
    const char *ignoring = has_name ? ignoring_entry(m, first, name.text, &split) : NULL;
    choice chosen = has_name && !ignoring ? choose_by_name(m, named(name.text)) : (choice){0};
    if (has_name && !ignoring && !chosen.target) chosen = choose_by_members(m, first);
    if (!ignoring && !chosen.target) chosen = m->by_class[class];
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

void qn_inspect_matching(qn_inspection *in) {
    const qn_model *model = in->model;
    matcher m = {.in = in, .recipe = in->description.recipe, .path = model->config.path.text};
    for (size_t i = 0; i < CLASSES; i++) m.by_class[i] = choose_by_class(&m, CLASS_NAMES[i]);
    for (size_t i = 0; i < model->module_count && !in->status; i++) {
        const qn_module *module = &model->modules[i];
        bool matched = (module->kind == QN_LINEAR || module->kind == QN_EMBEDDING) && module->duty != QN_DUTY_DRAFT;
        if (matched && qn_module_first_fused(module)) compare_matching(&m, module);
    }
}
