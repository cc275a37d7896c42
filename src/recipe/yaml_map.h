/* The rules for the keys of a YAML map. libyaml leaves them to its caller. */
#ifndef QN_RECIPE_YAML_MAP_H
#define QN_RECIPE_YAML_MAP_H

#include "recipe/yaml_tree.h"

/* Refuses a key that is written twice, and replaces `<<` by the entries that it merges. */
qn_status qn_yaml_settle_keys(qn_yaml *map, const char *path, qn_error *err);

#endif
