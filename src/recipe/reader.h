/* What the parts of the recipe reader share: its state, the check of a map's keys, and typed values. */
#ifndef QN_RECIPE_READER_H
#define QN_RECIPE_READER_H

#include "recipe/recipe.h"
#include "recipe/table.h"
#include "recipe/yaml_tree.h"

enum { QN_MAX_PATTERNS = 10000, QN_MAX_UNQUANTIZED = 1000, QN_MAX_QUANTIZERS = 100 };

typedef struct {
    qn_recipe *recipe; /* under construction; its place is the file */
    size_t group_capacity, earlier_capacity, pattern_count;
    qn_yaml_entry awq, smoothquant, quantizer; /* the latest of each; one all-in-one AWQModifier is both */
    const qn_yaml *waiting_gatherer; /* the key of an IMatrixGatherer that no quantizing modifier has followed yet */
    bool warned_of_indentation;
    qn_monitor *monitor;
    qn_error *err;
} qn_reader;

#define qn_fail_at(in, node, status, ...)                                                                              \
    qn_fail_line((in)->err, status, (in)->recipe->place, (node)->line, __VA_ARGS__)
/* Puts the node's place in front of the message of a call that failed. */
qn_status qn_blame(qn_reader *in, const qn_yaml *node, qn_status status);
char *qn_place_of(const qn_reader *in, const qn_yaml *node); /* the caller frees it; NULL if memory runs out */

typedef enum {
    QN_KEY_OPTIONAL, /* null is the same as leaving it out */
    QN_KEY_NOT_NULL, /* may be left out, but null has no meaning */
    QN_KEY_REQUIRED,
    QN_KEY_NO_EFFECT,  /* on what quern writes */
    QN_KEY_UNSUPPORTED /* unless it is null */
} qn_key_use;

typedef struct {
    const char *name;
    qn_key_use use;
} qn_key;

/* Checks that `node` is a map whose keys agree with the tables of qn_key. `owner` names it in messages. */
qn_status qn_check_keys(qn_reader *in, const qn_yaml *node, const char *owner, const qn_table *tables, size_t count);
qn_status qn_expect(qn_reader *in, const qn_yaml *node, const char *name, qn_yaml_kind kind);

/* Each of these reads the value of `key`, and leaves `out` as it is if that is absent or null. */
qn_status qn_read_bool(qn_reader *in, const qn_yaml *map, const char *key, bool *out);
qn_status qn_read_int(qn_reader *in, const qn_yaml *map, const char *key, int64_t low, int64_t high, int64_t *out);
qn_status qn_read_real(qn_reader *in, const qn_yaml *map, const char *key, double low, double high, double *out);
qn_status qn_read_choice(qn_reader *in, const qn_yaml *map, const char *key, qn_table table, const void **row);

qn_status qn_read_target(qn_reader *in, const qn_yaml *node, const char *name, qn_target *out);
/* Appends a list of targets, or a single one. NULL adds none. */
qn_status qn_read_targets(qn_reader *in, const qn_yaml *node, const char *name, qn_targets *out);

#endif
