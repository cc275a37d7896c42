#include "data/parquet/footer.h"

#include <string.h>

#include "data/parquet/parquet.h"

enum { MARK = 4, TAIL = 8 };

bool qn_parquet_has_mark(const void *start, size_t length) {
    return length >= MARK && (!memcmp(start, "PAR1", MARK) || !memcmp(start, "PARE", MARK));
}

static void read_chunk_metadata(qn_pq_chunk *chunk, qn_pq_field field) {
    enum { CODEC = 4, NUM_VALUES, COMPRESSED_SIZE = 7, DATA_OFFSET = 9, DICTIONARY_OFFSET = 11 };
    int64_t dictionary = 0;
    while (qn_pq_next_field(&field)) {
        if (field.id == CODEC) {
            size_t codec = qn_pq_field_count(&field);
            chunk->codec = (uint8_t)qn_min(codec, UINT8_MAX);
        }
        if (field.id == NUM_VALUES) chunk->entries = qn_pq_field_count(&field);
        if (field.id == COMPRESSED_SIZE) chunk->size = qn_pq_field_count(&field);
        if (field.id == DATA_OFFSET) chunk->offset = (size_t)qn_pq_field_integer(&field);
        if (field.id == DICTIONARY_OFFSET) dictionary = qn_pq_field_integer(&field);
    }
    if (dictionary > 0) chunk->offset = qn_min(chunk->offset, (size_t)dictionary); /* some writers put 0 for none */
}

static bool read_chunk(qn_pq_footer *footer, qn_pq_bytes *in) {
    enum { FILE_PATH = 1, METADATA = 3, CRYPTO_METADATA = 8 };
    qn_pq_chunk chunk = {0};
    for (qn_pq_field field = qn_pq_fields(in); qn_pq_next_field(&field);) {
        if (field.id == METADATA) read_chunk_metadata(&chunk, qn_pq_field_struct(&field));
        if (field.id == CRYPTO_METADATA) chunk.encrypted = true;
        if (field.id == FILE_PATH) {
            char *path = qn_pq_field_name(&field);
            chunk.external = path && *path;
            free(path);
        }
    }
    if (!qn_reserve(&footer->chunks, &footer->chunk_capacity, footer->chunk_count + 1, sizeof chunk))
        return qn_pq_no_memory(in->fault);
    footer->chunks[footer->chunk_count++] = chunk;
    return true;
}

static bool read_group(qn_pq_footer *footer, qn_pq_bytes *in) {
    enum { COLUMNS = 1, NUM_ROWS = 3 };
    qn_pq_group group = {.first_chunk = footer->chunk_count};
    for (qn_pq_field field = qn_pq_fields(in); qn_pq_next_field(&field);) {
        if (field.id == NUM_ROWS) group.rows = qn_pq_field_count(&field);
        if (field.id != COLUMNS) continue;
        for (size_t left = qn_pq_field_structs(&field); left && !in->fault->status; left--) read_chunk(footer, in);
    }
    if (!group.rows) {
        footer->chunk_count = group.first_chunk;
        return true;
    }
    if (!footer->schema.nodes || footer->chunk_count - group.first_chunk != footer->schema.nodes->leaves)
        return qn_pq_damaged(in->fault, "a row group does not match the schema");
    if (!qn_reserve(&footer->groups, &footer->group_capacity, footer->group_count + 1, sizeof group))
        return qn_pq_no_memory(in->fault);
    footer->groups[footer->group_count++] = group;
    footer->rows = qn_add(footer->rows, group.rows);
    return true;
}

static void read_metadata(qn_pq_footer *footer, qn_pq_bytes *in) {
    enum { SCHEMA = 2, NUM_ROWS, ROW_GROUPS };
    size_t rows = 0;
    for (qn_pq_field field = qn_pq_fields(in); qn_pq_next_field(&field);) {
        if (field.id == SCHEMA) qn_pq_schema_read(&footer->schema, &field);
        if (field.id == NUM_ROWS) rows = qn_pq_field_count(&field);
        if (field.id != ROW_GROUPS) continue;
        for (size_t left = qn_pq_field_structs(&field); left && !in->fault->status; left--) read_group(footer, in);
    }
    if (!footer->schema.nodes) qn_pq_damaged(in->fault, "it has no schema");
    if (rows != footer->rows) qn_pq_damaged(in->fault, "its row groups do not add up to its rows");
}

static bool measure(const qn_file *file, uint32_t *length, qn_error *fault) {
    char head[MARK] = {0}, tail[TAIL] = {0};
    if (qn_file_read(file, 0, head, qn_min(file->size, MARK), fault)) return false;
    if (!qn_parquet_has_mark(head, MARK))
        return qn_pq_refuse(fault,
                            "not a Parquet file, as it does not start with PAR1; check that it is the right file");
    if (file->size >= MARK + TAIL && qn_file_read(file, file->size - TAIL, tail, TAIL, fault)) return false;
    if (!qn_parquet_has_mark(tail + TAIL - MARK, MARK))
        return qn_pq_refuse(fault,
                            "the Parquet file is cut short, as it does not end with PAR1; fetch or write it again");
    if (tail[TAIL - 1] == 'E') return qn_pq_encrypted(fault);
    memcpy(length, tail, sizeof *length);
    if (*length > file->size - MARK - TAIL) return qn_pq_damaged(fault, "its footer is longer than the file");
    return *length <= QN_PQ_MAX_FOOTER ||
           qn_pq_refuse(fault, "the footer is larger than the limit of %d MiB; write the file with fewer row groups",
                        QN_PQ_MAX_FOOTER >> 20);
}

void qn_pq_footer_read(qn_pq_footer *footer, const qn_file *file, qn_error *fault) {
    uint32_t length = 0;
    if (!measure(file, &length, fault)) return;
    qn_pq_bytes in = {0};
    qn_pq_bytes_start(&in, file, file->size - TAIL - length, length, fault);
    read_metadata(footer, &in);
    qn_pq_bytes_free(&in);
}

void qn_pq_footer_free(qn_pq_footer *footer) {
    qn_pq_schema_free(&footer->schema);
    free(footer->groups);
    free(footer->chunks);
    *footer = (qn_pq_footer){0};
}
