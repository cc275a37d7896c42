/* SIGINT, SIGTERM and SIGHUP ask the run to stop, so that it can say where it stands. */
#ifndef QUERN_CLI_SIGNALS_H
#define QUERN_CLI_SIGNALS_H

#include <stdbool.h>

void cli_catch_signals(bool writes_checkpoint);
bool cli_is_signalled(void);
/* If a signal cancelled the run, dies of it, which is how a shell knows to stop a script. */
void cli_raise_pending_signal(void);

#endif
