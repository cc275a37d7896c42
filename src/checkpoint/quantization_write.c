#include "base/alloc.h"
#include "checkpoint/files.h"
#include "checkpoint/quantization.h"

#define FORMAT_VERSION "0.20.1" /* the release of compressed-tensors whose layout this is */

qn_config_group *qn_quantization_add_group(qn_quantization *q, const qn_scheme *scheme) {
    if (!qn_reserve(&q->groups, &q->group_capacity, q->group_count + 1, sizeof *q->groups)) return NULL;
    q->groups[q->group_count] = (qn_config_group){.scheme = *scheme};
    return &q->groups[q->group_count++];
}

void qn_quantization_free(qn_quantization *q) {
    for (size_t i = 0; i < q->group_count; i++) qn_strings_free(&q->groups[i].targets);
    free(q->groups);
    qn_strings_free(&q->ignore);
    *q = (qn_quantization){0};
}

/* JSON with an indent of two, as the rest of the file usually has. */
typedef struct {
    qn_text text;
    int depth;
    bool first;
} printer;

/* Starts the next member. The items of an array have no key. */
static qn_text *member(printer *p, const char *key) {
    qn_text_printf(&p->text, "%s\n%*s", p->first ? "" : ",", 2 * p->depth, "");
    if (key) qn_text_printf(&p->text, "\"%s\": ", key);
    p->first = false;
    return &p->text;
}

static void begin(printer *p, const char *key, char bracket) {
    qn_text_printf(member(p, key), "%c", bracket);
    p->depth++;
    p->first = true;
}

static void end(printer *p, char bracket) {
    p->depth--;
    if (!p->first) qn_text_printf(&p->text, "\n%*s", 2 * p->depth, "");
    qn_text_printf(&p->text, "%c", bracket);
    p->first = false;
}

static void put_string(printer *p, const char *key, const char *value) { qn_json_quote(member(p, key), value); }
static void put_literal(printer *p, const char *key, const char *json) { qn_text_printf(member(p, key), "%s", json); }

static void put_strings(printer *p, const char *key, const qn_strings *list) {
    begin(p, key, '[');
    for (size_t i = 0; i < list->count; i++) put_string(p, NULL, list->items[i]);
    end(p, ']');
}

/* Keys that older loaders reject are written only where the format needs them. */
static void put_args(printer *p, const char *key, const qn_quant_args *args) {
    static const char *const timings[] = {[QN_STATIC] = "false", [QN_DYNAMIC] = "true", [QN_LOCAL] = "\"local\""};
    if (!args->bits) {
        put_literal(p, key, "null");
        return;
    }
    begin(p, key, '{');
    if (args->block_rows)
        qn_text_printf(member(p, "block_structure"), "[%zu, %zu]", args->block_rows, args->block_cols);
    put_literal(p, "dynamic", timings[args->timing]);
    qn_text_printf(member(p, "group_size"), args->group_size ? "%zu" : "null", args->group_size);
    qn_text_printf(member(p, "num_bits"), "%d", args->bits);
    if (args->scale_type)
        qn_text_printf(member(p, "scale_dtype"), "\"torch.%s\"", qn_scale_type_names[args->scale_type]);
    put_string(p, "strategy", qn_strategy_names[args->strategy]);
    put_literal(p, "symmetric", args->symmetric ? "true" : "false");
    put_string(p, "type", qn_type_names[args->type]);
    end(p, '}');
}

static void put_group(printer *p, size_t index, const qn_config_group *group) {
    char *name = qn_format("group_%zu", index);
    p->text.failed |= !name;
    begin(p, name, '{');
    free(name);
    put_string(p, "format", qn_storage_names[group->scheme.storage]);
    put_args(p, "input_activations", &group->scheme.inputs);
    put_literal(p, "output_activations", "null");
    put_strings(p, "targets", &group->targets);
    put_args(p, "weights", &group->scheme.weights);
    end(p, '}');
}

static const char *common_format(const qn_quantization *q) {
    for (size_t i = 1; i < q->group_count; i++)
        if (q->groups[i].scheme.storage != q->groups[0].scheme.storage) return "mixed-precision";
    return q->group_count ? qn_storage_names[q->groups[0].scheme.storage] : "dense";
}

static void put_block(printer *p, const qn_quantization *q) {
    qn_text_printf(&p->text, "{");
    begin(p, "config_groups", '{');
    for (size_t i = 0; i < q->group_count; i++) put_group(p, i, &q->groups[i]);
    end(p, '}');
    put_string(p, "format", common_format(q));
    put_literal(p, "global_compression_ratio", "null");
    put_strings(p, "ignore", &q->ignore);
    put_args(p, "kv_cache_scheme", &q->cache.inputs);
    put_string(p, "quant_method", QN_QUANTIZATION_METHOD);
    put_string(p, "quantization_status", "compressed");
    put_literal(p, "sparsity_config", "{}");
    put_literal(p, "transform_config", "{}");
    put_string(p, "version", FORMAT_VERSION);
    end(p, '}');
}

static void put_marker(printer *p) {
    qn_text_printf(&p->text, "{");
    put_string(p, "quant_method", QN_BUNDLE_METHOD);
    qn_text_printf(member(p, "version"), "%d", QN_BUNDLE_VERSION);
    end(p, '}');
}

/* transformers only warns of an unknown method. But it stops at a name for the weights that it cannot use, and shows
 * it. */
static const char NO_WEIGHTS[] = "\"none, as this is a quern bundle; load it with the Python package quern_bundle\"";

qn_status qn_quantization_write(const char *folder, const qn_config *source, const qn_quantization *quantization,
                                bool untie, const char *tie_key, qn_error *err) {
    printer block = {.depth = 2, .first = true};
    qn_text text = {0};
    if (quantization->bundle)
        put_marker(&block);
    else
        put_block(&block, quantization);
    qn_text_append(&text, source->text.data, source->text.length);
    if (untie) qn_config_set(&text, "tie_word_embeddings", "false");
    if (untie) qn_config_clear(&text, "text_config", "tie_word_embeddings");
    if (untie && tie_key) qn_config_clear(&text, NULL, tie_key);
    if (quantization->bundle) qn_config_set(&text, "transformers_weights", NO_WEIGHTS);
    text.failed |= block.text.failed;
    qn_config_set(&text, QN_QUANTIZATION_KEY, block.text.data);
    qn_status rc = qn_write_text_in(folder, QN_CONFIG_FILE, &text, err);
    qn_text_free(&block.text);
    qn_text_free(&text);
    return rc;
}
