/* The records of a table, and its layout: the separator, and which record is the header. */
#ifndef QN_DATA_CONTAINERS_RECORDS_H
#define QN_DATA_CONTAINERS_RECORDS_H

#include "data/bytes/reader.h"
#include "data/rows/columns.h"

typedef struct {
    char separator; /* NUL for a single column, in which no sign separates */
    bool spaced;    /* a space follows each separator */
} qn_dialect;

typedef struct {
    size_t start, end; /* in the reader, without the quotes around it */
    bool quoted;
} qn_cell;

/* Start from {0}, and free `cells`. */
typedef struct {
    qn_cell *cells;
    size_t count, capacity;
    size_t end;        /* after its line end */
    const char *fault; /* cause and remedy, or NULL */
} qn_record;

/* Scans the record at offset `at` without taking it. False at the end, or if the reader has failed. */
bool qn_record_scan(qn_record *record, qn_reader *reader, size_t at, qn_dialect dialect);
/* Quotes within it are still doubled. */
qn_span qn_cell_text(const qn_reader *reader, qn_cell cell);
/* The number of cells up to the last that is not blank. */
size_t qn_record_width(const qn_record *record, const qn_reader *reader);

typedef struct {
    qn_dialect dialect;
    size_t header;             /* its offset */
    size_t above;              /* records before it that are not blank */
    size_t width;              /* of the header */
    bool known;                /* it has a name that holds samples, or that was chosen */
    bool named;                /* its cells look like names, not like data */
    bool terse;                /* each is a single word */
    bool declared;             /* a sep= line gave the separator */
    size_t fitting, unfitting; /* of the first records below it, by their number of cells */
} qn_table_layout;

/* Looks at the start of the text, and takes nothing. */
qn_table_layout qn_table_find_layout(qn_reader *reader, qn_column_choice choice);

#endif
