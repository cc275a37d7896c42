#include "data/tokenizer/bpe.h"

#include <stdio.h>

#include "data/tokenizer/description.h"

static size_t seam_bit(int32_t left, int32_t right) {
    return qn_scramble((uint64_t)left << 32 | (uint64_t)right) % QN_SEAM_BITS;
}

size_t qn_bpe_segment(const qn_bpe *bpe, qn_span word) {
    size_t start = 0, middle = 0;
    int32_t left = qn_utf8_next(word, &middle);
    for (size_t end = middle; end < word.length; start = middle, middle = end) {
        int32_t right = qn_utf8_next(word, &end);
        size_t bit = seam_bit(left, right);
        /* A character outside the vocabulary turns into other tokens, or none, and the seams say nothing of those. */
        if (!(bpe->seams[bit / 8] >> bit % 8 & 1) && qn_vocab_find(&bpe->vocab, qn_slice(word, start, middle)) >= 0 &&
            qn_vocab_find(&bpe->vocab, qn_slice(word, middle, end)) >= 0)
            return middle;
        left = right;
    }
    return word.length;
}

static qn_status load_vocab(qn_bpe *bpe, qn_json *vocab, qn_text *scratch, const char *place, qn_error *err) {
    if (!json_object_is_type(vocab, json_type_object)) return qn_fail_damaged(err, place, "model.vocab");
    struct json_object_iter entry;
    json_object_object_foreachC(vocab, entry) {
        size_t id;
        if (!qn_json_size(entry.val, &id) || id > QN_LARGEST_ID)
            return qn_fail_damaged(err, place, "an id in model.vocab");
        qn_description_key(scratch, entry.key);
        if (scratch->failed || !qn_vocab_set(&bpe->vocab, qn_span_of(scratch), (int32_t)id)) return qn_fail_memory(err);
    }
    return QUERN_OK;
}

/* A merge is written "a b" or ["a", "b"]. */
static bool read_merge(const qn_json *merge, qn_span *left, qn_span *right) {
    qn_span both = qn_json_span(merge);
    const char *space = both.data ? memchr(both.data, ' ', both.length) : NULL;
    *left = space ? qn_slice(both, 0, (size_t)(space - both.data)) : qn_json_span(qn_json_at(merge, 0));
    *right = space ? qn_slice(both, left->length + 1, both.length) : qn_json_span(qn_json_at(merge, 1));
    return left->length && right->length && qn_json_length(merge) <= 2;
}

static qn_status load_merge(qn_bpe *bpe, const qn_json *merge, int32_t rank, qn_text *scratch, const char *place,
                            qn_error *err) {
    qn_span left, right;
    if (!read_merge(merge, &left, &right)) return qn_fail_damaged(err, place, "an entry of model.merges");
    scratch->length = 0;
    qn_text_append(scratch, left.data, left.length);
    qn_text_append(scratch, right.data, right.length);
    if (scratch->failed) return qn_fail_memory(err);
    qn_pair parts = {qn_vocab_find(&bpe->vocab, left), qn_vocab_find(&bpe->vocab, right)};
    int32_t merged = qn_vocab_find(&bpe->vocab, qn_span_of(scratch));
    if (parts.first < 0 || parts.second < 0 || merged < 0)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: the merge into '%.100s' needs a token that model.vocab lacks; fetch the file again", place,
                       scratch->data);
    size_t left_end = left.length, right_start = 0;
    size_t bit = seam_bit(qn_utf8_previous(left, &left_end), qn_utf8_next(right, &right_start));
    bpe->seams[bit / 8] |= (uint8_t)(1U << bit % 8);
    return qn_pair_map_set(&bpe->merges, parts, (qn_pair){rank, merged}) ? QUERN_OK : qn_fail_memory(err);
}

static qn_status load_fallbacks(qn_bpe *bpe, const qn_json *json, const char *place, qn_error *err) {
    bool byte_fallback = qn_field_flag(json, "byte_fallback", false);
    for (unsigned byte = 0; byte < QN_COUNT(bpe->bytes); byte++) {
        char name[8];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        bpe->bytes[byte] = byte_fallback ? qn_vocab_find(&bpe->vocab, (qn_span){name, strlen(name)}) : -1;
    }
    qn_span unknown = qn_json_span(qn_json_get(json, "unk_token"));
    bpe->unknown = unknown.data ? qn_vocab_find(&bpe->vocab, unknown) : -1;
    bpe->fuse_unknown = qn_field_flag(json, "fuse_unk", false);
    return unknown.data && bpe->unknown < 0 ? qn_fail_damaged(err, place, "unk_token's entry in model.vocab")
                                            : QUERN_OK;
}

static qn_status refuse_variants(const qn_json *json, const char *place, qn_error *err) {
    /* Old files name no type, and only BPE has merges. */
    const char *type = qn_field_string(json, "type", qn_json_has(json, "merges") ? "BPE" : "of no type");
    if (strcmp(type, "BPE") != 0) return qn_fail_unsupported(err, place, "model", type);
    const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < QN_COUNT(affixes); i++)
        if (*qn_field_string(json, affixes[i], "")) return qn_fail_unsupported(err, place, "BPE option", affixes[i]);
    double dropout;
    if (qn_json_number(qn_json_get(json, "dropout"), &dropout) && dropout > 0)
        return qn_fail_unsupported(err, place, "BPE option", "dropout");
    return QUERN_OK;
}

qn_status qn_bpe_load(qn_bpe *bpe, const qn_json *json, const char *place, qn_error *err) {
    const qn_json *merges = qn_json_get(json, "merges");
    qn_text scratch = {0};
    qn_status rc = refuse_variants(json, place, err);
    if (!rc && !json_object_is_type(merges, json_type_array)) rc = qn_fail_damaged(err, place, "model.merges");
    if (!rc) rc = load_vocab(bpe, qn_json_get(json, "vocab"), &scratch, place, err);
    for (size_t i = 0; !rc && i < qn_json_length(merges); i++)
        rc = load_merge(bpe, qn_json_at(merges, i), (int32_t)i, &scratch, place, err);
    qn_text_free(&scratch);
    bpe->ignore_merges = qn_field_flag(json, "ignore_merges", false);
    return rc ? rc : load_fallbacks(bpe, json, place, err);
}

void qn_bpe_free(qn_bpe *bpe) {
    qn_vocab_free(&bpe->vocab);
    qn_pair_map_free(&bpe->merges);
}
