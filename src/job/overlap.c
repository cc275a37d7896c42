/* Samples are cut into pieces from their ends, and each piece is looked for at every position of the others. */
#include "job/overlap.h"

#include "base/alloc.h"
#include "data/tokenizer/tables.h"

enum { PIECE = 16 }; /* tokens; a shorter sample is one piece, and matches only a whole sample */

typedef struct {
    uint64_t hash;
    bool seen;
} piece;

typedef struct {
    piece *pieces; /* sorted; of equal ones, bsearch always finds the same */
    size_t count;
} catalogue;

static int compare_pieces(const void *first, const void *second) {
    const piece *a = first, *b = second;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

static size_t piece_length(const qn_samples *samples, size_t i) {
    return qn_min(PIECE, samples->starts[i + 1] - samples->starts[i]);
}

static piece piece_before(const qn_samples *samples, size_t end, size_t length) {
    return (piece){qn_hash((qn_span){(const char *)(samples->ids + end - length), length * sizeof(int32_t)}), false};
}

static piece *find(const catalogue *c, piece key) {
    return bsearch(&key, c->pieces, c->count, sizeof key, compare_pieces);
}

/* All pictures have the same tokens, which thus say nothing. */
static bool is_uniform(const qn_samples *samples, size_t end, size_t length) {
    for (size_t t = end - length + 1; t < end; t++)
        if (samples->ids[t] != samples->ids[t - 1]) return false;
    return true;
}

static bool is_mostly_seen(const catalogue *c, const qn_samples *samples, size_t i) {
    size_t length = piece_length(samples, i), all = 0, seen = 0;
    for (size_t end = samples->starts[i + 1]; end >= samples->starts[i] + length; end -= length) {
        if (is_uniform(samples, end, length)) continue;
        const piece *found = find(c, piece_before(samples, end, length));
        seen += found && found->seen;
        all++;
    }
    return 2 * seen > all;
}

qn_status qn_count_overlap(size_t *out, const qn_samples *samples, const qn_samples *seen, qn_error *err) {
    catalogue c = {.pieces = qn_calloc(qn_samples_tokens(samples) / PIECE + samples->count, sizeof(piece))};
    if (!c.pieces) return qn_fail_memory(err);
    for (size_t i = 0; i < samples->count; i++)
        for (size_t length = piece_length(samples, i), end = samples->starts[i + 1]; end >= samples->starts[i] + length;
             end -= length)
            c.pieces[c.count++] = piece_before(samples, end, length);
    qsort(c.pieces, c.count, sizeof(piece), compare_pieces);
    for (size_t i = 0; i < seen->count; i++)
        for (size_t length = piece_length(seen, i), end = seen->starts[i] + length; end <= seen->starts[i + 1]; end++) {
            piece *found = find(&c, piece_before(seen, end, length));
            if (found) found->seen = true;
        }
    *out = 0;
    for (size_t i = 0; i < samples->count; i++) *out += is_mostly_seen(&c, samples, i);
    free(c.pieces);
    return QUERN_OK;
}
