/* The observers that a recipe can name, and their defaults. */
#ifndef QN_RECIPE_OBSERVERS_H
#define QN_RECIPE_OBSERVERS_H

#include "recipe/table.h"
#include "scheme/observer.h"
#include "scheme/scheme.h"

qn_table qn_observer_names(void);
/* `name` is one of those, or NULL for the role's default. All zero if `args` are dynamic or not quantized. */
qn_observer qn_observer_named(const char *name, const qn_quant_args *args, qn_role role);

#endif
