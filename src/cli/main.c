/* The quern program. It uses the library through quern.h alone, like any other caller. */
#include <errno.h>
#include <string.h>

#include "arguments.h"
#include "progress.h"
#include "results.h"

enum { EXIT_OK, EXIT_FAILED, EXIT_WRONG_CALL };

static quern_status run(cli_arguments *a, quern_error *err) {
    quern_summary *summary = NULL;
    quern_scores *scores = NULL;
    quern_samples *samples = NULL;
    cli_progress progress;
    cli_progress_attach(&progress, &a->options, a->quiet);
    quern_status rc = a->command == CLI_QUANTIZE ? quern_quantize(&summary, &a->options, err)
                      : a->command == CLI_EVAL   ? quern_eval(&scores, &a->options, err)
                                                 : quern_tokenize(&samples, &a->options, err);
    cli_progress_end(&progress);
    if (summary) cli_print_summary(summary, a->options.output, a->json);
    if (scores) cli_print_scores(scores, a->json);
    if (samples) cli_print_samples(samples);
    quern_summary_free(summary);
    quern_scores_free(scores);
    quern_samples_free(samples);
    return rc;
}

int main(int argc, char **argv) {
    cli_arguments arguments;
    quern_error err;
    quern_status rc = cli_parse(&arguments, argc, argv, &err);
    if (!rc && arguments.help)
        cli_print_help(stdout, arguments.command);
    else if (!rc && arguments.command == CLI_VERSION)
        printf("quern %s\n", quern_version());
    else if (!rc)
        rc = run(&arguments, &err);
    cli_arguments_free(&arguments);
    if (rc) {
        fprintf(stderr, "quern: %s\n%s", err.message, rc == QUERN_EUSAGE ? "See `quern --help`.\n" : "");
        cli_raise_pending_signal();
        return rc == QUERN_EUSAGE ? EXIT_WRONG_CALL : EXIT_FAILED;
    }
    if (!fflush(stdout) && !ferror(stdout)) return EXIT_OK;
    fprintf(stderr, "quern: cannot write to standard output: %s\n", strerror(errno));
    return EXIT_FAILED;
}
