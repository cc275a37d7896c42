/* A page's header, and the way to its contents. */
#ifndef QN_DATA_PARQUET_PAGE_H
#define QN_DATA_PARQUET_PAGE_H

#include "data/parquet/codec.h"

enum { QN_PQ_DATA_PAGE = 0, QN_PQ_DICTIONARY_PAGE = 2, QN_PQ_DATA_PAGE_V2 };
enum {
    QN_PQ_PLAIN = 0,
    QN_PQ_PLAIN_DICTIONARY = 2,
    QN_PQ_RLE,
    QN_PQ_BIT_PACKED,
    QN_PQ_DELTA_BINARY_PACKED,
    QN_PQ_DELTA_LENGTH_BYTE_ARRAY,
    QN_PQ_DELTA_BYTE_ARRAY,
    QN_PQ_RLE_DICTIONARY,
    QN_PQ_BYTE_STREAM_SPLIT,
};

typedef struct {
    size_t type, entries, encoding;
    qn_pq_packed body;
    size_t repetition_encoding, definition_encoding; /* of version 1, which compresses its levels */
    size_t repetition_size, definition_size;         /* of version 2, which does not */
    bool has_checksum;
    uint32_t checksum;
} qn_pq_page;

/* Reads a header from a chunk's bytes, and steps over the body. */
qn_pq_page qn_pq_page_next(qn_pq_bytes *chunk, size_t codec);

/* A page's repetition or definition levels, as runs. */
typedef struct {
    uint32_t highest; /* if zero, pages have none */
    qn_pq_bytes bytes;
} qn_pq_levels;

/* Checks the checksum, copies the levels, and leaves `codec->out` at the values. */
void qn_pq_page_open(const qn_pq_page *page, const qn_file *file, qn_pq_codec *codec, qn_pq_levels *repetitions,
                     qn_pq_levels *definitions, qn_error *fault);

#endif
