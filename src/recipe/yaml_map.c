#include "recipe/yaml_map.h"

#include <string.h>

#include "base/alloc.h"

/* An entry on its way into a map. Of several with one key, the first gives the position and the last the value. */
typedef struct {
    qn_yaml_entry entry;
    size_t position;
    bool merged;
} candidate;

typedef struct {
    candidate *items;
    size_t count, capacity;
    const char *path;
    qn_error *err;
} candidates;

static qn_status add_entries(candidates *list, const qn_yaml *map, bool merged) {
    if (!qn_reserve(&list->items, &list->capacity, list->count + map->count, sizeof *list->items))
        return qn_fail_memory(list->err);
    for (size_t i = 0; i < map->count; i++) {
        if (map->entries[i].key->kind == QN_YAML_MERGE) continue;
        list->items[list->count] = (candidate){map->entries[i], list->count, merged};
        list->count++;
    }
    return QUERN_OK;
}

static qn_status add_merge(candidates *list, qn_yaml_entry merge) {
    bool several = merge.value->kind == QN_YAML_LIST;
    qn_status rc = QUERN_OK;
    for (size_t i = several ? merge.value->count : 1; i > 0 && !rc; i--) { /* backwards, since earlier maps win */
        const qn_yaml *from = several ? merge.value->entries[i - 1].value : merge.value;
        if (from->kind != QN_YAML_MAP)
            return qn_fail_line(list->err, QUERN_EINPUT, list->path, merge.key->line,
                                "'<<' cannot merge this value; give it a map or a list of maps");
        rc = add_entries(list, from, true);
    }
    return rc;
}

static int by_position(const void *a, const void *b) {
    size_t left = ((const candidate *)a)->position, right = ((const candidate *)b)->position;
    return (left > right) - (left < right);
}

static int by_key(const void *a, const void *b) {
    int order = strcmp(((const candidate *)a)->entry.key->text, ((const candidate *)b)->entry.key->text);
    return order ? order : by_position(a, b);
}

static qn_status keep_one_per_key(candidates *list) {
    if (!list->count) return QUERN_OK;
    qsort(list->items, list->count, sizeof *list->items, by_key);
    candidate *kept = list->items;
    for (const candidate *next = kept + 1; next < list->items + list->count; next++) {
        const qn_yaml *key = next->entry.key;
        if (strcmp(key->text, kept->entry.key->text) != 0)
            *++kept = *next;
        else if (kept->merged)
            *kept = (candidate){next->entry, kept->position, next->merged};
        else
            return qn_fail_line(list->err, QUERN_EINPUT, list->path, key->line,
                                "'%.100s' is already given on line %zu; remove one of the two", key->text,
                                kept->entry.key->line);
    }
    list->count = (size_t)(kept - list->items) + 1;
    qsort(list->items, list->count, sizeof *list->items, by_position);
    return QUERN_OK;
}

qn_status qn_yaml_settle_keys(qn_yaml *map, const char *path, qn_error *err) {
    candidates list = {.path = path, .err = err};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; i < map->count && !rc; i++)
        if (map->entries[i].key->kind == QN_YAML_MERGE) rc = add_merge(&list, map->entries[i]);
    if (rc || (rc = add_entries(&list, map, false)) || (rc = keep_one_per_key(&list))) goto done;
    if (!qn_reserve(&map->entries, &map->capacity, list.count, sizeof *map->entries)) {
        rc = qn_fail_memory(err);
        goto done;
    }
    for (map->count = 0; map->count < list.count; map->count++) map->entries[map->count] = list.items[map->count].entry;
done:
    free(list.items);
    return rc;
}
