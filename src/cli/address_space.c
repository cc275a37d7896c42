#include "address_space.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BUFFER_BYTES = 128 << 20, MOST_THREADS = 64 };

__attribute__((weak)) char *openblas_get_config(void);

static size_t count_threads(char **environment) {
    static const char KEY[] = "OMP_NUM_THREADS=";
    cpu_set_t allowed;
    size_t threads = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : (size_t)CPU_COUNT(&allowed);
    for (; *environment; environment++) {
        size_t named =
            strncmp(*environment, KEY, sizeof KEY - 1) ? 0 : strtoul(*environment + sizeof KEY - 1, NULL, 10);
        if (named && named < threads) threads = named;
    }
    return threads < MOST_THREADS ? threads : MOST_THREADS;
}

void cli_check_address_space(int argc, char **argv, char **environment) {
    static const char MESSAGE[] = "quern: too little address space to start, as OpenBLAS reserves 128 MiB for each "
                                  "processor; raise `ulimit -v`, or set OMP_NUM_THREADS lower\n";
    (void)argc, (void)argv;
    if (!openblas_get_config) return;
    size_t bytes = count_threads(environment) * BUFFER_BYTES;
    void *trial = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (trial != MAP_FAILED && !munmap(trial, bytes)) return;
    (void)!write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
    _exit(EXIT_FAILURE);
}
