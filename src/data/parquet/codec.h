/* Decompresses a page a step at a time, so that its size does not matter and its end is not reached unless needed. */
#ifndef QN_DATA_PARQUET_CODEC_H
#define QN_DATA_PARQUET_CODEC_H

#include "data/parquet/bytes.h"

enum { QN_PQ_UNCOMPRESSED = 0, QN_PQ_SNAPPY = 1, QN_PQ_GZIP = 2, QN_PQ_ZSTD = 6 };

/* Where compressed bytes lie in a file, and how many they become. */
typedef struct {
    size_t codec, offset, packed_size, size;
} qn_pq_packed;

/* Start from {0}, and do not move it. It may be started again and again. */
typedef struct {
    qn_pq_bytes out; /* what the caller reads */
    qn_pq_bytes in, piece;
    qn_pq_packed packed;
    struct ZSTD_DCtx_s *zstd;
    struct z_stream_s *gzip;
    bool complete; /* whether a zstd frame or a gzip member has just ended */
} qn_pq_codec;

/* Refuses a codec that it lacks, by name. */
void qn_pq_codec_start(qn_pq_codec *codec, const qn_file *file, qn_pq_packed packed, qn_error *fault);
size_t qn_pq_codec_memory(const qn_pq_codec *codec); /* in bytes */
void qn_pq_codec_free(qn_pq_codec *codec);

#endif
