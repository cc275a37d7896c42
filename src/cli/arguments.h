/* The command line, as options for the library. */
#ifndef QUERN_CLI_ARGUMENTS_H
#define QUERN_CLI_ARGUMENTS_H

#include <stdio.h>

#include "quern.h"

typedef enum {
    CLI_QUANTIZE = 1,
    CLI_EVAL = 2,
    CLI_TOKENIZE = 4,
    CLI_PLAN = 8,
    CLI_INSPECT = 16,
    CLI_VERSION = 32
} cli_command;

typedef struct {
    cli_command command; /* zero if only general help is wanted */
    bool help, json, quiet;
    quern_options options;
    const char **data, **schemes, **columns, **eval_data, **eval_columns; /* behind the lists in `options` */
} cli_arguments;

quern_status cli_parse(cli_arguments *arguments, int argc, char **argv, quern_error *err);
void cli_arguments_free(cli_arguments *arguments);
void cli_print_help(FILE *to, cli_command wanted);

#endif
