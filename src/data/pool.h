/* A seeded choice from a stream. Each candidate draws a lot by its rank alone, and the lowest lots win, so the same
 * candidates give the same choice in any container, and a smaller choice is a part of a larger one. */
#ifndef QN_DATA_POOL_H
#define QN_DATA_POOL_H

#include "base/json.h"
#include "data/rows/place.h"
#include "data/tokenizer/tables.h"

/* What will become a sample. */
typedef struct {
    qn_place place;
    qn_text text;        /* until it is encoded */
    bool special_tokens; /* whether the text gets those that the tokenizer adds */
    qn_ids ids;          /* may be more than a sample takes */
    qn_json *pictures;   /* a list of their sources, or NULL */
    bool expanded;       /* the ids have all the tokens of each picture, and not just its mark */
    size_t rank;
    uint64_t lot;
} qn_pick;

typedef struct {
    qn_pick *items; /* in the stream's order */
    size_t count, capacity;
    size_t wanted, drawn;
    uint64_t state, lot, highest; /* the last lot, and the highest that can still win */
} qn_pool;

qn_pool qn_pool_start(size_t wanted, uint64_t seed);
/* Draws the next candidate's lot, and says whether it may win. Only then is it worth making a pick of it. */
bool qn_pool_draw(qn_pool *pool);
/* Takes over the pick for the last lot, even on failure. */
qn_status qn_pool_add(qn_pool *pool, qn_pick *pick, qn_error *err);
/* Narrows the choice to at most `count`. */
void qn_pool_keep(qn_pool *pool, size_t count);
void qn_pool_free(qn_pool *pool);
void qn_pick_free(qn_pick *pick);

#endif
