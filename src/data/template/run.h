/* One pass of the engine, parsing or rendering: its memory, its output, its limits and its failure.
 *
 * A run owns all that is allocated during it, so nothing in this folder needs cleaning up. A failure therefore jumps
 * straight back to qn_run_try, and any function that takes a run may not return. */
#ifndef QN_DATA_TEMPLATE_RUN_H
#define QN_DATA_TEMPLATE_RUN_H

#include <setjmp.h>

#include "base/alloc.h"
#include "base/text.h"

enum { QN_RUN_MAX_DEPTH = 1500, QN_BYTES_PER_STEP = 16 };

typedef struct qn_allocation qn_allocation;

typedef struct {
    size_t steps, memory, output;
} qn_run_limits;

/* Fill in the first group of fields, and leave the rest zero. */
typedef struct {
    const char *place;
    qn_run_limits limits;
    bool parsing; /* then every failure is the template's own */
    qn_text *out;
    int64_t now;
    qn_error *err;

    size_t line, steps, memory, depth, out_start, keeps;
    qn_allocation *newest;
    const struct qn_value *globals; /* by the number of their name */
    jmp_buf *trap;
} qn_run;

/* Calls `work` in the C locale, and returns its failure, if any. */
qn_status qn_run_try(qn_run *run, void (*work)(qn_run *run, void *context), void *context);
void qn_run_free(qn_run *run);

_Noreturn void qn_run_fail(qn_run *run, const char *format, ...) QN_PRINTF(2);   /* Jinja would fail too */
_Noreturn void qn_run_refuse(qn_run *run, const char *format, ...) QN_PRINTF(2); /* names what quern lacks */
_Noreturn void qn_run_exceed(qn_run *run, size_t limit, const char *unit);

/* A step is about the work of evaluating one name. Whatever takes longer with longer input must pay. */
static inline void qn_spend(qn_run *run, size_t steps) {
    if ((run->steps = qn_add(run->steps, steps)) > run->limits.steps) qn_run_exceed(run, run->limits.steps, "steps");
}
static inline void qn_spend_bytes(qn_run *run, size_t bytes) { qn_spend(run, 1 + bytes / QN_BYTES_PER_STEP); }

/* These two go around every recursion. */
static inline void qn_descend(qn_run *run) {
    qn_spend(run, 1);
    if (++run->depth > QN_RUN_MAX_DEPTH) qn_run_exceed(run, QN_RUN_MAX_DEPTH, "levels of nesting");
}
static inline void qn_ascend(qn_run *run) { run->depth--; }

void *qn_run_alloc(qn_run *run, size_t count, size_t size); /* not cleared */

/* A turn of a loop frees what it allocated, unless something older may have come to point there. Whoever stores such a
 * pointer calls qn_run_keep. */
typedef struct {
    const qn_allocation *newest;
    size_t keeps;
} qn_run_mark;

static inline qn_run_mark qn_run_here(const qn_run *run) { return (qn_run_mark){run->newest, run->keeps}; }
static inline void qn_run_keep(qn_run *run) { run->keeps++; }
void qn_run_release(qn_run *run, qn_run_mark mark);

void qn_run_write(qn_run *run, const char *bytes, size_t length);
void qn_run_puts(qn_run *run, const char *text);
void qn_run_repeat(qn_run *run, const char *bytes, size_t length, int64_t times);
void qn_run_rewind(qn_run *run, size_t length); /* cuts the output back */

#endif
