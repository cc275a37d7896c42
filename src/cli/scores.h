/* An evaluation's figures, for `eval` and for the summary of `quantize`. */
#ifndef QUERN_CLI_SCORES_H
#define QUERN_CLI_SCORES_H

#include "quern.h"

void cli_print_figures(const quern_scores *scores);
void cli_json_scores(const quern_scores *scores); /* an object */

#endif
