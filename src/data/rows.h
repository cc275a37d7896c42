/* JSON Lines: checks every row, and keeps a seeded choice of them. */
#ifndef QN_DATA_ROWS_H
#define QN_DATA_ROWS_H

#include "data/reader.h"
#include "data/samples.h"
#include "data/tokenizer/tables.h"

typedef struct {
    size_t line;
    uint64_t lot; /* the rows with the lowest are chosen */
    qn_text text; /* either this... */
    qn_ids ids;   /* ...or at most seq_len of these */
} qn_row;

/* Start from {0}. */
typedef struct {
    qn_row *items;
    size_t count, capacity;
    size_t empty; /* how many rows had nothing in them */
} qn_rows;

/* Keeps at most request->samples rows. Free them even on failure. */
qn_status qn_rows_read(qn_rows *rows, qn_reader *reader, const qn_sample_request *request, qn_error *err);
/* Narrows the choice to at most `count`, in file order. */
void qn_rows_keep(qn_rows *rows, size_t count);
void qn_rows_free(qn_rows *rows);

#endif
