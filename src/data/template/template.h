/* A small Jinja, set up as transformers does for chat templates. What it doesn't know it refuses by name. */
#ifndef QN_DATA_TEMPLATE_TEMPLATE_H
#define QN_DATA_TEMPLATE_TEMPLATE_H

#include "base/json.h"

enum { QN_MAX_TEMPLATE_BYTES = 1 << 20 };

typedef struct qn_template qn_template;

typedef struct {
    const char *name;
    const qn_json *value; /* NULL is none */
} qn_template_variable;

typedef struct {
    const qn_template_variable *variables; /* of two with the same name the first counts */
    size_t count;
    int64_t now; /* for strftime_now, in seconds since 1970 */
} qn_template_input;

/* Messages start with `place` and a line. A template that can't be run gives QUERN_EUNSUPPORTED. */
qn_status qn_template_parse(qn_template **out, const char *source, size_t length, const char *place, qn_error *err);

/* Appends to `out`, which keeps its length on failure. The statuses are those of qn_chat_render. Threads may share a
 * template and its input. */
qn_status qn_template_render(const qn_template *template, const qn_template_input *input, qn_text *out, qn_error *err);

void qn_template_free(qn_template *template); /* takes NULL */

#endif
