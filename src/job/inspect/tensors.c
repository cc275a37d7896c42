/* The tensors that config.json calls for, and those that it does not. */
#include <string.h>

#include "job/inspect/inspect.h"

typedef struct {
    qn_inspection *in;
    const qn_store *store;
    bool *claimed; /* for each tensor of the store */
    size_t bytes_done, bytes;
} walk;

static void claim(walk *w, const qn_tensor *tensor) {
    bool *claimed = &w->claimed[tensor - w->store->tensors.items];
    if (*claimed || w->in->status) return;
    *claimed = true;
    w->bytes_done += tensor->bytes;
    w->in->status = qn_progress(&w->in->job.monitor, "inspecting", QUERN_UNIT_BYTES, (double)w->bytes_done,
                                (double)w->bytes, w->in->err);
}

static void report_misfit(qn_inspection *in, const qn_part_layout *part, const qn_tensor *tensor) {
    const char *path = tensor->file->path;
    bool real = !part->exact && qn_dtype_is_real(part->dtype);
    if (real ? !qn_dtype_is_real(tensor->dtype) : tensor->dtype != part->dtype)
        qn_inspect_report(in, QN_FAULT, "%s: tensor %s has the dtype %s, not %s; loaders cast it without a word", path,
                          tensor->name, qn_dtype_name(tensor->dtype),
                          real ? "BF16, F16 or F32" : qn_dtype_name(part->dtype));
    if (qn_shape_equal(tensor->shape, part->shape)) return;
    bool larger =
        !part->exact && tensor->bytes / qn_dtype_size(tensor->dtype) > part->bytes / qn_dtype_size(part->dtype);
    qn_inspect_report(in, QN_FAULT, "%s: tensor %s has the shape %s, not %s; %s", path, tensor->name,
                      qn_shape_print(tensor->shape).text, qn_shape_print(part->shape).text,
                      larger ? "vLLM may crop it without a word" : "loaders stop at it");
}

/* The tensor if it is there and fits. Otherwise NULL, and a fault. */
static const qn_tensor *expect(walk *w, const qn_part_layout *part) {
    const qn_tensor *tensor = qn_tensors_find(&w->store->tensors, part->name.text);
    if (!tensor) {
        qn_inspect_report(w->in, QN_FAULT, "%s: tensor %s is missing; loaders may start with arbitrary values for it",
                          w->store->folder, part->name.text);
        return NULL;
    }
    claim(w, tensor);
    if (qn_layout_accepts(part, tensor)) return tensor;
    report_misfit(w->in, part, tensor);
    return NULL;
}

static const qn_tensor *check_real(walk *w, const char *module, const char *suffix, qn_shape shape) {
    qn_part_layout part = {qn_tensor_name_of(module, suffix), true, QN_F32, shape, sizeof(float), false};
    for (size_t i = 0; i < shape.rank; i++) part.bytes = qn_mul(part.bytes, shape.dims[i]);
    const qn_tensor *tensor = expect(w, &part);
    if (tensor) qn_inspect_values(w->in, tensor, QN_ANY_FINITE);
    return tensor;
}

/* Its dtype is that of whatever wrote it, and loaders take both. */
static void check_weight_shape(walk *w, const qn_module *module, qn_part_layout part) {
    const qn_tensor *tensor = qn_tensors_find(&w->store->tensors, part.name.text);
    if (tensor && tensor->dtype == QN_I32) part.dtype = QN_I32;
    if (!(tensor = expect(w, &part))) return;
    long long sides[2] = {0};
    size_t size = qn_dtype_size(tensor->dtype);
    for (size_t i = 0; i < 2 && !w->in->status; i++)
        w->in->status = qn_tensor_read(tensor, i * size, &sides[i], size, w->in->err);
    if ((size_t)sides[0] == module->rows && (size_t)sides[1] == module->cols) return;
    qn_inspect_report(w->in, QN_FAULT, "%s: tensor %s says [%lld, %lld], not [%zu, %zu]; transformers unpacks by it",
                      tensor->file->path, tensor->name, sides[0], sides[1], module->rows, module->cols);
}

static qn_value_rule rule_for(qn_part part, const qn_scheme *scheme) {
    if (part == QN_PART_CODES || part == QN_PART_ZEROS || part == QN_PART_INPUT_ZEROS) return QN_ANY_FINITE;
    if (part != QN_PART_SCALES || qn_scheme_is_bundled(scheme) || scheme->weights.scale_type != QN_SCALE_REAL)
        return QN_POSITIVE;
    /* Marlin for int8 inputs drops the sign, and fused weights are requantized to their largest per-tensor scale. */
    bool marlin = scheme->storage == QN_STORAGE_PACKED && scheme->inputs.bits;
    return marlin || scheme->weights.strategy == QN_STRATEGY_TENSOR ? QN_POSITIVE_IN_VLLM : QN_NONZERO;
}

static void check_parts(walk *w, qn_module *module, const qn_scheme *scheme) {
    qn_layout layout = qn_module_layout(module, scheme);
    for (qn_part i = 0; i < QN_PARTS; i++) {
        qn_part_layout part = qn_layout_part(&layout, i);
        if (part.present && i == QN_PART_SHAPE) check_weight_shape(w, module, part);
        if (!part.present || i == QN_PART_SHAPE || !(module->parts[i] = expect(w, &part))) continue;
        qn_dtype dtype = module->parts[i]->dtype;
        if ((i == QN_PART_SCALES || i == QN_PART_INPUT_SCALES) && qn_dtype_is_real(dtype)) module->dtype = dtype;
        if (i == QN_PART_SCALES && scheme->weights.scale_type == QN_SCALE_E8M0)
            qn_inspect_mx_scales(w->in, module->parts[i], module->parts[QN_PART_CODES]);
        else if (i == QN_PART_CODES && qn_scheme_is_bundled(scheme))
            qn_inspect_bundled_codes(w->in, module->parts[i]);
        else
            qn_inspect_values(w->in, module->parts[i], rule_for(i, scheme));
    }
}

/* An unknown model without a head's tensor is assumed to be tied, but here config.json has the last word. */
static bool is_tied(const qn_model *model) {
    bool tied = model->dims.tied;
    if (tied) qn_json_bool(qn_json_get(model->config.json, "tie_word_embeddings"), &tied);
    return tied;
}

/* The module under whose name an unquantized weight is stored, or NULL if it is not stored again. */
static const qn_module *weight_owner(walk *w, const qn_module *module) {
    qn_inspection *in = w->in;
    const qn_model *model = in->model;
    if (!is_tied(model) || (module != model->head && module != model->embedding)) return module;
    const qn_tensor *head = qn_store_find(w->store, model->head->name, "weight");
    bool head_alone = head && !qn_store_find(w->store, model->embedding->name, "weight");
    if (module == model->head && head && !head_alone)
        qn_inspect_report(in, QN_WARNING, "%s: tensor %s is stored though the head is tied; vLLM uses the embedding",
                          head->file->path, head->name);
    if (module == model->head) return head && !head_alone ? module : NULL;
    if (!head_alone) return module;
    qn_inspect_report(in, QN_FAULT_IN_VLLM,
                      "%s: tensor %s.weight is missing; vLLM skips the tied head that holds it, and so has neither",
                      w->store->folder, module->name);
    return model->head;
}

/* The first part checks the whole. */
static void check_stack(walk *w, qn_module *module, const qn_stacking *stacking) {
    const qn_tensor *stack = stacking->position ? NULL : check_real(w, stacking->name.text, "", stacking->shape);
    if (stack) module->dtype = stack->dtype;
}

static void check_module(walk *w, qn_module *module) {
    const qn_scheme *scheme = w->in->description.schemes[module->index];
    module->dtype = module->index ? module[-1].dtype : QN_BF16; /* until a tensor of its own tells */
    if (module->has_bias) check_real(w, module->name, "bias", QN_VECTOR(module->rows));
    if (scheme) check_parts(w, module, scheme);
    const qn_module *owner = scheme || module->kind == QN_CACHE ? NULL : weight_owner(w, module);
    qn_stacking stacking;
    if (owner && qn_module_stacking(&stacking, w->in->model, module))
        check_stack(w, module, &stacking);
    else if (owner && (module->weight = check_real(w, owner->name, qn_module_suffix(module), qn_module_shape(module))))
        module->dtype = module->weight->dtype;
}

static void check_shared_scale(qn_inspection *in, const qn_module *first, qn_part part, qn_severity severity) {
    const qn_tensor *ours = first->parts[part];
    for (const qn_module *other = first->next_fused; ours && other && other != first; other = other->next_fused) {
        const qn_tensor *theirs = other->parts[part];
        float a, b;
        if (!theirs) continue;
        if (in->status || (in->status = qn_layout_read_floats(&a, ours, in->err)) ||
            (in->status = qn_layout_read_floats(&b, theirs, in->err)))
            return;
        if (a < b || a > b)
            qn_inspect_report(in, severity,
                              "%s: tensor %s is %.9g, but %s is %.9g; vLLM fuses them into one %s, and uses the "
                              "larger for both",
                              theirs->file->path, theirs->name, (double)b, ours->name, (double)a, first->fused_as);
    }
}

/* Tensors that no module claims */

static bool is_harmless(const char *name) {
    return qn_starts_with(name, "mtp.") || strstr(name, "rotary_emb.inv_freq") ||
           qn_ends_with(name, "rotary_emb.cos_cached") || qn_ends_with(name, "rotary_emb.sin_cached");
}

/* Why a tensor of a quantized module's kind has no place, and what comes of it. NULL for other tensors. */
static const char *stray_part(const char *name, bool in_bundle) {
    if (qn_ends_with(name, ".weight_g_idx")) return "reorders groups; loaders have dropped that, and misplace scales";
    if (qn_ends_with(name, "_zero_point"))
        return "is stray, as its module has no asymmetric scheme; loaders stop at it, or shift every value";
    static const char *const suffixes[] = {".weight_packed", ".weight_scale",        ".weight_shape",
                                           ".input_scale",   ".weight_global_scale", ".input_global_scale",
                                           ".smooth_scale"};
    for (size_t i = 0; i < QN_COUNT(suffixes); i++)
        if (qn_ends_with(name, suffixes[i]))
            return in_bundle ? "is stray, as the manifest calls for no such tensor; the loader stops at it"
                             : "is stray, as config.json gives its module no scheme that has it; loaders stop at it, "
                               "or drop it";
    return NULL;
}

static const char *stray_other(const char *name) {
    if (qn_ends_with(name, ".bias")) return "is stray, as config.json calls for no such bias; loaders may drop it";
    return "is stray, as the model that config.json describes has no place for it; vLLM stops at it, or drops it";
}

static void check_unclaimed(walk *w, const qn_tensor *tensor) {
    qn_inspection *in = w->in;
    const char *name = tensor->name, *problem = stray_part(name, in->description.quantization.bundle);
    claim(w, tensor);
    if (!problem && (qn_model_annexes(in->model, name) || qn_model_bypasses(in->model, name))) {
        /* A tower's bounds for clipping may be infinite. */
        if (qn_ends_with(name, ".weight") || qn_ends_with(name, ".bias")) qn_inspect_values(in, tensor, QN_ANY_FINITE);
    } else if (is_harmless(name))
        qn_inspect_report(in, QN_WARNING, "%s: tensor %s is not needed; loaders skip it", tensor->file->path, name);
    else if (problem || in->model->family)
        qn_inspect_report(in, QN_FAULT, "%s: tensor %s %s", tensor->file->path, name,
                          problem ? problem : stray_other(name));
    else /* An unknown architecture may well have a use for it. */
        qn_inspect_values(in, tensor, QN_ANY_FINITE);
}

static void check_leftover_weight(walk *w, const qn_module *module) {
    const qn_tensor *dense = qn_store_find(w->store, module->name, "weight");
    if (!dense || w->claimed[dense - w->store->tensors.items]) return;
    claim(w, dense);
    qn_inspect_report(w->in, QN_FAULT,
                      "%s: tensor %s is a leftover, as config.json has its module packed; vLLM stops at it",
                      dense->file->path, dense->name);
}

void qn_inspect_tensors(qn_inspection *in) {
    qn_model *model = in->model;
    const qn_tensors *tensors = &model->store->tensors;
    walk w = {in, model->store, qn_calloc(tensors->count, sizeof(bool)), 0, 0};
    if (!w.claimed && !in->status) in->status = qn_fail_memory(in->err);
    if (!w.claimed) return;
    for (size_t i = 0; i < tensors->count; i++) w.bytes += tensors->items[i].bytes;
    for (size_t i = 0; i < model->module_count && !in->status; i++) check_module(&w, &model->modules[i]);
    for (size_t i = 0; i < model->module_count && !in->status; i++) {
        const qn_module *module = &model->modules[i];
        if (in->description.schemes[i]) check_leftover_weight(&w, module);
        if (!qn_module_first_fused(module)) continue;
        check_shared_scale(in, module, QN_PART_GLOBAL_SCALE, QN_FAULT_IN_VLLM);
        /* It only places the inputs' own scales within the range of FP8. */
        check_shared_scale(in, module, QN_PART_INPUT_GLOBAL_SCALE, QN_WARNING);
    }
    for (size_t i = 0; i < tensors->count && !in->status; i++)
        if (!w.claimed[i]) check_unclaimed(&w, &tensors->items[i]);
    free(w.claimed);
}
