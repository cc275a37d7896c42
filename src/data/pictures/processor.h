/* A model's image processor: the size that a picture gets, and what its levels become. */
#ifndef QN_DATA_PICTURES_PROCESSOR_H
#define QN_DATA_PICTURES_PROCESSOR_H

#include "data/pictures/picture.h"

typedef enum {
    QN_SIGHT_NONE,    /* the model takes no pictures, or quern cannot run its tower */
    QN_SIGHT_BOUNDED, /* the area stays between two bounds, as in Qwen's models */
    QN_SIGHT_FILLING  /* every picture fills one budget of tokens, as in Gemma 4 */
} qn_sight_kind;

/* What config.json says of pictures. */
typedef struct {
    qn_sight_kind kind;
    size_t patch;         /* pixels along a patch's side */
    size_t merge;         /* patches along the side of the square that becomes one token */
    size_t token;         /* the id that stands for such a square */
    const char *why_none; /* may be NULL; completes "pictures are left out, since" */
} qn_sight;

/* A level v of channel c becomes v * gain[c] + shift[c]. */
typedef struct {
    float gain[3], shift[3];
} qn_levels;

typedef struct {
    qn_sight sight;
    qn_levels levels;
    size_t fewest_pixels, most_pixels; /* a budget to fill is `most_pixels`, and a whole number of tokens */
} qn_processor;

enum { QN_MAX_ASPECT = 200 }; /* of a picture for QN_SIGHT_BOUNDED */

/* Reads the processor's settings from a model's folder. `most_pixels` lowers its bound on a picture, unless it is zero.
 */
qn_status qn_processor_read(qn_processor *out, const char *folder, qn_sight sight, size_t most_pixels, qn_error *err);
/* Resizes the picture as the processor does, to sides that are multiples of patch * merge. Threads may share it. */
qn_status qn_processor_fit(const qn_processor *processor, qn_picture *picture, const char *place, qn_error *err);

#endif
