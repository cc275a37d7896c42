/* What the text of an unquoted scalar means in YAML 1.1. libyaml leaves that to its caller. */
#ifndef QN_RECIPE_YAML_SCALAR_H
#define QN_RECIPE_YAML_SCALAR_H

#include "recipe/yaml_tree.h"

/* Sets `integer` for an int or a bool. Dates count as strings. */
qn_yaml_kind qn_yaml_resolve(const char *text, int64_t *integer);

#endif
