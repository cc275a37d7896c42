#include "recipe/reader.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/plain_locale.h"

qn_status qn_blame(qn_reader *in, const qn_yaml *node, qn_status status) {
    return qn_fail_at(in, node, status, "%s", in->err->message);
}

char *qn_place_of(const qn_reader *in, const qn_yaml *node) {
    return qn_format("%s:%zu", in->recipe->place, node->line);
}

static const char *const kind_names[] = {
    [QN_YAML_NULL] = "a null",      [QN_YAML_BOOL] = "a truth value", [QN_YAML_INT] = "a whole number",
    [QN_YAML_FLOAT] = "a fraction", [QN_YAML_STRING] = "a string",    [QN_YAML_MERGE] = "a merge key",
    [QN_YAML_LIST] = "a list",      [QN_YAML_MAP] = "a map",
};

static bool is_expression(const qn_yaml *node) { return node->text && qn_starts_with(node->text, "eval("); }

static qn_status fail_value(qn_reader *in, const qn_yaml *node, const char *name, const char *wanted) {
    if (is_expression(node))
        return qn_fail_at(in, node, QUERN_EUNSUPPORTED, "eval() is not supported; write the value of '%.100s' itself",
                          name);
    if (!node->text || !*node->text)
        return qn_fail_at(in, node, QUERN_EINPUT, "'%.100s' has %s; write %s there, and check the indentation", name,
                          node->text ? "no value" : kind_names[node->kind], wanted);
    return qn_fail_at(in, node, QUERN_EINPUT, "'%.100s' has %s, '%.100s'; write %s there", name, kind_names[node->kind],
                      node->text, wanted);
}

qn_status qn_expect(qn_reader *in, const qn_yaml *node, const char *name, qn_yaml_kind kind) {
    return node->kind == kind && !is_expression(node) ? QUERN_OK : fail_value(in, node, name, kind_names[kind]);
}

static qn_status check_key(qn_reader *in, qn_yaml_entry entry, const qn_table *tables, size_t count) {
    const qn_key *key = NULL;
    for (size_t i = 0; i < count && !key; i++) key = qn_table_find(tables[i], entry.key->text);
    if (!key) {
        qn_table_explain(in->err, QUERN_EINPUT, "key", entry.key->text, tables, count);
        return qn_blame(in, entry.key, QUERN_EINPUT);
    }
    bool null = entry.value->kind == QN_YAML_NULL;
    if (key->use == QN_KEY_NOT_NULL && null)
        return qn_fail_at(in, entry.key, QUERN_EINPUT, "'%s' has no value; give it one or remove it", key->name);
    if (key->use == QN_KEY_UNSUPPORTED && !null)
        return qn_fail_at(in, entry.key, QUERN_EUNSUPPORTED, "'%s' is not supported; remove it or set it to null",
                          key->name);
    return QUERN_OK;
}

static qn_status check_required(qn_reader *in, const qn_yaml *map, const char *owner, qn_table table) {
    const qn_key *keys = table.rows;
    for (size_t i = 0; i < table.count; i++)
        if (keys[i].use == QN_KEY_REQUIRED && !qn_yaml_get(map, keys[i].name))
            return qn_fail_at(in, map, QUERN_EINPUT, "'%.100s' lacks '%s'; add it", owner, keys[i].name);
    return QUERN_OK;
}

qn_status qn_check_keys(qn_reader *in, const qn_yaml *node, const char *owner, const qn_table *tables, size_t count) {
    qn_status rc = qn_expect(in, node, owner, QN_YAML_MAP);
    for (size_t i = 0; i < node->count && !rc; i++) rc = check_key(in, node->entries[i], tables, count);
    for (size_t i = 0; i < count && !rc; i++) rc = check_required(in, node, owner, tables[i]);
    return rc;
}

/* llm-compressor converts such spellings as "true" and 1, and below "4" and 4.0, so recipes hold them. */
static const struct truth {
    const char *name;
    bool value;
} truths[] = {
    {"true", true},   {"yes", true}, {"on", true},   {"1", true},
    {"false", false}, {"no", false}, {"off", false}, {"0", false},
};

qn_status qn_read_bool(qn_reader *in, const qn_yaml *map, const char *key, bool *out) {
    const qn_yaml *node = qn_yaml_get(map, key);
    if (!node) return QUERN_OK;
    const struct truth *truth = node->text ? qn_table_find_any_case(QN_TABLE(truths), node->text) : NULL;
    if (!truth) return fail_value(in, node, key, "true or false");
    *out = truth->value;
    return QUERN_OK;
}

static bool parse_whole(const char *text, int64_t *out) {
    char *end;
    *out = strtoll(text, &end, 10);
    if (end == text) return false;
    return !end[*end == '.' ? 1 + strspn(end + 1, "0") : 0];
}

qn_status qn_read_int(qn_reader *in, const qn_yaml *map, const char *key, int64_t low, int64_t high, int64_t *out) {
    const qn_yaml *node = qn_yaml_get(map, key);
    if (!node) return QUERN_OK;
    int64_t value = node->integer;
    if (node->kind != QN_YAML_INT && !(node->text && parse_whole(node->text, &value)))
        return fail_value(in, node, key, kind_names[QN_YAML_INT]);
    if (value < low || value > high)
        return qn_fail_at(in, node, QUERN_EINPUT, "'%s' is %.100s; write a number from %lld to %lld", key, node->text,
                          (long long)low, (long long)high);
    *out = value;
    return QUERN_OK;
}

qn_status qn_read_real(qn_reader *in, const qn_yaml *map, const char *key, double low, double high, double *out) {
    const qn_yaml *node = qn_yaml_get(map, key);
    if (!node) return QUERN_OK;
    double value = (double)node->integer;
    if (node->kind != QN_YAML_INT) {
        if (!node->text) return fail_value(in, node, key, "a number");
        locale_t host = qn_plain_locale_enter();
        if (!host) return qn_fail_memory(in->err);
        char *end;
        value = strtod(node->text, &end);
        qn_plain_locale_leave(host);
        if (end == node->text || *end) return fail_value(in, node, key, "a number");
    }
    if (!(value >= low && value <= high))
        return qn_fail_at(in, node, QUERN_EINPUT, "'%s' is %.100s; write a number from %.10g to %.10g", key, node->text,
                          low, high);
    *out = value;
    return QUERN_OK;
}

qn_status qn_read_choice(qn_reader *in, const qn_yaml *map, const char *key, qn_table table, const void **row) {
    const qn_yaml *node = qn_yaml_get(map, key);
    if (!node) return QUERN_OK;
    if (!node->text || is_expression(node)) return fail_value(in, node, key, "a name");
    const void *found = qn_table_find_any_case(table, node->text);
    if (!found) {
        qn_table_explain(in->err, QUERN_EINPUT, key, node->text, &table, 1);
        return qn_blame(in, node, QUERN_EINPUT);
    }
    *row = found;
    return QUERN_OK;
}

qn_status qn_read_target(qn_reader *in, const qn_yaml *node, const char *name, qn_target *out) {
    if (node->kind == QN_YAML_MAP && node->count == 1 && !strcmp(node->entries[0].key->text, "re"))
        return qn_fail_at(in, node, QUERN_EINPUT, "a space after 're:' makes this a map; remove the space");
    qn_status rc = qn_expect(in, node, name, QN_YAML_STRING);
    if (rc) return rc;
    char *place = qn_place_of(in, node);
    rc = place ? qn_target_init(out, node->text, place, in->err) : qn_fail_memory(in->err);
    free(place);
    if (rc) return rc;
    /* No module or class has such a name, so a list that lost its brackets or commas would silently match nothing. */
    if (!out->regex && strpbrk(node->text, ", \t\n"))
        return qn_fail_at(in, node, QUERN_EINPUT, "'%.100s' is not one name; write a list, as in [first, second]",
                          node->text);
    if (out->regex && ++in->pattern_count > QN_MAX_PATTERNS)
        return qn_fail_at(in, node, QUERN_EINPUT, "past the limit of %d patterns; write broader ones", QN_MAX_PATTERNS);
    return QUERN_OK;
}

qn_status qn_read_targets(qn_reader *in, const qn_yaml *node, const char *name, qn_targets *out) {
    if (!node) return QUERN_OK;
    bool list = node->kind == QN_YAML_LIST;
    size_t count = list ? node->count : 1;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; i < count && !rc; i++) {
        qn_target target = {0};
        rc = qn_read_target(in, list ? node->entries[i].value : node, name, &target);
        if (!rc) rc = qn_targets_take(out, &target, in->err);
        qn_target_free(&target);
    }
    return rc;
}
