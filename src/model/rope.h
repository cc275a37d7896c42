/* Rotary position embeddings: the frequencies that config.json asks for. */
#ifndef QN_MODEL_ROPE_H
#define QN_MODEL_ROPE_H

#include "checkpoint/config.h"

/* A token's place. The three are equal in text, and differ within a picture. */
typedef enum { QN_TIME, QN_HEIGHT, QN_WIDTH, QN_AXES } qn_axis;
typedef struct {
    size_t along[QN_AXES];
} qn_position;

/* How the pairs of a head are shared among the axes. */
typedef enum {
    QN_ONE_AXIS,
    /* Each gets as many as `mrope_section` says. */
    QN_AXES_IN_RUNS,
    QN_AXES_IN_TURNS,
    /* In a tower, height and width get the same frequencies. */
    QN_AXES_IN_HALVES, /* of the pairs, the height first */
    QN_AXES_IN_PARTS   /* of the head, which each turn on their own; the width first */
} qn_axes;

/* An object of config.json, which may be NULL, and what holds where that is silent. */
typedef struct {
    const qn_json *parameters;
    const char *type; /* NULL for "default" */
    double theta;     /* zero for 10,000 */
    double share;     /* of each head that turns; zero in a family that turns whole heads, whatever it is told */
    qn_axes axes;
    size_t sections[QN_AXES];
} qn_rope_settings;

/* For a config.json with one RoPE for all layers. */
void qn_rope_find(qn_rope_settings *settings, qn_settings *config);
/* For one whose `rope_parameters` has an object for each kind of attention. */
void qn_rope_find_by_kind(qn_rope_settings *settings, qn_settings *config, bool slides);

typedef struct {
    size_t pairs;
    float *frequencies; /* [pairs] */
    qn_axis *axes;      /* [pairs] */
    size_t parts;       /* that share the pairs, as in qn_rotation */
    float amplitude;
    size_t longest; /* sample for which these frequencies hold */
} qn_rope;

/* `positions` are those that the model was made for. A fault is left in `config`. */
void qn_rope_make(qn_rope *rope, const qn_rope_settings *settings, qn_settings *config, size_t head_dim,
                  size_t positions);
bool qn_rope_equal(const qn_rope *a, const qn_rope *b);
void qn_rope_free(qn_rope *rope);

/* Fills row[2 * pairs] with each part's cosines, then its sines. */
void qn_rope_angles(float *row, const qn_rope *rope, qn_position position);

#endif
