/* Runs a group of tests on a device with each table of kernels, the plain one too, on one, two or five threads,
 * and then on the GPU. */
#ifndef QN_TESTS_DEVICES_H
#define QN_TESTS_DEVICES_H

#include "compute/cpu/cpu.h"
#include "gpu.h"
#include "numbers.h"

extern const qn_kernels emulated_wide_kernels;

static qn_device *device;

static inline int run_on_gpu(const struct CMUnitTest *tests, size_t test_count) {
    setenv("QUERN_CUDA_MIB", "32", 1); /* whose scratch holds only parts of the larger problems */
    if (!(device = open_mirror(open_gpu()))) return 1;
    print_message("%s\n", device->description);
    int failures = _cmocka_run_group_tests("GPU", tests, test_count, NULL, NULL);
    qn_device_close(device);
    return failures;
}

static inline int run_on_each_device(const struct CMUnitTest *tests, size_t test_count) {
    const qn_kernels *levels[QN_MAX_LEVELS + 1];
    size_t count = qn_kernels_available(levels);
    if (count < QN_MAX_LEVELS) levels[count++] = &emulated_wide_kernels;
    int failures = 0;
    for (size_t i = 0; i < count; i++) {
        if (qn_device_open_cpu(&device, i == 1 ? 5 : 1 + i % 2, &test_error)) return 1;
        qn_cpu_of(device)->kernels = levels[i];
        qn_cpu_of(device)->least_shared = 0;
        print_message("level: %s\n", levels[i]->name);
        failures += _cmocka_run_group_tests(levels[i]->name, tests, test_count, NULL, NULL);
        qn_device_close(device);
    }
    return failures + run_on_gpu(tests, test_count);
}

#endif
