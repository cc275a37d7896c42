#include "data/parquet/column.h"

struct qn_pq_column {
    const qn_file *file;
    qn_error *fault;
    size_t *memory, own_memory;
    qn_pq_bytes chunk;
    size_t codec_number, later_entries; /* those in the pages after this one */
    qn_pq_dictionary dictionary;

    qn_pq_page page;
    size_t entries;      /* that are left in it */
    bool values_started; /* a page of nulls may lack even their header */
    qn_pq_codec codec;
    qn_pq_levels repetition_levels, definition_levels;
    qn_pq_runs repetitions, definitions;
    qn_pq_values values;
};

qn_pq_column *qn_pq_column_new(const qn_pq_node *leaf, const qn_file *file, size_t *memory, qn_error *fault) {
    qn_pq_column *column = qn_calloc(1, sizeof *column);
    if (!column) {
        qn_pq_no_memory(fault);
        return NULL;
    }
    *column = (qn_pq_column){.file = file,
                             .fault = fault,
                             .memory = memory,
                             .repetition_levels.highest = leaf->repetition_level,
                             .definition_levels.highest = leaf->definition_level,
                             .dictionary = {.file = file, .fault = fault, .width = leaf->width},
                             .values = {.leaf = leaf, .dictionary = &column->dictionary}};
    return column;
}

void qn_pq_column_free(qn_pq_column *column) {
    if (!column) return;
    qn_pq_bytes_free(&column->chunk);
    qn_pq_dictionary_free(&column->dictionary);
    qn_pq_codec_free(&column->codec);
    qn_pq_bytes_free(&column->repetition_levels.bytes);
    qn_pq_bytes_free(&column->definition_levels.bytes);
    qn_pq_values_free(&column->values);
    free(column);
}

void qn_pq_column_start(qn_pq_column *column, const qn_pq_chunk *chunk, size_t rows) {
    qn_error *fault = column->fault;
    if (chunk->encrypted) qn_pq_encrypted(fault);
    if (chunk->external) qn_pq_refuse(fault, "this file only describes other Parquet files; name those instead");
    if (qn_add(chunk->offset, chunk->size) > column->file->size) qn_pq_damaged(fault, "a column lies outside the file");
    if (column->repetition_levels.highest ? chunk->entries < rows : chunk->entries != rows)
        qn_pq_damaged(fault, "a column does not have the rows of its group");
    qn_pq_bytes_start(&column->chunk, column->file, chunk->offset, chunk->size, fault);
    column->codec_number = chunk->codec;
    column->later_entries = chunk->entries;
    column->entries = 0;
    column->dictionary.present = false;
}

static void start_levels(qn_pq_runs *runs, qn_pq_levels *levels) {
    qn_pq_runs_start(runs, &levels->bytes, levels->highest ? 32 - (unsigned)__builtin_clz(levels->highest) : 0);
    if (!levels->highest) runs->repeats = SIZE_MAX;
}

static void count_memory(qn_pq_column *column) {
    const qn_pq_dictionary *dictionary = &column->dictionary;
    const qn_pq_values *values = &column->values;
    size_t memory =
        column->chunk.capacity + qn_pq_codec_memory(&column->codec) + column->repetition_levels.bytes.capacity +
        column->definition_levels.bytes.capacity + qn_pq_codec_memory(&dictionary->codec) + dictionary->whole.capacity +
        values->joined.capacity +
        sizeof(uint32_t) * (dictionary->ends_capacity + values->prefixes.capacity + values->suffixes.capacity);
    *column->memory += memory - column->own_memory;
    column->own_memory = memory;
    if (*column->memory > (size_t)QN_PQ_MAX_GIB_IN_ALL << 30)
        qn_pq_refuse(column->fault,
                     "the columns need more than the limit of %d GiB at once; write the file with fewer columns or "
                     "smaller row groups",
                     QN_PQ_MAX_GIB_IN_ALL);
}

static bool next_page(qn_pq_column *column) {
    qn_pq_page page = qn_pq_page_next(&column->chunk, column->codec_number);
    if (page.type == QN_PQ_DICTIONARY_PAGE) return qn_pq_dictionary_set(&column->dictionary, &page);
    if (page.type != QN_PQ_DATA_PAGE && page.type != QN_PQ_DATA_PAGE_V2)
        return qn_pq_damaged(column->fault, "a page is of an unknown kind");
    if (page.entries > column->later_entries) return qn_pq_damaged(column->fault, "a page has too many values");
    column->page = page;
    column->values_started = false;
    column->entries = page.entries;
    column->later_entries -= page.entries;
    if (!page.entries || column->fault->status) return true;
    qn_pq_page_open(&page, column->file, &column->codec, &column->repetition_levels, &column->definition_levels,
                    column->fault);
    start_levels(&column->repetitions, &column->repetition_levels);
    start_levels(&column->definitions, &column->definition_levels);
    count_memory(column);
    return true;
}

bool qn_pq_column_has_entry(qn_pq_column *column) {
    while (!column->entries && column->later_entries && !column->fault->status) next_page(column);
    return column->entries && !column->fault->status;
}

static uint32_t peek_level(qn_pq_runs *runs, const qn_pq_levels *levels) {
    uint32_t level = qn_pq_runs_peek(runs);
    return level <= levels->highest || qn_pq_damaged(levels->bytes.fault, "a level is out of range") ? level : 0;
}

uint32_t qn_pq_column_repetition(qn_pq_column *column) {
    if (!column->repetition_levels.highest || !qn_pq_column_has_entry(column)) return 0;
    return peek_level(&column->repetitions, &column->repetition_levels);
}

uint32_t qn_pq_column_definition(qn_pq_column *column) {
    if (qn_pq_column_has_entry(column)) return peek_level(&column->definitions, &column->definition_levels);
    qn_pq_damaged(column->fault, "a column has too few rows");
    return 0;
}

static qn_pq_value next_value(qn_pq_column *column) {
    const qn_pq_page *page = &column->page;
    bool may_grow = !column->values_started || (column->dictionary.present && !column->dictionary.held);
    if (!column->values_started) qn_pq_values_start(&column->values, &column->codec.out, page->encoding, page->entries);
    column->values_started = true;
    qn_pq_value value = column->fault->status ? (qn_pq_value){0} : qn_pq_values_next(&column->values);
    if (may_grow || value.length > QN_PQ_STEP) count_memory(column);
    return value;
}

qn_pq_value qn_pq_column_take(qn_pq_column *column, uint32_t repetition, uint32_t definition) {
    if (qn_pq_column_definition(column) != definition || qn_pq_column_repetition(column) != repetition)
        qn_pq_damaged(column->fault, "its levels do not fit together");
    if (column->fault->status) return (qn_pq_value){0};
    column->repetitions.repeats--;
    column->definitions.repeats--;
    column->entries--;
    return definition == column->definition_levels.highest ? next_value(column) : (qn_pq_value){0};
}
