/* A column chunk's dictionary. A small one is held whole. A large one is mostly a run of long texts that each occur
 * once and in order, so it is read as a stream for as long as the look-ups seldom go back. */
#ifndef QN_DATA_PARQUET_DICTIONARY_H
#define QN_DATA_PARQUET_DICTIONARY_H

#include "data/parquet/page.h"

/* Start from the first three fields, and do not move it. */
typedef struct {
    const qn_file *file;
    qn_error *fault;
    size_t width; /* of a value, or zero for strings */

    qn_pq_page page;
    bool present, held;
    qn_pq_codec codec;
    size_t passes, next; /* how often the stream has been started, and the index that it stands at */
    qn_pq_value last;    /* the one before that, since a picture often serves several rows in turn */
    qn_pq_bytes whole;
    uint32_t *ends; /* of the strings in `whole` */
    size_t ends_capacity;
} qn_pq_dictionary;

/* Notes where it is, without reading it. Clear `present` before the next chunk's. */
bool qn_pq_dictionary_set(qn_pq_dictionary *dictionary, const qn_pq_page *page);
qn_pq_value qn_pq_dictionary_get(qn_pq_dictionary *dictionary, size_t index); /* it lasts until the next call */
void qn_pq_dictionary_free(qn_pq_dictionary *dictionary);

#endif
