/* What the C tests share. */
#ifndef QN_TESTS_SUPPORT_H
#define QN_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/error.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
/* Runs the test with a new, empty folder as its working directory. */
#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, leave_folder)

/* The error that every call in a test reports to. */
extern qn_error test_error;

#define assert_ok(call) check_outcome(call, QUERN_OK, "", __FILE__, __LINE__)
#define assert_fails(call, status, words) check_outcome(call, status, words, __FILE__, __LINE__)
/* Unlike assert_float_equal, this fails on NaN. */
#define assert_near(got, want, tolerance) check_near(got, want, tolerance, __FILE__, __LINE__)

void check_outcome(qn_status got, qn_status want, const char *words, const char *file, int line);
void check_near(double got, double want, double tolerance, const char *file, int line);

int enter_folder(void **state);
int leave_folder(void **state);
void put_bytes(const char *path, const void *bytes, size_t length); /* replaces the file */
void put_text(const char *path, const char *text);

#endif
