#include "data/parquet/page.h"

#include <zlib.h>

#include "data/parquet/thrift.h"

/* A dictionary's header starts in the same way. */
static void read_version_1(qn_pq_page *page, qn_pq_field field, bool has_levels) {
    enum { NUM_VALUES = 1, ENCODING, DEFINITION_ENCODING, REPETITION_ENCODING };
    while (qn_pq_next_field(&field)) {
        if (field.id == NUM_VALUES) page->entries = qn_pq_field_count(&field);
        if (field.id == ENCODING) page->encoding = qn_pq_field_count(&field);
        if (field.id == DEFINITION_ENCODING && has_levels) page->definition_encoding = qn_pq_field_count(&field);
        if (field.id == REPETITION_ENCODING && has_levels) page->repetition_encoding = qn_pq_field_count(&field);
    }
}

static void read_version_2(qn_pq_page *page, qn_pq_field field) {
    enum { NUM_VALUES = 1, ENCODING = 4, DEFINITION_SIZE, REPETITION_SIZE, IS_COMPRESSED };
    while (qn_pq_next_field(&field)) {
        if (field.id == NUM_VALUES) page->entries = qn_pq_field_count(&field);
        if (field.id == ENCODING) page->encoding = qn_pq_field_count(&field);
        if (field.id == DEFINITION_SIZE) page->definition_size = qn_pq_field_count(&field);
        if (field.id == REPETITION_SIZE) page->repetition_size = qn_pq_field_count(&field);
        if (field.id == IS_COMPRESSED && !qn_pq_field_flag(&field)) page->body.codec = QN_PQ_UNCOMPRESSED;
    }
}

qn_pq_page qn_pq_page_next(qn_pq_bytes *chunk, size_t codec) {
    enum { TYPE = 1, SIZE, COMPRESSED_SIZE, CRC, DATA_HEADER, DICTIONARY_HEADER = 7, DATA_HEADER_V2 };
    qn_pq_page page = {.body.codec = codec};
    for (qn_pq_field field = qn_pq_fields(chunk); qn_pq_next_field(&field);) {
        if (field.id == TYPE) page.type = qn_pq_field_count(&field);
        if (field.id == SIZE) page.body.size = qn_pq_field_count(&field);
        if (field.id == COMPRESSED_SIZE) page.body.packed_size = qn_pq_field_count(&field);
        if (field.id == CRC) page.checksum = (uint32_t)qn_pq_field_integer(&field);
        page.has_checksum |= field.id == CRC;
        if (field.id == DATA_HEADER || field.id == DICTIONARY_HEADER)
            read_version_1(&page, qn_pq_field_struct(&field), field.id == DATA_HEADER);
        if (field.id == DATA_HEADER_V2) read_version_2(&page, qn_pq_field_struct(&field));
    }
    if (page.body.size > INT32_MAX || page.entries > INT32_MAX ||
        qn_add(page.repetition_size, page.definition_size) > qn_min(page.body.size, page.body.packed_size))
        qn_pq_damaged(chunk->fault, "a page's sizes are out of range");
    page.body.offset = chunk->offset - (chunk->end - chunk->at);
    qn_pq_skip(chunk, page.body.packed_size);
    return page;
}

static void check_sum(qn_pq_bytes *body, uint32_t expected) {
    uLong sum = 0;
    for (size_t step; (step = qn_min(qn_pq_left(body), QN_PQ_STEP));) {
        const uint8_t *bytes = qn_pq_take(body, step);
        if (!bytes) return;
        sum = crc32(sum, bytes, (uInt)step);
    }
    if (sum != expected) qn_pq_damaged(body->fault, "a page's checksum is wrong");
}

static void copy_levels_1(qn_pq_levels *levels, qn_pq_bytes *in, size_t encoding) {
    if (levels->highest && encoding != QN_PQ_RLE)
        qn_pq_refuse(in->fault, "levels in %s encoding are not supported; write the file again with a recent writer",
                     encoding == QN_PQ_BIT_PACKED ? "the BIT_PACKED" : "an unknown");
    qn_pq_bytes_copy(&levels->bytes, in, levels->highest ? qn_pq_little_endian(in, QN_PQ_LENGTH_BYTES) : 0);
}

void qn_pq_page_open(const qn_pq_page *page, const qn_file *file, qn_pq_codec *codec, qn_pq_levels *repetitions,
                     qn_pq_levels *definitions, qn_error *fault) {
    qn_pq_packed body = page->body;
    if (page->has_checksum) {
        qn_pq_bytes_start(&codec->in, file, body.offset, body.packed_size, fault);
        check_sum(&codec->in, page->checksum);
    }
    if (page->type == QN_PQ_DATA_PAGE_V2) {
        size_t size = page->repetition_size + page->definition_size;
        qn_pq_bytes_start(&codec->in, file, body.offset, size, fault);
        qn_pq_bytes_copy(&repetitions->bytes, &codec->in, page->repetition_size);
        qn_pq_bytes_copy(&definitions->bytes, &codec->in, page->definition_size);
        body = (qn_pq_packed){body.codec, body.offset + size, body.packed_size - size, body.size - size};
    }
    qn_pq_codec_start(codec, file, body, fault);
    if (page->type != QN_PQ_DATA_PAGE) return;
    copy_levels_1(repetitions, &codec->out, page->repetition_encoding);
    copy_levels_1(definitions, &codec->out, page->definition_encoding);
}
