/* The schemes that a recipe can name. */
#ifndef QN_RECIPE_PRESETS_H
#define QN_RECIPE_PRESETS_H

#include "recipe/recipe.h"

typedef struct {
    const char *name;
    qn_quant_args weights, inputs; /* zero bits: they stay as they are */
} qn_preset;

/* Takes any letter case. Fails with `unknown`, and the message lacks its place. */
qn_status qn_preset_find(const qn_preset **out, const char *name, qn_status unknown, qn_error *err);
/* Sets the scheme and the observers. A name that is NULL keeps the preset's observer. */
void qn_preset_apply(qn_group *group, const qn_preset *preset, const char *weight_observer, const char *input_observer);

#endif
