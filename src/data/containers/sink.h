/* Containers of rows. Each gives its rows to a sink, in order, as JSON values. */
#ifndef QN_DATA_CONTAINERS_SINK_H
#define QN_DATA_CONTAINERS_SINK_H

#include "base/json.h"
#include "data/bytes/reader.h"
#include "data/rows/columns.h"
#include "data/rows/place.h"

typedef struct {
    /* May change the row, but keeps no part of it but the sources of pictures. */
    qn_status (*take)(void *context, qn_json *row, qn_place place, qn_error *err);
    void *context;
    qn_column_choice columns;
    bool takes_pictures;
    const char *why_left_out; /* of the media that it does not take */
} qn_sink;

/* JSON Lines, values that span lines, an array of rows, or one object around such an array. */
qn_status qn_read_json_rows(qn_reader *reader, const qn_sink *sink, qn_error *err);
/* CSV and TSV. Every cell is a string. */
qn_status qn_read_table_rows(qn_reader *reader, const qn_sink *sink, qn_error *err);
/* Leaves out the columns that can have no bearing on the sample. */
qn_status qn_read_parquet_rows(qn_input *input, const qn_sink *sink, qn_error *err);

#endif
