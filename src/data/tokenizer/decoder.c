#include "data/tokenizer/decoder.h"

#include <ctype.h>

#include "base/alloc.h"
#include "data/tokenizer/pattern.h"
#include "data/tokenizer/rules.h"

enum { MAX_STEPS = 32 };

/* A failed allocation sets text.failed. */
typedef struct {
    qn_text text; /* the tokens, end to end */
    size_t *ends, count, capacity;
    size_t limit; /* on the length of the text */
} token_list;

typedef struct decoder_step decoder_step;
typedef qn_status step_fn(const decoder_step *step, const token_list *in, token_list *out, qn_error *err);

struct decoder_step {
    step_fn *run;
    const qn_json *json;
    qn_regex *pattern;
};

struct qn_detokenizer {
    const qn_vocab *vocabs[3]; /* the first that has an id counts */
    qn_pair_map entries;       /* id and 0 -> which of those, and the entry in it */
    decoder_step steps[MAX_STEPS];
    size_t count;
    bool spaced; /* with no decoder, tokens are joined by spaces */
};

static qn_span token_at(const token_list *list, size_t index) {
    return qn_slice(qn_span_of(&list->text), index ? list->ends[index - 1] : 0, list->ends[index]);
}

static void add(token_list *list, qn_span text) { qn_text_append(&list->text, text.data, text.length); }

/* Adds `text`, and ends the token there. */
static void finish(token_list *list, qn_span text) {
    add(list, text);
    if (qn_reserve(&list->ends, &list->capacity, list->count + 1, sizeof *list->ends))
        list->ends[list->count++] = list->text.length;
    else
        list->text.failed = true;
}

static void free_list(token_list *list) {
    qn_text_free(&list->text);
    free(list->ends);
}

static qn_status fuse(const decoder_step *step, const token_list *in, token_list *out, qn_error *err) {
    (void)step, (void)err;
    finish(out, qn_span_of(&in->text));
    return QUERN_OK;
}

/* A token with a character that stands for no byte is taken as it is. */
static void append_bytes(qn_text *bytes, qn_span token) {
    size_t start = bytes->length;
    for (size_t at = 0; at < token.length;) {
        int byte = qn_byte_of_character(qn_utf8_next(token, &at));
        if (byte < 0) {
            bytes->length = start;
            qn_text_append(bytes, token.data, token.length);
            return;
        }
        qn_text_append(bytes, &(unsigned char){(unsigned char)byte}, 1);
    }
}

static qn_status byte_level(const decoder_step *step, const token_list *in, token_list *out, qn_error *err) {
    (void)step, (void)err;
    qn_text bytes = {0};
    for (size_t i = 0; i < in->count; i++) append_bytes(&bytes, token_at(in, i));
    qn_utf8_append_mended(&out->text, qn_span_of(&bytes));
    finish(out, (qn_span){"", 0});
    out->text.failed |= bytes.failed;
    qn_text_free(&bytes);
    return QUERN_OK;
}

static bool append_fallback_byte(qn_text *bytes, qn_span token) {
    if (token.length != strlen("<0x00>") || memcmp(token.data, "<0x", 3) != 0 || token.data[5] != '>' ||
        !isxdigit((unsigned char)token.data[3]) || !isxdigit((unsigned char)token.data[4]))
        return false;
    qn_text_append(bytes, &(unsigned char){(unsigned char)strtoul(token.data + 3, NULL, 16)}, 1);
    return true;
}

/* One fault spoils a whole run of bytes. */
static void finish_run(token_list *out, qn_text *bytes) {
    if (!qn_utf8_is_valid(qn_span_of(bytes)))
        for (size_t i = 0; i < bytes->length; i++) finish(out, (qn_span){QN_REPLACEMENT, strlen(QN_REPLACEMENT)});
    else if (bytes->length)
        finish(out, qn_span_of(bytes));
    bytes->length = 0;
}

static qn_status byte_fallback(const decoder_step *step, const token_list *in, token_list *out, qn_error *err) {
    (void)step, (void)err;
    qn_text bytes = {0};
    for (size_t i = 0; i < in->count; i++) {
        if (append_fallback_byte(&bytes, token_at(in, i))) continue;
        finish_run(out, &bytes);
        finish(out, token_at(in, i));
    }
    finish_run(out, &bytes);
    out->text.failed |= bytes.failed;
    qn_text_free(&bytes);
    return QUERN_OK;
}

static qn_status replace_in(token_list *out, qn_span token, qn_regex *pattern, qn_span content, qn_error *err) {
    qn_regex_match match = {0};
    size_t done = 0;
    qn_status rc = QUERN_OK;
    for (; token.length && !(rc = qn_pattern_next(pattern, token, &match, err)) && match.found; done = match.end) {
        add(out, qn_slice(token, done, match.start));
        add(out, content);
        if (out->text.length > out->limit) return qn_fail_growth(err, "decoder");
    }
    finish(out, qn_slice(token, done, token.length));
    return rc;
}

static qn_status replace(const decoder_step *step, const token_list *in, token_list *out, qn_error *err) {
    qn_span content = qn_json_span(qn_json_get(step->json, "content"));
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < in->count; i++) rc = replace_in(out, token_at(in, i), step->pattern, content, err);
    return rc;
}

/* The first token loses all of its marks. */
static qn_status metaspace(const decoder_step *step, const token_list *in, token_list *out, qn_error *err) {
    bool prepended =
        qn_field_flag(step->json, "add_prefix_space", true) && !qn_field_is(step->json, "prepend_scheme", "never");
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < in->count; i++)
        rc = replace_in(out, token_at(in, i), step->pattern, (qn_span){" ", i || !prepended}, err);
    return rc;
}

static qn_status strip(const decoder_step *step, const token_list *in, token_list *out, qn_error *err) {
    (void)err;
    qn_span mark = qn_json_span(qn_json_get(step->json, "content"));
    size_t left = 0, right = 0, size = mark.length;
    qn_json_size(qn_json_get(step->json, "start"), &left);
    qn_json_size(qn_json_get(step->json, "stop"), &right);
    for (size_t i = 0; i < in->count; i++) {
        qn_span token = token_at(in, i);
        for (size_t n = 0; n < left && size && token.length >= size && !memcmp(token.data, mark.data, size); n++)
            token = qn_slice(token, size, token.length);
        for (size_t n = 0; n < right && size && token.length >= size; n++)
            if (!memcmp(token.data + token.length - size, mark.data, size))
                token.length -= size;
            else
                break;
        finish(out, token);
    }
    return QUERN_OK;
}

qn_status qn_detokenizer_run(qn_detokenizer *decoder, const int32_t *ids, size_t count, qn_text *out, qn_error *err) {
    token_list list = {0};
    for (size_t i = 0; i < count; i++) {
        const qn_pair *entry = ids[i] < 0 ? NULL : qn_pair_map_find(&decoder->entries, (qn_pair){ids[i], 0});
        if (!entry) continue;
        if (decoder->spaced && list.count) add(&list, (qn_span){" ", 1});
        finish(&list, qn_vocab_spelling(decoder->vocabs[entry->first], entry->second));
    }
    qn_status rc = QUERN_OK;
    size_t limit = qn_growth_limit(list.text.length);
    for (size_t i = 0; !rc && !list.text.failed && i < decoder->count; i++) {
        token_list next = {.limit = limit};
        rc = decoder->steps[i].run(&decoder->steps[i], &list, &next, err);
        if (!rc && next.text.length > limit) rc = qn_fail_growth(err, "decoder");
        free_list(&list);
        list = next;
    }
    qn_text_append(out, list.text.data, list.text.length);
    if (!rc && (list.text.failed || out->failed)) rc = qn_fail_memory(err);
    free_list(&list);
    return rc;
}

static qn_status load_step(decoder_step *step, const qn_json *json, const char *place, qn_error *err) {
    static const struct {
        const char *type;
        step_fn *run;
    } KINDS[] = {{"ByteLevel", byte_level}, {"ByteFallback", byte_fallback}, {"Fuse", fuse},
                 {"Replace", replace},      {"Metaspace", metaspace},        {"Strip", strip}};
    step->json = json;
    for (size_t i = 0; i < QN_COUNT(KINDS); i++)
        if (qn_field_is(json, "type", KINDS[i].type)) step->run = KINDS[i].run;
    if (!step->run)
        return qn_fail(err, QUERN_EUNSUPPORTED, "%s: the decoder '%.100s' is not supported; decode with transformers",
                       place, qn_field_string(json, "type", ""));
    if (step->run == replace) return qn_pattern_load(&step->pattern, qn_json_get(json, "pattern"), place, err);
    if (step->run != metaspace) return QUERN_OK;
    qn_span mark = qn_json_span(qn_json_get(json, "replacement"));
    return mark.length ? qn_pattern_literal(&step->pattern, mark, place, err)
                       : qn_fail_damaged(err, place, "Metaspace's replacement");
}

static qn_status load_steps(qn_detokenizer *decoder, const qn_json *json, const char *place, qn_error *err) {
    if (!qn_field_is(json, "type", "Sequence")) {
        if (decoder->count == MAX_STEPS) return qn_fail_unsupported(err, place, "length of the", "decoder");
        return load_step(&decoder->steps[decoder->count++], json, place, err);
    }
    const qn_json *parts = qn_json_get(json, "decoders");
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < qn_json_length(parts); i++)
        rc = load_steps(decoder, qn_json_at(parts, i), place, err);
    return rc;
}

qn_status qn_detokenizer_open(qn_detokenizer **out, const qn_tokenizer *tokenizer, qn_error *err) {
    qn_detokenizer *decoder = qn_calloc(1, sizeof *decoder);
    if (!decoder) return qn_fail_memory(err);
    const qn_json *json = qn_json_get(tokenizer->json, "decoder");
    *decoder = (qn_detokenizer){
        .vocabs = {&tokenizer->raw_tokens.spellings, &tokenizer->normalized_tokens.spellings, &tokenizer->bpe.vocab},
        .spaced = !json};
    qn_status rc = json ? load_steps(decoder, json, tokenizer->place.text, err) : QUERN_OK;
    for (int32_t i = QN_COUNT(decoder->vocabs); !rc && i--;)
        if (!qn_vocab_invert(decoder->vocabs[i], i, &decoder->entries)) rc = qn_fail_memory(err);
    if (rc)
        qn_detokenizer_close(decoder);
    else
        *out = decoder;
    return rc;
}

void qn_detokenizer_close(qn_detokenizer *decoder) {
    if (!decoder) return;
    for (size_t i = 0; i < decoder->count; i++) qn_regex_free(decoder->steps[i].pattern);
    qn_pair_map_free(&decoder->entries);
    free(decoder);
}
