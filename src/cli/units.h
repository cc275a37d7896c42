/* Sizes and times as people read them. */
#ifndef QUERN_CLI_UNITS_H
#define QUERN_CLI_UNITS_H

#include <stddef.h>

typedef struct {
    char text[48];
} cli_amount;

cli_amount cli_bytes(double bytes);
cli_amount cli_duration(double seconds);
static inline const char *cli_plural(size_t count) { return count == 1 ? "" : "s"; }

#endif
