#include "checkpoint/quantization.h"

#include <string.h>

#include "base/alloc.h"
#include "checkpoint/files.h"

#define METHOD "compressed-tensors"
#define FORMAT "pack-quantized"
#define FORMAT_VERSION "0.20.1" /* the release of compressed-tensors whose layout this is */
#define OLD_KEY "compression_config"

static bool opens_group(const qn_linear_scheme *linears, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (qn_scheme_equal(linears[i].scheme, linears[index].scheme)) return false;
    return linears[index].scheme != NULL;
}

static void print_names(qn_text *out, const qn_linear_scheme *linears, size_t count, const qn_scheme *scheme,
                        int indent) {
    const char *separator = "";
    qn_text_printf(out, "[");
    for (size_t i = 0; i < count; i++) {
        if (!qn_scheme_equal(linears[i].scheme, scheme)) continue;
        qn_text_printf(out, "%s\n%*s", separator, indent + 2, "");
        qn_json_quote(out, linears[i].name);
        separator = ",";
    }
    qn_text_printf(out, "\n%*s]", indent, "");
}

static void print_args(qn_text *out, const qn_quant_args *args) {
    qn_text_printf(out, "{\n          \"dynamic\": false,\n          \"group_size\": ");
    qn_text_printf(out, args->group_size ? "%zu" : "null", args->group_size);
    qn_text_printf(
        out,
        ",\n          \"num_bits\": %d,\n          \"observer\": \"memoryless_minmax\",\n"
        "          \"strategy\": \"%s\",\n          \"symmetric\": %s,\n          \"type\": \"int\"\n        }",
        args->bits, qn_strategy_name(args->strategy), args->symmetric ? "true" : "false");
}

/* transformers and vLLM rank patterns differently. So a recipe's own are never passed on: one scheme targets the
 * class, several list their modules, and every other Linear is ignored by name. */
static void print_block(qn_text *out, const qn_linear_scheme *linears, size_t count) {
    size_t groups = 0;
    for (size_t i = 0; i < count; i++) groups += opens_group(linears, i);
    qn_text_printf(out, "{\n    \"config_groups\": {");
    for (size_t i = 0, group = 0; i < count; i++) {
        if (!opens_group(linears, i)) continue;
        qn_text_printf(out,
                       "%s\n      \"group_%zu\": {\n        \"format\": \"" FORMAT "\",\n"
                       "        \"input_activations\": null,\n        \"output_activations\": null,\n"
                       "        \"targets\": ",
                       group ? "," : "", group);
        if (groups == 1)
            qn_text_printf(out, "[\"Linear\"]");
        else
            print_names(out, linears, count, linears[i].scheme, 8);
        qn_text_printf(out, ",\n        \"weights\": ");
        print_args(out, &linears[i].scheme->weights);
        qn_text_printf(out, "\n      }");
        group++;
    }
    qn_text_printf(out, "\n    },\n    \"format\": \"" FORMAT "\",\n    \"global_compression_ratio\": null,\n"
                        "    \"ignore\": ");
    print_names(out, linears, count, NULL, 4);
    qn_text_printf(out, ",\n    \"kv_cache_scheme\": null,\n    \"quant_method\": \"" METHOD "\",\n"
                        "    \"quantization_status\": \"compressed\",\n    \"sparsity_config\": {},\n"
                        "    \"transform_config\": {},\n    \"version\": \"" FORMAT_VERSION "\"\n  }");
}

qn_status qn_quantization_write(const char *folder, const qn_config *source, const qn_linear_scheme *linears,
                                size_t count, qn_error *err) {
    qn_text block = {0}, text = {0};
    print_block(&block, linears, count);
    text.failed = block.failed;
    if (!text.failed) qn_config_extend(&text, source, QN_QUANTIZATION_KEY, block.data);
    qn_status rc = qn_write_text_in(folder, QN_CONFIG_FILE, &text, err);
    qn_text_free(&block);
    qn_text_free(&text);
    return rc;
}

static const qn_json *block_of(const qn_config *config) {
    const qn_json *block = qn_json_get(config->json, QN_QUANTIZATION_KEY);
    return block ? block : qn_json_get(config->json, OLD_KEY);
}

bool qn_config_is_quantized(const qn_config *config) { return block_of(config) != NULL; }

static void refuse_unsupported(qn_settings *settings, const char *key) {
    qn_setting_refuse(settings, QUERN_EUNSUPPORTED, key,
                      "but quern reads only " METHOD " with " FORMAT " integer weights; evaluate it with transformers");
}

static void expect_string(qn_settings *settings, const char *key, const char *wanted) {
    if (strcmp(qn_setting_string(settings, key, wanted), wanted) != 0) refuse_unsupported(settings, key);
}

static void expect_nothing(qn_settings *settings, const char *key) {
    const qn_json *value = qn_json_get(settings->object, key);
    bool empty = json_object_is_type(value, json_type_object) && !json_object_object_length(value);
    if (value && !empty) refuse_unsupported(settings, key);
}

static qn_scheme read_group(qn_settings *settings, const qn_json *group) {
    settings->object = group;
    expect_string(settings, "format", FORMAT);
    expect_nothing(settings, "input_activations");
    expect_nothing(settings, "output_activations");
    settings->object = qn_json_get(group, "weights");
    expect_string(settings, "type", "int");
    qn_quant_args args = {.bits = (int)qn_setting_size(settings, "num_bits", QN_REQUIRED),
                          .symmetric = qn_setting_bool(settings, "symmetric", true)};
    if (args.bits < QN_MIN_BITS || args.bits > QN_MAX_BITS) refuse_unsupported(settings, "num_bits");
    if (strcmp(qn_setting_string(settings, "strategy", ""), qn_strategy_name(QN_STRATEGY_CHANNEL)) != 0) {
        expect_string(settings, "strategy", qn_strategy_name(QN_STRATEGY_GROUP));
        args.strategy = QN_STRATEGY_GROUP;
        args.group_size = qn_setting_size(settings, "group_size", QN_REQUIRED);
    }
    return (qn_scheme){args};
}

qn_status qn_quantization_read(qn_scheme **out, size_t *count, const qn_config *config, qn_error *err) {
    qn_settings settings = {config->path.text, block_of(config), err, QUERN_OK};
    expect_string(&settings, "quant_method", METHOD);
    expect_string(&settings, "format", FORMAT);
    expect_nothing(&settings, "kv_cache_scheme");
    expect_nothing(&settings, "transform_config");
    const qn_json *groups = qn_json_get(settings.object, "config_groups");
    if (!json_object_is_type(groups, json_type_object)) refuse_unsupported(&settings, "config_groups");
    if (settings.status) return settings.status;
    qn_scheme *schemes = qn_calloc((size_t)json_object_object_length(groups), sizeof *schemes);
    if (!schemes) return qn_fail_memory(err);
    size_t found = 0;
    json_object_object_foreach(groups, name, group) {
        (void)name;
        schemes[found++] = read_group(&settings, group);
    }
    if (settings.status) {
        free(schemes);
        return settings.status;
    }
    *out = schemes;
    *count = found;
    return QUERN_OK;
}
