#include "base/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/alloc.h"
#include "base/text.h"

enum { FIRST_LIMIT = 16, LIMIT_GROWTH = 8, MATCH_LIMIT = 10000000, FIRST_STACK = 32 << 10, LARGEST_STACK = 64 << 20 };
/* All searches of a pattern share an allowance, which grows with the text that they get through. */
enum { FREE_STEPS = 1024, STEPS_PER_BYTE = 1024, ALLOWANCE = 10 * MATCH_LIMIT };

struct qn_regex {
    char *label; /* place and pattern */
    pcre2_code *code;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    pcre2_jit_stack *stack;
    size_t steps, bytes; /* of all searches */
};

static qn_status fail_pcre(const qn_regex *regex, int code, const char *remedy, qn_error *err) {
    if (code == PCRE2_ERROR_HEAP_FAILED || code == PCRE2_ERROR_NOMEMORY) return qn_fail_memory(err);
    PCRE2_UCHAR cause[256];
    pcre2_get_error_message(code, cause, sizeof cause);
    return qn_fail(err, QUERN_EINPUT, "%s: %s; %s", regex->label, (const char *)cause, remedy);
}

static qn_status build(qn_regex *regex, const char *pattern, qn_regex_mode mode, qn_error *err) {
    uint32_t flags = PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C | (mode == QN_REGEX_AT_START ? PCRE2_ANCHORED : 0);
    int code;
    PCRE2_SIZE offset;
    regex->code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, flags, &code, &offset, NULL);
    if (!regex->code) return fail_pcre(regex, code, "mend the regular expression", err);
    regex->match = pcre2_match_data_create(1, NULL);
    regex->limits = pcre2_match_context_create(NULL);
    if (!regex->match || !regex->limits) return qn_fail_memory(err);
    /* Where the JIT is unavailable the interpreter gives the same answers. */
    if (!pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE) && mode == QN_REGEX_ANYWHERE) {
        regex->stack = pcre2_jit_stack_create(FIRST_STACK, LARGEST_STACK, NULL); /* subjects can be whole books */
        if (!regex->stack) return qn_fail_memory(err);
        pcre2_jit_stack_assign(regex->limits, NULL, regex->stack);
    }
    return QUERN_OK;
}

qn_status qn_regex_compile(qn_regex **out, const char *pattern, qn_regex_mode mode, const char *place, qn_error *err) {
    qn_regex *regex = qn_calloc(1, sizeof *regex);
    if (!regex) return qn_fail_memory(err);
    regex->label = qn_format("%s: pattern '%.300s'", place, pattern);
    qn_status rc = regex->label ? build(regex, pattern, mode, err) : qn_fail_memory(err);
    if (rc) {
        qn_regex_free(regex);
        return rc;
    }
    *out = regex;
    return QUERN_OK;
}

/* PCRE2 does not tell its count, only whether it passed a limit. So the limit grows until it suffices. */
static int run(qn_regex *regex, qn_span subject, size_t from, size_t limit, size_t *steps) {
    int code = PCRE2_ERROR_MATCHLIMIT;
    for (size_t tried = 0; code == PCRE2_ERROR_MATCHLIMIT && tried < MATCH_LIMIT; limit *= LIMIT_GROWTH) {
        tried = qn_min(limit, MATCH_LIMIT);
        *steps += tried;
        pcre2_set_match_limit(regex->limits, (uint32_t)tried);
        code = pcre2_match(regex->code, (PCRE2_SPTR)subject.data, subject.length, from, PCRE2_NO_UTF_CHECK,
                           regex->match, regex->limits);
    }
    return code;
}

qn_status qn_regex_search(qn_regex *regex, const char *subject, size_t length, size_t from, qn_regex_match *match,
                          qn_error *err) {
    int code = run(regex, (qn_span){subject, length}, from, FREE_STEPS, &regex->steps);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(regex->match);
    *match = code < 0 ? (qn_regex_match){0} : (qn_regex_match){.found = true, .start = bounds[0], .end = bounds[1]};
    regex->steps -= FREE_STEPS;
    regex->bytes += (match->found ? match->end : length) - from;
    if (regex->steps > ALLOWANCE + STEPS_PER_BYTE * regex->bytes) code = PCRE2_ERROR_MATCHLIMIT;
    if (code >= 0 || code == PCRE2_ERROR_NOMATCH) return QUERN_OK;
    return fail_pcre(regex, code, "write a pattern that backtracks less", err);
}

qn_status qn_regex_test(qn_regex *regex, const char *subject, bool *found, size_t *steps, qn_error *err) {
    int code = run(regex, (qn_span){subject, PCRE2_ZERO_TERMINATED}, 0, FIRST_LIMIT, steps);
    *found = code >= 0;
    if (*found || code == PCRE2_ERROR_NOMATCH) return QUERN_OK;
    return fail_pcre(regex, code, "write a pattern that backtracks less", err);
}

void qn_regex_free(qn_regex *regex) {
    if (!regex) return;
    pcre2_jit_stack_free(regex->stack);
    pcre2_match_context_free(regex->limits);
    pcre2_match_data_free(regex->match);
    pcre2_code_free(regex->code);
    free(regex->label);
    free(regex);
}
