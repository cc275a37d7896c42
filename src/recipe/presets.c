#include "recipe/presets.h"

#define ACTIVATIONS "quantized activations"
#define FLOATS "floating-point weights"

static const qn_preset presets[] = {
    {"W2A16", .scheme.weights = {2, true, QN_STRATEGY_GROUP, 128}},
    {"W3A16", .scheme.weights = {3, true, QN_STRATEGY_GROUP, 128}},
    {"W4A16", .scheme.weights = {4, true, QN_STRATEGY_GROUP, 128}},
    {"W5A16", .scheme.weights = {5, true, QN_STRATEGY_GROUP, 128}},
    {"W6A16", .scheme.weights = {6, true, QN_STRATEGY_GROUP, 128}},
    {"W7A16", .scheme.weights = {7, true, QN_STRATEGY_GROUP, 128}},
    {"W8A16", .scheme.weights = {8, true, QN_STRATEGY_GROUP, 128}},
    {"W4A16_ASYM", .scheme.weights = {4, false, QN_STRATEGY_GROUP, 128}},
    {"UNQUANTIZED", .missing = NULL},
    {"INT8", .missing = ACTIVATIONS},
    {"W2A8", .missing = ACTIVATIONS},
    {"W3A8", .missing = ACTIVATIONS},
    {"W4A8", .missing = ACTIVATIONS},
    {"W5A8", .missing = ACTIVATIONS},
    {"W6A8", .missing = ACTIVATIONS},
    {"W7A8", .missing = ACTIVATIONS},
    {"W8A8", .missing = ACTIVATIONS},
    {"W2A4", .missing = ACTIVATIONS},
    {"W3A4", .missing = ACTIVATIONS},
    {"W4A4", .missing = ACTIVATIONS},
    {"W4AFP8", .missing = ACTIVATIONS},
    {"FP8", .missing = FLOATS},
    {"FP8_DYNAMIC", .missing = FLOATS},
    {"FP8_BLOCK", .missing = FLOATS},
    {"NVFP4A16", .missing = FLOATS},
    {"NVFP4", .missing = FLOATS},
    {"MXFP4A16", .missing = FLOATS},
    {"MXFP4", .missing = FLOATS},
    {"MXFP4xFP8", .missing = FLOATS},
    {"MXFP6A16", .missing = FLOATS},
    {"MXFP6A8", .missing = FLOATS},
    {"MXFP8A16", .missing = FLOATS},
    {"MXFP8", .missing = FLOATS},
};

static const qn_observer observers[] = {
    {"memoryless_minmax", true},   {"static_minmax", true}, {"minmax", true},
    {"memoryless_mse", false},     {"mse", false},          {"imatrix_mse", false},
    {"nvfp4_expanded_mse", false}, {"fouroversix", false},  {"nvfp4_expanded_imatrix", false},
};

qn_status qn_preset_find(const qn_preset **out, const char *name, qn_status unknown, qn_error *err) {
    const qn_preset *preset = *out = qn_table_find_any_case(QN_TABLE(presets), name);
    if (!preset) {
        qn_table_explain(err, unknown, "preset", name, &QN_TABLE(presets), 1);
        return unknown;
    }
    if (!preset->missing) return QUERN_OK;
    return qn_fail(err, QUERN_EUNSUPPORTED,
                   "the preset %s is not supported, since it has %s; use W2A16 to W8A16 or W4A16_ASYM", preset->name,
                   preset->missing);
}

qn_table qn_observers(void) { return QN_TABLE(observers); }
