#include "data/template/run.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/plain_locale.h"

enum { ALLOCATION_STEPS = 2, MAX_CAUSE = 512 };

struct qn_allocation {
    qn_allocation *older;
    size_t size;
    max_align_t data[];
};

static bool completes(qn_run *run, void (*work)(qn_run *, void *), void *context, jmp_buf *trap) {
    if (setjmp(*trap)) return false;
    work(run, context);
    return true;
}

qn_status qn_run_try(qn_run *run, void (*work)(qn_run *run, void *context), void *context) {
    locale_t host = qn_plain_locale_enter();
    if (!host) return qn_fail_memory(run->err);
    jmp_buf trap;
    run->trap = &trap;
    run->line = 1;
    run->out_start = run->out->length;
    bool completed = completes(run, work, context, &trap);
    run->trap = NULL;
    qn_plain_locale_leave(host);
    if (completed) return QUERN_OK;
    qn_run_rewind(run, run->out_start);
    return run->err->status;
}

static void free_back_to(qn_run *run, const qn_allocation *last_kept) {
    while (run->newest != last_kept) {
        qn_allocation *block = run->newest;
        run->newest = block->older;
        run->memory -= block->size;
        free(block);
    }
}

void qn_run_free(qn_run *run) { free_back_to(run, NULL); }

void qn_run_release(qn_run *run, qn_run_mark mark) {
    if (run->keeps == mark.keeps) free_back_to(run, mark.newest);
}

void qn_run_fail(qn_run *run, const char *format, ...) {
    char cause[MAX_CAUSE];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    qn_error_set(run->err, run->parsing ? QUERN_EUNSUPPORTED : QUERN_EINPUT, "%s:%zu: %s; %s", run->place, run->line,
                 cause, run->parsing ? "mend the chat template" : "mend the conversation, or leave it out");
    longjmp(*run->trap, 1);
}

void qn_run_refuse(qn_run *run, const char *format, ...) {
    char what[MAX_CAUSE];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    qn_error_set(run->err, QUERN_EUNSUPPORTED,
                 "%s:%zu: the chat template uses %s, which quern does not support; give the data as text or input_ids",
                 run->place, run->line, what);
    longjmp(*run->trap, 1);
}

void qn_run_exceed(qn_run *run, size_t limit, const char *unit) {
    qn_run_fail(run, "the chat template needs more than %zu %s", limit, unit);
}

static _Noreturn void run_out_of_memory(qn_run *run) {
    (void)qn_fail_memory(run->err);
    longjmp(*run->trap, 1);
}

void *qn_run_alloc(qn_run *run, size_t count, size_t size) {
    size_t bytes = qn_add(sizeof(qn_allocation), qn_mul(count, size));
    if (qn_add(run->memory, bytes) > run->limits.memory) qn_run_exceed(run, run->limits.memory >> 20, "MiB of memory");
    qn_spend(run, ALLOCATION_STEPS + bytes / QN_BYTES_PER_STEP);
    qn_allocation *block = malloc(bytes);
    if (!block) run_out_of_memory(run);
    block->older = run->newest;
    block->size = bytes;
    run->newest = block;
    run->memory += bytes;
    return block->data;
}

static void check_room(qn_run *run, size_t length) {
    if (qn_add(run->out->length - run->out_start, length) > run->limits.output)
        qn_run_exceed(run, run->limits.output >> 20, "MiB of output");
}

void qn_run_write(qn_run *run, const char *bytes, size_t length) {
    check_room(run, length);
    qn_spend_bytes(run, length);
    qn_text_append(run->out, bytes, length);
    if (run->out->failed) run_out_of_memory(run);
}

void qn_run_puts(qn_run *run, const char *text) { qn_run_write(run, text, strlen(text)); }

void qn_run_repeat(qn_run *run, const char *bytes, size_t length, int64_t times) {
    if (times > 0) check_room(run, qn_mul(length, (size_t)times));
    for (; length && times > 0; times--) qn_run_write(run, bytes, length);
}

void qn_run_rewind(qn_run *run, size_t length) {
    run->out->length = length;
    if (run->out->data) run->out->data[length] = '\0';
}
