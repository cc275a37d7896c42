/* Tells the containers apart, by content and name, and refuses the formats that would pass for one of them. */
#ifndef QN_DATA_CONTAINERS_FORMAT_H
#define QN_DATA_CONTAINERS_FORMAT_H

#include "base/extension.h"
#include "data/bytes/reader.h"
#include "data/rows/columns.h"

/* Gives Parquet, or UNKNOWN for what may be text of some kind. */
qn_status qn_format_of_bytes(qn_data_format *format, const qn_input *input, qn_error *err);
/* Gives TEXT, JSON or TABLE, and takes nothing from the reader. */
qn_status qn_format_of_text(qn_data_format *format, qn_reader *reader, qn_column_choice choice, qn_error *err);

#endif
