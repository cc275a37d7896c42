#include "data/tokenizer/bpe.h"

#include <stdio.h>

#include "base/alloc.h"
#include "data/tokenizer/scanner.h"

static size_t seam_bit(qn_seam seam) {
    return qn_scramble((uint64_t)seam.left << 32 | (uint64_t)seam.right) % QN_SEAM_BITS;
}

static bool has_character(const qn_bpe *bpe, int32_t code) {
    char bytes[QN_UTF8_LONGEST];
    return qn_vocab_find(&bpe->vocab, (qn_span){bytes, qn_utf8_put(bytes, code)}) >= 0;
}

bool qn_bpe_can_part(const qn_bpe *bpe, qn_seam seam) {
    size_t bit = seam_bit(seam);
    /* A character outside the vocabulary turns into other tokens, or none, and the seams say nothing of those. */
    return !(bpe->seams[bit / 8] >> bit % 8 & 1) &&
           (bpe->bytes_stand_alone || (has_character(bpe, seam.left) && has_character(bpe, seam.right)));
}

size_t qn_bpe_segment(const qn_bpe *bpe, qn_span word) {
    size_t middle = 0;
    qn_seam seam = {.right = qn_utf8_next(word, &middle)};
    for (size_t end = middle; end < word.length; middle = end) {
        seam = (qn_seam){seam.right, qn_utf8_next(word, &end)};
        if (qn_bpe_can_part(bpe, seam)) return middle;
    }
    return word.length;
}

typedef struct {
    qn_bpe *bpe;
    qn_span rest;
    qn_text token;
    int32_t rank;
    uint8_t *ids; /* QN_SEAM_BITS, for those that were seen */
    bool ids_may_repeat;
    const char *place;
    qn_error *err;
} loader;

static qn_status load_token(loader *l) {
    size_t id;
    if (!qn_scan_string(&l->rest, &l->token) || !qn_scan_mark(&l->rest, ':'))
        return qn_fail_damaged(l->err, l->place, "model.vocab");
    if (!qn_scan_number(&l->rest, QN_LARGEST_ID, &id)) return qn_fail_damaged(l->err, l->place, "an id in model.vocab");
    size_t bit = id % QN_SEAM_BITS;
    l->ids_may_repeat |= l->ids[bit / 8] >> bit % 8 & 1;
    l->ids[bit / 8] |= (uint8_t)(1U << bit % 8);
    bool added = !l->token.failed && qn_vocab_set(&l->bpe->vocab, qn_span_of(&l->token), (int32_t)id);
    return added ? QUERN_OK : qn_fail_memory(l->err);
}

/* A merge is written "a b" or ["a", "b"]. Leaves "ab" in l->token. Returns the length of "a", or zero. */
static size_t scan_merge(loader *l) {
    qn_text *token = &l->token;
    bool listed = qn_scan_mark(&l->rest, '[');
    if (!qn_scan_string(&l->rest, token) || token->failed) return 0;
    size_t left = token->length;
    if (listed)
        return qn_scan_mark(&l->rest, ',') && qn_scan_string(&l->rest, token) && qn_scan_mark(&l->rest, ']') ? left : 0;
    char *space = memchr(token->data, ' ', token->length);
    if (!space) return 0;
    left = (size_t)(space - token->data);
    memmove(space, space + 1, token->length-- - left); /* with the NUL */
    return left;
}

static bool looks_like_byte(qn_span token) { return token.length == strlen("<0x00>") && !memcmp(token.data, "<0x", 3); }

static qn_status load_merge(loader *l) {
    qn_bpe *bpe = l->bpe;
    size_t middle = scan_merge(l);
    if (l->token.failed) return qn_fail_memory(l->err);
    qn_span both = qn_span_of(&l->token);
    if (!middle || middle == both.length) return qn_fail_damaged(l->err, l->place, "an entry of model.merges");
    qn_span left = qn_slice(both, 0, middle), right = qn_slice(both, middle, both.length);
    qn_pair parts = {qn_vocab_find(&bpe->vocab, left), qn_vocab_find(&bpe->vocab, right)};
    int32_t merged = qn_vocab_find(&bpe->vocab, both);
    if (parts.first < 0 || parts.second < 0 || merged < 0)
        return qn_fail(l->err, QUERN_EINPUT,
                       "%s: the merge into '%.100s' needs a token that model.vocab lacks; fetch the file again",
                       l->place, both.data);
    if (looks_like_byte(left) || looks_like_byte(right)) bpe->bytes_stand_alone = false;
    size_t bit = seam_bit(qn_seam_at(both, middle));
    bpe->seams[bit / 8] |= (uint8_t)(1U << bit % 8);
    return qn_pair_map_set(&bpe->merges, parts, (qn_pair){l->rank++, merged}) ? QUERN_OK : qn_fail_memory(l->err);
}

static qn_status load_table(loader *l, qn_span text, const char brackets[2], qn_status (*load_entry)(loader *),
                            const char *name) {
    l->rest = text;
    if (!text.data || !qn_scan_mark(&l->rest, brackets[0])) return qn_fail_damaged(l->err, l->place, name);
    if (qn_scan_mark(&l->rest, brackets[1])) return QUERN_OK;
    do {
        l->token.length = 0;
        qn_status rc = load_entry(l);
        if (rc) return rc;
    } while (qn_scan_mark(&l->rest, ','));
    return qn_scan_mark(&l->rest, brackets[1]) ? QUERN_OK : qn_fail_damaged(l->err, l->place, name);
}

static qn_status load_fallbacks(qn_bpe *bpe, const qn_json *json, const char *place, qn_error *err) {
    bool byte_fallback = qn_field_flag(json, "byte_fallback", false), every_byte = true;
    for (unsigned byte = 0; byte < QN_COUNT(bpe->bytes); byte++) {
        char name[8];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        bpe->bytes[byte] = byte_fallback ? qn_vocab_find(&bpe->vocab, (qn_span){name, strlen(name)}) : -1;
        every_byte &= bpe->bytes[byte] >= 0;
    }
    bpe->bytes_stand_alone = every_byte; /* until a merge takes one */
    qn_span unknown = qn_json_span(qn_json_get(json, "unk_token"));
    bpe->unknown = unknown.data ? qn_vocab_find(&bpe->vocab, unknown) : -1;
    bpe->fuse_unknown = qn_field_flag(json, "fuse_unk", false);
    bool lacking = unknown.data && bpe->unknown < 0 && !every_byte;
    return lacking ? qn_fail_damaged(err, place, "unk_token's entry in model.vocab") : QUERN_OK;
}

static qn_status refuse_variants(const qn_json *json, bool has_merges, const char *place, qn_error *err) {
    /* Old files name no type, and only BPE has merges. */
    const char *type = qn_field_string(json, "type", has_merges ? "BPE" : "of no type");
    if (strcmp(type, "BPE") != 0) return qn_fail_unsupported(err, place, "model", type);
    const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < QN_COUNT(affixes); i++)
        if (*qn_field_string(json, affixes[i], "")) return qn_fail_unsupported(err, place, "BPE option", affixes[i]);
    double dropout;
    if (qn_json_number(qn_json_get(json, "dropout"), &dropout) && dropout > 0)
        return qn_fail_unsupported(err, place, "BPE option", "dropout");
    return QUERN_OK;
}

qn_status qn_bpe_load(qn_bpe *bpe, const qn_tokenizer_description *description, const char *place, qn_error *err) {
    const qn_json *json = qn_json_get(description->json, "model");
    loader l = {.bpe = bpe, .ids = qn_calloc(QN_SEAM_BITS / 8, 1), .place = place, .err = err};
    bpe->ignore_merges = qn_field_flag(json, "ignore_merges", false);
    qn_status rc = l.ids ? refuse_variants(json, description->merges.data, place, err) : qn_fail_memory(err);
    if (!rc) rc = load_table(&l, description->vocab, "{}", load_token, "model.vocab");
    if (!rc) rc = load_fallbacks(bpe, json, place, err);
    if (!rc) rc = load_table(&l, description->merges, "[]", load_merge, "model.merges");
    /* Merges go by ids, so where two tokens share one, their spellings do not tell what a merge can bring together. */
    if (l.ids_may_repeat) memset(bpe->seams, UINT8_MAX, sizeof bpe->seams);
    free(l.ids);
    qn_text_free(&l.token);
    return rc;
}

void qn_bpe_free(qn_bpe *bpe) {
    qn_vocab_free(&bpe->vocab);
    qn_pair_map_free(&bpe->merges);
}
