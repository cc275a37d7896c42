/* A quantized matrix, or a band of its rows, as it is stored. */
#ifndef QN_SCHEME_PACKED_H
#define QN_SCHEME_PACKED_H

#include "scheme/number.h"

/* A bit stream of `count` codes, from the lowest bit of the first word, padded with zeros. */
static inline size_t qn_stream_words(size_t count, int bits) { return qn_ceil_div(qn_mul(count, (size_t)bits), 32); }
void qn_stream_pack(uint32_t *words, const uint8_t *codes, size_t count, int bits);
void qn_stream_unpack(uint8_t *codes, const uint32_t *words, size_t count, int bits);

enum { QN_PACKED_ROW_STEP = 32 }; /* zero points fill whole words after this many rows */

typedef enum { QN_CODES, QN_SCALES, QN_ZEROS, QN_ARRAYS } qn_array;

typedef struct {
    qn_coding coding;
    bool streams;      /* each row is a bit stream; otherwise a code is a byte, and an integer's is signed */
    bool zero_streams; /* each column of zero points is one; otherwise they are signed bytes */
    qn_dtype code_dtype;
    size_t rows, cols;
    void *arrays[QN_ARRAYS]; /* NULL until allocated, and for the zeros of a symmetric coding */
} qn_packed;

/* Describes a matrix, and allocates nothing. */
qn_packed qn_packed_of(const qn_scheme *scheme, size_t rows, size_t cols, qn_dtype dtype);
/* A matrix can be cut into bands at multiples of this many rows. */
size_t qn_packed_row_step(const qn_coding *coding);

typedef struct {
    qn_dtype dtype;
    size_t rows, cols, bytes;
} qn_extent;

/* Of one array, were the matrix `rows` tall. */
qn_extent qn_packed_extent(const qn_packed *packed, qn_array array, size_t rows);
static inline size_t qn_packed_arrays(const qn_packed *packed) {
    return packed->coding.symmetric ? QN_ZEROS : QN_ARRAYS;
}

/* One row as a matrix of its own. It borrows the arrays, and `zeros`, which has room for a word per unit. */
qn_packed qn_packed_row(const qn_packed *packed, size_t row, uint32_t *zeros);

bool qn_packed_alloc(qn_packed *packed);
void qn_packed_free(qn_packed *packed);

#endif
