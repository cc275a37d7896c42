/* Guessing what was meant, for messages. */
#ifndef QN_BASE_MISSPELLING_H
#define QN_BASE_MISSPELLING_H

#include <stddef.h>

/* The name that `word` is probably a misspelling of, in any letter case, or NULL. */
const char *qn_nearest(const char *word, const char *const *names, size_t count);

#endif
