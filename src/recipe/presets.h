/* The schemes and observers that a recipe can name. */
#ifndef QN_RECIPE_PRESETS_H
#define QN_RECIPE_PRESETS_H

#include "recipe/table.h"
#include "scheme/scheme.h"

typedef struct {
    const char *name;
    qn_scheme scheme;    /* zero bits: the weights stay as they are */
    const char *missing; /* what it needs that quern lacks, or NULL */
} qn_preset;

typedef struct {
    const char *name;
    bool minmax; /* on a weight, it takes the plain minimum and maximum */
} qn_observer;

/* Takes any letter case. Fails with `unknown` or with QUERN_EUNSUPPORTED, and the message lacks its place. */
qn_status qn_preset_find(const qn_preset **out, const char *name, qn_status unknown, qn_error *err);
qn_table qn_observers(void);

#endif
