/* Text that came from a file or an argument, on its way to a terminal. */
#ifndef QUERN_CLI_PRINTABLE_H
#define QUERN_CLI_PRINTABLE_H

#include <stddef.h>
#include <stdio.h>

/* Writes control characters but those in `spared`, and those for bidirectional text, as \uXXXX. A byte
 * that is not UTF-8 becomes \ufffd. */
void cli_print_safely(FILE *to, const char *bytes, size_t length, const char *spared);
/* Writes `text` so, with nothing spared, between two texts of quern's own. */
void cli_print_line(FILE *to, const char *before, const char *text, const char *after);

#endif
