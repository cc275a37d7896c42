/* Takes the rows of one --data from their containers: checks each, and keeps a seeded choice of them. */
#ifndef QN_DATA_INTAKE_H
#define QN_DATA_INTAKE_H

#include "data/containers/sink.h"
#include "data/marks.h"

typedef struct {
    size_t count;
    char *first; /* its place, and what is wrong there */
} qn_tally;

typedef struct {
    qn_coder *coder;
    qn_renderer *renderer;
    qn_marks *marks;
    qn_pool pool;
    qn_field_memory memory; /* of the present file */
    bool from_structs;
    bool had_choice;                           /* some file has the columns that --column names */
    bool told_missed, told_guess, told_unused; /* each doubt is voiced once */
    size_t rows, empty, joined, media;
    size_t rendered, runaways; /* of the conversations whose lot could win */
    qn_tally refused, incomplete;
} qn_intake;

qn_intake qn_intake_start(qn_marks *marks, qn_renderer *renderer, uint64_t seed);
/* Gives the sink for the next file. The names in its rows' places must outlive the intake. */
qn_sink qn_intake_sink(qn_intake *intake, bool from_structs);
/* After the last file: reports what was left out of the data called `name`. */
qn_status qn_intake_finish(qn_intake *intake, const char *name, qn_error *err);
void qn_intake_free(qn_intake *intake);

#endif
