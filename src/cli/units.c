#include "units.h"

#include <stdio.h>

cli_amount cli_bytes(double bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    while ((bytes /= 1024) >= 1024 && unit + 1 < sizeof units / sizeof *units) unit++;
    cli_amount out;
    snprintf(out.text, sizeof out.text, "%.1f %s", bytes, units[unit]);
    return out;
}

cli_amount cli_duration(double seconds) {
    cli_amount out;
    long whole = seconds < 1e9 ? (long)(seconds + 0.5) : 1000000000;
    if (whole < 60)
        snprintf(out.text, sizeof out.text, whole < 10 ? "%.1f s" : "%.0f s", seconds);
    else if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%ld min %ld s", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%ld h %ld min", whole / 3600, whole / 60 % 60);
    return out;
}
