#include "data/tokenizer/encoder.h"

#include "base/alloc.h"
#include "data/tokenizer/merger.h"
#include "data/tokenizer/rules.h"
#include "data/tokenizer/splitter.h"

enum { SHORT_WORD = 32, PULSE_EVERY = 1 << 20 };

struct qn_encoder {
    const qn_tokenizer *tokenizer;
    qn_normalizer *normalizer;
    qn_splitter *splitter;
    qn_merger *merger;
};

typedef struct {
    qn_encoder *encoder;
    qn_encoder_input input;
    qn_ids *out;
    size_t done, reported;
} encoding;

/* Words arrive respelled. Their characters are the text's bytes for byte-level models, and an estimate otherwise. */
static qn_status advance(encoding *e, qn_span word, qn_error *err) {
    if (!e->input.pulse) return QUERN_OK;
    for (size_t i = 0; i < word.length; i++) e->done += !qn_utf8_continues(word.data[i]);
    if (e->done - e->reported < PULSE_EVERY) return QUERN_OK;
    e->reported = e->done;
    return e->input.pulse(e->input.context, qn_min(e->done, e->input.text.length - 1), err);
}

static qn_status encode_word(void *context, qn_span word, qn_error *err) {
    encoding *e = context;
    const qn_bpe *bpe = &e->encoder->tokenizer->bpe;
    int32_t whole = bpe->ignore_merges ? qn_vocab_find(&bpe->vocab, word) : -1;
    if (whole >= 0) {
        qn_ids_append(e->out, &whole, 1);
        return advance(e, word, err);
    }
    qn_status rc = QUERN_OK;
    while (!rc && word.length) {
        qn_span segment = qn_slice(word, 0, word.length <= SHORT_WORD ? word.length : qn_bpe_segment(bpe, word));
        if (!(rc = qn_merge(e->encoder->merger, segment, e->out, err))) rc = advance(e, segment, err);
        word = qn_slice(word, segment.length, word.length);
    }
    return rc;
}

static qn_status encode_between_raw_tokens(encoding *e, qn_span text, bool first, qn_error *err) {
    qn_status rc = qn_normalize(e->encoder->normalizer, &text, first && e->input.continues, err);
    first &= !e->input.continues;
    for (qn_added_walk walk = {.text = text}; !rc; first = false) {
        int32_t id = qn_added_next(&e->encoder->tokenizer->normalized_tokens, &walk, &text);
        rc = qn_split(e->encoder->splitter, text, first, encode_word, e, err);
        if (id < 0) break;
        qn_ids_append(e->out, &id, 1);
    }
    return rc;
}

qn_status qn_encoder_run(qn_encoder *encoder, qn_encoder_input input, qn_ids *out, qn_error *err) {
    encoding e = {.encoder = encoder, .input = input, .out = out};
    qn_added_walk walk = {.text = input.text};
    qn_status rc = QUERN_OK;
    for (bool first = true; !rc; first = false) {
        qn_span text;
        int32_t id = qn_added_next(&encoder->tokenizer->raw_tokens, &walk, &text);
        rc = encode_between_raw_tokens(&e, text, first, err);
        if (id < 0) break;
        qn_ids_append(out, &id, 1);
    }
    return !rc && out->failed ? qn_fail_memory(err) : rc;
}

bool qn_encoder_can_part(qn_encoder *encoder, qn_span text, size_t at) {
    if (qn_utf8_continues(text.data[at])) return false;
    const qn_tokenizer *tokenizer = encoder->tokenizer;
    qn_seam seam = qn_seam_at(text, at);
    if (!qn_ends_word(seam) || !qn_added_can_part(&tokenizer->raw_tokens, seam) ||
        !qn_normalizer_can_part(encoder->normalizer, &seam) || !qn_ends_word(seam) ||
        !qn_added_can_part(&tokenizer->normalized_tokens, seam))
        return false;
    qn_seam_fate fate = qn_splitter_fate(encoder->splitter, &seam);
    /* With ignore_merges, half of a word could pass for a whole one. */
    return fate == QN_SEAM_CUT ||
           (fate == QN_SEAM_KEPT && !tokenizer->bpe.ignore_merges && qn_bpe_can_part(&tokenizer->bpe, seam));
}

qn_status qn_encoder_open(qn_encoder **out, const qn_tokenizer *tokenizer, qn_error *err) {
    qn_encoder *encoder = qn_calloc(1, sizeof *encoder);
    if (!encoder) return qn_fail_memory(err);
    encoder->tokenizer = tokenizer;
    const char *place = tokenizer->place.text;
    qn_status rc = qn_normalizer_load(&encoder->normalizer, qn_json_get(tokenizer->json, "normalizer"), place, err);
    if (!rc) rc = qn_splitter_load(&encoder->splitter, qn_json_get(tokenizer->json, "pre_tokenizer"), place, err);
    if (!rc && !(encoder->merger = qn_merger_new(&tokenizer->bpe))) rc = qn_fail_memory(err);
    if (rc)
        qn_encoder_close(encoder);
    else
        *out = encoder;
    return rc;
}

qn_normalizer *qn_encoder_normalizer(const qn_encoder *encoder) { return encoder->normalizer; }

void qn_encoder_close(qn_encoder *encoder) {
    if (!encoder) return;
    qn_normalizer_free(encoder->normalizer);
    qn_splitter_free(encoder->splitter);
    qn_merger_free(encoder->merger);
    free(encoder);
}
