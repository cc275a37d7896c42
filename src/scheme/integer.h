/* The integer format: plain functions that define it, and the shape of a packed matrix. The arithmetic is
 * llm-compressor's, which rounds to the model's dtype after every operation. */
#ifndef QN_SCHEME_INTEGER_H
#define QN_SCHEME_INTEGER_H

#include "base/alloc.h"
#include "scheme/dtype.h"
#include "scheme/scheme.h"

typedef struct {
    int bits;
    bool symmetric;
    size_t unit;    /* adjacent columns that share a scale */
    qn_dtype dtype; /* of the scales, and of each intermediate result */
} qn_int_format;

/* A code q stands for (q - zero) * scale. */
typedef struct {
    float scale, zero;
} qn_int_grid;

qn_int_format qn_int_format_of(const qn_quant_args *args, size_t columns, qn_dtype dtype);
static inline float qn_int_lowest(const qn_int_format *format) { return -(float)(1 << (format->bits - 1)); }
static inline float qn_int_highest(const qn_int_format *format) { return -qn_int_lowest(format) - 1; }

qn_int_grid qn_int_fit(float low, float high, const qn_int_format *format); /* low <= 0 <= high */
/* The code as it is stored: counted from the lowest. */
uint8_t qn_int_encode(float value, qn_int_grid grid, const qn_int_format *format);
float qn_int_decode(uint8_t code, qn_int_grid grid, const qn_int_format *format);

/* A bit stream of `count` codes, from the lowest bit of the first word, padded with zeros. */
static inline size_t qn_int_words(size_t count, int bits) { return qn_ceil_div(qn_mul(count, (size_t)bits), 32); }
void qn_int_pack(uint32_t *words, const uint8_t *codes, size_t count, int bits);
void qn_int_unpack(uint8_t *codes, const uint32_t *words, size_t count, int bits);

/* Zero points are packed down the rows, so a matrix can be cut only at a multiple of this many. */
enum { QN_PACKED_ROW_STEP = 32 };

/* Rows of a matrix as the pack-quantized format stores them, with units = cols / format.unit. */
typedef struct {
    qn_int_format format;
    size_t rows, cols;
    uint32_t *codes; /* [rows, qn_int_words(cols)] */
    void *scales;    /* [rows, units] of format.dtype */
    uint32_t *zeros; /* [qn_int_words(rows), units]; NULL if symmetric */
} qn_packed;

bool qn_packed_alloc(qn_packed *out, const qn_int_format *format, size_t rows, size_t cols);
void qn_packed_free(qn_packed *packed);

#endif
