#include "data/tokenizer/normalizer.h"

#include <utf8proc.h>

#include "base/alloc.h"
#include "data/tokenizer/pattern.h"

/* utf8proc sorts a run of marks in quadratic time. */
enum { MAX_STEPS = 32, MAX_MARKS = 4096 };

static const struct {
    const char *name;
    utf8proc_option_t options;
} FORMS[] = {{"NFC", UTF8PROC_COMPOSE},
             {"NFD", UTF8PROC_DECOMPOSE},
             {"NFKC", UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
             {"NFKD", UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT}};

typedef struct {
    enum { NORMAL_FORM, PREPEND, REPLACE } kind;
    utf8proc_option_t form;
    qn_regex *pattern;
    qn_text content;
} edit_step;

struct qn_normalizer {
    edit_step steps[MAX_STEPS];
    size_t count;
    bool looks_around; /* a pattern may match more than one character, or none */
    qn_text result;
};

/* Edits a text from left to right. Nothing is copied unless something changes. */
typedef struct {
    qn_span source;
    size_t done, limit;
    qn_text out;
} editor;

static void edit(editor *e, size_t start, size_t end, qn_span replacement) {
    qn_text_append(&e->out, e->source.data + e->done, start - e->done);
    qn_text_append(&e->out, replacement.data, replacement.length);
    e->done = end;
}

static qn_status normalize_run(editor *e, size_t start, size_t end, utf8proc_option_t form, qn_error *err) {
    qn_span run = qn_slice(e->source, start, end);
    utf8proc_uint8_t *normal;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)run.data, (utf8proc_ssize_t)run.length, &normal, form | UTF8PROC_STABLE);
    if (length < 0) return qn_fail_memory(err);
    if ((size_t)length != run.length || memcmp(normal, run.data, run.length) != 0)
        edit(e, start, end, (qn_span){(const char *)normal, (size_t)length});
    free(normal);
    return QUERN_OK;
}

/* What a normal form may have to sort. The halfwidth sound marks are letters, but decompose into such. */
static bool is_mark(int32_t code) {
    const utf8proc_property_t *property = utf8proc_get_property(code);
    return property->category == UTF8PROC_CATEGORY_MN || property->combining_class || code == 0xFF9E || code == 0xFF9F;
}

/* Moves `*end` over the characters that are neither ASCII nor inert. */
static qn_status find_run_end(qn_span text, size_t *end, qn_error *err) {
    for (size_t at = *end, marks = 0; at < text.length; *end = at) {
        int32_t code = qn_utf8_next(text, &at);
        if (code < 0x80 || qn_is_inert(code)) break;
        marks = is_mark(code) ? marks + 1 : 0;
        if (marks > MAX_MARKS)
            return qn_fail(err, QUERN_EINPUT, "more than %d combining marks in a row; remove them", MAX_MARKS);
    }
    return QUERN_OK;
}

/* ASCII is normal and joins nothing before it, so only the runs between need work, each with the letter it follows. */
static qn_status apply_form(editor *e, utf8proc_option_t form, qn_error *err) {
    const unsigned char *bytes = (const unsigned char *)e->source.data;
    qn_status rc = QUERN_OK;
    for (size_t at = 0; !rc && at < e->source.length;) {
        size_t start = at++;
        if (bytes[start] < 0xC0) continue;
        size_t end = start;
        if ((rc = find_run_end(e->source, &end, err)) || end == start) continue;
        rc = normalize_run(e, start - (start && bytes[start - 1] < 0x80), end, form, err);
        at = end;
    }
    return rc;
}

static qn_status apply(editor *e, const edit_step *step, qn_error *err) {
    if (step->kind == NORMAL_FORM) return apply_form(e, step->form, err);
    if (step->kind == PREPEND) {
        edit(e, 0, 0, qn_span_of(&step->content));
        return QUERN_OK;
    }
    qn_regex_match match = {0};
    qn_status rc;
    while (!(rc = qn_pattern_next(step->pattern, e->source, &match, err)) && match.found && e->out.length <= e->limit)
        edit(e, match.start, match.end, qn_span_of(&step->content));
    return rc;
}

qn_status qn_normalize(qn_normalizer *normalizer, qn_span *text, bool continues, qn_error *err) {
    qn_status rc = QUERN_OK;
    size_t limit = qn_growth_limit(text->length);
    for (size_t i = 0; !rc && i < normalizer->count && text->length; i++) {
        if (continues && normalizer->steps[i].kind == PREPEND) continue;
        editor e = {.source = *text, .limit = limit};
        rc = apply(&e, &normalizer->steps[i], err);
        if (!e.out.data && !e.out.failed) continue;
        edit(&e, text->length, text->length, (qn_span){0});
        qn_text_free(&normalizer->result);
        normalizer->result = e.out;
        *text = qn_span_of(&e.out);
        if (e.out.failed) rc = qn_fail_memory(err);
        if (!rc && text->length > limit) rc = qn_fail_growth(err, "normalizer");
    }
    return rc;
}

bool qn_normalizer_can_part(qn_normalizer *normalizer, qn_seam *seam) {
    char bytes[2 * QN_UTF8_LONGEST];
    size_t middle = qn_utf8_put(bytes, seam->left);
    qn_span pair = {bytes, middle + qn_utf8_put(bytes + middle, seam->right)};
    qn_error ignored; /* the text then stays whole */
    if (normalizer->looks_around || qn_normalize(normalizer, &pair, true, &ignored) || pair.length < middle ||
        memcmp(pair.data, bytes, middle) != 0)
        return false;
    seam->right = qn_utf8_only(qn_slice(pair, middle, pair.length));
    return seam->right >= 0;
}

static qn_status load_step(edit_step *step, const qn_json *json, const char *place, qn_error *err) {
    const char *type = qn_field_string(json, "type", "");
    for (size_t i = 0; i < QN_COUNT(FORMS); i++) {
        if (strcmp(type, FORMS[i].name) != 0) continue;
        *step = (edit_step){.kind = NORMAL_FORM, .form = FORMS[i].options};
        return QUERN_OK;
    }
    bool prepend = !strcmp(type, "Prepend");
    if (!prepend && strcmp(type, "Replace") != 0) return qn_fail_unsupported(err, place, "normalizer", type);
    step->kind = prepend ? PREPEND : REPLACE;
    qn_span content = qn_json_span(qn_json_get(json, prepend ? "prepend" : "content"));
    if (!content.data) return qn_fail_damaged(err, place, "a normalizer's text");
    qn_text_append(&step->content, content.data, content.length);
    if (step->content.failed) return qn_fail_memory(err);
    return prepend ? QUERN_OK : qn_pattern_load(&step->pattern, qn_json_get(json, "pattern"), place, err);
}

static qn_status load_steps(qn_normalizer *normalizer, const qn_json *json, const char *place, qn_error *err) {
    if (!qn_field_is(json, "type", "Sequence")) {
        if (normalizer->count == MAX_STEPS) return qn_fail_unsupported(err, place, "length of the", "normalizer");
        normalizer->looks_around |=
            qn_field_is(json, "type", "Replace") && qn_pattern_character(qn_json_get(json, "pattern")) < 0;
        return load_step(&normalizer->steps[normalizer->count++], json, place, err);
    }
    const qn_json *parts = qn_json_get(json, "normalizers");
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < qn_json_length(parts); i++)
        rc = load_steps(normalizer, qn_json_at(parts, i), place, err);
    return rc;
}

qn_status qn_normalizer_load(qn_normalizer **out, const qn_json *json, const char *place, qn_error *err) {
    qn_normalizer *normalizer = qn_calloc(1, sizeof *normalizer);
    if (!normalizer) return qn_fail_memory(err);
    qn_status rc = json ? load_steps(normalizer, json, place, err) : QUERN_OK;
    if (rc)
        qn_normalizer_free(normalizer);
    else
        *out = normalizer;
    return rc;
}

void qn_normalizer_free(qn_normalizer *normalizer) {
    if (!normalizer) return;
    for (size_t i = 0; i < normalizer->count; i++) {
        qn_regex_free(normalizer->steps[i].pattern);
        qn_text_free(&normalizer->steps[i].content);
    }
    qn_text_free(&normalizer->result);
    free(normalizer);
}
