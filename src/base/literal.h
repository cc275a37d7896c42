/* Parses a file, a row or a cell into json-c's values. json-c's own parser reads a byte at a time, which is several
 * times too slow for gigabytes of rows, and it doesn't know the Python spelling that pandas leaves in cells. */
#ifndef QN_BASE_LITERAL_H
#define QN_BASE_LITERAL_H

#include "base/json.h"

typedef enum {
    QN_SPELLING_JSON,  /* as Python's json module reads it, NaN included */
    QN_SPELLING_PYTHON /* that, and the repr of lists, tuples, dicts and NumPy arrays */
} qn_spelling;

typedef struct {
    const char *cause;
    size_t lines; /* how many line ends come before it */
    bool at_end;  /* more text might have mended it */
} qn_literal_fault;

/* `text` is valid UTF-8, holds one value and gets overwritten; the byte after it is borrowed meanwhile.
 * Returns QUERN_EINPUT with `fault` filled, or QUERN_ENOMEM. JSON's null is NULL. */
qn_status qn_literal_parse(qn_json **out, char *text, size_t length, qn_spelling spelling, qn_literal_fault *fault);
/* The same for text that must stay as it is. */
qn_status qn_literal_parse_copy(qn_json **out, const char *text, size_t length, qn_spelling spelling,
                                qn_literal_fault *fault);

#endif
