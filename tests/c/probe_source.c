/* Opens a model as a source and prints what happens, as one JSON array a line.
 *
 * probe_source MODEL STEP[,STEP...] [SECONDS]    with SECONDS, it cancels at the first report after that time
 *
 * It opens the source, for config.json alone if there is the step `config`. The others, in their order:
 *   headers  opens the store     weights  fetches what it lacks     read  prints the last byte of each tensor
 *   copy     writes all tensors, by name, to the file `copy`
 * With the step `stream`, weights are fetched as they are read. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "checkpoint/source.h"

static void print_event(const char *kind, const char *words, double first, double second) {
    qn_text quoted = {0};
    qn_json_quote(&quoted, words);
    if (quoted.failed) abort();
    printf("[\"%s\", %s, %.0f, %.0f]\n", kind, quoted.data, first, second);
    qn_text_free(&quoted);
}

static bool on_progress(void *context, const quern_progress *progress) {
    const double *deadline = context;
    print_event("progress", progress->task, progress->done, progress->total);
    return qn_seconds() < *deadline;
}

static void on_warning(void *context, const char *message) {
    (void)context;
    print_event("warning", message, 0, 0);
}

static qn_status print_last_byte(const qn_tensor *tensor, qn_error *err) {
    unsigned char byte;
    qn_status rc = qn_tensor_read(tensor, tensor->bytes - 1, &byte, 1, err);
    if (!rc) print_event("byte", tensor->name, byte, 0);
    return rc;
}

static qn_status copy_tensors(const qn_tensors *tensors, qn_error *err) {
    qn_file copy = {0};
    qn_status rc = qn_file_create(&copy, "copy", err);
    for (const qn_tensor *t = tensors->items; t < tensors->items + tensors->count; t++) {
        char piece[10000];
        for (size_t at = 0, length; !rc && at < t->bytes; at += length, copy.size += length) {
            length = qn_min(sizeof piece, t->bytes - at);
            if (!(rc = qn_tensor_read(t, at, piece, length, err)))
                rc = qn_file_write(&copy, copy.size, piece, length, err);
        }
    }
    qn_file_close(&copy);
    return rc;
}

static qn_status use_store(qn_source *source, const char *steps, qn_error *err) {
    qn_store *store = NULL;
    qn_status rc = qn_source_open_store(&store, source, err);
    if (rc) return rc;
    const qn_tensor *first = store->tensors.items,
                    *end = first + store->tensors.count; /* fetching must not move them */
    for (const qn_tensor *t = first; t < end; t++)
        print_event("tensor", t->name, (double)t->bytes, (double)t->file->size);
    if (strstr(steps, "stream")) qn_source_stream(source, NULL);
    if (strstr(steps, "weights")) rc = qn_source_fetch_weights(source, store, err);
    if (strstr(steps, "read"))
        for (const qn_tensor *t = first; !rc && t < end; t++) rc = print_last_byte(t, err);
    if (!rc && strstr(steps, "copy")) rc = copy_tensors(&store->tensors, err);
    qn_store_close(store);
    return rc;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    double deadline = argc > 3 ? qn_seconds() + strtod(argv[3], NULL) : (double)INFINITY;
    qn_monitor monitor = {.on_progress = on_progress, .on_warning = on_warning, .context = &deadline};
    qn_source *source = NULL;
    qn_error err;
    qn_status rc = strstr(argv[2], "config") ? qn_source_open_for(&source, argv[1], QN_NEED_CONFIG, &monitor, &err)
                                             : qn_source_open(&source, argv[1], &monitor, &err);
    if (!rc && strstr(argv[2], "headers")) rc = use_store(source, argv[2], &err);
    print_event("end", rc ? err.message : qn_source_folder(source), rc, 0);
    qn_source_close(source);
    qn_monitor_free(&monitor);
    return 0;
}
