/* Samples, as ids or as text. */
#ifndef QUERN_CLI_SAMPLES_H
#define QUERN_CLI_SAMPLES_H

#include <stdio.h>

#include "quern.h"

typedef struct {
    size_t tokens, samples, rows_read, rows_used, rows_cut, pictures;
} cli_data;

void cli_print_amount_of_data(FILE *to, cli_data data);
/* As text if they have any. Their amount goes to standard error, unless `quiet`. */
void cli_print_samples(const quern_samples *samples, bool quiet);

#endif
