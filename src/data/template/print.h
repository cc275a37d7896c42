/* Values as text: Python's str, repr and json.dumps, and its two kinds of format string. */
#ifndef QN_DATA_TEMPLATE_PRINT_H
#define QN_DATA_TEMPLATE_PRINT_H

#include "data/template/value.h"

void qn_print_str(qn_run *run, qn_value value);
void qn_print_repr(qn_run *run, qn_value value);
void qn_print_formatted(qn_run *run, const char *format, ...) QN_PRINTF(2); /* at most a few hundred bytes */
qn_value qn_value_str(qn_run *run, qn_value value);                         /* a string comes back as it is */
qn_value qn_value_repr(qn_run *run, qn_value value);

typedef struct {
    bool ascii_only, sort_keys;
    qn_value indent; /* a string, or none for one line */
    qn_value comma, colon;
} qn_json_style;

void qn_print_json(qn_run *run, qn_value value, const qn_json_style *style);

qn_value qn_str_percent(qn_run *run, qn_value format, qn_value arguments);
qn_value qn_str_format(qn_run *run, qn_value format, qn_value positional, qn_value keywords);

#endif
