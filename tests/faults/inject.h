/* faulty_quern is the quern program with faults between it and the system. The environment says which:
 *
 *   FAULT_LOG=FILE       gets a line for each distinct call stack that could fail, or with FAULT for each that did:
 *                        the site (a hash of the stack), the function, the file or "-", and the return addresses.
 *                        Its last line is the command's quern_status.
 *   FAULT="once SITE"    the first call from that site fails
 *   FAULT="lasting SITE" and so does every later call of the same kind
 *   FAULT="pause SITE"   the process stops itself before that call, until SIGCONT
 *   FAULT="choppy 0"     reads and writes are short, and every other one is interrupted
 *   FAULT="room BYTES"   the disk is full after so many bytes, and cannot reserve space
 *
 * It exits with 98 if it leaves a descriptor open. */
#ifndef QN_TESTS_INJECT_H
#define QN_TESTS_INJECT_H

#include <stdbool.h>
#include <stddef.h>

/* The sanitizers allocate before they are ready to check anything. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

typedef enum { ALLOCATING, OPENING, READING, WRITING } fault_kind;

/* Whether this call is to fail. If so, errno is `cause`. `fd` is negative for a call that takes none. */
bool fault_strikes(fault_kind kind, const char *function, int fd, int cause);
/* Cuts a read or write short. False, with errno set, if nothing of it is left. */
bool fault_allows(fault_kind kind, size_t *length);
bool fault_limits_room(void);
void fault_log_status(int status);

#endif
