/* The quern program. It uses the library through quern.h alone, like any other caller. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "address_space.h"
#include "arguments.h"
#include "printable.h"
#include "progress.h"
#include "results.h"
#include "samples.h"
#include "signals.h"

enum { EXIT_OK, EXIT_FAILED, EXIT_WRONG_CALL };

#ifndef QUERN_SANITIZED /* a sanitizer has not started by then */
__attribute__((section(".preinit_array"), used)) static __typeof__(cli_check_address_space) *const AT_START =
    cli_check_address_space;
#endif

/* Each command sets one. */
typedef struct {
    quern_summary *summary;
    quern_forecast *forecast;
    quern_findings *findings;
    quern_scores *scores;
    quern_samples *samples;
} results;

static quern_status call(results *r, const cli_arguments *a, quern_error *err) {
    switch (a->command) {
    case CLI_QUANTIZE: return quern_quantize(&r->summary, &a->options, err);
    case CLI_PLAN: return quern_plan(&r->forecast, &a->options, err);
    case CLI_EVAL: return quern_eval(&r->scores, &a->options, err);
    case CLI_INSPECT: return quern_inspect(&r->findings, &a->options, err);
    default: return quern_tokenize(&r->samples, &a->options, err);
    }
}

static quern_status run(cli_arguments *a, bool *faulty, quern_error *err) {
    results r = {0};
    cli_progress progress;
    cli_progress_attach(&progress, &a->options, a->quiet);
    cli_catch_signals(a->command == CLI_QUANTIZE);
    quern_status rc = call(&r, a, err);
    cli_progress_end(&progress);
    if (r.summary) cli_print_summary(r.summary, a->options.output, a->json);
    if (r.forecast) cli_print_forecast(r.forecast, a->json);
    if (r.findings) cli_print_findings(r.findings, a->json);
    if (r.scores) cli_print_scores(r.scores, a->json);
    if (r.samples) cli_print_samples(r.samples, a->quiet);
    *faulty = r.findings && r.findings->fault_count;
    quern_summary_free(r.summary);
    quern_forecast_free(r.forecast);
    quern_findings_free(r.findings);
    quern_scores_free(r.scores);
    quern_samples_free(r.samples);
    return rc;
}

/* A file that took the number of a closed standard stream would get its text. The stand-ins fail as the closed would.
 */
static void occupy_closed_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0) open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int main(int argc, char **argv) {
    occupy_closed_streams();
    cli_arguments arguments;
    quern_error err;
    bool faulty = false;
    quern_status rc = cli_parse(&arguments, argc, argv, &err);
    if (!rc && arguments.help)
        cli_print_help(stdout, arguments.command);
    else if (!rc && arguments.command == CLI_VERSION)
        printf("quern %s\n", quern_version());
    else if (!rc)
        rc = run(&arguments, &faulty, &err);
    cli_arguments_free(&arguments);
    if (rc) {
        cli_print_line(stderr, "quern: ", err.message, rc == QUERN_EUSAGE ? "\nSee `quern COMMAND --help`." : "");
        cli_raise_pending_signal();
        return rc == QUERN_EUSAGE ? EXIT_WRONG_CALL : EXIT_FAILED;
    }
    if (!fflush(stdout) && !ferror(stdout)) return faulty ? EXIT_FAILED : EXIT_OK;
    fprintf(stderr, "quern: cannot write to standard output: %s\n", strerror(errno));
    return EXIT_FAILED;
}
