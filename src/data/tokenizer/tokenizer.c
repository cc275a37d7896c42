/* Opening a tokenizer, and its post-processor. batch.c encodes. */
#include "data/tokenizer/tokenizer.h"

#include "base/alloc.h"
#include "data/tokenizer/decoder.h"
#include "data/tokenizer/encoder.h"
#include "data/tokenizer/rules.h"

enum { MAX_AROUND = 1024 }; /* special tokens around a text */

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
        if (tokenizer->before.count + tokenizer->after.count > MAX_AROUND)
            return qn_fail_unsupported(err, place, "length of the", "post_processor");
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

static qn_status load(qn_tokenizer *t, const qn_tokenizer_description *description, qn_error *err) {
    const char *place = t->place.text;
    t->json = json_object_get(description->json);
    qn_status rc = qn_bpe_load(&t->bpe, description, place, err);
    if (!rc) rc = qn_encoder_open(&t->encoders[0], t, err);
    if (!rc) rc = load_post_processor(t, qn_json_get(t->json, "post_processor"), place, err);
    if (!rc)
        rc = qn_added_load(&t->raw_tokens, &t->normalized_tokens, qn_json_get(t->json, "added_tokens"), &t->bpe.vocab,
                           qn_encoder_normalizer(t->encoders[0]), place, err);
    json_object_object_del(t->json, "added_tokens"); /* the only large part */
    return rc;
}

qn_status qn_tokenizer_open(qn_tokenizer **out, const char *model_folder, qn_error *err) {
    qn_tokenizer *tokenizer = qn_calloc(1, sizeof *tokenizer);
    if (!tokenizer) return qn_fail_memory(err);
    qn_tokenizer_description description = {0};
    qn_status rc = qn_path_format(&tokenizer->place, err, "%s/tokenizer.json", model_folder);
    if (!rc) rc = qn_tokenizer_describe(&description, model_folder, tokenizer->place.text, err);
    if (!rc) rc = load(tokenizer, &description, err);
    qn_tokenizer_description_free(&description);
    if (rc)
        qn_tokenizer_close(tokenizer);
    else
        *out = tokenizer;
    return rc;
}

qn_status qn_tokenizer_decode(qn_tokenizer *tokenizer, const int32_t *ids, size_t count, qn_text *out, qn_error *err) {
    qn_status rc = tokenizer->decoder ? QUERN_OK : qn_detokenizer_open(&tokenizer->decoder, tokenizer, err);
    return rc ? rc : qn_detokenizer_run(tokenizer->decoder, ids, count, out, err);
}

const qn_ids *qn_tokenizer_prefix(const qn_tokenizer *tokenizer) { return &tokenizer->before; }

void qn_tokenizer_close(qn_tokenizer *tokenizer) {
    if (!tokenizer) return;
    for (size_t i = 0; i < QN_MAX_ENCODERS; i++) qn_encoder_close(tokenizer->encoders[i]);
    qn_detokenizer_close(tokenizer->decoder);
    qn_json_free(tokenizer->json);
    qn_added_free(&tokenizer->raw_tokens);
    qn_added_free(&tokenizer->normalized_tokens);
    qn_bpe_free(&tokenizer->bpe);
    qn_ids_free(&tokenizer->before);
    qn_ids_free(&tokenizer->after);
    free(tokenizer);
}
