#include "scheme/scheme.h"

const char *const qn_type_names[] = {"int", "float"};
const char *const qn_strategy_names[] = {"channel", "group", "tensor", "tensor_group", "block", "token", "attn_head"};
const char *const qn_scale_type_names[] = {NULL, "float8_e4m3fn", "uint8"};
const char *const qn_storage_names[] = {"pack-quantized",       "int-quantized",        "float-quantized",
                                        "naive-quantized",      "nvfp4-pack-quantized", "mxfp4-pack-quantized",
                                        "mxfp6-pack-quantized", "mxfp8-quantized"};

bool qn_args_equal(const qn_quant_args *a, const qn_quant_args *b) {
    return a->bits == b->bits && a->type == b->type && a->symmetric == b->symmetric && a->strategy == b->strategy &&
           a->group_size == b->group_size && a->block_rows == b->block_rows && a->block_cols == b->block_cols &&
           a->timing == b->timing && a->scale_type == b->scale_type;
}

bool qn_scheme_equal(const qn_scheme *a, const qn_scheme *b) {
    if (!a || !b) return a == b;
    return qn_args_equal(&a->weights, &b->weights) && qn_args_equal(&a->inputs, &b->inputs) && a->storage == b->storage;
}

void qn_args_complete(qn_quant_args *args) {
    if (args->strategy == QN_STRATEGY_TENSOR_GROUP && args->scale_type == QN_SCALE_REAL)
        args->scale_type = QN_SCALE_E4M3;
}

static const char *unit_fault(const qn_quant_args *a) {
    bool grouped = a->strategy == QN_STRATEGY_GROUP || a->strategy == QN_STRATEGY_TENSOR_GROUP;
    bool blocked = a->strategy == QN_STRATEGY_BLOCK;
    if (grouped && !a->group_size) return "this strategy needs a positive 'group_size'; write one, such as 128";
    if (!grouped && a->group_size) return "this strategy has no 'group_size'; remove one of the two";
    if (blocked && (!a->block_rows || !a->block_cols || a->block_rows > QN_MAX_BLOCK || a->block_cols > QN_MAX_BLOCK))
        return "the strategy 'block' needs a 'block_structure' with sides from 1 to 4096; write one, such as [128, "
               "128]";
    if (!blocked && (a->block_rows || a->block_cols))
        return "this strategy has no 'block_structure'; remove one of the two";
    return NULL;
}

static const char *number_fault(const qn_quant_args *a) {
    bool is_float = a->type == QN_TYPE_FLOAT;
    if (a->bits < QN_MIN_BITS || a->bits > QN_MAX_BITS) return "this 'num_bits' is not supported; use 2 to 8";
    if (is_float && a->bits != 4 && a->bits != 6 && a->bits != 8) return "floats have 4, 6 or 8 bits; use one of those";
    if (is_float && !a->symmetric) return "no engine loads floats with a zero point; write 'symmetric: true'";
    if ((a->strategy == QN_STRATEGY_TENSOR_GROUP || a->scale_type == QN_SCALE_E4M3) &&
        !(is_float && a->bits == 4 && a->strategy == QN_STRATEGY_TENSOR_GROUP && a->group_size == QN_NVFP4_GROUP &&
          a->scale_type == QN_SCALE_E4M3))
        return "'tensor_group' and FP8 scales belong to NVFP4; use 4-bit floats in a tensor_group of 16";
    if (a->scale_type == QN_SCALE_E8M0 && !(is_float && a->group_size == QN_MX_GROUP))
        return "'uint8' scales belong to the MX formats; use floats in a group of 32";
    if (is_float && a->bits < 8 && a->scale_type == QN_SCALE_REAL)
        return "floats of 4 or 6 bits are stored only as NVFP4 or MX; use a tensor_group of 16 (4 bits), or a group of "
               "32 "
               "with 'scale_dtype: uint8'";
    return NULL;
}

static const char *input_fault(const qn_quant_args *a) {
    switch (a->strategy) {
    case QN_STRATEGY_TENSOR: return a->timing == QN_LOCAL ? "'local' needs a tensor_group; use true or false" : NULL;
    case QN_STRATEGY_TOKEN:
    case QN_STRATEGY_GROUP:
        return a->timing == QN_DYNAMIC ? NULL
                                       : "activations by token or group are scaled at run time; write 'dynamic: true'";
    case QN_STRATEGY_TENSOR_GROUP:
        return a->timing == QN_LOCAL ? NULL : "NVFP4 activations store only a global scale; write 'dynamic: local'";
    default: return "activations cannot have this strategy; use tensor, token, group or tensor_group";
    }
}

static const char *role_fault(const qn_quant_args *a, qn_role role) {
    if (role == QN_ROLE_INPUTS) return input_fault(a);
    if (a->timing != QN_STATIC) return "these scales are stored; write 'dynamic: false'";
    if (role == QN_ROLE_CACHE)
        return a->strategy == QN_STRATEGY_TENSOR || a->strategy == QN_STRATEGY_ATTN_HEAD
                   ? NULL
                   : "a KV cache cannot have this strategy; use tensor or attn_head";
    return a->strategy == QN_STRATEGY_TOKEN || a->strategy == QN_STRATEGY_ATTN_HEAD
               ? "weights cannot have this strategy; use channel, group, tensor, tensor_group or block"
               : NULL;
}

const char *qn_args_fault(const qn_quant_args *args, qn_role role) {
    const char *fault = unit_fault(args);
    if (!fault) fault = number_fault(args);
    return fault ? fault : role_fault(args, role);
}

qn_storage qn_default_storage(const qn_scheme *scheme) {
    const qn_quant_args *w = &scheme->weights;
    if (w->scale_type == QN_SCALE_E4M3) return QN_STORAGE_NVFP4;
    if (w->scale_type == QN_SCALE_E8M0)
        return w->bits == 4 ? QN_STORAGE_MXFP4 : w->bits == 6 ? QN_STORAGE_MXFP6 : QN_STORAGE_MXFP8;
    if (w->type == QN_TYPE_INT) return scheme->inputs.bits ? QN_STORAGE_INT : QN_STORAGE_PACKED;
    return scheme->inputs.bits ? QN_STORAGE_FLOAT : QN_STORAGE_NAIVE;
}

bool qn_storage_fits(qn_storage storage, const qn_quant_args *weights) {
    if (weights->scale_type != QN_SCALE_REAL) return storage == qn_default_storage(&(qn_scheme){.weights = *weights});
    if (weights->type == QN_TYPE_FLOAT) return storage == QN_STORAGE_FLOAT || storage == QN_STORAGE_NAIVE;
    return storage == QN_STORAGE_PACKED || storage == QN_STORAGE_INT || storage == QN_STORAGE_NAIVE;
}
