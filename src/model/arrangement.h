/* Where the rows of a stream stand, once its samples have pictures. All of it is on the host. */
#ifndef QN_MODEL_ARRANGEMENT_H
#define QN_MODEL_ARRANGEMENT_H

#include "data/samples.h"
#include "model/model.h"

/* Start from {0}. Where an array is NULL, the rows are as in plain text. */
typedef struct {
    const qn_samples *samples;
    qn_position *positions; /* of each row; a patch's counts patches from the top left */
    size_t *ends;           /* for each token, as qn_attention has them, where a picture's tokens see each other */

    /* In a tower each picture is a sample, whose rows are patches. Those of a token stand together, and so do those of
     * a tile. These are the starts of the pictures in patches, in tokens and in tiles, and of the tiles in patches. */
    qn_samples pictures;
    size_t *token_starts, *first_tiles, *tile_starts;
} qn_arrangement;

qn_status qn_arrange_patches(qn_arrangement *out, const qn_samples *samples, const qn_tower *tower, qn_error *err);
qn_status qn_arrange_tokens(qn_arrangement *out, const qn_samples *samples, const qn_dims *dims, qn_error *err);
void qn_arrangement_free(qn_arrangement *arrangement);

/* These take a batch of whole pictures, in patches. */
size_t qn_first_picture(const qn_arrangement *arrangement, qn_batch batch);
qn_batch qn_batch_of_tokens(const qn_arrangement *arrangement, qn_batch batch);
qn_batch qn_batch_of_tiles(const qn_arrangement *arrangement, qn_batch batch);

#endif
