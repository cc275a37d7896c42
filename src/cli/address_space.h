/* While it is loaded, OpenBLAS reserves address space for each thread. If `ulimit -v` denies that, it tries for ever,
 * and main is never reached. */
#ifndef QUERN_CLI_ADDRESS_SPACE_H
#define QUERN_CLI_ADDRESS_SPACE_H

/* Exits with a message in that case. It is made to run before the constructors of all libraries. */
void cli_check_address_space(int argc, char **argv, char **environment);

#endif
