/* A recipe as YAML, in the split form with explicit groups, since what a preset means depends on the release. */
#include <stdio.h>
#include <yaml.h>

#include "recipe/recipe.h"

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

static void put_number(writer *w, const char *key, size_t number) {
    char text[24];
    snprintf(text, sizeof text, "%zu", number);
    put_word(w, key, text);
}

static void open_map(writer *w, const char *key) {
    if (key) word(w, key);
    emit(w, yaml_mapping_start_event_initialize(&w->event, NULL, NULL, true, YAML_BLOCK_MAPPING_STYLE));
}

static void close_map(writer *w) { emit(w, yaml_mapping_end_event_initialize(&w->event)); }

static void open_list(writer *w, const char *key, yaml_sequence_style_t style) {
    word(w, key);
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

static void put_arguments(writer *w, const char *key, const qn_quant_args *args, const char *observer) {
    open_map(w, key);
    put_number(w, "num_bits", (size_t)args->bits);
    put_word(w, "type", "int");
    put_word(w, "symmetric", args->symmetric ? "true" : "false");
    put_word(w, "strategy", qn_strategy_name(args->strategy));
    if (args->group_size) put_number(w, "group_size", args->group_size);
    if (observer) put_word(w, "observer", observer);
    close_map(w);
}

/* Without a `group`, the targets stay unquantized. */
static void put_group(writer *w, size_t index, const qn_targets *targets, const qn_group *group) {
    char name[32];
    snprintf(name, sizeof name, "group_%zu", index);
    open_map(w, name);
    put_targets(w, "targets", targets);
    if (group) put_arguments(w, "weights", &group->scheme.weights, group->observer);
    close_map(w);
}

static void put_quantization(writer *w, const qn_recipe *recipe) {
    open_map(w, "QuantizationModifier");
    open_map(w, "config_groups");
    for (size_t i = 0; i < recipe->group_count; i++) put_group(w, i, &recipe->groups[i].targets, &recipe->groups[i]);
    if (recipe->unquantized.count) put_group(w, recipe->group_count, &recipe->unquantized, NULL);
    close_map(w);
    put_targets(w, "ignore", &recipe->ignore);
    close_map(w);
}

static void put_document(writer *w, const qn_recipe *recipe) {
    emit(w, yaml_document_start_event_initialize(&w->event, NULL, NULL, NULL, true));
    open_map(w, NULL);
    open_map(w, "default_stage");
    open_map(w, "default_modifiers");
    if (recipe->awq) put_awq(w, recipe->awq);
    put_quantization(w, recipe);
    close_map(w);
    close_map(w);
    close_map(w);
    emit(w, yaml_document_end_event_initialize(&w->event, true));
}

qn_status qn_recipe_write(qn_text *out, const qn_recipe *recipe, qn_error *err) {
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
