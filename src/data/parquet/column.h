/* Walks the entries of one leaf through the pages of a row group. An entry has a repetition level, a definition level
 * and, if that is the highest, a value. */
#ifndef QN_DATA_PARQUET_COLUMN_H
#define QN_DATA_PARQUET_COLUMN_H

#include "data/parquet/footer.h"
#include "data/parquet/values.h"

typedef struct qn_pq_column qn_pq_column;

/* Gives NULL with a fault. The columns of a file share `memory`, the bytes that they hold. */
qn_pq_column *qn_pq_column_new(const qn_pq_node *leaf, const qn_file *file, size_t *memory, qn_error *fault);
void qn_pq_column_free(qn_pq_column *column); /* takes NULL */

void qn_pq_column_start(qn_pq_column *column, const qn_pq_chunk *chunk, size_t rows);
bool qn_pq_column_has_entry(qn_pq_column *column);

/* The levels of the next entry, which stays. At the end the first is zero, and the second a fault. */
uint32_t qn_pq_column_repetition(qn_pq_column *column);
uint32_t qn_pq_column_definition(qn_pq_column *column);
/* Steps past the next entry, which must have these levels. Its value, if any, lasts until the next call. */
qn_pq_value qn_pq_column_take(qn_pq_column *column, uint32_t repetition, uint32_t definition);

#endif
