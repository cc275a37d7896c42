/* Python's operations on strings. Offsets are in bytes unless they are called indices. */
#ifndef QN_DATA_TEMPLATE_STRINGS_H
#define QN_DATA_TEMPLATE_STRINGS_H

#include "base/utf8.h"
#include "data/template/value.h"

typedef enum { QN_LEFT = 1, QN_RIGHT = 2, QN_BOTH = 3 } qn_sides;

static inline qn_span qn_str_span(qn_value string) { return (qn_span){string.text, string.length}; }
static inline int32_t qn_str_next(qn_value string, size_t *at) { return qn_utf8_next(qn_str_span(string), at); }
static inline int32_t qn_str_previous(qn_value string, size_t *at) { return qn_utf8_previous(qn_str_span(string), at); }
void qn_str_write_code(qn_run *run, int32_t code);
bool qn_code_is_space(int32_t code);

size_t qn_str_count(qn_run *run, qn_value string); /* in code points */
/* Where the code point with this index starts, or the nearer end if there is none. Negative ones count from the end. */
size_t qn_str_offset(qn_run *run, qn_value string, int64_t index);

bool qn_str_has_at(qn_run *run, qn_value string, qn_value part, size_t at);
size_t qn_str_find(qn_run *run, qn_value string, qn_value part, size_t from); /* SIZE_MAX if it is not there */
size_t qn_str_find_last(qn_run *run, qn_value string, qn_value part);

/* Without `characters` or `separator`, these go by white space. A negative `most` is no limit. */
qn_value qn_str_strip(qn_run *run, qn_value string, qn_value characters, qn_sides sides);
qn_value qn_str_split(qn_run *run, qn_value string, qn_value separator, int64_t most, qn_sides from);
qn_value qn_str_lines(qn_run *run, qn_value string, bool keep_ends);
qn_value qn_str_replace(qn_run *run, qn_value string, qn_value old, qn_value new, int64_t most);
qn_value qn_str_pad(qn_run *run, qn_value string, int64_t width, qn_value fill, qn_sides sides);
qn_value qn_str_escape(qn_run *run, qn_value string); /* for HTML, unless it is markup already */

#endif
