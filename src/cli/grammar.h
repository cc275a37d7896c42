/* The tables of commands and flags. Parsing and --help read them, and the build makes the man page and the shells'
 * completions from them. */
#ifndef QUERN_CLI_GRAMMAR_H
#define QUERN_CLI_GRAMMAR_H

#include "arguments.h"

typedef struct {
    cli_command command;
    const char *name, *usage, *purpose;
} command;

typedef struct {
    const char *name, *alias;
    const char *value; /* NULL for a switch; FILE and DIR are completed as such */
    unsigned commands;
    const char *help;
} flag;

typedef struct {
    const command *commands;
    const flag *flags;
    size_t command_count, flag_count;
    const char *presets, *data_forms; /* as --help prints them: an empty line, a title and a table */
} cli_grammar;

extern const cli_grammar CLI_GRAMMAR;

/* The words that a flag takes, ending in NULL; or NULL if they are no fixed few. */
const char *const *cli_choices(const flag *f);

#endif
