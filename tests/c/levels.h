/* Runs a group of tests once for each table of vector kernels that this CPU has, and once for the widest vectors as
 * the compiler emulates them, so that their tails and tiles are tested on any machine. */
#ifndef QN_TESTS_LEVELS_H
#define QN_TESTS_LEVELS_H

#include "compute/cpu/kernels.h"
#include "numbers.h"

extern const qn_kernels emulated_wide_kernels;

static const qn_kernels *const plain = &qn_kernels_plain;
static const qn_kernels *level; /* under test */

static const qn_dtype REAL_DTYPES[] = {QN_F32, QN_BF16, QN_F16};

static inline int run_on_each_level(const struct CMUnitTest *tests, size_t test_count) {
    const qn_kernels *levels[QN_MAX_LEVELS];
    size_t count = qn_kernels_available(levels);
    levels[0] = &emulated_wide_kernels;
    int failures = 0;
    for (size_t i = 0; i < count; i++) {
        level = levels[i];
        print_message("level: %s\n", level->name);
        failures += _cmocka_run_group_tests(level->name, tests, test_count, NULL, NULL);
    }
    return failures;
}

#endif
