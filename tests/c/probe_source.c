/* Opens a model as a source and prints what happens, as one JSON array a line.
 *
 * probe_source MODEL open|weights [SECONDS]    with SECONDS, it cancels at the first report after that time */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "checkpoint/source.h"

static void print_event(const char *kind, const char *words, double first, double second) {
    qn_text quoted = {0};
    qn_json_quote(&quoted, words);
    if (quoted.failed) abort();
    printf("[\"%s\", %s, %.0f, %.0f]\n", kind, quoted.data, first, second);
    qn_text_free(&quoted);
}

static bool on_progress(void *context, const quern_progress *progress) {
    const double *deadline = context;
    print_event("progress", progress->task, progress->done, progress->total);
    return qn_seconds() < *deadline;
}

static void on_warning(void *context, const char *message) {
    (void)context;
    print_event("warning", message, 0, 0);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    double deadline = argc > 3 ? qn_seconds() + strtod(argv[3], NULL) : (double)INFINITY;
    qn_monitor monitor = {.on_progress = on_progress, .on_warning = on_warning, .context = &deadline};
    qn_source *source = NULL;
    qn_error err;
    qn_status rc = qn_source_open(&source, argv[1], &monitor, &err);
    if (!rc && !strcmp(argv[2], "weights")) rc = qn_source_fetch_weights(source, &err);
    print_event("end", rc ? err.message : qn_source_folder(source), rc, 0);
    qn_source_close(source);
    qn_monitor_free(&monitor);
    return 0;
}
