#include "data/tokenizer/merger.h"

#include "base/alloc.h"

enum { LONGEST_WORD = 16 << 20, MEMOS = 1 << 15, MEMO_BYTES = 30, MEMO_IDS = 8, NONE = -1 };

/* A word's tokens so far form a linked list. One that has merged into its left neighbour has the id NONE. */
typedef struct {
    int32_t id, previous, next;
} symbol;

/* A merge of the symbol at `left` with the next. It may be out of date by the time that its turn comes. */
typedef struct {
    int32_t rank, left, merged;
} candidate;

typedef struct {
    uint8_t length, count;
    char word[MEMO_BYTES];
    int32_t ids[MEMO_IDS];
} memo;

struct qn_merger {
    const qn_bpe *bpe;
    symbol *symbols;
    size_t symbol_count, symbol_capacity;
    candidate *heap;
    size_t heap_count, heap_capacity;
    memo memos[MEMOS]; /* by hash; a newcomer takes the place */
};

qn_merger *qn_merger_new(const qn_bpe *bpe) {
    qn_merger *merger = qn_calloc(1, sizeof *merger);
    if (merger) merger->bpe = bpe;
    return merger;
}

void qn_merger_free(qn_merger *merger) {
    if (!merger) return;
    free(merger->symbols);
    free(merger->heap);
    free(merger);
}

static void add_symbol(qn_merger *m, int32_t id) {
    int32_t at = (int32_t)m->symbol_count++;
    m->symbols[at] = (symbol){.id = id, .previous = at - 1, .next = NONE};
    if (at) m->symbols[at - 1].next = at;
}

static bool add_bytes(qn_merger *m, qn_span character) {
    const unsigned char *bytes = (const unsigned char *)character.data;
    for (size_t i = 0; i < character.length; i++)
        if (m->bpe->bytes[bytes[i]] < 0) return false;
    for (size_t i = 0; i < character.length; i++) add_symbol(m, m->bpe->bytes[bytes[i]]);
    return true;
}

/* As in `tokenizers`, an unknown token waits for the next known character, so fallback bytes can overtake it. */
static void add_characters(qn_merger *m, qn_span word) {
    const qn_bpe *bpe = m->bpe;
    bool unknown_waits = false;
    for (size_t start = 0, end = 0; start < word.length; start = end) {
        qn_utf8_next(word, &end);
        qn_span character = qn_slice(word, start, end);
        int32_t id = qn_vocab_find(&bpe->vocab, character);
        if (id < 0 && (add_bytes(m, character) || bpe->unknown < 0)) continue;
        if (unknown_waits && (id >= 0 || !bpe->fuse_unknown)) add_symbol(m, bpe->unknown);
        unknown_waits = id < 0;
        if (id >= 0) add_symbol(m, id);
    }
    if (unknown_waits) add_symbol(m, bpe->unknown);
}

static bool precedes(candidate a, candidate b) { return a.rank != b.rank ? a.rank < b.rank : a.left < b.left; }

static const qn_pair *merge_at(const qn_merger *m, int32_t left) {
    if (left == NONE || m->symbols[left].id == NONE || m->symbols[left].next == NONE) return NULL;
    return qn_pair_map_find(&m->bpe->merges, (qn_pair){m->symbols[left].id, m->symbols[m->symbols[left].next].id});
}

static void propose(qn_merger *m, int32_t left) {
    const qn_pair *merge = merge_at(m, left);
    if (!merge) return;
    candidate added = {.rank = merge->first, .left = left, .merged = merge->second};
    size_t at = m->heap_count++;
    for (; at && precedes(added, m->heap[(at - 1) / 2]); at = (at - 1) / 2) m->heap[at] = m->heap[(at - 1) / 2];
    m->heap[at] = added;
}

static candidate take_best(qn_merger *m) {
    candidate best = m->heap[0], last = m->heap[--m->heap_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < m->heap_count; at = child) {
        if (child + 1 < m->heap_count && precedes(m->heap[child + 1], m->heap[child])) child++;
        if (!precedes(m->heap[child], last)) break;
        m->heap[at] = m->heap[child];
    }
    m->heap[at] = last;
    return best;
}

static void merge_symbols(qn_merger *m) {
    for (size_t i = 0; i < m->symbol_count; i++) propose(m, (int32_t)i);
    while (m->heap_count) {
        candidate best = take_best(m);
        const qn_pair *current = merge_at(m, best.left);
        if (!current || current->second != best.merged) continue;
        symbol *left = &m->symbols[best.left], *right = &m->symbols[left->next];
        left->id = best.merged;
        left->next = right->next;
        right->id = NONE;
        if (left->next != NONE) m->symbols[left->next].previous = best.left;
        propose(m, left->previous);
        propose(m, best.left);
    }
}

static qn_status merge_afresh(qn_merger *m, qn_span word, qn_ids *out, qn_error *err) {
    if (word.length > LONGEST_WORD)
        return qn_fail(err, QUERN_EINPUT, "a word is longer than the limit of %d MiB; remove it", LONGEST_WORD >> 20);
    /* A byte gives at most one symbol, and each merge takes one candidate and adds at most two. */
    if (!qn_reserve(&m->symbols, &m->symbol_capacity, word.length, sizeof *m->symbols) ||
        !qn_reserve(&m->heap, &m->heap_capacity, 2 * word.length, sizeof *m->heap))
        return qn_fail_memory(err);
    m->symbol_count = 0;
    add_characters(m, word);
    merge_symbols(m);
    for (size_t i = 0; i < m->symbol_count; i++)
        if (m->symbols[i].id != NONE) qn_ids_append(out, &m->symbols[i].id, 1);
    return out->failed ? qn_fail_memory(err) : QUERN_OK;
}

qn_status qn_merge(qn_merger *merger, qn_span word, qn_ids *out, qn_error *err) {
    if (word.length > MEMO_BYTES) return merge_afresh(merger, word, out, err);
    memo *known = &merger->memos[qn_hash(word) % MEMOS];
    if (known->length == word.length && !memcmp(known->word, word.data, word.length)) {
        qn_ids_append(out, known->ids, known->count);
        return out->failed ? qn_fail_memory(err) : QUERN_OK;
    }
    size_t start = out->count;
    qn_status rc = merge_afresh(merger, word, out, err);
    size_t count = out->count - start;
    if (rc || !count || count > MEMO_IDS) return rc;
    *known = (memo){.length = (uint8_t)word.length, .count = (uint8_t)count};
    memcpy(known->word, word.data, word.length);
    memcpy(known->ids, out->items + start, count * sizeof *known->ids);
    return QUERN_OK;
}
