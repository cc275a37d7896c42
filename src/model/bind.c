/* Finding each module's tensors on disk. */
#include <string.h>

#include "checkpoint/quantization.h"
#include "model/model.h"

typedef struct {
    qn_model *model;
    qn_scheme *schemes; /* of a quantized checkpoint */
    size_t scheme_count;
    bool *claimed; /* for each tensor of the store */
    qn_monitor *monitor;
    qn_error *err;
} binding;

static void claim(binding *b, const qn_tensor *tensor) {
    if (tensor) b->claimed[tensor - b->model->store->tensors.items] = true;
}

static qn_status bind_real(binding *b, const qn_tensor **out, const char *module, const char *suffix, qn_shape shape) {
    const qn_tensor *tensor = qn_store_find(b->model->store, module, suffix);
    if (tensor && !qn_dtype_is_real(tensor->dtype))
        return qn_fail(b->err, QUERN_EUNSUPPORTED,
                       "%s: tensor %s is %s, as in an already quantized model; use the original, in BF16, F16 or F32",
                       tensor->file->path, tensor->name, qn_dtype_name(tensor->dtype));
    claim(b, tensor);
    return qn_store_require(out, b->model->store, module, suffix, shape, b->err);
}

/* `stored_as` is the module whose name the weight has on disk. */
static qn_status bind_module(binding *b, qn_module *module, const qn_module *stored_as) {
    const qn_store *store = b->model->store;
    qn_status rc =
        module->has_bias ? bind_real(b, &module->bias, module->name, "bias", QN_VECTOR(module->rows)) : QUERN_OK;
    if (rc) return rc;
    if (module->kind != QN_LINEAR || !qn_packed_exists(store, module->name))
        return bind_real(b, &module->weight, stored_as->name, "weight", qn_module_shape(module));
    if (!b->schemes)
        return qn_fail(b->err, QUERN_EINPUT,
                       "%s: %s is already quantized, though config.json does not say so; use the original model",
                       store->folder, module->name);
    qn_packed_tensors *packed = &module->packed;
    rc = qn_packed_find(packed, store, module->name, module->rows, module->cols, b->schemes, b->scheme_count, b->err);
    const qn_tensor *parts[] = {packed->codes, packed->scales, packed->zeros, packed->shape};
    for (size_t i = 0; i < QN_COUNT(parts); i++) claim(b, parts[i]);
    return rc;
}

/* A tied model stores its shared matrix under either name. */
static const qn_module *stored_as(const qn_model *model, const qn_module *module) {
    if (!model->dims.tied || (module != model->head && module != model->embedding)) return module;
    const qn_module *twin = module == model->head ? model->embedding : model->head;
    bool borrows =
        !qn_store_find(model->store, module->name, "weight") && qn_store_find(model->store, twin->name, "weight");
    return borrows ? twin : module;
}

static qn_status same_bytes(bool *same, const qn_tensor *a, const qn_tensor *b, qn_error *err) {
    enum { CHUNK = 1 << 15 };
    qn_status rc = QUERN_OK;
    *same = a->dtype == b->dtype;
    for (size_t at = 0; a != b && *same && at < a->bytes; at += CHUNK) {
        char first[CHUNK], second[CHUNK];
        size_t length = qn_min(CHUNK, a->bytes - at);
        if ((rc = qn_tensor_read(a, at, first, length, err)) || (rc = qn_tensor_read(b, at, second, length, err)))
            break;
        *same = !memcmp(first, second, length);
    }
    return rc;
}

static qn_status settle_tie(binding *b) {
    qn_model *model = b->model;
    if (!model->dims.tied || !model->head->weight) return QUERN_OK;
    qn_status rc = same_bytes(&model->head_shared, model->head->weight, model->embedding->weight, b->err);
    if (rc || model->head_shared) return rc;
    return qn_warn(
        b->monitor, b->err,
        "%s: 'tie_word_embeddings' is true, but %s differs from the embedding; transformers uses both and vLLM "
        "only the embedding, so set it to false if the head was trained",
        model->config.path.text, model->head->weight->name);
}

static qn_status collect_extras(binding *b) {
    qn_model *model = b->model;
    const qn_tensors *tensors = &model->store->tensors;
    if (!(model->extras = qn_calloc(tensors->count, sizeof *model->extras))) return qn_fail_memory(b->err);
    for (size_t i = 0; i < tensors->count; i++)
        if (!b->claimed[i]) model->extras[model->extra_count++] = &tensors->items[i];
    if (!model->extra_count) return QUERN_OK;
    return qn_warn(b->monitor, b->err,
                   "%s: a %s has no use for %zu of the tensors, such as %s; they are left as they are",
                   model->store->folder, model->family->class_name, model->extra_count, model->extras[0]->name);
}

qn_status qn_model_bind(qn_model *model, qn_monitor *monitor, qn_error *err) {
    binding b = {.model = model, .monitor = monitor, .err = err};
    qn_status rc = QUERN_OK;
    if (qn_config_is_quantized(&model->config))
        rc = qn_quantization_read(&b.schemes, &b.scheme_count, &model->config, err);
    if (!rc) rc = qn_source_fetch_weights(model->source, err);
    if (!rc) rc = qn_store_open(&model->store, qn_source_folder(model->source), err);
    if (!rc && !(b.claimed = qn_calloc(model->store->tensors.count, sizeof *b.claimed))) rc = qn_fail_memory(err);
    for (size_t i = 0; !rc && i < model->module_count; i++)
        rc = bind_module(&b, &model->modules[i], stored_as(model, &model->modules[i]));
    if (!rc && !(rc = settle_tie(&b))) rc = collect_extras(&b);
    free(b.claimed);
    free(b.schemes);
    return rc;
}
