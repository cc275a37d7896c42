/* The tokenizer's hash tables and lists. Start each from {0}. Functions that add return false if memory runs out. */
#ifndef QN_DATA_TOKENIZER_TABLES_H
#define QN_DATA_TOKENIZER_TABLES_H

#include "data/tokenizer/unicode.h"

/* SplitMix64's output function: every bit of the result depends on every bit of `x`. */
static inline uint64_t qn_scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}
uint64_t qn_hash(qn_span text);

/* Token ids. After a failed allocation adding does nothing and `failed` stays set, as with qn_text. */
typedef struct {
    int32_t *items;
    size_t count, capacity;
    bool failed;
} qn_ids;

void qn_ids_append(qn_ids *ids, const int32_t *items, size_t count);
void qn_ids_free(qn_ids *ids);

/* A map from a pair of numbers, neither negative, to a pair of numbers. */
typedef struct {
    int32_t first, second;
} qn_pair;

typedef struct {
    struct qn_pair_slot *slots;
    size_t count, capacity;
} qn_pair_map;

bool qn_pair_map_set(qn_pair_map *map, qn_pair key, qn_pair value);
qn_pair *qn_pair_map_find(const qn_pair_map *map, qn_pair key); /* NULL if absent; valid until the next set */
void qn_pair_map_free(qn_pair_map *map);

/* A map from tokens to their ids. */
typedef struct {
    qn_pair_map index; /* hash and attempt -> entry and id */
    qn_text spellings; /* end to end */
    qn_ids ends;       /* of each entry in `spellings` */
} qn_vocab;

bool qn_vocab_set(qn_vocab *vocab, qn_span token, int32_t id); /* the tokens must add up to less than 2 GiB */
int32_t qn_vocab_find(const qn_vocab *vocab, qn_span token);   /* negative if absent */
qn_span qn_vocab_spelling(const qn_vocab *vocab, int32_t entry);
/* Maps each id, paired with zero, to `tag` and its entry. */
bool qn_vocab_invert(const qn_vocab *vocab, int32_t tag, qn_pair_map *entries);
void qn_vocab_free(qn_vocab *vocab);

#endif
