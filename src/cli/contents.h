/* What a checkpoint holds, scheme by scheme, on standard output. */
#ifndef QUERN_CLI_CONTENTS_H
#define QUERN_CLI_CONTENTS_H

#include "quern.h"

void cli_print_contents(const quern_contents *contents);
void cli_json_contents(const quern_contents *contents); /* as further members of an object */

#endif
