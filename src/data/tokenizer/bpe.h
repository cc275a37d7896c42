/* The BPE model of tokenizer.json: its vocabulary, its merges and what becomes of characters that it lacks. */
#ifndef QN_DATA_TOKENIZER_BPE_H
#define QN_DATA_TOKENIZER_BPE_H

#include "data/tokenizer/description.h"
#include "data/tokenizer/tables.h"

enum { QN_LARGEST_ID = 1 << 30, QN_SEAM_BITS = 1 << 20 };

/* Start from {0}. Ids are negative where the vocabulary has none. */
typedef struct {
    qn_vocab vocab;
    qn_pair_map merges; /* left id and right id -> rank and merged id */
    int32_t unknown, bytes[256];
    bool fuse_unknown, ignore_merges;
    bool bytes_stand_alone;          /* every byte has a fallback token, and no merge takes one */
    uint8_t seams[QN_SEAM_BITS / 8]; /* hashes of the pairs of characters that some merge brings together */
} qn_bpe;

/* Free `bpe` even on failure. */
qn_status qn_bpe_load(qn_bpe *bpe, const qn_tokenizer_description *description, const char *place, qn_error *err);
/* Whether the two sides of a seam inside a word encode the same apart. */
bool qn_bpe_can_part(const qn_bpe *bpe, qn_seam seam);
/* The length of a start of `word` that encodes the same without the rest. Tokenizers in the style of SentencePiece
 * take a whole text for one word, and this is what keeps their work small. */
size_t qn_bpe_segment(const qn_bpe *bpe, qn_span word);
void qn_bpe_free(qn_bpe *bpe);

#endif
