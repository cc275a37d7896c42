/* A recipe as YAML, in the split form with explicit groups, since what a preset means depends on the release. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "base/plain_locale.h"
#include "recipe/modifiers.h"

/* After a failure nothing more is emitted, so one check at the end serves. */
typedef struct {
    yaml_emitter_t emitter;
    yaml_event_t event;
    bool failed;
} writer;

static int append(void *text, unsigned char *bytes, size_t length) {
    qn_text_append(text, bytes, length);
    return !((qn_text *)text)->failed;
}

/* Takes the result of the call that filled w->event. */
static void emit(writer *w, int filled) {
    if (filled && w->failed)
        yaml_event_delete(&w->event);
    else if (!filled || !yaml_emitter_emit(&w->emitter, &w->event))
        w->failed = true;
}

static void scalar(writer *w, const char *text, yaml_scalar_style_t style) {
    emit(w, yaml_scalar_event_initialize(&w->event, NULL, NULL, (yaml_char_t *)text, -1, true, true, style));
}

static void word(writer *w, const char *text) { scalar(w, text, YAML_PLAIN_SCALAR_STYLE); }

/* Text from the recipe is always quoted, or a module named "0" or "no" would come back as another type. */
static void quoted(writer *w, const char *text) { scalar(w, text, YAML_SINGLE_QUOTED_SCALAR_STYLE); }

static void put_word(writer *w, const char *key, const char *text) {
    word(w, key);
    word(w, text);
}

static void number(writer *w, size_t value) {
    char text[24];
    snprintf(text, sizeof text, "%zu", value);
    word(w, text);
}

static void put_number(writer *w, const char *key, size_t value) {
    word(w, key);
    number(w, value);
}

/* The fewest digits that give the same number. PyYAML takes an exponent only after a point. */
static void put_real(writer *w, const char *key, double value) {
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strchr(text, 'e')) snprintf(text, sizeof text, "%.*e", digits - 1, value);
        if (strtod(text, NULL) == value) break;
    }
    put_word(w, key, text);
}

static void put_truth(writer *w, const char *key, bool value) { put_word(w, key, value ? "true" : "false"); }

static void open_map(writer *w, const char *key) {
    if (key) word(w, key);
    emit(w, yaml_mapping_start_event_initialize(&w->event, NULL, NULL, true, YAML_BLOCK_MAPPING_STYLE));
}

static void close_map(writer *w) { emit(w, yaml_mapping_end_event_initialize(&w->event)); }

static void open_list(writer *w, const char *key, yaml_sequence_style_t style) {
    if (key) word(w, key);
    emit(w, yaml_sequence_start_event_initialize(&w->event, NULL, NULL, true, style));
}

static void close_list(writer *w) { emit(w, yaml_sequence_end_event_initialize(&w->event)); }

static void put_targets(writer *w, const char *key, const qn_targets *targets) {
    open_list(w, key, targets->count > 3 ? YAML_BLOCK_SEQUENCE_STYLE : YAML_FLOW_SEQUENCE_STYLE);
    for (size_t i = 0; i < targets->count; i++) quoted(w, targets->items[i].text);
    close_list(w);
}

static void put_mappings(writer *w, const qn_awq_modifier *awq) {
    open_list(w, "mappings", YAML_BLOCK_SEQUENCE_STYLE);
    for (size_t i = 0; i < awq->mapping_count; i++) {
        open_map(w, NULL);
        word(w, "smooth_layer");
        quoted(w, awq->mappings[i].smooth_layer.text);
        put_targets(w, "balance_layers", &awq->mappings[i].balance_layers);
        close_map(w);
    }
    close_list(w);
}

static void put_awq(writer *w, const qn_awq_modifier *awq) {
    static const char *const duo_names[] = {[QN_DUO_OFF] = "false", [QN_DUO_ON] = "true", [QN_DUO_BOTH] = "both"};
    open_map(w, "AWQModifier");
    if (awq->mapping_count) put_mappings(w, awq);
    put_word(w, "duo_scaling", duo_names[awq->duo_scaling]);
    put_number(w, "n_grid", awq->n_grid);
    close_map(w);
}

static void put_smoothquant(writer *w, const qn_smoothquant_modifier *smoothquant) {
    open_map(w, "SmoothQuantModifier");
    if (smoothquant->automatic)
        put_word(w, "smoothing_strength", "auto");
    else if (!smoothquant->logarithmic)
        put_real(w, "smoothing_strength", smoothquant->strength);
    put_word(w, "algorithm", qn_algorithm_names[smoothquant->logarithmic]);
    if (smoothquant->mapping_count) open_list(w, "mappings", YAML_BLOCK_SEQUENCE_STYLE);
    for (size_t i = 0; i < smoothquant->mapping_count; i++) {
        open_list(w, NULL, YAML_BLOCK_SEQUENCE_STYLE);
        put_targets(w, NULL, &smoothquant->mappings[i].balance_layers);
        quoted(w, smoothquant->mappings[i].smooth_layer.text);
        close_list(w);
    }
    if (smoothquant->mapping_count) close_list(w);
    if (smoothquant->ignore.count) put_targets(w, "ignore", &smoothquant->ignore);
    close_map(w);
}

static void put_smoothing(writer *w, const qn_recipe *recipe) {
    const qn_smoothquant_modifier *smoothquant = recipe->smoothquant;
    if (smoothquant && !smoothquant->after_awq) put_smoothquant(w, smoothquant);
    if (recipe->awq) put_awq(w, recipe->awq);
    if (smoothquant && smoothquant->after_awq) put_smoothquant(w, smoothquant);
}

/* All that the observer uses, since the defaults have changed between releases. */
static void put_observer(writer *w, const qn_observer *observer, qn_role role) {
    bool averages = observer->memory == QN_KEEP_AVERAGE && role != QN_ROLE_WEIGHTS;
    bool searches = observer->kind != QN_OBSERVE_MINMAX;
    put_word(w, "observer", observer->name);
    if (!averages && !searches) return;
    open_map(w, "observer_kwargs");
    if (averages) put_real(w, "averaging_constant", observer->averaging_constant);
    if (searches) {
        put_real(w, "maxshrink", observer->maxshrink);
        put_real(w, "grid", observer->grid);
        put_word(w, "grid_type", observer->exponential ? "exponential" : "linear");
        put_number(w, "patience", observer->patience);
        put_real(w, "norm", observer->norm);
        put_real(w, "expand", observer->expand);
        put_truth(w, "magnitude_normalization", observer->magnitude_normalization);
    }
    close_map(w);
}

static void put_block_structure(writer *w, const qn_quant_args *args) {
    open_list(w, "block_structure", YAML_FLOW_SEQUENCE_STYLE);
    number(w, args->block_rows);
    number(w, args->block_cols);
    close_list(w);
}

static void put_arguments(writer *w, qn_role role, const qn_quant_args *args, const qn_observer *observer) {
    static const char *const timings[] = {[QN_STATIC] = "false", [QN_DYNAMIC] = "true", [QN_LOCAL] = "local"};
    if (!args->bits) return;
    open_map(w, qn_role_keys[role]);
    put_number(w, "num_bits", (size_t)args->bits);
    put_word(w, "type", qn_type_names[args->type]);
    put_truth(w, "symmetric", args->symmetric);
    put_word(w, "strategy", qn_strategy_names[args->strategy]);
    if (args->group_size) put_number(w, "group_size", args->group_size);
    if (args->block_rows) put_block_structure(w, args);
    if (role == QN_ROLE_INPUTS) put_word(w, "dynamic", timings[args->timing]);
    if (args->scale_type != QN_SCALE_REAL) {
        put_word(w, "scale_dtype", qn_scale_type_names[args->scale_type]);
        put_word(w, "zp_dtype", qn_scale_type_names[args->scale_type]);
    }
    if (observer->name) put_observer(w, observer, role);
    close_map(w);
}

static void put_group(writer *w, size_t index, const qn_group *group) {
    char name[32];
    snprintf(name, sizeof name, "group_%zu", index);
    open_map(w, name);
    put_targets(w, "targets", &group->targets);
    put_arguments(w, QN_ROLE_WEIGHTS, &group->scheme.weights, &group->weight_observer);
    put_arguments(w, QN_ROLE_INPUTS, &group->scheme.inputs, &group->input_observer);
    if (group->storage_named) put_word(w, "format", qn_storage_names[group->scheme.storage]);
    close_map(w);
}

static void put_groups(writer *w, const qn_group *groups, qn_quantizer by) {
    size_t count = by.end_group - by.first_group;
    if (!count && !by.unquantized.count) return;
    open_map(w, "config_groups");
    for (size_t i = 0; i < count; i++) put_group(w, i, &groups[by.first_group + i]);
    if (by.unquantized.count) put_group(w, count, &(qn_group){.targets = by.unquantized});
    close_map(w);
}

static void open_quantizer(writer *w, const qn_recipe *recipe, qn_quantizer by) {
    bool has_groups = by.first_group < by.end_group;
    const qn_gptq gptq = has_groups ? recipe->groups[by.first_group].gptq : (qn_gptq){0};
    open_map(w, gptq.on ? "GPTQModifier" : has_groups && recipe->refine ? "AutoRoundModifier" : "QuantizationModifier");
    if (!gptq.on) return;
    put_real(w, "dampening_frac", gptq.dampening_frac);
    put_word(w, "actorder", gptq.ordered ? "static" : "null");
}

/* A group of modifiers holds one of a class, so each further one gets its own. */
static void put_modifiers(writer *w, const qn_recipe *recipe, size_t index) {
    const qn_quantizer by = qn_recipe_quantizer(recipe, index);
    char name[48];
    snprintf(name, sizeof name, "step_%zu_modifiers", index + 1);
    open_map(w, index ? name : "default_modifiers");
    if (!index) put_smoothing(w, recipe);
    open_quantizer(w, recipe, by);
    put_groups(w, recipe->groups, by);
    if (!index && recipe->cache)
        put_arguments(w, QN_ROLE_CACHE, &recipe->cache->scheme.inputs, &recipe->cache->input_observer);
    put_targets(w, "ignore", &by.ignore);
    close_map(w);
    close_map(w);
}

static void put_document(writer *w, const qn_recipe *recipe) {
    emit(w, yaml_document_start_event_initialize(&w->event, NULL, NULL, NULL, true));
    open_map(w, NULL);
    open_map(w, "default_stage");
    for (size_t i = 0; i <= recipe->earlier_count; i++) put_modifiers(w, recipe, i);
    close_map(w);
    close_map(w);
    emit(w, yaml_document_end_event_initialize(&w->event, true));
}

static qn_status put_stream(qn_text *out, const qn_recipe *recipe, qn_error *err) {
    writer w = {0};
    if (!yaml_emitter_initialize(&w.emitter)) return qn_fail_memory(err);
    yaml_emitter_set_output(&w.emitter, append, out);
    yaml_emitter_set_width(&w.emitter, 120);
    emit(&w, yaml_stream_start_event_initialize(&w.event, YAML_UTF8_ENCODING));
    put_document(&w, recipe);
    emit(&w, yaml_stream_end_event_initialize(&w.event));
    yaml_emitter_delete(&w.emitter);
    /* The events are in order and their text came through libyaml, so only memory can fail. */
    return w.failed ? qn_fail_memory(err) : QUERN_OK;
}

qn_status qn_recipe_write(qn_text *out, const qn_recipe *recipe, qn_error *err) {
    locale_t host = qn_plain_locale_enter();
    if (!host) return qn_fail_memory(err);
    qn_status rc = put_stream(out, recipe, err);
    qn_plain_locale_leave(host);
    return rc;
}
