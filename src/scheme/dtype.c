#include "scheme/dtype.h"

#include <string.h>

#include "base/error.h"

static const struct {
    const char *name;
    size_t size;
} DTYPES[] = {
    [QN_F32] = {"F32", 4},         [QN_BF16] = {"BF16", 2},       [QN_F16] = {"F16", 2},
    [QN_F64] = {"F64", 8},         [QN_F8_E4M3] = {"F8_E4M3", 1}, [QN_F8_E5M2] = {"F8_E5M2", 1},
    [QN_F8_E8M0] = {"F8_E8M0", 1}, [QN_I64] = {"I64", 8},         [QN_I32] = {"I32", 4},
    [QN_I16] = {"I16", 2},         [QN_I8] = {"I8", 1},           [QN_U64] = {"U64", 8},
    [QN_U32] = {"U32", 4},         [QN_U16] = {"U16", 2},         [QN_U8] = {"U8", 1},
    [QN_BOOL] = {"BOOL", 1},
};

bool qn_dtype_parse(const char *name, qn_dtype *out) {
    for (size_t i = 0; i < QN_COUNT(DTYPES); i++) {
        if (strcmp(name, DTYPES[i].name) != 0) continue;
        *out = (qn_dtype)i;
        return true;
    }
    return false;
}

const char *qn_dtype_name(qn_dtype dtype) { return DTYPES[dtype].name; }
size_t qn_dtype_size(qn_dtype dtype) { return DTYPES[dtype].size; }
