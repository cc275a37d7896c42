/* Results on standard output, for people or as JSON. */
#ifndef QUERN_CLI_RESULTS_H
#define QUERN_CLI_RESULTS_H

#include "quern.h"

void cli_print_summary(const quern_summary *summary, const char *output, bool json);
void cli_print_forecast(const quern_forecast *forecast, bool json);
void cli_print_findings(const quern_findings *findings, bool json);
void cli_print_scores(const quern_scores *scores, bool json);

#endif
