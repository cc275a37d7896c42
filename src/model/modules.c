/* From the slots and each layer's dims to a list of modules, wired to each other. */
#include <string.h>

#include "model/assumed.h"
#include "model/towers.h"
#include "model/vision.h"

typedef struct {
    qn_model *model;
    qn_spelling spelling;
    qn_module *next;               /* the first free one */
    qn_module *latest[QN_SLOTS];   /* of each slot in this layer */
    qn_module *last_fed[QN_SLOTS]; /* by each of those */
    qn_module *last_linear;
} listing;

static const char *class_of(const qn_family *family, const qn_module *module) {
    bool in_tower = qn_module_in_tower(module);
    const char *const names[] = {[QN_EMBEDDING] = "Embedding",
                                 [QN_NORM] = in_tower ? family->tower->norm_class : family->norm_class,
                                 [QN_LINEAR] = "Linear",
                                 [QN_CACHE] = "",
                                 [QN_CONVOLUTION] = in_tower ? "Conv3d" : "Conv1d",
                                 [QN_PARAMETER] = ""};
    return module->slot == QN_ROUTER && !family->linear_router ? "Router" : names[module->kind];
}

static qn_duty duty_of(const qn_layer *layer, qn_slot_id slot) {
    if (qn_layer_in_tower(layer)) return QN_DUTY_ASIDE;
    if (slot == QN_HEAD) return QN_DUTY_HEAD;
    if (slot >= QN_EXPERT_GATE) return QN_DUTY_EXPERT;
    return qn_slots[slot].routes ? QN_DUTY_ROUTER : QN_DUTY_DECODER;
}

static bool is_plain_in_vllm(const qn_model *model, const qn_module *module) {
    const qn_family *family = model->family;
    qn_slot_id slot = module->slot;
    if (qn_module_in_tower(module)) return qn_tower_is_plain_in_vllm(model, module);
    if (qn_slots[slot].kind == QN_CACHE) return family->plain_cache_in_vllm;
    if (slot == QN_TOKENS) return family->plain_embedding_in_vllm;
    return slot == QN_HEAD ? family->tied_in_vllm : qn_slots[slot].routes;
}

static char *name_of(const listing *l, const qn_layer *layer, qn_slot_id slot, size_t expert) {
    const qn_family *family = l->model->family;
    const char *stem = l->spelling.stem, *own = qn_slot_name(family, slot);
    if (qn_layer_in_tower(layer)) return qn_strdup(qn_vision_name(&l->model->tower, layer, slot).text);
    if (slot == QN_HEAD) return qn_strdup(l->spelling.head);
    if (slot < QN_HEAD) return qn_format("%s.%s", stem, own);
    if (slot < QN_EXPERT_GATE) return qn_format("%s.layers.%zu.%s", stem, layer->index, own);
    return qn_format("%s.layers.%zu.%s.%zu.%s", stem, layer->index, qn_experts_name(family), expert, own);
}

/* An expert sees only the tokens that are routed to it, and a clipped Linear has bounds of its own. */
static bool see_the_same(const qn_module *a, const qn_module *b) {
    return (a->duty == QN_DUTY_EXPERT) == (b->duty == QN_DUTY_EXPERT) && a->expert == b->expert &&
           !qn_module_is_clipped(b);
}

static void feed(listing *l, qn_module *module) {
    const qn_slot *slot = &qn_slots[module->slot];
    qn_module *producer = l->latest[slot->fed_by] ? l->latest[slot->fed_by] : l->latest[slot->or_by];
    module->producer = producer;
    if (!producer || module->kind != QN_LINEAR) return;
    qn_module *before = producer->consumers ? l->last_fed[producer->slot] : NULL;
    *(before ? &before->next_consumer : &producer->consumers) = l->last_fed[producer->slot] = module;
    if (before && see_the_same(before, module)) module->leader = before->leader;
    producer->smoothable = (!before || producer->smoothable) && module->fold != QN_FOLD_NONE;
}

/* The members of a set follow each other. One that has no others is a layer of its own. */
static void fuse(listing *l, qn_module *module) {
    qn_module *before = l->last_linear;
    const char *set = qn_slots[module->slot].fused_as, *renamed = l->model->family->gate_up;
    l->last_linear = module;
    if (qn_module_in_tower(module) && l->model->tower.family->unfused_in_vllm) return;
    if (!set || !before || !qn_slots[before->slot].fused_as || strcmp(set, qn_slots[before->slot].fused_as) != 0 ||
        before->slot + 1 != module->slot)
        return;
    before->fused_as = module->fused_as = renamed && module->slot == QN_UP ? renamed : set;
    module->next_fused = before->next_fused ? before->next_fused : before;
    module->fused_position = before->fused_position + 1;
    before->next_fused = module;
}

qn_module qn_module_of_slot(const qn_layer *layer, qn_slot_id id) {
    const qn_slot *slot = &qn_slots[id];
    const qn_dims *dims = &layer->dims;
    return (qn_module){.kind = slot->kind,
                       .duty = duty_of(layer, id),
                       .rows = qn_dims_size(dims, slot->rows),
                       .cols = qn_dims_size(dims, slot->cols),
                       .has_bias = slot->bias_if & dims->traits,
                       .slot = id,
                       .layer = id > QN_HEAD ? layer : NULL,
                       .fold = (slot->rigid_if | QN_CLIPPED) & dims->traits ? QN_FOLD_NONE : slot->fold};
}

static bool add_module(listing *l, qn_layer *layer, qn_slot_id id, size_t expert) {
    if (!qn_slot_is_used(id, &layer->dims)) return true;
    qn_module *module = l->next++;
    *module = qn_module_of_slot(layer, id);
    if (!(module->name = name_of(l, layer, id, expert))) return false;
    module->class_name = class_of(l->model->family, module);
    module->index = (size_t)(module - l->model->modules);
    module->plain_in_vllm = is_plain_in_vllm(l->model, module);
    module->expert = expert;
    module->leader = module->kind == QN_LINEAR || module->kind == QN_CACHE ? module : NULL;
    layer->places[qn_place(id, expert)] = l->latest[id] = module;
    feed(l, module);
    if (module->kind == QN_LINEAR) fuse(l, module);
    return true;
}

static bool add_slots(listing *l, qn_layer *layer, qn_slot_id first, qn_slot_id end, size_t expert) {
    bool added = true;
    for (qn_slot_id slot = first; added && slot < end; slot++) added = add_module(l, layer, slot, expert);
    return added;
}

static size_t experts_of(const qn_layer *layer) {
    return qn_dims_have(&layer->dims, QN_EXPERTS) ? layer->dims.routing.experts : 0;
}

static bool make_places(qn_layer *layer, size_t experts) {
    layer->place_count = qn_place(QN_EXPERT_GATE, qn_max(experts, 1));
    return (layer->places = qn_calloc(layer->place_count, sizeof *layer->places)) != NULL;
}

static bool add_layer(listing *l, qn_layer *layer, const qn_layer *next) {
    layer->next = next;
    memset(l->latest, 0, sizeof l->latest);
    bool added = make_places(layer, experts_of(layer)) && add_slots(l, layer, QN_MIX_NORM, QN_EXPERT_GATE, 0);
    for (size_t e = 0; added && e < experts_of(layer); e++) added = add_slots(l, layer, QN_EXPERT_GATE, QN_SLOTS, e);
    return added;
}

/* `after` runs after the last of them. */
static bool add_layers(listing *l, qn_layer *layers, size_t count, const qn_layer *after) {
    bool added = true;
    for (size_t i = 0; added && i < count; i++)
        added = add_layer(l, &layers[i], i + 1 < count ? &layers[i + 1] : after);
    return added;
}

static size_t count_slots(const qn_dims *dims, qn_slot_id first, qn_slot_id end) {
    size_t count = 0;
    for (qn_slot_id slot = first; slot < end; slot++) count += qn_slot_is_used(slot, dims);
    return count;
}

/* Moves the modules that are there behind room for the described ones. */
static bool make_room(qn_model *model) {
    size_t count = count_slots(&model->dims, QN_TOKENS, QN_MIX_NORM);
    for (const qn_layer *layer = model->layers; layer < model->layers + model->dims.layers; layer++)
        count += count_slots(&layer->dims, QN_MIX_NORM, QN_EXPERT_GATE) + QN_EXPERT_SLOTS * experts_of(layer);
    for (size_t i = 0; i < model->tower.layer_count; i++)
        count += count_slots(&model->tower.layers[i].dims, QN_MIX_NORM, QN_EXPERT_GATE);
    qn_module *modules = qn_calloc(count + model->module_count, sizeof *modules);
    if (!modules) return false;
    if (model->module_count) memcpy(modules + count, model->modules, model->module_count * sizeof *modules);
    free(model->modules);
    model->modules = modules;
    model->module_count += model->described_count = count;
    return true;
}

qn_status qn_model_list_modules(qn_model *model, qn_spelling spelling, qn_error *err) {
    qn_layer *ends = &model->ends;
    if (!make_room(model) || !make_places(ends, 0)) return qn_fail_memory(err);
    listing l = {model, spelling, .next = model->modules};
    if (!add_layers(&l, model->tower.layers, model->tower.layer_count, model->layers) ||
        !add_slots(&l, ends, QN_TOKENS, QN_FINAL_NORM, 0) || !add_layers(&l, model->layers, model->dims.layers, NULL) ||
        !add_slots(&l, ends, QN_FINAL_NORM, QN_MIX_NORM, 0))
        return qn_fail_memory(err);
    model->embedding = ends->places[QN_TOKENS];
    model->head = ends->places[QN_HEAD];
    return QUERN_OK;
}

qn_shape qn_module_shape(const qn_module *module) {
    if (module->slot == QN_PATCH_KERNEL) {
        const qn_patches *patches = &module->layer->dims.patches;
        return (qn_shape){5, {module->rows, 3, patches->frames, patches->side, patches->side}};
    }
    if (module->slot == QN_AXIS_TABLES) return (qn_shape){3, {2, module->rows / 2, module->cols}};
    if (module->kind == QN_CONVOLUTION) return (qn_shape){3, {module->rows, 1, module->cols}};
    bool is_vector = module->kind == QN_NORM || module->kind == QN_PARAMETER;
    return is_vector ? QN_VECTOR(module->rows) : QN_MATRIX(module->rows, module->cols);
}

qn_tensor_name qn_bound_name(const qn_module *module, qn_bound bound) {
    static const char *const names[QN_BOUNDS] = {"input_min", "input_max", "output_min", "output_max"};
    qn_tensor_name parent = qn_tensor_name_of(module->name, "");
    parent.text[qn_last_word(module->name).text - module->name - 1] = '\0';
    return qn_tensor_name_of(parent.text, names[bound]);
}

bool qn_model_annexes(const qn_model *model, const char *name) {
    const char *annexes = model->variant ? model->variant->annexes : NULL;
    return annexes && qn_word_among(qn_word_at(qn_core_name(model, name)), annexes);
}

/* The length of the start that all names of the layer share. */
static size_t layer_prefix(const qn_model *model, const qn_layer *layer) {
    return strlen(layer->places[QN_MIX_NORM]->name) - strlen(qn_slot_name(model->family, QN_MIX_NORM));
}

bool qn_model_bypasses(const qn_model *model, const char *tensor) {
    for (const qn_layer *layer = model->layers; layer && layer < model->layers + model->dims.layers; layer++) {
        if (!qn_dims_have(&layer->dims, QN_BORROWS_CACHE)) continue;
        size_t prefix = layer_prefix(model, layer);
        if (strncmp(tensor, layer->places[QN_MIX_NORM]->name, prefix) != 0) continue;
        for (qn_slot_id slot = QN_MIX_NORM; slot < QN_SLOTS; slot++)
            if (qn_slots[slot].unless & QN_BORROWS_CACHE &&
                qn_starts_with(tensor + prefix, qn_slot_name(model->family, slot)))
                return true;
    }
    return false;
}

bool qn_module_stacking(qn_stacking *out, const qn_model *model, const qn_module *module) {
    if (module->slot < QN_EXPERT_GATE) return false;
    size_t each = module->slot == QN_EXPERT_DOWN ? 1 : 2;
    qn_tensor_name experts = qn_tensor_name_of(module->name, "");
    experts.text[layer_prefix(model, module->layer) + strlen(qn_experts_name(model->family))] = '\0';
    qn_tensor_name first = qn_tensor_name_of(experts.text, "gate_up_proj"),
                   last = qn_tensor_name_of(experts.text, "down_proj");
    *out = (qn_stacking){each == 1 ? last : first,
                         {3, {experts_of(module->layer), each * module->rows, module->cols}},
                         each * module->expert + (module->slot == QN_EXPERT_UP)};
    return qn_store_find(model->store, first.text, "") || qn_store_find(model->store, last.text, "");
}
