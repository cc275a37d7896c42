/* What one --data names: a file, a pipe, a folder or a data set on the hub. It gives rows, or else plain text. */
#ifndef QN_DATA_ORIGIN_H
#define QN_DATA_ORIGIN_H

#include "data/intake.h"
#include "data/prose.h"

typedef struct {
    const char *name;
    qn_strings files; /* which the places of rows point into */
    qn_strings plain; /* those of them that are plain text */
    qn_intake rows;
    qn_prose text;
    bool mid_line; /* the text so far does not end in a line break */
} qn_origin;

qn_origin qn_origin_start(const char *name, qn_marks *marks, qn_renderer *renderer, uint64_t seed);
/* Reads it to the end, or a data set until its files have enough for all samples. */
qn_status qn_origin_read(qn_origin *origin, const char *path, qn_error *err);
void qn_origin_free(qn_origin *origin);

#endif
