/* Matches the pictures of a row with their places in its sample. Messages of failures lack their place. */
#ifndef QN_DATA_ROWS_PICTURE_PARTS_H
#define QN_DATA_ROWS_PICTURE_PARTS_H

#include "data/rows/row.h"

/* Gives a new list of the sources (see data/pictures/sources.h) in a column, or NULL if it has none. Free it even on
 * failure. */
qn_status qn_list_picture_column(qn_json **sources, qn_field column, qn_error *err);
/* Gives every picture of a conversation a part of one form, without its source, and lists the sources in
 * `row->pictures`. `listed` are those of `column`. */
qn_status qn_gather_pictures(qn_row *row, qn_field column, const qn_json *listed, qn_error *err);
/* Turns those parts into parts of text, for a template that knows no others. */
qn_status qn_spell_picture_parts(qn_json *messages, const char *spelling, qn_error *err);
/* Fails unless a sample has as many `marks`, which the message calls `what`, as its column has pictures. */
qn_status qn_check_picture_count(size_t marks, const char *what, qn_field column, const qn_json *listed, qn_error *err);

#endif
