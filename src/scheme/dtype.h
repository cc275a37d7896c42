/* Element types as safetensors names them, and the plain conversions that define the 16-bit floats. */
#ifndef QN_SCHEME_DTYPE_H
#define QN_SCHEME_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    QN_F32,
    QN_BF16,
    QN_F16,
    QN_F64,
    QN_F8_E4M3,
    QN_F8_E5M2,
    QN_F8_E8M0,
    QN_I64,
    QN_I32,
    QN_I16,
    QN_I8,
    QN_U64,
    QN_U32,
    QN_U16,
    QN_U8,
    QN_BOOL
} qn_dtype;

bool qn_dtype_parse(const char *name, qn_dtype *out);
const char *qn_dtype_name(qn_dtype dtype);
size_t qn_dtype_size(qn_dtype dtype);

/* Whether a model's weights may have this type. The functions below take only those. */
static inline bool qn_dtype_is_real(qn_dtype dtype) { return dtype == QN_F32 || dtype == QN_BF16 || dtype == QN_F16; }

float qn_dtype_get(const void *array, size_t index, qn_dtype dtype);
void qn_dtype_put(void *array, size_t index, qn_dtype dtype, float value); /* to nearest, ties to even */
float qn_dtype_round(float value, qn_dtype dtype);
float qn_dtype_epsilon(qn_dtype dtype);
float qn_dtype_smallest_normal(qn_dtype dtype);

#endif
