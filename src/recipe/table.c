#include "recipe/table.h"

#include <string.h>
#include <strings.h>

#include "base/misspelling.h"
#include "base/text.h"

static const char *const *row_at(qn_table table, size_t index) {
    return (const char *const *)((const char *)table.rows + index * table.row_size);
}

static const void *find(qn_table table, const char *name, int compare(const char *, const char *)) {
    for (size_t i = 0; i < table.count; i++)
        if (!compare(*row_at(table, i), name)) return row_at(table, i);
    return NULL;
}

const void *qn_table_find(qn_table table, const char *name) { return find(table, name, strcmp); }

const void *qn_table_find_any_case(qn_table table, const char *name) { return find(table, name, strcasecmp); }

void qn_table_explain(qn_error *err, qn_status status, const char *what, const char *name, const qn_table *tables,
                      size_t count) {
    const char *nearest = NULL;
    qn_text all = {0};
    for (size_t t = 0; t < count; t++) {
        for (size_t i = 0; i < tables[t].count; i++) {
            const char *known = *row_at(tables[t], i), *const rivals[] = {nearest ? nearest : known, known};
            nearest = qn_nearest(name, rivals, QN_COUNT(rivals));
            qn_text_printf(&all, "%s%s", all.length ? ", " : "", known);
        }
    }
    if (nearest)
        qn_error_set(err, status, "unknown %s '%.100s'; did you mean '%s'?", what, name, nearest);
    else
        qn_error_set(err, status, "unknown %s '%.100s'; the known ones are %s", what, name, all.data ? all.data : "");
    qn_text_free(&all);
}
