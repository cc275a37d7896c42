#include "data/tokenizer/tables.h"

#include <string.h>

#include "base/alloc.h"

enum { FIRST_SLOTS = 64 };

struct qn_pair_slot {
    uint64_t key; /* zero while free */
    qn_pair value;
};

uint64_t qn_hash(qn_span text) {
    uint64_t hash = text.length;
    for (size_t i = 0; i < text.length; i++) hash = (hash ^ (unsigned char)text.data[i]) * 0x100000001B3;
    return qn_scramble(hash);
}

void qn_ids_append(qn_ids *ids, const int32_t *items, size_t count) {
    if (ids->failed || !count) return;
    ids->failed = !qn_reserve(&ids->items, &ids->capacity, qn_add(ids->count, count), sizeof *items);
    if (ids->failed) return;
    memcpy(ids->items + ids->count, items, count * sizeof *items);
    ids->count += count;
}

void qn_ids_free(qn_ids *ids) {
    free(ids->items);
    *ids = (qn_ids){0};
}

static uint64_t pack(qn_pair key) { return ((uint64_t)key.first << 32 | (uint64_t)key.second) + 1; }

static struct qn_pair_slot *slot_for(const qn_pair_map *map, uint64_t key) {
    size_t mask = map->capacity - 1, at = qn_scramble(key) & mask;
    while (map->slots[at].key && map->slots[at].key != key) at = (at + 1) & mask;
    return &map->slots[at];
}

static bool grow(qn_pair_map *map) {
    qn_pair_map grown = {.count = map->count, .capacity = qn_max(FIRST_SLOTS, 2 * map->capacity)};
    if (!(grown.slots = qn_calloc(grown.capacity, sizeof *grown.slots))) return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key) *slot_for(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return true;
}

bool qn_pair_map_set(qn_pair_map *map, qn_pair key, qn_pair value) {
    if (map->count >= map->capacity / 8 * 5 && !grow(map)) return false;
    struct qn_pair_slot *slot = slot_for(map, pack(key));
    map->count += !slot->key;
    *slot = (struct qn_pair_slot){pack(key), value};
    return true;
}

qn_pair *qn_pair_map_find(const qn_pair_map *map, qn_pair key) {
    if (!map->count) return NULL;
    struct qn_pair_slot *slot = slot_for(map, pack(key));
    return slot->key ? &slot->value : NULL;
}

void qn_pair_map_free(qn_pair_map *map) {
    free(map->slots);
    *map = (qn_pair_map){0};
}

qn_span qn_vocab_spelling(const qn_vocab *vocab, int32_t entry) {
    const int32_t *ends = vocab->ends.items;
    return qn_slice(qn_span_of(&vocab->spellings), entry ? (size_t)ends[entry - 1] : 0, (size_t)ends[entry]);
}

static bool spells(const qn_vocab *vocab, int32_t entry, qn_span token) {
    qn_span spelling = qn_vocab_spelling(vocab, entry);
    return spelling.length == token.length && !memcmp(spelling.data, token.data, token.length);
}

/* Tokens with the same hash take successive attempts. If the token is absent, `key` is where it belongs. */
static qn_pair *locate(const qn_vocab *vocab, qn_span token, qn_pair *key) {
    *key = (qn_pair){(int32_t)(qn_hash(token) & INT32_MAX), 0};
    qn_pair *found;
    while ((found = qn_pair_map_find(&vocab->index, *key)) && !spells(vocab, found->first, token)) key->second++;
    return found;
}

bool qn_vocab_set(qn_vocab *vocab, qn_span token, int32_t id) {
    qn_pair key, *found = locate(vocab, token, &key);
    if (found) {
        found->second = id;
        return true;
    }
    qn_pair value = {(int32_t)vocab->ends.count, id};
    qn_text_append(&vocab->spellings, token.data, token.length);
    qn_ids_append(&vocab->ends, &(int32_t){(int32_t)vocab->spellings.length}, 1);
    return !vocab->spellings.failed && !vocab->ends.failed && qn_pair_map_set(&vocab->index, key, value);
}

int32_t qn_vocab_find(const qn_vocab *vocab, qn_span token) {
    qn_pair key, *found = locate(vocab, token, &key);
    return found ? found->second : -1;
}

bool qn_vocab_invert(const qn_vocab *vocab, int32_t tag, qn_pair_map *entries) {
    for (size_t i = 0; i < vocab->index.capacity; i++) {
        const struct qn_pair_slot *slot = &vocab->index.slots[i];
        if (slot->key && !qn_pair_map_set(entries, (qn_pair){slot->value.second, 0}, (qn_pair){tag, slot->value.first}))
            return false;
    }
    return true;
}

void qn_vocab_free(qn_vocab *vocab) {
    qn_pair_map_free(&vocab->index);
    qn_text_free(&vocab->spellings);
    qn_ids_free(&vocab->ends);
}
