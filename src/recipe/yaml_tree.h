/* A YAML or JSON file as a tree with line numbers, read as PyYAML reads it. Knows nothing about recipes but the
 * Python tags that saved ones carry. */
#ifndef QN_RECIPE_YAML_TREE_H
#define QN_RECIPE_YAML_TREE_H

#include "base/text.h"

/* They hold with every alias written out, so a walk over the tree is bounded too. */
enum { QN_YAML_MAX_BYTES = 8 << 20, QN_YAML_MAX_VALUES = 200000, QN_YAML_MAX_DEPTH = 32 };

typedef enum {
    QN_YAML_NULL,
    QN_YAML_BOOL,
    QN_YAML_INT,
    QN_YAML_FLOAT,
    QN_YAML_STRING,
    QN_YAML_MERGE, /* a plain << */
    QN_YAML_LIST,
    QN_YAML_MAP
} qn_yaml_kind;

typedef struct qn_yaml qn_yaml;

typedef struct {
    const qn_yaml *key; /* a scalar; NULL in a list */
    const qn_yaml *value;
    bool alias; /* the value is written elsewhere */
} qn_yaml_entry;

struct qn_yaml {
    qn_yaml_kind kind;
    size_t line;
    char *text;             /* of a scalar; NULL for a list or map */
    int64_t integer;        /* of an int, saturated, or of a bool */
    qn_yaml_entry *entries; /* in file order, with merges done */
    size_t count, capacity;
    bool aliased;                /* an alias refers to it */
    size_t values, bytes, depth; /* with aliases written out */
    qn_yaml *older;              /* the chain that owns the nodes */
};

/* Start from {0}, and free it after a failure too. */
typedef struct {
    const qn_yaml *root; /* NULL if the file holds no document */
    qn_yaml *newest;
} qn_yaml_tree;

/* Of a file whose name ends in .md, only the front matter is read. */
qn_status qn_yaml_read(qn_yaml_tree *tree, const char *path, qn_error *err);
qn_status qn_yaml_parse(qn_yaml_tree *tree, qn_span text, const char *path, qn_error *err); /* what it has read */
void qn_yaml_free(qn_yaml_tree *tree);

/* NULL if `map` is NULL or no map, or if the key is absent or null. */
const qn_yaml *qn_yaml_get(const qn_yaml *map, const char *key);

/* Like qn_fail, with "path:line: " in front. */
#define qn_fail_line(err, status, path, line, ...)                                                                     \
    (qn_error_set(err, status, __VA_ARGS__), qn_fail(err, status, "%s:%zu: %s", path, (size_t)(line), (err)->message))

#endif
