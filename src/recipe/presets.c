#include "recipe/presets.h"

#include "recipe/observers.h"

#define ARGS(width, number, unit, ...)                                                                                 \
    { .bits = (width), .type = QN_TYPE_##number, .symmetric = true, .strategy = QN_STRATEGY_##unit, __VA_ARGS__ }
#define GROUPS(number, width, when) ARGS(width, number, GROUP, .group_size = 128, .timing = (when))
#define INT_GROUPS(width) GROUPS(INT, width, QN_STATIC)
#define CHANNELS(number) ARGS(8, number, CHANNEL, .timing = QN_STATIC)
#define TOKENS(number, width) ARGS(width, number, TOKEN, .timing = QN_DYNAMIC)
#define FP8_TENSOR ARGS(8, FLOAT, TENSOR, .timing = QN_STATIC)
#define NVFP4(when)                                                                                                    \
    ARGS(4, FLOAT, TENSOR_GROUP, .group_size = QN_NVFP4_GROUP, .scale_type = QN_SCALE_E4M3, .timing = (when))
#define MX(width, when)                                                                                                \
    ARGS(width, FLOAT, GROUP, .group_size = QN_MX_GROUP, .scale_type = QN_SCALE_E8M0, .timing = (when))

/* Of two names for one scheme, the first is the one that is shown. */
static const qn_preset presets[] = {
    {"W2A16", .weights = INT_GROUPS(2)},
    {"W3A16", .weights = INT_GROUPS(3)},
    {"W4A16", .weights = INT_GROUPS(4)},
    {"W5A16", .weights = INT_GROUPS(5)},
    {"W6A16", .weights = INT_GROUPS(6)},
    {"W7A16", .weights = INT_GROUPS(7)},
    {"W8A16", .weights = INT_GROUPS(8)},
    {"W4A16_ASYM", .weights = {.bits = 4, .strategy = QN_STRATEGY_GROUP, .group_size = 128}},
    {"W8A8", CHANNELS(INT), TOKENS(INT, 8)},
    {"INT8", CHANNELS(INT), TOKENS(INT, 8)},
    {QN_BUNDLE_PRESET, CHANNELS(INT), ARGS(8, INT, TENSOR, .timing = QN_STATIC)},
    {"W2A8", INT_GROUPS(2), TOKENS(INT, 8)},
    {"W3A8", INT_GROUPS(3), TOKENS(INT, 8)},
    {"W4A8", INT_GROUPS(4), TOKENS(INT, 8)},
    {"W5A8", INT_GROUPS(5), TOKENS(INT, 8)},
    {"W6A8", INT_GROUPS(6), TOKENS(INT, 8)},
    {"W7A8", INT_GROUPS(7), TOKENS(INT, 8)},
    {"W2A4", INT_GROUPS(2), TOKENS(INT, 4)},
    {"W3A4", INT_GROUPS(3), TOKENS(INT, 4)},
    {"W4A4", INT_GROUPS(4), TOKENS(INT, 4)},
    {"W4AFP8", INT_GROUPS(4), TOKENS(FLOAT, 8)},
    {"FP8", FP8_TENSOR, FP8_TENSOR},
    {"FP8_DYNAMIC", CHANNELS(FLOAT), TOKENS(FLOAT, 8)},
    {"FP8_BLOCK", ARGS(8, FLOAT, BLOCK, .block_rows = 128, .block_cols = 128), GROUPS(FLOAT, 8, QN_DYNAMIC)},
    {"NVFP4A16", .weights = NVFP4(QN_STATIC)},
    {"NVFP4", NVFP4(QN_STATIC), NVFP4(QN_LOCAL)},
    {"MXFP4A16", .weights = MX(4, QN_STATIC)},
    {"MXFP4", MX(4, QN_STATIC), MX(4, QN_DYNAMIC)},
    {"MXFP4xFP8", MX(4, QN_STATIC), GROUPS(FLOAT, 8, QN_DYNAMIC)},
    {"MXFP6A16", .weights = MX(6, QN_STATIC)},
    {"MXFP6A8", MX(6, QN_STATIC), MX(8, QN_DYNAMIC)},
    {"MXFP8A16", .weights = MX(8, QN_STATIC)},
    {"MXFP8", MX(8, QN_STATIC), MX(8, QN_DYNAMIC)},
    {.name = "UNQUANTIZED"},
};

const qn_preset *qn_preset_at(size_t index) { return index < QN_COUNT(presets) ? &presets[index] : NULL; }

qn_status qn_preset_find(const qn_preset **out, const char *name, qn_status unknown, qn_error *err) {
    if ((*out = qn_table_find_any_case(QN_TABLE(presets), name))) return QUERN_OK;
    qn_table_explain(err, unknown, "preset", name, &QN_TABLE(presets), 1);
    return unknown;
}

void qn_preset_apply(qn_group *group, const qn_preset *preset, const char *weight_observer,
                     const char *input_observer) {
    group->scheme = (qn_scheme){.weights = preset->weights, .inputs = preset->inputs};
    group->scheme.storage = qn_preset_is_bundle(preset) ? QN_STORAGE_BUNDLE : qn_default_storage(&group->scheme);
    group->weight_observer = qn_observer_named(weight_observer, &preset->weights, QN_ROLE_WEIGHTS);
    /* Every preset that calibrates its inputs names this one. */
    group->input_observer =
        qn_observer_named(input_observer ? input_observer : "static_minmax", &preset->inputs, QN_ROLE_INPUTS);
}

const char *qn_preset_name(const qn_scheme *scheme) {
    for (const qn_preset *preset = presets; scheme && preset < presets + QN_COUNT(presets); preset++)
        if (qn_args_equal(&preset->weights, &scheme->weights) && qn_args_equal(&preset->inputs, &scheme->inputs) &&
            qn_preset_is_bundle(preset) == qn_scheme_is_bundled(scheme))
            return preset->name;
    return NULL;
}
