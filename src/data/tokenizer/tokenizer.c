/* The pipeline: added tokens, the normalizer, normalized added tokens, the splitter, merges, the template. */
#include "data/tokenizer/tokenizer.h"

#include "base/alloc.h"
#include "base/folder.h"
#include "data/tokenizer/added.h"
#include "data/tokenizer/description.h"
#include "data/tokenizer/merger.h"
#include "data/tokenizer/splitter.h"

enum { SHORT_WORD = 32, REPORT_EVERY = 1 << 20 };

struct qn_tokenizer {
    qn_added raw_tokens, normalized_tokens;
    qn_normalizer *normalizer;
    qn_splitter *splitter;
    qn_bpe bpe;
    qn_merger *merger;
    bool has_template;
    qn_ids before, after; /* what the template puts around a text */
};

typedef struct {
    qn_tokenizer *tokenizer;
    qn_ids *out;
    qn_monitor *monitor;
    size_t done, reported, total;
} encoding;

static qn_status report(encoding *e, size_t done, qn_error *err) {
    e->reported = e->done;
    return qn_progress(e->monitor, "tokenizing", QUERN_UNIT_BYTES, (double)done, (double)e->total, err);
}

/* Words arrive respelled. Their characters are the text's bytes for byte-level models, and an estimate otherwise. */
static qn_status advance(encoding *e, qn_span word, qn_error *err) {
    for (size_t i = 0; i < word.length; i++) e->done += !qn_utf8_continues(word.data[i]);
    return e->done - e->reported < REPORT_EVERY ? QUERN_OK : report(e, qn_min(e->done, e->total - 1), err);
}

static qn_status encode_word(void *context, qn_span word, qn_error *err) {
    encoding *e = context;
    const qn_bpe *bpe = &e->tokenizer->bpe;
    int32_t whole = bpe->ignore_merges ? qn_vocab_find(&bpe->vocab, word) : -1;
    if (whole >= 0) {
        qn_ids_append(e->out, &whole, 1);
        return advance(e, word, err);
    }
    qn_status rc = QUERN_OK;
    while (!rc && word.length) {
        qn_span segment = qn_slice(word, 0, word.length <= SHORT_WORD ? word.length : qn_bpe_segment(bpe, word));
        if (!(rc = qn_merge(e->tokenizer->merger, segment, e->out, err))) rc = advance(e, segment, err);
        word = qn_slice(word, segment.length, word.length);
    }
    return rc;
}

static qn_status encode_between_raw_tokens(encoding *e, qn_span text, bool first, qn_error *err) {
    qn_status rc = qn_normalize(e->tokenizer->normalizer, &text, err);
    for (qn_added_walk walk = {.text = text}; !rc; first = false) {
        int32_t id = qn_added_next(&e->tokenizer->normalized_tokens, &walk, &text);
        rc = qn_split(e->tokenizer->splitter, text, first, encode_word, e, err);
        if (id < 0) break;
        qn_ids_append(e->out, &id, 1);
    }
    return rc;
}

qn_status qn_tokenizer_encode(qn_tokenizer *tokenizer, qn_span text, bool special_tokens, qn_ids *out,
                              qn_monitor *monitor, qn_error *err) {
    encoding e = {.tokenizer = tokenizer, .out = out, .monitor = monitor, .total = text.length};
    if (special_tokens) qn_ids_append(out, tokenizer->before.items, tokenizer->before.count);
    qn_added_walk walk = {.text = text};
    qn_status rc = QUERN_OK;
    for (bool first = true; !rc; first = false) {
        int32_t id = qn_added_next(&tokenizer->raw_tokens, &walk, &text);
        rc = encode_between_raw_tokens(&e, text, first, err);
        if (id < 0) break;
        qn_ids_append(out, &id, 1);
    }
    if (special_tokens) qn_ids_append(out, tokenizer->after.items, tokenizer->after.count);
    if (!rc && out->failed) rc = qn_fail_memory(err);
    return rc || !e.reported ? rc : report(&e, e.total, err);
}

qn_status qn_tokenizer_encode_many(qn_tokenizer *tokenizer, qn_encoding *texts, size_t count, int threads,
                                   size_t *failed, qn_monitor *monitor, qn_error *err) {
    (void)threads;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < count; i++)
        if ((rc = qn_tokenizer_encode(tokenizer, texts[i].text, texts[i].special_tokens, &texts[i].ids, monitor, err)))
            *failed = i;
    return rc;
}

const qn_ids *qn_tokenizer_prefix(const qn_tokenizer *tokenizer) { return &tokenizer->before; }

static bool append_special(qn_ids *out, const qn_json *template, const qn_json *item) {
    const char *name = qn_field_string(qn_json_get(item, "SpecialToken"), "id", "");
    const qn_json *ids = qn_json_get(qn_json_get(qn_json_get(template, "special_tokens"), name), "ids");
    for (size_t i = 0, id; i < qn_json_length(ids); i++) {
        if (!qn_json_size(qn_json_at(ids, i), &id) || id > QN_LARGEST_ID) return false;
        qn_ids_append(out, &(int32_t){(int32_t)id}, 1);
    }
    return ids;
}

static qn_status load_template(qn_tokenizer *tokenizer, const qn_json *json, const char *place, qn_error *err) {
    if (tokenizer->has_template)
        return qn_fail_unsupported(err, place, "repeated post-processor", "TemplateProcessing");
    tokenizer->has_template = true;
    const qn_json *items = qn_json_get(json, "single");
    size_t texts = 0;
    for (size_t i = 0; i < qn_json_length(items); i++) {
        const qn_json *item = qn_json_at(items, i);
        if (qn_json_has(item, "Sequence"))
            texts++;
        else if (!append_special(texts ? &tokenizer->after : &tokenizer->before, json, item))
            return qn_fail_damaged(err, place, "a special token of the post_processor");
    }
    if (texts != 1) return qn_fail_unsupported(err, place, "template that repeats or omits", "$A");
    return tokenizer->before.failed || tokenizer->after.failed ? qn_fail_memory(err) : QUERN_OK;
}

static qn_status load_post_processor(qn_tokenizer *tokenizer, const qn_json *json, const char *place, qn_error *err) {
    const char *type = qn_field_string(json, "type", "");
    if (!json || !strcmp(type, "ByteLevel")) return QUERN_OK; /* it only moves offsets */
    if (!strcmp(type, "TemplateProcessing")) return load_template(tokenizer, json, place, err);
    if (strcmp(type, "Sequence") != 0) return qn_fail_unsupported(err, place, "post-processor", type);
    const qn_json *parts = qn_json_get(json, "processors");
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < qn_json_length(parts); i++)
        rc = load_post_processor(tokenizer, qn_json_at(parts, i), place, err);
    return rc;
}

static qn_status load(qn_tokenizer *t, const qn_json *json, const char *place, qn_error *err) {
    qn_status rc = qn_bpe_load(&t->bpe, qn_json_get(json, "model"), place, err);
    if (!rc) rc = qn_normalizer_load(&t->normalizer, qn_json_get(json, "normalizer"), place, err);
    if (!rc) rc = qn_splitter_load(&t->splitter, qn_json_get(json, "pre_tokenizer"), place, err);
    if (!rc) rc = load_post_processor(t, qn_json_get(json, "post_processor"), place, err);
    if (!rc)
        rc = qn_added_load(&t->raw_tokens, &t->normalized_tokens, qn_json_get(json, "added_tokens"), &t->bpe.vocab,
                           t->normalizer, place, err);
    if (!rc && !(t->merger = qn_merger_new(&t->bpe))) rc = qn_fail_memory(err);
    return rc;
}

qn_status qn_tokenizer_open(qn_tokenizer **out, const char *model_folder, qn_error *err) {
    qn_tokenizer *tokenizer = qn_calloc(1, sizeof *tokenizer);
    if (!tokenizer) return qn_fail_memory(err);
    qn_path path;
    qn_json *json = NULL;
    qn_status rc = qn_path_format(&path, err, "%s/tokenizer.json", model_folder);
    if (!rc) rc = qn_tokenizer_describe(&json, model_folder, path.text, err);
    if (!rc) rc = load(tokenizer, json, path.text, err);
    qn_json_free(json);
    if (rc)
        qn_tokenizer_close(tokenizer);
    else
        *out = tokenizer;
    return rc;
}

void qn_tokenizer_close(qn_tokenizer *tokenizer) {
    if (!tokenizer) return;
    qn_added_free(&tokenizer->raw_tokens);
    qn_added_free(&tokenizer->normalized_tokens);
    qn_normalizer_free(tokenizer->normalizer);
    qn_splitter_free(tokenizer->splitter);
    qn_bpe_free(&tokenizer->bpe);
    qn_merger_free(tokenizer->merger);
    qn_ids_free(&tokenizer->before);
    qn_ids_free(&tokenizer->after);
    free(tokenizer);
}
