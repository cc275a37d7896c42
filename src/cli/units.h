/* Sizes and times as people read them. */
#ifndef QUERN_CLI_UNITS_H
#define QUERN_CLI_UNITS_H

typedef struct {
    char text[48];
} cli_amount;

cli_amount cli_bytes(double bytes);
cli_amount cli_duration(double seconds);

#endif
