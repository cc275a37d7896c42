/* Which tensors make up modules, and of what shape. A quantized checkpoint may be damaged: its modules still get a
 * shape, so that their faults can be listed. */
#include <string.h>

#include "checkpoint/quantization.h"
#include "model/assumed.h"

enum { WORD_BITS = 32 };

typedef struct {
    qn_model *model;
    size_t capacity;
    bool quantized;
    qn_quantization quantization; /* as much of it as could be read */
    qn_error *err;
} survey;

/* A tensor as a matrix with at least one row and column. */
static qn_shape matrix_of(const qn_tensor *tensor) {
    if (!tensor || !tensor->bytes || !tensor->shape.rank) return QN_MATRIX(1, 1);
    size_t rows = tensor->shape.dims[0];
    return QN_MATRIX(rows, tensor->bytes / qn_dtype_size(tensor->dtype) / rows);
}

/* False if weight_shape is missing, absurd or not on this machine yet. */
static bool read_stated_shape(qn_shape *out, const qn_store *store, const char *module) {
    const qn_tensor *tensor = qn_store_find(store, module, "weight_shape");
    uint64_t dims[2];
    qn_error ignored;
    if (!tensor || tensor->dtype != QN_I64 || tensor->bytes != sizeof dims || tensor->file->fd < 0 ||
        qn_tensor_read(tensor, 0, dims, sizeof dims, &ignored))
        return false;
    *out = QN_MATRIX(dims[0], dims[1]);
    return dims[0] && dims[1] && dims[0] <= QN_MAX_SETTING && dims[1] <= QN_MAX_SETTING;
}

/* The columns that a row of `words` holds. Among the checkpoint's schemes, the stated shape or the scales decide. */
static size_t packed_cols(const survey *s, const char *module, size_t words, size_t scales) {
    qn_shape stated;
    bool is_stated = read_stated_shape(&stated, s->model->store, module);
    size_t cols = 0;
    for (size_t i = 0; i < s->quantization.group_count; i++) {
        const qn_scheme *scheme = &s->quantization.groups[i].scheme;
        if (scheme->storage != QN_STORAGE_PACKED) continue;
        size_t bits = (size_t)scheme->weights.bits, group = scheme->weights.group_size;
        if (is_stated && qn_ceil_div(stated.dims[1] * bits, WORD_BITS) == words) return stated.dims[1];
        size_t most = qn_mul(words, WORD_BITS) / bits;
        if (!cols || (group && most / group == scales)) cols = most;
    }
    return cols ? cols : words;
}

static qn_shape shape_of(const survey *s, const char *module, const qn_tensor *weight) {
    const qn_tensor *packed = qn_store_find(s->model->store, module, "weight_packed");
    const qn_tensor *scales = qn_store_find(s->model->store, module, "weight_scale");
    qn_shape shape = matrix_of(packed ? packed : weight ? weight : scales), stated;
    size_t width = shape.dims[1], units = matrix_of(scales).dims[1];
    if (!packed) return !weight && read_stated_shape(&stated, s->model->store, module) ? stated : shape;
    if (qn_dtype_size(packed->dtype) > 1)
        shape.dims[1] = packed_cols(s, module, width, units);
    else /* six bits to a code, or four */
        shape.dims[1] = qn_mul(width, 4) == qn_mul(units, (size_t)3 * QN_MX_GROUP) ? width / 3 * 4 : qn_mul(width, 2);
    return shape;
}

static qn_status add_module(survey *s, qn_module module) {
    qn_model *model = s->model;
    if (!(module.name = qn_strdup(module.name)) ||
        !qn_reserve(&model->modules, &s->capacity, model->module_count + 2, sizeof module)) {
        free(module.name);
        return qn_fail_memory(s->err);
    }
    model->modules[model->module_count++] = module;
    return QUERN_OK;
}

static qn_status add_matrix(survey *s, char *name) {
    const qn_store *store = s->model->store;
    const qn_tensor *weight = qn_store_find(store, name, "weight"), *bias = qn_store_find(store, name, "bias");
    const qn_tensor *typed =
        weight && qn_dtype_is_real(weight->dtype) ? weight : qn_store_find(store, name, "weight_scale");
    qn_shape shape = shape_of(s, name, weight);
    return add_module(s, (qn_module){.name = name,
                                     .kind = QN_LINEAR,
                                     .rows = shape.dims[0],
                                     .cols = shape.dims[1],
                                     .has_bias = bias && qn_shape_equal(bias->shape, QN_VECTOR(shape.dims[0])),
                                     .dtype = typed && qn_dtype_is_real(typed->dtype) ? typed->dtype : QN_BF16});
}

/* Both sides of a KV cache, of which `scales` belong to one. */
static qn_status add_cache(survey *s, const char *attention, const qn_tensor *scales) {
    size_t heads = matrix_of(scales).dims[0];
    qn_tensor_name k = qn_tensor_name_of(attention, "k"), v = qn_tensor_name_of(attention, "v");
    qn_module side = {.name = k.text, .class_name = "", .kind = QN_CACHE, .rows = heads, .cols = heads};
    side.dtype = qn_dtype_is_real(scales->dtype) ? scales->dtype : QN_BF16;
    qn_status rc = add_module(s, side);
    side.name = v.text;
    return rc ? rc : add_module(s, side);
}

/* Names become patterns in config.json, and get longer suffixes. */
static qn_status check_name(const qn_tensor *tensor, size_t length, qn_error *err) {
    bool plain = length && length <= QN_MAX_MODULE_NAME;
    for (size_t i = 0; plain && i < length; i++) plain = tensor->name[i] > ' ' && tensor->name[i] <= '~';
    if (plain) return QUERN_OK;
    return qn_fail(err, QUERN_EUNSUPPORTED,
                   "%s: tensor %.100s: a module's name must have 1 to %d characters of ASCII, and no blanks; rename it",
                   tensor->file->path, tensor->name, QN_MAX_MODULE_NAME);
}

static bool is_norm(qn_word label) {
    return qn_ends_with(label.text, "norm") || qn_starts_with(label.text, "norm") || qn_word_among(label, "ln") ||
           qn_starts_with(label.text, "ln_");
}

/* Each module is added for the first of its tensors in the order weight_packed, weight, weight_scale. */
static qn_status consider(survey *s, const qn_tensor *tensor) {
    const qn_store *store = s->model->store;
    qn_word suffix = qn_last_word(tensor->name);
    bool is_matrix = qn_word_among(suffix, "weight") && tensor->shape.rank == 2 && tensor->bytes;
    bool is_cache = !s->model->family && s->quantization.cache.inputs.bits && qn_word_among(suffix, "k_scale v_scale");
    bool is_packed = qn_word_among(suffix, "weight_packed");
    bool is_scale = s->quantized && qn_word_among(suffix, "weight_scale") && tensor->shape.rank <= 2;
    if (suffix.text == tensor->name || !(is_matrix || is_cache || is_packed || is_scale)) return QUERN_OK;
    size_t length = (size_t)(suffix.text - tensor->name) - 1;
    qn_status rc = check_name(tensor, length, s->err);
    if (rc) return rc;
    char name[QN_MAX_MODULE_NAME + 1] = {0};
    memcpy(name, tensor->name, length);
    if (is_cache)
        return *suffix.text == 'v' && qn_store_find(store, name, "k_scale") ? QUERN_OK : add_cache(s, name, tensor);
    const qn_tensor *weight = qn_store_find(store, name, "weight");
    /* Some norms have a gain for each head, and so look like matrices. */
    if (is_matrix && qn_dtype_is_real(tensor->dtype) && is_norm(qn_last_word(name))) return QUERN_OK;
    if (!is_packed && qn_store_find(store, name, "weight_packed")) return QUERN_OK;
    return is_scale && weight && weight->shape.rank == 2 && weight->bytes ? QUERN_OK : add_matrix(s, name);
}

bool qn_module_looks_quantized(const qn_model *model, const qn_module *module) {
    return qn_store_find(model->store, module->name, "weight_packed") ||
           qn_store_find(model->store, module->name, "weight_scale");
}

qn_status qn_assume_shapes(qn_model *model, qn_error *err) {
    survey s = {.model = model, .quantized = qn_config_is_quantized(&model->config), .err = err};
    /* Whoever needs the schemes reads them again, and reports their faults. */
    qn_status rc = s.quantized ? qn_quantization_read(&s.quantization, &model->config, err) : QUERN_OK;
    if (rc != QUERN_ENOMEM) rc = QUERN_OK;
    for (size_t i = 0; !rc && i < model->store->tensors.count; i++) {
        const qn_tensor *tensor = &model->store->tensors.items[i];
        if (!model->family || qn_model_annexes(model, tensor->name)) rc = consider(&s, tensor);
    }
    qn_quantization_free(&s.quantization);
    if (rc || model->module_count || model->family) return rc;
    return qn_fail(err, QUERN_EUNSUPPORTED,
                   "%s: no matrix has a name that ends in .weight, so quern finds no Linear; use a model that "
                   "transformers saved",
                   model->store->folder);
}
