/* The schemes that a recipe can name. */
#ifndef QN_RECIPE_PRESETS_H
#define QN_RECIPE_PRESETS_H

#include <string.h>

#include "recipe/recipe.h"

#define QN_BUNDLE_PRESET "W8A8_SMOOTH"

typedef struct {
    const char *name;
    qn_quant_args weights, inputs; /* zero bits: they stay as they are */
} qn_preset;

static inline bool qn_preset_is_bundle(const qn_preset *preset) { return !strcmp(preset->name, QN_BUNDLE_PRESET); }

/* NULL past the last. */
const qn_preset *qn_preset_at(size_t index);
/* Takes any letter case. Fails with `unknown`, and the message lacks its place. */
qn_status qn_preset_find(const qn_preset **out, const char *name, qn_status unknown, qn_error *err);
/* Sets the scheme and the observers. A name that is NULL keeps the preset's observer. */
void qn_preset_apply(qn_group *group, const qn_preset *preset, const char *weight_observer, const char *input_observer);

#endif
