#include "data/parquet/codec.h"

#define ZLIB_CONST
#include <snappy-c.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
    SNAPPY_SMALL_PAGE = 4 << 20, /* is unpacked whole, since finding its blocks costs as much as unpacking them */
    SNAPPY_BLOCK = 1 << 16,
    SNAPPY_PACKED_BLOCK = SNAPPY_BLOCK + SNAPPY_BLOCK / 4, /* more than a block ever takes */
    SNAPPY_LONGEST_TAG = 5,
    SNAPPY_LENGTH_BYTES = 3,
    GZIP_OR_ZLIB_HEADER = 32,
};

static bool undecodable(const qn_pq_codec *codec) {
    return qn_pq_damaged(codec->out.fault, "a page does not decompress");
}

/* How many of these bytes make the next block, or zero if no element ends just there. */
static size_t measure_snappy_block(const uint8_t *packed, size_t length) {
    size_t at = 0, made = 0;
    while (made < SNAPPY_BLOCK && at + SNAPPY_LONGEST_TAG <= length) {
        size_t kind = packed[at] & 3, count = (size_t)(packed[at] >> 2) + 1;
        if (!kind && count > 60) { /* a literal whose length follows */
            size_t digits = count - 60;
            uint32_t stored = 0;
            memcpy(&stored, packed + at + 1, digits);
            count = (size_t)stored + 1;
            at += digits;
        }
        made += kind == 1 ? ((count - 1) & 7) + 4 : count;
        at += 1 + (kind ? kind + (kind == 3) : count);
    }
    return made == SNAPPY_BLOCK && at <= length ? at : 0;
}

/* The library has no streams. But the usual compressors work on blocks that don't refer to each other, and such a block
 * with its length put before it is a whole message. False if this one is not so. */
static bool unpack_snappy_block(qn_pq_codec *codec, qn_pq_bytes *out) {
    size_t size = qn_min(out->unseen, SNAPPY_BLOCK), length = qn_min(qn_pq_left(&codec->in), SNAPPY_PACKED_BLOCK);
    const uint8_t *packed = qn_pq_peek(&codec->in, length);
    if (!packed) return false;
    if (size < out->unseen) length = measure_snappy_block(packed, length);
    uint8_t *message = qn_pq_room(&codec->piece, SNAPPY_LENGTH_BYTES + length), *room = qn_pq_room(out, size);
    if (!message || !room) return false;
    message[0] = (uint8_t)(size | 0x80);
    message[1] = (uint8_t)(size >> 7 | 0x80);
    message[2] = (uint8_t)(size >> 14);
    memcpy(message + SNAPPY_LENGTH_BYTES, packed, length);
    if (snappy_uncompress((const char *)message, SNAPPY_LENGTH_BYTES + length, (char *)room, &size)) return false;
    qn_pq_skip(&codec->in, length);
    qn_pq_produced(out, size);
    return true;
}

static bool unpack_snappy_rest(qn_pq_codec *codec, qn_pq_bytes *out) {
    size_t length = codec->packed.packed_size, size = codec->packed.size;
    qn_pq_bytes_start(&codec->in, codec->in.file, codec->packed.offset, length, out->fault);
    const char *packed = (const char *)qn_pq_take(&codec->in, length);
    if (!packed || size > QN_PQ_MAX_HELD) return false;
    /* A false size must not allocate much. */
    if (size > SNAPPY_SMALL_PAGE && snappy_validate_compressed_buffer(packed, length)) return false;
    uint8_t *room = qn_pq_room(out, size);
    if (!room || snappy_uncompress(packed, length, (char *)room, &size)) return false;
    memmove(room, room + size - out->unseen, out->unseen);
    qn_pq_produced(out, out->unseen);
    return true;
}

static void produce_snappy(void *source, qn_pq_bytes *out) {
    qn_pq_codec *codec = source;
    bool sized = out->unseen < codec->packed.size || qn_pq_varint(&codec->in) == codec->packed.size;
    if (sized && codec->packed.size > SNAPPY_SMALL_PAGE && unpack_snappy_block(codec, out)) return;
    if (!sized || !unpack_snappy_rest(codec, out)) undecodable(codec);
}

static bool step_zstd(qn_pq_codec *codec, ZSTD_inBuffer *in, ZSTD_outBuffer *out) {
    size_t result = ZSTD_decompressStream(codec->zstd, out, in);
    codec->complete = !result;
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) qn_pq_no_memory(codec->out.fault);
    return !ZSTD_isError(result);
}

static bool step_gzip(qn_pq_codec *codec, ZSTD_inBuffer *in, ZSTD_outBuffer *out) {
    z_stream *stream = codec->gzip;
    if (codec->complete) inflateReset(stream); /* another member may follow */
    stream->next_in = in->src;
    stream->avail_in = (uInt)in->size;
    stream->next_out = out->dst;
    stream->avail_out = (uInt)out->size;
    int result = inflate(stream, Z_NO_FLUSH);
    in->pos = in->size - stream->avail_in;
    out->pos = out->size - stream->avail_out;
    codec->complete = result == Z_STREAM_END;
    if (result == Z_MEM_ERROR) qn_pq_no_memory(codec->out.fault);
    return result == Z_OK || result == Z_STREAM_END;
}

static bool step(qn_pq_codec *codec, qn_pq_bytes *out) {
    if (qn_pq_left(&codec->in) && !qn_pq_peek(&codec->in, 1)) return false;
    size_t ready = codec->in.end - codec->in.at;
    size_t size = qn_min(out->unseen + 1, QN_PQ_STEP); /* a byte to spare shows a page that is too long */
    ZSTD_inBuffer from = {qn_pq_peek(&codec->in, ready), ready, 0};
    ZSTD_outBuffer to = {qn_pq_room(out, size), size, 0};
    if (!from.src || !to.dst) return false;
    bool sound = codec->packed.codec == QN_PQ_ZSTD ? step_zstd(codec, &from, &to) : step_gzip(codec, &from, &to);
    if (!sound || to.pos > out->unseen || (!from.pos && !to.pos)) return false;
    qn_pq_skip(&codec->in, from.pos);
    qn_pq_produced(out, to.pos);
    return true;
}

/* After the last byte it goes on to the end of the stream, where the checksum is. */
static void produce_stream(void *source, qn_pq_bytes *out) {
    qn_pq_codec *codec = source;
    for (size_t before = out->unseen; out->unseen == before || (!out->unseen && !codec->complete);) {
        if (step(codec, out)) continue;
        undecodable(codec);
        return;
    }
}

static bool start_zstd(qn_pq_codec *codec) {
    if (!codec->zstd) codec->zstd = ZSTD_createDCtx();
    return codec->zstd && !ZSTD_isError(ZSTD_DCtx_reset(codec->zstd, ZSTD_reset_session_only));
}

static bool start_gzip(qn_pq_codec *codec) {
    if (codec->gzip) return inflateReset(codec->gzip) == Z_OK;
    codec->gzip = qn_calloc(1, sizeof *codec->gzip);
    return codec->gzip && inflateInit2(codec->gzip, MAX_WBITS + GZIP_OR_ZLIB_HEADER) == Z_OK;
}

static void refuse_codec(size_t codec, qn_error *fault) {
    static const char *const names[] = {[3] = "LZO", [4] = "Brotli", [5] = "LZ4", [7] = "LZ4"};
    qn_pq_refuse(fault, "%s compression is not supported; write the file again with zstd, snappy or gzip",
                 codec < QN_COUNT(names) && names[codec] ? names[codec] : "an unknown");
}

void qn_pq_codec_start(qn_pq_codec *codec, const qn_file *file, qn_pq_packed packed, qn_error *fault) {
    codec->packed = packed;
    codec->complete = false;
    qn_pq_bytes_start(&codec->out, file, packed.offset, packed.size, fault);
    qn_pq_bytes_start(&codec->in, file, packed.offset, packed.packed_size, fault);
    qn_pq_bytes_start(&codec->piece, NULL, 0, 0, fault);
    codec->out.source = codec;
    switch (packed.codec) {
    case QN_PQ_UNCOMPRESSED:
        if (packed.size != packed.packed_size) qn_pq_damaged(fault, "an uncompressed page has two sizes");
        break;
    case QN_PQ_SNAPPY: codec->out.produce = produce_snappy; break;
    case QN_PQ_GZIP:
    case QN_PQ_ZSTD:
        codec->out.produce = produce_stream;
        if (!(packed.codec == QN_PQ_ZSTD ? start_zstd(codec) : start_gzip(codec))) qn_pq_no_memory(fault);
        break;
    default: refuse_codec(packed.codec, fault);
    }
}

size_t qn_pq_codec_memory(const qn_pq_codec *codec) {
    return codec->out.capacity + codec->in.capacity + codec->piece.capacity + ZSTD_sizeof_DCtx(codec->zstd);
}

void qn_pq_codec_free(qn_pq_codec *codec) {
    qn_pq_bytes_free(&codec->out);
    qn_pq_bytes_free(&codec->in);
    qn_pq_bytes_free(&codec->piece);
    ZSTD_freeDCtx(codec->zstd);
    if (codec->gzip) inflateEnd(codec->gzip);
    free(codec->gzip);
    *codec = (qn_pq_codec){0};
}
