/* Unicode regular expressions on PCRE2, with bounds on the work of searching. Not for sharing among threads. */
#ifndef QN_BASE_REGEX_H
#define QN_BASE_REGEX_H

#include "base/error.h"

typedef struct qn_regex qn_regex;

typedef enum {
    QN_REGEX_ANYWHERE,
    QN_REGEX_AT_START /* like Python's re.match */
} qn_regex_mode;

typedef struct {
    bool found;
    size_t start, end;
} qn_regex_match;

/* `place` says where the pattern was written, for this call's message and for those of later searches. */
qn_status qn_regex_compile(qn_regex **out, const char *pattern, qn_regex_mode mode, const char *place, qn_error *err);
/* Finds the first match at or after `from`. The caller vouches that `subject` is valid UTF-8. */
qn_status qn_regex_search(qn_regex *regex, const char *subject, size_t length, size_t from, qn_regex_match *match,
                          qn_error *err);
/* Whether a short `subject` matches. Adds to `steps` a number that is at least what PCRE2 counted for it. */
qn_status qn_regex_test(qn_regex *regex, const char *subject, bool *found, size_t *steps, qn_error *err);
void qn_regex_free(qn_regex *regex);

#endif
