/* Finding each module's tensors on disk. */
#include <string.h>

#include "model/towers.h"

typedef struct {
    qn_model *model;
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

static qn_status bind_quantized(binding *b, qn_module *module) {
    module->dtype = QN_F32;
    qn_layout layout = qn_module_layout(module, module->scheme);
    qn_status rc = qn_layout_find(module->parts, b->model->store, &layout, b->err);
    for (qn_part i = 0; !rc && i < QN_PARTS; i++) claim(b, module->parts[i]);
    const qn_tensor *scales = module->parts[QN_PART_SCALES];
    if (!rc && scales && qn_dtype_is_real(scales->dtype)) module->dtype = scales->dtype;
    return rc;
}

static qn_status bind_slice(binding *b, qn_module *module, const qn_stacking *stacking) {
    qn_model *model = b->model;
    qn_status rc = bind_real(b, &module->stack, stacking->name.text, "", stacking->shape);
    if (rc) return rc;
    if (!model->slices && !(model->slices = qn_calloc(model->module_count, sizeof *model->slices)))
        return qn_fail_memory(b->err);
    qn_tensor *slice = &model->slices[module->index];
    *slice = *module->stack;
    slice->shape = qn_module_shape(module);
    slice->bytes = module->rows * module->cols * qn_dtype_size(slice->dtype);
    slice->offset += stacking->position * slice->bytes;
    module->weight = slice;
    return QUERN_OK;
}

/* `stored_as` is the module whose name the weight has on disk. */
static qn_status bind_module(binding *b, qn_module *module, const qn_module *stored_as) {
    const qn_store *store = b->model->store;
    for (qn_bound bound = 0; qn_module_is_clipped(module) && bound < QN_BOUNDS; bound++)
        module->bounds[bound] = qn_store_find(store, qn_bound_name(module, bound).text, "");
    qn_status rc =
        module->has_bias ? bind_real(b, &module->bias, module->name, "bias", QN_VECTOR(module->rows)) : QUERN_OK;
    if (rc || module->scheme) return rc ? rc : bind_quantized(b, module);
    if (module->kind == QN_CACHE) {
        if (b->model->family) module->dtype = module[-1].dtype;
        return QUERN_OK;
    }
    if (qn_store_find(store, module->name, "weight_packed"))
        return qn_fail(b->err, QUERN_EINPUT,
                       "%s: %s is already quantized, though config.json does not say so; use the original model",
                       store->folder, module->name);
    if (module == b->model->head && !qn_store_find(store, stored_as->name, "weight") && !b->model->dims.tied)
        return qn_fail(
            b->err, QUERN_EINPUT,
            "%s: tensor %s.weight is missing; if the head is the embedding, set 'tie_word_embeddings' at the "
            "top level of config.json to true",
            store->folder, module->name);
    qn_stacking stacking;
    rc = qn_module_stacking(&stacking, b->model, module)
             ? bind_slice(b, module, &stacking)
             : bind_real(b, &module->weight, stored_as->name, qn_module_suffix(module), qn_module_shape(module));
    if (!rc) module->dtype = module->weight->dtype;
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

static qn_status report_strays(const binding *b) {
    enum { MOST_NAMED = 5 };
    const qn_model *model = b->model;
    qn_text names = {0};
    size_t count = 0, bypassed = 0;
    for (size_t i = 0; i < model->extra_count; i++) {
        const char *name = model->extras[i]->name;
        if (qn_model_bypasses(model, name))
            bypassed++;
        else if (!qn_model_annexes(model, name) && count++ < MOST_NAMED)
            qn_text_printf(&names, "%s%.200s", names.length ? ", " : "", name);
    }
    qn_status rc = names.failed ? qn_fail_memory(b->err) : QUERN_OK;
    if (!rc && count)
        rc = qn_warn(b->monitor, b->err,
                     "%s: the %s that config.json describes has no use for %zu of the tensors, such as %s; they are "
                     "left as they are, though vLLM stops at most tensors that it does not know; %s",
                     model->store->folder, model->variant->class_name, count, names.data,
                     qn_store_has_adapter(model->store)
                         ? QN_MERGE_ADAPTER
                         : "if they should count, mend the config (biases, the number of layers)");
    if (!rc && bypassed)
        rc = qn_warn(b->monitor, b->err,
                     "%s: %zu tensors for keys and values are in layers that borrow theirs; they are left as they are, "
                     "and loaders skip them",
                     model->store->folder, bypassed);
    qn_text_free(&names);
    return rc;
}

static qn_status collect_extras(binding *b) {
    qn_model *model = b->model;
    const qn_tensors *tensors = &model->store->tensors;
    if (!(model->extras = qn_calloc(tensors->count, sizeof *model->extras))) return qn_fail_memory(b->err);
    for (size_t i = 0; i < tensors->count; i++)
        if (!b->claimed[i]) model->extras[model->extra_count++] = &tensors->items[i];
    if (!model->family) return QUERN_OK;
    qn_status rc = qn_towers_check(model, b->monitor, b->err);
    if (!rc && model->family->tied_in_vllm && !model->dims.tied && !qn_scheme_is_bundled(model->head->scheme))
        rc = qn_warn(b->monitor, b->err,
                     "%s: the head is not tied, but for this family vLLM uses the embedding in its place",
                     model->config.path.text);
    return rc ? rc : report_strays(b);
}

/* A weight that has the model's dtype, or NULL. */
static const qn_tensor *typical_weight(const qn_model *model) {
    for (size_t i = 0; i < model->module_count; i++)
        if (model->modules[i].duty == QN_DUTY_DECODER && model->modules[i].kind == QN_LINEAR)
            return model->modules[i].weight;
    return NULL;
}

static qn_status check_dtype(const binding *b) {
    static const char *const names[] = {[QN_F32] = "float32", [QN_BF16] = "bfloat16", [QN_F16] = "float16"};
    qn_model *model = b->model;
    const qn_json *json = model->config.json;
    const char *named = qn_json_string(qn_json_get(json, qn_json_get(json, "dtype") ? "dtype" : "torch_dtype"));
    const qn_tensor *weight = typical_weight(model);
    model->runs_in_f16 = (named && !strcmp(named, names[QN_F16])) || (weight && weight->dtype == QN_F16);
    if (!named || !weight || !strcmp(named, names[weight->dtype])) return QUERN_OK;
    return qn_warn(b->monitor, b->err,
                   "%s: it names the dtype %s, but the weights are %s; scales are stored like the weights, "
                   "and loaders will convert them",
                   model->config.path.text, named, names[weight->dtype]);
}

qn_status qn_model_bind(qn_model *model, const qn_scheme *const *schemes, qn_monitor *monitor, qn_error *err) {
    binding b = {.model = model, .monitor = monitor, .err = err};
    qn_status rc = model->store ? QUERN_OK : qn_source_open_store(&model->store, model->source, err);
    if (!rc && !(b.claimed = qn_calloc(model->store->tensors.count, sizeof *b.claimed))) rc = qn_fail_memory(err);
    for (size_t i = 0; !rc && i < model->module_count; i++) {
        model->modules[i].scheme = schemes ? schemes[i] : NULL;
        rc = bind_module(&b, &model->modules[i], stored_as(model, &model->modules[i]));
    }
    if (!rc && !(rc = collect_extras(&b))) rc = check_dtype(&b);
    model->head_shared = model->dims.tied && model->head->weight && model->embedding->weight;
    /* Without a family, what the source stores twice stays so. */
    if (!model->family)
        model->head_shared = model->head_shared && !qn_store_find(model->store, model->head->name, "weight");
    free(b.claimed);
    return rc;
}

qn_status qn_model_fetch(qn_model *model, qn_monitor *monitor, qn_error *err) {
    qn_status rc = qn_source_fetch_weights(model->source, model->store, err);
    if (rc || !model->head_shared) return rc;
    rc = same_bytes(&model->head_shared, model->head->weight, model->embedding->weight, err);
    if (rc || model->head_shared) return rc;
    return qn_warn(monitor, err,
                   "%s: 'tie_word_embeddings' is true, but %s differs from the embedding; some loaders use both and "
                   "others only the embedding, so set it to false if the head was trained",
                   model->config.path.text, model->head->weight->name);
}
