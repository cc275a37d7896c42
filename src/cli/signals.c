#include "signals.h"

#include <signal.h>
#include <unistd.h>

/* One operation on a large matrix can take much longer. A run can be killed at any moment without harm. */
enum { GRACE_SECONDS = 2 };

static volatile sig_atomic_t pending_signal, can_resume;

static void note_signal(int number) {
    if (!pending_signal) alarm(GRACE_SECONDS);
    pending_signal = number;
}

/* The first process of a container cannot die of a signal. */
static void die_of(int number) {
    raise(number);
    if (getpid() == 1) _exit(128 + number);
}

static void stop_waiting(int number) {
    static const char MESSAGE[] = "\nquern: stopped; the same command goes on from any layers that were finished\n";
    if (pending_signal && can_resume) (void)!write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
    die_of(pending_signal ? pending_signal : number);
}

/* Only once, so that a second signal kills at once. One that the parent ignores, as nohup does, stays ignored. */
static void catch_once(int number, void (*handler)(int)) {
    struct sigaction before, action = {.sa_handler = handler, .sa_flags = (int)SA_RESETHAND};
    if (!sigaction(number, NULL, &before) && before.sa_handler != SIG_IGN) sigaction(number, &action, NULL);
}

void cli_catch_signals(bool writes_checkpoint) {
    can_resume = writes_checkpoint;
    catch_once(SIGALRM, stop_waiting);
    catch_once(SIGINT, note_signal);
    catch_once(SIGTERM, note_signal);
    catch_once(SIGHUP, note_signal);
    /* A limit on file size then fails the write, and the run says so. A log that nobody reads is no reason to stop. */
    signal(SIGXFSZ, SIG_IGN);
    if (writes_checkpoint) signal(SIGPIPE, SIG_IGN);
}

bool cli_is_signalled(void) { return pending_signal; }

void cli_raise_pending_signal(void) {
    if (pending_signal) die_of(pending_signal);
}
