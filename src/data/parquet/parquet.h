/* Reads the rows of a Parquet file as JSON objects. docs/parquet.md says what is read. */
#ifndef QN_DATA_PARQUET_PARQUET_H
#define QN_DATA_PARQUET_PARQUET_H

#include "base/file.h"
#include "base/json.h"

typedef enum {
    QN_PARQUET_TEXT,
    QN_PARQUET_NUMBER,
    QN_PARQUET_LIST,
    QN_PARQUET_STRUCT,
    QN_PARQUET_BINARY, /* bytes without an annotation, which old writers use for text too */
    QN_PARQUET_OTHER,  /* booleans, maps, dates, decimals and the like */
} qn_parquet_kind;

typedef struct qn_parquet qn_parquet;

/* Whether a file that starts with these bytes claims to be Parquet, encrypted or not. */
bool qn_parquet_has_mark(const void *start, size_t length);

/* Reads the footer only. `file` is borrowed until the close. `stored_size` sets the limit on all rows together, and is
 * the file's size unless that was unpacked from a smaller one. Sets *out only on success. */
qn_status qn_parquet_open(qn_parquet **out, const qn_file *file, size_t stored_size, qn_error *err);
void qn_parquet_close(qn_parquet *parquet); /* takes NULL */

size_t qn_parquet_rows(const qn_parquet *parquet);
size_t qn_parquet_columns(const qn_parquet *parquet); /* those at the top level */
const char *qn_parquet_column_name(const qn_parquet *parquet, size_t column);
qn_parquet_kind qn_parquet_column_kind(const qn_parquet *parquet, size_t column);
bool qn_parquet_column_has_bytes(const qn_parquet *parquet, size_t column); /* as QN_PARQUET_BINARY, at any depth */

/* No column is chosen at first, and one that is not costs nothing. Choose before the first row is read. */
void qn_parquet_choose(qn_parquet *parquet, size_t column, bool wanted);

/* Gives the next row as an object with a key for each chosen column, or NULL after the last; release it with
 * qn_json_free. After a failure the file can only be closed. Messages count rows from 1.
 *
 * Values are those of pyarrow's to_pylist, so a map is an array of [key, value] pairs, and floats may be NaN. Strings
 * are valid UTF-8 and may hold NULs. Binary values are strings if they are valid UTF-8, and qn_json_bytes if not.
 */
qn_status qn_parquet_next(qn_parquet *parquet, qn_json **out, qn_error *err);

#endif
