/* Progress and warnings on standard error: one line that is redrawn on a terminal, an occasional line in a log. */
#ifndef QUERN_CLI_PROGRESS_H
#define QUERN_CLI_PROGRESS_H

#include "quern.h"

typedef struct {
    bool quiet, terminal;
    bool line_open; /* the cursor stands after a progress line */
    bool shown;     /* the current task has had a line */
    char task[64];
    double started, drawn; /* times */
    double first_done;
} cli_progress;

/* Sets the callbacks of `options`, through which a signal cancels the run. */
void cli_progress_attach(cli_progress *progress, quern_options *options, bool quiet);
void cli_progress_end(cli_progress *progress);

#endif
