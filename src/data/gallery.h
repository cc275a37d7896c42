/* The pictures of the rows that were drawn: decodes them, and gives each its tokens in place of its mark. */
#ifndef QN_DATA_GALLERY_H
#define QN_DATA_GALLERY_H

#include "data/marks.h"

/* Set the first two, and free `frame` afterwards. */
typedef struct {
    qn_marks *marks;
    qn_samples *samples; /* gets the pictures */
    qn_processor processor;
    qn_ids frame;
    bool opened;
    size_t capacity, placed; /* of the samples' pictures */
    size_t dropped;
} qn_gallery;

/* Cuts an encoded pick after --seq-len tokens that are no picture's, and drops the pictures beyond. Says whether there
 * was anything to cut. */
bool qn_gallery_cut(qn_gallery *gallery, qn_pick *pick);
/* Decodes the pictures of the picks, on the request's threads. */
qn_status qn_gallery_decode(qn_gallery *gallery, qn_pick *picks, size_t count, qn_error *err);
/* Appends a pick's tokens to those of all samples. Call it for each of those picks that has pictures, in order. */
qn_status qn_gallery_place(qn_gallery *gallery, const qn_pick *pick, qn_ids *all, qn_error *err);
/* After the last sample: reports what was dropped, and what may be costly or a mistake. */
qn_status qn_gallery_finish(const qn_gallery *gallery, const qn_ids *all, qn_error *err);

#endif
