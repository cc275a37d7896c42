/* Strings as JSON, on standard output. */
#ifndef QUERN_CLI_QUOTE_H
#define QUERN_CLI_QUOTE_H

#include <stddef.h>

void cli_json_string(const char *text); /* NULL is null */
/* These print a further member of an object, after a comma. */
void cli_json_member(const char *key, const char *text);
void cli_json_list(const char *key, const char *const *texts, size_t count);

#endif
