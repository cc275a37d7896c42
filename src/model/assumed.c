/* From a list of tensors to a model: its two ends, the sets that vLLM fuses, and the word to the user. */
#include "model/assumed.h"

#include <stdio.h>
#include <string.h>

#include "checkpoint/quantization.h"

enum { MAX_FUSED = 6 };

/* Siblings that vLLM makes one layer of, if the first `required` are there. A module joins the first set that fits. */
static const struct fused_set {
    const char *name;
    size_t required;
    const char *members[MAX_FUSED];
} FUSED_SETS[] = {
    {"in_proj_qkvgfab", 5, {"q_proj", "k_proj", "v_proj", "b_proj", "f_a_proj", "g_proj"}},
    {"qkv_proj", 2, {"q_proj", "k_proj", "v_proj"}},
    {"qkv_proj", 3, {"query", "key", "value"}},
    {"merged_qkv", 3, {"wq", "wk", "wv"}},
    {"gate_up_proj", 2, {"gate_proj", "up_proj"}},
    {"gate_up_proj", 2, {"w1", "w3"}},
    {"gate_up_proj", 2, {"c_fc_0", "c_fc_1"}},
    {"in_proj_qkvz", 2, {"in_proj_qkv", "in_proj_z"}},
    {"in_proj_ba", 2, {"in_proj_b", "in_proj_a"}},
    {"fused_qkv_a_proj", 2, {"q_a_proj", "kv_a_proj_with_mqa", "g_proj"}},
    {"fused_qkv_a_proj", 2, {"wq_a", "wkv_a_with_mqa"}},
    {"fused_wqa_wkv", 2, {"wq_a", "wkv"}},
    {"fused_wkv_wgate", 2, {"wkv", "wgate"}},
    {"wk_weights_proj", 2, {"wk", "weights_proj"}},
};

const qn_json *qn_text_setting(const qn_model *model, const char *key) {
    const qn_json *nested = qn_json_get(qn_json_get(model->config.json, "text_config"), key);
    return nested ? nested : qn_json_get(model->config.json, key);
}

const char *qn_model_type(const qn_model *model) {
    const char *type = qn_json_string(qn_json_get(model->config.json, "model_type"));
    return type ? type : "";
}

/* Layer 10 comes after layer 9. */
static int compare_modules(const void *a, const void *b) {
    return strverscmp(((const qn_module *)a)->name, ((const qn_module *)b)->name);
}

static qn_module *find_sibling(const qn_model *model, const qn_module *module, const char *leaf) {
    qn_tensor_name name;
    snprintf(name.text, sizeof name.text, "%.*s%s", (int)(qn_last_word(module->name).text - module->name), module->name,
             leaf);
    qn_module *found = bsearch(&(qn_module){.name = name.text}, model->modules + model->described_count,
                               model->module_count - model->described_count, sizeof *found, compare_modules);
    return found && found->kind == QN_LINEAR && !found->fused_as ? found : NULL;
}

static void fuse(const qn_model *model, const qn_module *first, const struct fused_set *set) {
    qn_module *members[MAX_FUSED];
    size_t count = 0;
    for (size_t i = 0; i < MAX_FUSED && set->members[i]; i++) {
        if ((members[count] = find_sibling(model, first, set->members[i])))
            count++;
        else if (i < set->required)
            return;
    }
    for (size_t i = 0; i < count; i++) {
        members[i]->fused_as = set->name;
        members[i]->fused_position = i;
        members[i]->next_fused = members[(i + 1) % count];
    }
}

static void order_and_fuse(qn_model *model) {
    size_t first = model->described_count;
    qsort(model->modules + first, model->module_count - first, sizeof *model->modules, compare_modules);
    for (size_t i = first; i < model->module_count; i++) {
        model->modules[i].index = i;
        for (size_t set = 0; set < QN_COUNT(FUSED_SETS); set++)
            if (qn_word_among(qn_last_word(model->modules[i].name), FUSED_SETS[set].members[0]))
                fuse(model, &model->modules[i], &FUSED_SETS[set]);
    }
}

/* The embedding of tokens has a row for each, or failing that the most rows. Of several, it has the shortest name. */
static bool is_likelier(const qn_module *a, const qn_module *b, size_t vocab) {
    if (a->rows == b->rows) return strlen(a->name) < strlen(b->name);
    return b->rows != vocab && (a->rows == vocab || a->rows > b->rows);
}

static void find_ends(qn_model *model) {
    size_t vocab = 0;
    qn_json_size(qn_text_setting(model, "vocab_size"), &vocab);
    for (const qn_module *module = model->modules; module < model->modules + model->module_count; module++) {
        if (module->duty == QN_DUTY_HEAD && !model->head) model->head = module;
        if (module->kind != QN_EMBEDDING || module->duty == QN_DUTY_DRAFT) continue;
        if (!model->embedding || is_likelier(module, model->embedding, vocab)) model->embedding = module;
    }
}

static bool generates(const qn_model *model) {
    const char *name = qn_json_string(qn_json_at(qn_json_get(model->config.json, "architectures"), 0));
    return name && (qn_ends_with(name, "CausalLM") || qn_ends_with(name, "LMHeadModel") ||
                    qn_ends_with(name, "ConditionalGeneration"));
}

/* A tied head has no tensor, but recipes and config.json still speak of it. */
static bool add_tied_head(qn_model *model) {
    qn_module *head = &model->modules[model->module_count];
    *head = (qn_module){.name = qn_strdup("lm_head"),
                        .class_name = "Linear",
                        .kind = QN_LINEAR,
                        .duty = QN_DUTY_HEAD,
                        .index = model->module_count++,
                        .rows = model->embedding->rows,
                        .cols = model->embedding->cols,
                        .dtype = model->embedding->dtype};
    model->head = head;
    return head->name != NULL;
}

/* Where config.json is silent, the class decides. So a source's ends may be tied, and a checkpoint's need not be. */
static bool tie_ends(qn_model *model) {
    bool tied = !qn_config_is_quantized(&model->config);
    find_ends(model);
    if (!model->embedding) return true;
    if (!model->head && generates(model)) return model->dims.tied = add_tied_head(model);
    qn_json_bool(qn_text_setting(model, "tie_word_embeddings"), &tied);
    model->dims.tied = tied && model->head;
    return true;
}

typedef struct {
    const char *what, *example;
    size_t count;
} tally;

static void count_in(tally *t, const char *name) {
    if (!t->count++) t->example = name;
}

static bool holds_stacked_experts(const qn_tensor *tensor) {
    if (strstr(tensor->name, "bias") || !(strstr(tensor->name, "expert") || strstr(tensor->name, "moe"))) return false;
    return tensor->shape.rank == 3 || (tensor->shape.rank == 2 && !strstr(tensor->name, ".weight"));
}

static void list_spared(qn_text *out, const qn_model *model) {
    enum { ROUTERS, DRAFTS, CONV1D, STACKS, TALLIES };
    tally tallies[TALLIES] = {[ROUTERS] = {.what = "routers"},
                              [DRAFTS] = {.what = "matrices of MTP layers"},
                              [CONV1D] = {.what = "Conv1D modules"},
                              [STACKS] = {.what = "tensors of stacked experts"}};
    static const char *const classes[] = {[ROUTERS] = "Router", [DRAFTS] = "Draft", [CONV1D] = "Conv1D"};
    for (size_t i = 0; i < model->module_count; i++)
        for (size_t t = 0; t < QN_COUNT(classes); t++)
            if (!strcmp(model->modules[i].class_name, classes[t])) count_in(&tallies[t], model->modules[i].name);
    const qn_tensors *tensors = &model->store->tensors;
    for (size_t i = 0; i < tensors->count; i++)
        if (holds_stacked_experts(&tensors->items[i])) count_in(&tallies[STACKS], tensors->items[i].name);
    for (const tally *t = tallies; t < tallies + TALLIES; t++)
        if (t->count)
            qn_text_printf(out, "%s %s (%zu, such as %.80s)", out->length ? "," : "; never quantized are its", t->what,
                           t->count, t->example);
}

static qn_status warn(const qn_model *model, qn_monitor *monitor, qn_error *err) {
    size_t linears = 0, embeddings = 0;
    for (size_t i = 0; i < model->module_count; i++) {
        linears += !strcmp(model->modules[i].class_name, "Linear");
        embeddings += !strcmp(model->modules[i].class_name, "Embedding");
    }
    qn_text spared = {0};
    list_spared(&spared, model);
    qn_status rc = spared.failed ? qn_fail_memory(err)
                                 : qn_warn(monitor, err,
                                           "%s. From the names and shapes of its tensors, quern assumes Linears (%zu) "
                                           "and embeddings (%zu)%s; check that the checkpoint loads without a warning",
                                           model->why_unknown, linears, embeddings, spared.data ? spared.data : "");
    qn_text_free(&spared);
    return rc;
}

qn_status qn_model_assume(qn_model *model, qn_monitor *monitor, qn_error *err) {
    qn_status rc = qn_source_open_store(&model->store, model->source, err);
    if (rc || (rc = qn_assume_shapes(model, err))) return rc;
    qn_assume_duties(model);
    order_and_fuse(model);
    return tie_ends(model) && qn_assume_spellings(model) ? warn(model, monitor, err) : qn_fail_memory(err);
}

bool qn_assume_annexes(qn_model *model) {
    qn_assume_duties(model);
    order_and_fuse(model);
    return qn_assume_spellings(model);
}
