/* What the fuzz targets share. Each fuzz_*.c defines `fuzz`, and the harness checks how that ends. */
#ifndef QN_FUZZ_HARNESS_H
#define QN_FUZZ_HARNESS_H

#include <string.h>

#include "base/alloc.h"
#include "base/folder.h"
#include "base/monitor.h"

/* Gives QUERN_OK only if the input went all the way through. `monitor` cancels work that goes on for long. */
qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err);

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *condition, const char *file, int line);

/* An input holds several files, with this line between them. */
#define SEPARATOR "\n=====\n"
/* Takes the first part off `rest`. After the last come empty ones. */
qn_span next_part(qn_span *rest);
/* A copy with a NUL after it, which lasts until the input is done. */
const char *keep(qn_span text);
static inline qn_span span(const char *text) { return (qn_span){text, strlen(text)}; }

/* The scratch folder, which is empty at the start of each input. */
const char *scratch(void);
qn_path scratch_path(const char *name);
qn_path put_file(const char *name, qn_span bytes);
/* Writes a part of `rest` to each file of a list that ends in NULL. An empty part gives no file. */
void put_parts(qn_span *rest, const char *const *names);

/* Options for the model in the scratch folder. */
quern_options scratch_options(const qn_monitor *monitor);

#endif
