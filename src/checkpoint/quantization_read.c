#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "checkpoint/quantization.h"

static const qn_json *block_of(const qn_config *config) {
    const qn_json *block = qn_json_get(config->json, QN_QUANTIZATION_KEY);
    if (!block) block = qn_json_get(qn_json_get(config->json, "text_config"), QN_QUANTIZATION_KEY);
    return block ? block : qn_json_get(config->json, "compression_config"); /* its name in the first releases */
}

bool qn_config_is_quantized(const qn_config *config) { return block_of(config) != NULL; }

static void refuse(qn_settings *settings, const char *key) {
    qn_setting_refuse(settings, QUERN_EUNSUPPORTED, key,
                      "which quern cannot read; it reads the quantized formats of " QN_QUANTIZATION_METHOD);
}

static void expect_nothing(qn_settings *settings, const char *key) {
    const qn_json *value = qn_json_get(settings->object, key);
    bool empty = json_object_is_type(value, json_type_object) && !json_object_object_length(value);
    if (value && !empty) refuse(settings, key);
}

static bool expect_object(qn_settings *settings, const char *key) {
    bool is_object = json_object_is_type(qn_json_get(settings->object, key), json_type_object);
    if (!is_object) qn_setting_refuse(settings, QUERN_EINPUT, key, "but must be an object; mend it");
    return is_object;
}

static size_t read_choice(qn_settings *settings, const char *key, const char *const *names, size_t count,
                          size_t fallback) {
    const char *text = qn_setting_string(settings, key, NULL);
    if (!text) return fallback;
    if (qn_starts_with(text, "torch.")) text += strlen("torch.");
    for (size_t i = 0; i < count; i++)
        if (names[i] && !strcasecmp(text, names[i])) return i;
    refuse(settings, key);
    return fallback;
}

static void read_block(qn_settings *settings, qn_quant_args *args) {
    const qn_json *value = qn_json_get(settings->object, "block_structure");
    const char *text = qn_json_string(value);
    char *rest = NULL;
    if (text) args->block_rows = strtoul(text, &rest, 10);
    if (rest && *rest == 'x') args->block_cols = strtoul(rest + 1, NULL, 10);
    qn_json_size(qn_json_at(value, 0), &args->block_rows);
    qn_json_size(qn_json_at(value, 1), &args->block_cols);
}

/* Loaders refuse any other key. Those that are not read here mattered only while the weights were quantized. */
static void check_keys(qn_settings *settings) {
    static const char *const known[] = {"num_bits",        "type",           "symmetric", "strategy",    "group_size",
                                        "block_structure", "dynamic",        "actorder",  "scale_dtype", "zp_dtype",
                                        "observer",        "observer_kwargs"};
    json_object_object_foreach(settings->object, key, value) {
        (void)value;
        size_t i = 0;
        while (i < QN_COUNT(known) && strcmp(key, known[i]) != 0) i++;
        if (i == QN_COUNT(known))
            qn_setting_refuse(settings, QUERN_EINPUT, key,
                              "but loaders refuse this key among a scheme's arguments; remove it");
    }
}

/* Zero and -1 both say that there are no groups. */
static double read_group_size(qn_settings *settings) {
    const qn_json *value = qn_json_get(settings->object, "group_size");
    double size = 0;
    if (!value || (qn_json_number(value, &size) && (size == 0 || size == -1))) return size;
    return (double)qn_setting_size(settings, "group_size", QN_REQUIRED);
}

static qn_quant_args read_fields(qn_settings *settings) {
    static const char *const real_scales[] = {"torch.bfloat16", "torch.float16", "torch.float32"};
    qn_quant_args args = {.bits = (int)qn_setting_size(settings, "num_bits", 8),
                          .symmetric = qn_setting_bool(settings, "symmetric", true),
                          .type = (qn_type)read_choice(settings, "type", qn_type_names, QN_TYPES, QN_TYPE_INT)};
    double size = read_group_size(settings);
    if (size > 0) args.group_size = (size_t)size;
    qn_strategy implied = size > 0 ? QN_STRATEGY_GROUP : size < 0 ? QN_STRATEGY_CHANNEL : QN_STRATEGY_TENSOR;
    args.strategy = (qn_strategy)read_choice(settings, "strategy", qn_strategy_names, QN_STRATEGIES, implied);
    read_block(settings, &args);
    const char *timing = qn_json_string(qn_json_get(settings->object, "dynamic"));
    args.timing = timing && !strcasecmp(timing, "local")        ? QN_LOCAL
                  : qn_setting_bool(settings, "dynamic", false) ? QN_DYNAMIC
                                                                : QN_STATIC;
    /* The first NVFP4 checkpoints store their inputs' global scale, but had no word for that yet. */
    if (args.strategy == QN_STRATEGY_TENSOR_GROUP && args.timing == QN_DYNAMIC) args.timing = QN_LOCAL;
    bool real = false;
    for (size_t i = 0; i < QN_COUNT(real_scales); i++)
        real |= !strcmp(qn_setting_string(settings, "scale_dtype", ""), real_scales[i]);
    if (!real)
        args.scale_type =
            (qn_scale_type)read_choice(settings, "scale_dtype", qn_scale_type_names, QN_SCALE_TYPES, QN_SCALE_REAL);
    qn_args_complete(&args);
    return args;
}

static qn_quant_args read_args(qn_settings *settings, const char *key, qn_role role) {
    const qn_json *parent = settings->object, *block = qn_json_get(parent, key);
    if (!block || !expect_object(settings, key)) return (qn_quant_args){0};
    settings->object = block;
    check_keys(settings);
    qn_quant_args args = read_fields(settings);
    settings->object = parent;
    const char *fault = qn_args_fault(&args, role);
    if (fault && !settings->status)
        settings->status = qn_fail(settings->err, QUERN_EUNSUPPORTED, "%s: '%s': %s", settings->path, key, fault);
    return args;
}

static void read_names(qn_settings *settings, const char *key, qn_strings *out) {
    const qn_json *list = qn_json_get(settings->object, key);
    bool valid = !list || json_object_is_type(list, json_type_array);
    for (size_t i = 0; valid && !settings->status && i < qn_json_length(list); i++) {
        const char *name = qn_json_string(qn_json_at(list, i));
        valid = name != NULL;
        if (name && !qn_strings_add(out, name)) settings->status = qn_fail_memory(settings->err);
    }
    if (!valid) qn_setting_refuse(settings, QUERN_EINPUT, key, "but must be a list of names; mend it");
}

/* A group without a format has that of the whole block. */
static qn_storage read_storage(qn_settings *settings, const qn_json *block, const qn_scheme *scheme, bool *implied) {
    const qn_json *group = settings->object;
    if (!qn_json_get(group, "format")) settings->object = block;
    qn_storage storage = qn_default_storage(scheme);
    *implied = !strcmp(qn_setting_string(settings, "format", "mixed-precision"), "mixed-precision");
    if (!*implied) storage = (qn_storage)read_choice(settings, "format", qn_storage_names, QN_STORAGES, storage);
    if (!qn_storage_fits(storage, &scheme->weights))
        qn_setting_refuse(settings, QUERN_EINPUT, "format", "which cannot hold a group's weights; mend one of the two");
    settings->object = group;
    return storage;
}

static bool is_reordered(const qn_json *weights) {
    const qn_json *value = qn_json_get(weights, "actorder");
    const char *order = qn_json_string(value);
    bool on = false;
    return order ? !strcasecmp(order, "group") || !strcasecmp(order, "dynamic") : qn_json_bool(value, &on) && on;
}

static void read_group(qn_quantization *out, qn_settings *settings, const qn_json *block) {
    if (qn_json_get(settings->object, "output_activations"))
        qn_setting_refuse(settings, QUERN_EUNSUPPORTED, "output_activations",
                          "but quern reads no quantized outputs; a KV cache belongs in 'kv_cache_scheme'");
    qn_scheme scheme = {.weights = read_args(settings, "weights", QN_ROLE_WEIGHTS),
                        .inputs = read_args(settings, "input_activations", QN_ROLE_INPUTS)};
    if (!scheme.weights.bits) refuse(settings, "weights");
    if (!qn_json_get(settings->object, "targets"))
        qn_setting_refuse(settings, QUERN_EINPUT, "targets", "but every group needs a list of names; add one");
    bool implied;
    scheme.storage = read_storage(settings, block, &scheme, &implied);
    if (settings->status) return;
    qn_config_group *group = qn_quantization_add_group(out, &scheme);
    if (!group) {
        settings->status = qn_fail_memory(settings->err);
        return;
    }
    group->reordered = is_reordered(qn_json_get(settings->object, "weights"));
    group->format_implied = implied;
    read_names(settings, "targets", &group->targets);
}

static qn_status check_bundle_version(qn_settings *settings) {
    if (qn_setting_size(settings, "version", QN_REQUIRED) > QN_BUNDLE_VERSION)
        qn_setting_refuse(settings, QUERN_EUNSUPPORTED, "version", "so a later quern wrote this bundle; use that one");
    return settings->status;
}

qn_status qn_quantization_read(qn_quantization *out, const qn_config *config, qn_error *err) {
    const qn_json *block = block_of(config);
    qn_settings settings = {config->path.text, block, err, QUERN_OK};
    const char *method = qn_setting_string(&settings, "quant_method", "");
    if ((out->bundle = !strcmp(method, QN_BUNDLE_METHOD))) return check_bundle_version(&settings);
    if (strcmp(method, QN_QUANTIZATION_METHOD) != 0) refuse(&settings, "quant_method");
    expect_nothing(&settings, "transform_config");
    const char *sparsity = qn_json_string(qn_json_get(qn_json_get(block, "sparsity_config"), "format"));
    if (sparsity && strcmp(sparsity, "dense") != 0) refuse(&settings, "sparsity_config");
    out->cache.inputs = read_args(&settings, "kv_cache_scheme", QN_ROLE_CACHE);
    out->uncompressed = strcmp(qn_setting_string(&settings, "quantization_status", ""), "compressed") != 0;
    read_names(&settings, "ignore", &out->ignore);
    const qn_json *groups = qn_json_get(block, "config_groups");
    if (groups && !json_object_is_type(groups, json_type_object)) refuse(&settings, "config_groups");
    if (settings.status || !groups) return settings.status;
    json_object_object_foreach(groups, name, group) {
        settings.object = groups;
        if (json_object_is_type(group, json_type_array))
            qn_setting_refuse(&settings, QUERN_EUNSUPPORTED, name,
                              "so it names a preset, which neither quern nor vLLM reads here; spell its scheme out");
        if (!expect_object(&settings, name)) break;
        settings.object = group;
        read_group(out, &settings, block);
    }
    return settings.status;
}
