#include "data/tokenizer/pattern.h"

#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"

enum { LONGEST_PATTERN = 1 << 14 };

/* PCRE2's own \s also takes U+180E. */
static const char SPACES[] = "\\t-\\r\\x{85}\\p{Z}";
static const char *const CATEGORIES[] = {"L", "Lu", "Ll", "Lt", "Lm", "Lo", "M", "N", "Nd", "Nl", "No", "P", "S", "Z"};
static const char *const GROUPS[] = {"(?:", "(?i:", "(?i)", "(?=", "(?!", "(?<=", "(?<!", "(?>"};

/* A set of characters joins the class that it stands in, or else becomes one. A NULL category is white space. */
static bool append_set(qn_text *out, const char *category, bool negated, bool in_class) {
    if (negated && in_class) return false;
    if (!in_class) qn_text_printf(out, negated ? "[^" : "[");
    if (category) {
        qn_text_printf(out, "\\p{%s}", category);
        qn_append_recent_characters(out, category);
    } else {
        qn_text_printf(out, "%s", SPACES);
    }
    if (!in_class) qn_text_printf(out, "]");
    return true;
}

/* These return how many bytes they translated: zero for what is not supported. */
static size_t translate_category(qn_text *out, const char *at, bool in_class) {
    for (size_t i = 0; i < QN_COUNT(CATEGORIES); i++) {
        char name[8];
        snprintf(name, sizeof name, "{%s}", CATEGORIES[i]);
        if (qn_starts_with(at + 2, name))
            return append_set(out, CATEGORIES[i], at[1] == 'P', in_class) ? 2 + strlen(name) : 0;
    }
    return 0;
}

static size_t translate_escape(qn_text *out, const char *at, bool in_class) {
    char letter = at[1];
    if (letter == 'p' || letter == 'P') return translate_category(out, at, in_class);
    if (letter == 's' || letter == 'S') return append_set(out, NULL, letter == 'S', in_class) ? 2 : 0;
    if (letter == 'd' || letter == 'D') return append_set(out, "Nd", letter == 'D', in_class) ? 2 : 0;
    bool same = letter && (strchr("tnrfAz", letter) || !isalnum((unsigned char)letter));
    size_t length = qn_starts_with(at, "\\x{") ? qn_min(strcspn(at, "}") + 1, strlen(at)) : same ? 2 : 0;
    qn_text_append(out, at, length);
    return length;
}

/* Nested classes, intersections, a repeated {n,m}, {,m} and most options exist in one engine or differ in the two. */
static bool means_the_same(const char *at, bool in_class) {
    if (in_class) return *at != '[' && !qn_starts_with(at, "&&");
    if (!qn_starts_with(at, "(?")) return !qn_starts_with(at, "}+") && !qn_starts_with(at, "{,");
    for (size_t i = 0; i < QN_COUNT(GROUPS); i++)
        if (qn_starts_with(at, GROUPS[i])) return true;
    return false;
}

/* Returns where it had to give up, or NULL. */
static const char *translate(qn_text *out, const char *at) {
    qn_text_printf(out, "(*LF)(?m)"); /* Oniguruma's ^ and $ always work on lines */
    for (bool in_class = false; *at;) {
        size_t length = *at == '\\' ? translate_escape(out, at, in_class) : means_the_same(at, in_class);
        if (!length) return at;
        if (*at != '\\') qn_text_append(out, at, 1);
        in_class = *at == '[' || (in_class && *at != ']');
        at += length;
    }
    return NULL;
}

static qn_status compile_and_free(qn_regex **out, qn_text *source, const char *place, qn_error *err) {
    qn_status rc =
        source->failed ? qn_fail_memory(err) : qn_regex_compile(out, source->data, QN_REGEX_ANYWHERE, place, err);
    qn_text_free(source);
    return rc;
}

qn_status qn_pattern_regex(qn_regex **out, const char *pattern, const char *place, qn_error *err) {
    qn_text source = {0};
    const char *refused = translate(&source, pattern);
    if (!refused) return compile_and_free(out, &source, place, err);
    qn_text_free(&source);
    return qn_fail_unsupported(err, place, "regular expression syntax at the start of", refused);
}

qn_status qn_pattern_literal(qn_regex **out, qn_span literal, const char *place, qn_error *err) {
    qn_text source = {0};
    qn_text_append(&source, "", 0);
    for (size_t at = 0; at < literal.length;) qn_text_printf(&source, "\\x{%X}", (unsigned)qn_utf8_next(literal, &at));
    return compile_and_free(out, &source, place, err);
}

qn_status qn_pattern_load(qn_regex **out, const qn_json *pattern, const char *place, qn_error *err) {
    qn_span literal = qn_json_span(qn_json_get(pattern, "String")), regex = qn_json_span(qn_json_get(pattern, "Regex"));
    if (literal.data && literal.length <= LONGEST_PATTERN) return qn_pattern_literal(out, literal, place, err);
    if (regex.data && regex.length <= LONGEST_PATTERN && strlen(regex.data) == regex.length)
        return qn_pattern_regex(out, regex.data, place, err);
    return qn_fail_damaged(err, place, "a pattern");
}

int32_t qn_pattern_character(const qn_json *pattern) {
    return qn_utf8_only(qn_json_span(qn_json_get(pattern, "String")));
}

qn_status qn_pattern_next(qn_regex *regex, qn_span text, qn_regex_match *match, qn_error *err) {
    qn_regex_match last = *match;
    qn_status rc = qn_regex_search(regex, text.data, text.length, last.end, match, err);
    if (rc || !last.found || !match->found || match->end > last.end) return rc;
    /* An empty match where the last one ended does not count. */
    match->found = false;
    if (last.end == text.length) return QUERN_OK;
    qn_utf8_next(text, &last.end);
    return qn_regex_search(regex, text.data, text.length, last.end, match, err);
}
