/* Added tokens, which are found in a text before it is split: some before it is normalized, the others after. */
#ifndef QN_DATA_TOKENIZER_ADDED_H
#define QN_DATA_TOKENIZER_ADDED_H

#include "data/tokenizer/normalizer.h"
#include "data/tokenizer/tables.h"

/* A trie. Start from {0}. */
typedef struct {
    qn_pair_map edges;  /* node and byte -> next node, and the index of the token that ends there or -1 */
    bool starts[256];   /* the bytes that tokens start with */
    qn_vocab spellings; /* for decoding */
    qn_pair_map seams;  /* the pairs of characters within tokens, and those at their edges that bind the next */
    struct qn_added_token *tokens;
    size_t count, capacity;
} qn_added;

/* Each entry of `list` is an object or, for a special token with no options, a string. A token that comes again
 * keeps its id and takes the later options. Free both sets even on failure. */
qn_status qn_added_load(qn_added *raw, qn_added *normalized, const qn_json *list, const qn_vocab *vocab,
                        qn_normalizer *normalizer, const char *place, qn_error *err);
/* Whether the same tokens are found in a text that is parted at the seam, whose left side is no white space. */
bool qn_added_can_part(const qn_added *added, qn_seam seam);
void qn_added_free(qn_added *added);

/* A walk through a text. Set `text`, and leave the rest zero. */
typedef struct {
    qn_span text;
    size_t searched, consumed;
} qn_added_walk;

/* Gives the ordinary text, perhaps empty, up to the next token. Returns that token's id, or -1 at the end. */
int32_t qn_added_next(const qn_added *added, qn_added_walk *walk, qn_span *before);

#endif
