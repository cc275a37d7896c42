#include "support.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"

qn_error test_error;

static qn_path folder;

void check_outcome(qn_status got, qn_status want, const char *words, const char *file, int line) {
    if (got == want && (!got || (test_error.status == got && strstr(test_error.message, words)))) return;
    print_error("wanted status %d with \"%s\", got %d: %s\n", want, words, got, got ? test_error.message : "");
    _fail(file, line);
}

void check_near(double got, double want, double tolerance, const char *file, int line) {
    if (fabs(got - want) <= tolerance) return;
    print_error("%.9g is not within %g of %.9g\n", got, tolerance, want);
    _fail(file, line);
}

int enter_folder(void **state) {
    (void)state;
    const char *parent = getenv("TMPDIR");
    return qn_path_format(&folder, &test_error, "%s/quern-test-XXXXXX", parent ? parent : "/tmp") ||
           !mkdtemp(folder.text) || chdir(folder.text);
}

int leave_folder(void **state) {
    (void)state;
    return chdir("/") || qn_folder_remove(folder.text, &test_error);
}

void put_bytes(const char *path, const void *bytes, size_t length) {
    remove(path);
    assert_ok(qn_write_whole(path, bytes, length, &test_error));
}

void put_text(const char *path, const char *text) { put_bytes(path, text, strlen(text)); }
