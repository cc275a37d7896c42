/* The rules are those of vLLM 0.33 on NVIDIA GPUs. transformers decodes almost anything to plain weights. */
#include "job/serving/serving.h"

#include <string.h>

#include "model/assumed.h"

#define OTHER_ENGINE ", or pass --engine transformers"

enum { FP8_BLOCK = 128, W4AFP8_TILE = 128, WORD_BITS = 32, VOCAB_PADDING = 64 };

static bool is_fp8(const qn_quant_args *a) {
    return a->type == QN_TYPE_FLOAT && a->bits == 8 && a->scale_type == QN_SCALE_REAL;
}
static bool is_by_row(const qn_quant_args *a) {
    return a->strategy == QN_STRATEGY_CHANNEL || a->strategy == QN_STRATEGY_GROUP;
}
static bool is_dynamic_by_row(const qn_quant_args *a) {
    return a->timing == QN_DYNAMIC && a->strategy != QN_STRATEGY_TENSOR;
}
static bool is_w4afp8(const qn_scheme *s) { return s->weights.type == QN_TYPE_INT && is_fp8(&s->inputs); }

static bool is_w8a8(const qn_scheme *s) {
    const qn_quant_args *w = &s->weights, *x = &s->inputs;
    return w->type == QN_TYPE_INT && w->bits == 8 && w->symmetric &&
           (w->strategy == QN_STRATEGY_TENSOR || w->strategy == QN_STRATEGY_CHANNEL) && x->type == QN_TYPE_INT &&
           x->bits == 8 && (x->timing == QN_STATIC || x->strategy == QN_STRATEGY_TOKEN);
}

/* Schemes. Each function gives a cause and a remedy, or NULL. */

static const char *microscaled_fault(const qn_quant_args *w, const qn_quant_args *x) {
    if (w->bits == 6) return "vLLM has no MXFP6; use MXFP4 or MXFP8";
    if (!x->bits || (x->bits == w->bits && x->scale_type == w->scale_type)) return NULL;
    if (w->scale_type == QN_SCALE_E4M3) return "vLLM pairs NVFP4 weights only with NVFP4 inputs; use NVFP4 or NVFP4A16";
    if (w->bits == 4 && x->type == QN_TYPE_FLOAT && x->bits == 8 && is_dynamic_by_row(x)) return NULL;
    return "vLLM would not apply these activations to MX weights; use one of the MX presets";
}

static const char *fp8_fault(const qn_quant_args *w, const qn_quant_args *x) {
    if (w->strategy == QN_STRATEGY_GROUP) return "vLLM has no FP8 weights in groups; use channel, block or MXFP8";
    if (x->bits && !is_fp8(x)) return "vLLM would not apply these activations to FP8 weights; use FP8 inputs or none";
    if (w->strategy != QN_STRATEGY_BLOCK) return NULL;
    if (w->block_rows != FP8_BLOCK || w->block_cols != FP8_BLOCK)
        return "vLLM's FP8 kernels are made for blocks of 128x128; write 'block_structure: [128, 128]'";
    return qn_args_need_data(x) ? "vLLM pairs FP8 blocks only with dynamic inputs; use FP8_BLOCK" : NULL;
}

/* Of integer weights, once they are packed. */
static const char *packed_fault(const qn_quant_args *w, const qn_quant_args *x) {
    if (!is_by_row(w))
        return "vLLM takes integer weights by channel or group, and by tensor only in W8A8; use one of those";
    if (!x->bits) return NULL;
    if (x->type == QN_TYPE_FLOAT) {
        bool served = w->bits == 4 && w->symmetric && w->group_size == W4AFP8_TILE && is_fp8(x) &&
                      x->strategy == QN_STRATEGY_TOKEN;
        return served ? NULL
                      : "vLLM pairs integer weights with float inputs only as W4AFP8, in groups of 128; use that";
    }
    if (x->bits != 4 && x->bits != 8) return "vLLM's integer activations have 4 or 8 bits; use one of those";
    if (x->symmetric && is_dynamic_by_row(x)) return NULL;
    return "vLLM pairs these weights only with symmetric, dynamic inputs by token or group; use those";
}

static const char *integer_fault(const qn_scheme *s) {
    bool packed = s->storage == QN_STORAGE_PACKED;
    if (is_w8a8(s) && !packed) return NULL;
    const char *fault = packed_fault(&s->weights, &s->inputs);
    if (fault && is_w8a8(s)) return "vLLM reads this scheme only as int-quantized; use that format";
    return fault || packed ? fault : "vLLM reads this scheme only as pack-quantized; use that format";
}

static const char *scheme_fault(const qn_scheme *s) {
    if (!s->weights.bits) return is_fp8(&s->inputs) ? NULL : "vLLM's KV cache is FP8; use 8-bit floats";
    if (s->weights.scale_type != QN_SCALE_REAL) return microscaled_fault(&s->weights, &s->inputs);
    return s->weights.type == QN_TYPE_FLOAT ? fp8_fault(&s->weights, &s->inputs) : integer_fault(s);
}

qn_status qn_serving_check_scheme(const qn_scheme *scheme, quern_engine engine, qn_error *err) {
    const char *fault = scheme && engine == QUERN_ENGINE_VLLM ? scheme_fault(scheme) : NULL;
    return fault ? qn_fail(err, QUERN_EINPUT, "%s" OTHER_ENGINE, fault) : QUERN_OK;
}

/* Marlin and Machete. Other shapes fall to slower kernels, whose limits depend on the GPU. */
static bool has_usual_kernel(const qn_quant_args *w) {
    size_t size = w->group_size;
    return (w->bits == 4 || (w->bits == 8 && w->symmetric)) && (!size || size == 32 || size == 64 || size == 128);
}

const char *qn_serving_doubt(const qn_scheme *s) {
    const qn_quant_args *w = &s->weights, *x = &s->inputs;
    if (w->bits && s->storage == QN_STORAGE_PACKED && !has_usual_kernel(w))
        return "vLLM may serve this scheme slowly or not at all; its usual kernels take 4 bits or symmetric 8, per "
               "channel or in groups of 32, 64 or 128";
    if (is_fp8(w) && x->group_size && x->group_size != w->block_cols)
        return "vLLM ignores this group size of the activations; it scales them by token, or by 128 beside blocks";
    return NULL;
}

const char *qn_serving_gpus(const qn_scheme *s) {
    if (qn_scheme_is_bundled(s) || scheme_fault(s)) return "none";
    if (is_w4afp8(s)) return "SM 9.0";
    if (s->storage != QN_STORAGE_PACKED && is_w8a8(s)) return "SM 7.5 to 9.0";
    bool mxfp4 = s->storage == QN_STORAGE_MXFP4;
    if (!s->inputs.bits) return mxfp4 ? "SM 8.0+" : "SM 7.5+";
    if (s->weights.type == QN_TYPE_INT) return "SM 7.5+ (often weights only)";
    if (is_fp8(&s->weights)) return "SM 8.9+ (weights only from 7.5)";
    return mxfp4 ? "SM 10.0+ (weights only from 8.0)" : "SM 10.0+ (weights only from 7.5)";
}

/* Modules */

static qn_status check_fused(const qn_module *module, const qn_scheme *const *schemes, qn_error *err) {
    const qn_module *next = module->next_fused;
    if (!next || qn_scheme_equal(schemes[module->index], schemes[next->index])) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s and %s %s, but vLLM fuses them into one %s; treat them alike" OTHER_ENGINE,
                   module->name, next->name,
                   schemes[module->index] && schemes[next->index] ? "get different schemes" : "are not both quantized",
                   module->fused_as);
}

/* Of the layer that vLLM builds. */
static size_t fused_rows(const qn_module *module) {
    size_t rows = module->rows;
    if (qn_module_is_head(module)) return qn_ceil_div(rows, VOCAB_PADDING) * VOCAB_PADDING;
    for (const qn_module *other = module->next_fused; other && other != module; other = other->next_fused)
        rows += other->rows;
    return rows;
}

static const char *embedding_fault(const qn_module *module, const qn_scheme *s) {
    size_t bits = (size_t)s->weights.bits;
    bool served = s->storage == QN_STORAGE_PACKED && s->weights.symmetric && WORD_BITS % bits == 0 &&
                  module->cols * bits % WORD_BITS == 0;
    return served ? NULL
                  : "vLLM's embeddings are symmetric integers of 2, 4 or 8 bits, in rows of whole 32-bit words; use "
                    "those or ignore it";
}

/* The kernels for experts take fewer schemes than those for other Linears. */
static const char *expert_fault(const qn_scheme *s) {
    const qn_quant_args *w = &s->weights, *x = &s->inputs;
    bool by_channel = w->strategy == QN_STRATEGY_CHANNEL && x->strategy == QN_STRATEGY_TOKEN;
    bool by_tensor = w->strategy == QN_STRATEGY_TENSOR && x->strategy == QN_STRATEGY_TENSOR;
    if (is_fp8(w) && !(x->bits && (by_channel || by_tensor || w->block_rows)))
        return "vLLM's FP8 experts pair tensor with tensor, channel with token, or blocks with groups; use FP8_DYNAMIC";
    if (s->storage != QN_STORAGE_PACKED && is_w8a8(s) && !by_channel)
        return "vLLM's int8 experts pair channel weights with inputs by token; use W8A8";
    return NULL;
}

static const char *linear_fault(const qn_module *module, const qn_scheme *s) {
    if (module->duty == QN_DUTY_EXPERT && expert_fault(s)) return expert_fault(s);
    const qn_quant_args *w = &s->weights;
    const qn_module *next = module->next_fused != module ? module->next_fused : NULL;
    bool ragged_zeros = !w->symmetric && module->rows * (size_t)w->bits % WORD_BITS;
    if (qn_module_is_head(module) && w->block_rows)
        return "vLLM cannot load a head in blocks; give it FP8_DYNAMIC or ignore it";
    if (qn_module_is_head(module) && ragged_zeros)
        return "vLLM needs a head's zero points to fill whole words; use symmetric weights or ignore it";
    if (next && next->fused_position && w->block_rows && module->rows % w->block_rows)
        return "vLLM fuses it with its neighbours, so its outputs must fill whole blocks; use FP8_DYNAMIC";
    if (next && ragged_zeros)
        return "vLLM fuses it with its neighbours, so its zero points must fill whole words; use symmetric weights";
    if (is_w4afp8(s) && fused_rows(module) % W4AFP8_TILE)
        return "vLLM's W4AFP8 kernel needs a multiple of 128 outputs, after fusing; use W4A16 or ignore it";
    return NULL;
}

/* As it sets the model up, transformers looks for the embedding's `weight`, which packed formats lack. */
static qn_status check_for_transformers(const qn_module *module, const qn_scheme *scheme, qn_error *err) {
    if (!scheme || module->kind != QN_EMBEDDING) return QUERN_OK;
    qn_layout layout = qn_module_layout(module, scheme);
    if (qn_ends_with(qn_layout_part(&layout, QN_PART_CODES).name.text, ".weight")) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "transformers cannot load %s as %s; for that engine use FP8, integers with 'format: "
                   "naive-quantized', or ignore it",
                   module->name, qn_storage_names[scheme->storage]);
}

qn_status qn_serving_check_module(const qn_module *module, const qn_scheme *const *schemes, quern_engine engine,
                                  qn_error *err) {
    const qn_scheme *scheme = schemes[module->index];
    if (engine != QUERN_ENGINE_VLLM) return check_for_transformers(module, scheme, err);
    qn_status rc = check_fused(module, schemes, err);
    if (rc || !scheme) return rc;
    if (module->plain_in_vllm && module->kind == QN_CACHE)
        return qn_fail(err, QUERN_EINPUT,
                       "vLLM takes no KV cache scales for this family; leave out 'kv_cache_scheme'" OTHER_ENGINE);
    if (module->plain_in_vllm)
        return qn_fail(err, QUERN_EINPUT, "vLLM takes %s only unquantized; add it to 'ignore'" OTHER_ENGINE,
                       module->name);
    if (!scheme->weights.bits) return QUERN_OK;
    const char *fault = module->kind == QN_EMBEDDING ? embedding_fault(module, scheme) : linear_fault(module, scheme);
    if (!fault) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s is %zu by %zu: %s" OTHER_ENGINE, module->name, module->rows, module->cols,
                   fault);
}

qn_status qn_serving_check_experts(const qn_model *model, const qn_scheme *const *schemes, qn_error *err) {
    const qn_module *first = NULL; /* of its layer, whose experts the model lists side by side */
    for (const qn_module *module = model->modules; module < model->modules + model->module_count; module++) {
        if (module->duty != QN_DUTY_EXPERT) continue;
        if (!first || strncmp(first->name, module->name, qn_experts_prefix(first->name)) != 0) first = module;
        if (!qn_scheme_equal(schemes[first->index], schemes[module->index]))
            return qn_fail(err, QUERN_EINPUT,
                           "%s and %s are treated differently, but loaders apply one scheme to all experts of a "
                           "layer; treat them alike",
                           first->name, module->name);
    }
    return QUERN_OK;
}
