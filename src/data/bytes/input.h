/* The bytes of a file or pipe, read once and a chunk at a time, with gzip and zstd undone. */
#ifndef QN_DATA_BYTES_INPUT_H
#define QN_DATA_BYTES_INPUT_H

#include "base/file.h"
#include "base/monitor.h"

#define QN_STANDARD_INPUT "-"

/* Start from {0}. */
typedef struct {
    char *data; /* the chunk, with a NUL after it; it is full unless it is the last, however a pipe delivers */
    size_t length;
    bool ended;       /* whether it is the last */
    const char *name; /* for messages */
    qn_monitor *monitor;
    int fd;
    size_t size, bytes_read; /* as stored; the size is zero for a pipe */
    qn_stamp stamp;
    struct qn_unpacker *unpacker;
} qn_input;

/* Reads the first chunk. Close the input even on failure. */
qn_status qn_input_open(qn_input *input, const char *path, const char *name, qn_monitor *monitor, qn_error *err);
/* Drops the chunk's first `used` bytes, and fills it up again. */
qn_status qn_input_advance(qn_input *input, size_t used, qn_error *err);
/* Gives an input that has not advanced as a file for reading at any offset: itself, or else a nameless copy in TMPDIR.
 * Close `file` even on failure. */
qn_status qn_input_as_file(qn_input *input, qn_file *file, qn_error *err);
void qn_input_close(qn_input *input);

#endif
