#include "harness.h"

#include <stdio.h>

#include "base/file.h"
#include "base/utf8.h"

enum { MOST_REPORTS = 200, MOST_KEPT = 64 };

static qn_path folder;
static size_t accepted, kept_count;
static char *kept[MOST_KEPT];

_Noreturn void give_up(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

qn_span next_part(qn_span *rest) {
    const char *found = memmem(rest->data, rest->length, SEPARATOR, strlen(SEPARATOR));
    qn_span part = qn_slice(*rest, 0, found ? (size_t)(found - rest->data) : rest->length);
    *rest = qn_slice(*rest, qn_min(part.length + strlen(SEPARATOR), rest->length), rest->length);
    return part;
}

const char *keep(qn_span text) {
    REQUIRE(kept_count < MOST_KEPT && (kept[kept_count] = qn_strndup(text.data, text.length)));
    return kept[kept_count++];
}

static void finish(void) {
    qn_error ignored;
    qn_folder_remove(folder.text, &ignored);
    fprintf(stderr, "stat::accepted: %zu\n", accepted);
}

const char *scratch(void) { return folder.text; }

qn_path scratch_path(const char *name) {
    qn_path path;
    qn_error err;
    REQUIRE(!qn_path_format(&path, &err, "%s/%s", folder.text, name));
    return path;
}

qn_path put_file(const char *name, qn_span bytes) {
    qn_path path = scratch_path(name);
    qn_file file = {0};
    qn_error err;
    REQUIRE(!qn_file_create(&file, path.text, &err) && !qn_file_write(&file, 0, bytes.data, bytes.length, &err));
    qn_file_close(&file);
    return path;
}

void put_parts(qn_span *rest, const char *const *names) {
    for (; *names; names++) {
        qn_span part = next_part(rest);
        if (part.length) put_file(*names, part);
    }
}

quern_options scratch_options(const qn_monitor *monitor) {
    return (quern_options){.size = sizeof(quern_options),
                           .model = scratch(),
                           .device = QUERN_DEVICE_CPU,
                           .threads = 1,
                           .on_progress = monitor->on_progress,
                           .on_warning = monitor->on_warning,
                           .context = monitor->context};
}

static void check_message(void *context, const char *message) {
    (void)context;
    REQUIRE(*message && qn_utf8_is_valid(span(message)));
    for (; *message; message++) REQUIRE((unsigned char)*message >= ' ' && *message != '\x7F');
}

/* A few bytes may stand for millions of sound rows. */
static bool has_patience(void *reports, const quern_progress *progress) {
    (void)progress;
    return ++*(size_t *)reports <= MOST_REPORTS;
}

static void clean_up(void) {
    qn_strings names = {0};
    qn_error err;
    REQUIRE(!qn_folder_list(&names, folder.text, &err));
    for (size_t i = 0; i < names.count; i++) REQUIRE(!remove(scratch_path(names.items[i]).text));
    qn_strings_free(&names);
    while (kept_count) free(kept[--kept_count]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    qn_error err = {0};
    if (!*folder.text) {
        const char *parent = getenv("TMPDIR");
        REQUIRE(!qn_path_format(&folder, &err, "%s/quern-fuzz-XXXXXX", parent ? parent : "/tmp"));
        REQUIRE(mkdtemp(folder.text) && !atexit(finish));
    }
    size_t reports = 0;
    qn_monitor monitor = {.on_progress = has_patience, .on_warning = check_message, .context = &reports};
    qn_status rc = fuzz((qn_span){(const char *)data, size}, &monitor, &err);
    if (rc && getenv("FUZZ_VERBOSE")) fprintf(stderr, "%s\n", err.message);
    /* No fault is injected, so only the input can be to blame. */
    REQUIRE(rc != QUERN_EINTERNAL && rc != QUERN_ENOMEM && rc != QUERN_ENETWORK);
    if (rc) check_message(NULL, err.message);
    accepted += !rc;
    qn_monitor_free(&monitor);
    clean_up();
    return 0;
}
