/* The main loop of a probe that answers requests, each a line of JSON. */
#ifndef QN_TESTS_REQUESTS_H
#define QN_TESTS_REQUESTS_H

#include <stdio.h>

#include "base/json.h"

/* Reads the file at `path`, or without one standard input. Returns the exit status. */
static inline int answer_requests(const char *path, void (*answer)(const qn_json *request)) {
    FILE *lines = path ? fopen(path, "r") : stdin;
    if (!lines) return 2;
    char *line = NULL;
    size_t capacity = 0, number = 0;
    qn_error err;
    qn_status rc = QUERN_OK;
    for (ssize_t length; !rc && (length = getline(&line, &capacity, lines)) > 0;) {
        qn_json *request = NULL;
        if (!(rc = qn_json_parse(&request, line, (size_t)length, "requests", ++number, &err))) answer(request);
        qn_json_free(request);
    }
    if (rc) fprintf(stderr, "%s\n", err.message);
    free(line);
    fclose(lines);
    return rc != QUERN_OK;
}

#endif
