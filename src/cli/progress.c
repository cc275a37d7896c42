#include "progress.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "units.h"

static const double TERMINAL_INTERVAL = 0.2, LOG_INTERVAL = 10, SILENT_START = 1;

static volatile sig_atomic_t pending_signal;

static void note_signal(int number) { pending_signal = number; }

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
    if (p->quiet || state->total <= 0) return !pending_signal;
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
    return !pending_signal;
}

static void on_warning(void *context, const char *message) {
    cli_progress_end(context);
    fprintf(stderr, "quern: warning: %s\n", message);
}

void cli_progress_attach(cli_progress *progress, quern_options *options, bool quiet) {
    *progress = (cli_progress){.quiet = quiet, .terminal = isatty(STDERR_FILENO)};
    options->on_progress = on_progress;
    options->on_warning = on_warning;
    options->context = progress;
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        /* A second signal kills at once. One that the parent ignores, as nohup does, stays ignored. */
        struct sigaction before, action = {.sa_handler = note_signal, .sa_flags = (int)SA_RESETHAND};
        if (!sigaction(signals[i], NULL, &before) && before.sa_handler != SIG_IGN) sigaction(signals[i], &action, NULL);
    }
    /* A limit on file size then fails the write, and the run cleans up. A log that nobody reads is no reason to stop.
     */
    signal(SIGXFSZ, SIG_IGN);
    if (options->output) signal(SIGPIPE, SIG_IGN);
}

void cli_progress_end(cli_progress *progress) {
    if (progress->line_open) fputc('\n', stderr);
    progress->line_open = false;
}

void cli_raise_pending_signal(void) {
    if (pending_signal) raise(pending_signal);
}
