/* All columns of a Parquet file's first rows; and then the samples, which take only some. */
#include "data/parquet/parquet.h"
#include "fixtures.h"

enum { MOST_ROWS = 200 };

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    qn_file file = {0};
    qn_parquet *parquet = NULL;
    qn_status rc = qn_file_open(&file, put_file("whole.parquet", input).text, err);
    if (!rc) rc = qn_parquet_open(&parquet, &file, file.size, err);
    bool has_samples = false;
    for (size_t i = 0; !rc && i < qn_parquet_columns(parquet); i++) {
        qn_parquet_choose(parquet, i, true);
        REQUIRE(qn_parquet_column_kind(parquet, i) != QN_PARQUET_TEXT || !qn_parquet_column_has_bytes(parquet, i));
        has_samples |= *qn_parquet_column_name(parquet, i) != 'c'; /* as the random tables' columns are called */
    }
    for (size_t i = 0; !rc && i < MOST_ROWS; i++) {
        qn_json *row = NULL;
        rc = qn_parquet_next(parquet, &row, err);
        REQUIRE(rc || !row == (i == qn_parquet_rows(parquet)));
        if (!row) break;
        qn_json_free(row);
    }
    qn_parquet_close(parquet);
    qn_file_close(&file);
    return rc || !has_samples ? rc : load_data("data.parquet", input, span(""), monitor, err);
}
