#include "progress.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "signals.h"
#include "units.h"

static const double TERMINAL_INTERVAL = 0.2, LOG_INTERVAL = 10, SILENT_START = 1;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void draw(cli_progress *p, const quern_progress *state, double elapsed) {
    bool finished = state->done >= state->total;
    fprintf(stderr, "%s%s: %.0f%%, ", p->terminal ? "\r" : "", state->task,
            (double)(int)(100 * state->done / state->total));
    if (state->unit == QUERN_UNIT_BYTES)
        fprintf(stderr, "%s of %s", cli_bytes(state->done).text, cli_bytes(state->total).text);
    else
        fprintf(stderr, "%zu of %.0f %s", (size_t)state->done, state->total,
                state->unit == QUERN_UNIT_LAYERS     ? "layers"
                : state->unit == QUERN_UNIT_PICTURES ? "pictures"
                                                     : "tokens");
    if (finished)
        fprintf(stderr, " in %s", cli_duration(elapsed).text);
    else if (state->done > p->first_done)
        fprintf(stderr, ", %s left",
                cli_duration(elapsed * (state->total - state->done) / (state->done - p->first_done)).text);
    p->line_open = p->terminal && !finished;
    fprintf(stderr, "%s%s", p->terminal ? "\033[K" : "", p->line_open ? "" : "\n");
    p->shown = true;
}

static bool on_progress(void *context, const quern_progress *state) {
    cli_progress *p = context;
    if (p->quiet || state->total <= 0) return !cli_is_signalled();
    double time = now();
    if (strncmp(p->task, state->task, sizeof p->task - 1) != 0) {
        cli_progress_end(p);
        *p = (cli_progress){.terminal = p->terminal, .started = time, .drawn = time, .first_done = state->done};
        snprintf(p->task, sizeof p->task, "%s", state->task);
    }
    bool finished = state->done >= state->total;
    double wait = !p->shown ? SILENT_START : finished ? 0 : p->terminal ? TERMINAL_INTERVAL : LOG_INTERVAL;
    if (time - p->drawn >= wait) {
        draw(p, state, time - p->started);
        p->drawn = time;
    }
    if (finished) p->task[0] = '\0';
    return !cli_is_signalled();
}

static void on_warning(void *context, const char *message) {
    cli_progress_end(context);
    fprintf(stderr, "quern: warning: %s\n", message);
}

static void on_notice(void *context, const char *message) {
    cli_progress_end(context);
    fprintf(stderr, "quern: %s\n", message);
}

void cli_progress_attach(cli_progress *progress, quern_options *options, bool quiet) {
    *progress = (cli_progress){.quiet = quiet, .terminal = isatty(STDERR_FILENO)};
    options->on_progress = on_progress;
    options->on_warning = on_warning;
    options->on_notice = on_notice;
    options->context = progress;
}

void cli_progress_end(cli_progress *progress) {
    if (progress->line_open) fputc('\n', stderr);
    progress->line_open = false;
}
