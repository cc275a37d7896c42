/* Reads a data file or a pipe once, from start to end. Of its bytes, CRLF and CR arrive as LF. */
#ifndef QN_DATA_READER_H
#define QN_DATA_READER_H

#include <stdio.h>

#include "base/monitor.h"
#include "data/tokenizer/unicode.h"

/* Start from {0}. What a call gives is not yet checked for UTF-8, lacks a leading BOM, and lasts until the next call.
 */
typedef struct {
    const char *path;
    qn_monitor *monitor;
    FILE *file;
    size_t size, bytes_read; /* the size is zero for a pipe */
    qn_text buffer;
    size_t taken; /* how much of the buffer has been given out as lines */
    size_t line;  /* the number of the last of them */
    bool after_cr, ended;
} qn_reader;

/* Gives in `head` the first MiB or so, without consuming it. Close the reader even on failure. */
qn_status qn_reader_open(qn_reader *reader, const char *path, qn_span *head, qn_monitor *monitor, qn_error *err);
/* Gives a line without its end. Past the last, `line->data` is NULL. */
qn_status qn_reader_line(qn_reader *reader, qn_span *line, qn_error *err);
qn_status qn_reader_whole(qn_reader *reader, qn_span *text, qn_error *err);
void qn_reader_close(qn_reader *reader);

#endif
