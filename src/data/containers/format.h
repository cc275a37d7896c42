/* Tells the containers apart, by content and name, and refuses the formats that would pass for one of them. */
#ifndef QN_DATA_CONTAINERS_FORMAT_H
#define QN_DATA_CONTAINERS_FORMAT_H

#include "data/bytes/reader.h"
#include "data/rows/columns.h"

typedef enum { QN_FORMAT_UNKNOWN, QN_FORMAT_TEXT, QN_FORMAT_JSON, QN_FORMAT_TABLE, QN_FORMAT_PARQUET } qn_data_format;

/* The extension of a path's last part, under that of a compression, and without its dot. It may be empty. */
qn_span qn_data_extension(const char *path);
qn_data_format qn_format_by_name(const char *path);

/* Gives Parquet, or UNKNOWN for what may be text of some kind. */
qn_status qn_format_of_bytes(qn_data_format *format, const qn_input *input, qn_error *err);
/* Gives TEXT, JSON or TABLE, and takes nothing from the reader. */
qn_status qn_format_of_text(qn_data_format *format, qn_reader *reader, qn_column_choice choice, qn_error *err);

#endif
