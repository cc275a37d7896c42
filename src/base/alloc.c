#include "base/alloc.h"

#include <string.h>

enum { CACHE_LINE = 64, FIRST_CAPACITY = 8 };

static bool allocatable(size_t bytes) { return bytes < PTRDIFF_MAX / 2; }

void *qn_calloc(size_t count, size_t size) {
    size_t bytes = qn_mul(count, size);
    return allocatable(bytes) ? calloc(1, qn_max(bytes, 1)) : NULL;
}

void *qn_alloc_aligned(size_t count, size_t size) {
    size_t bytes = qn_mul(count, size);
    return allocatable(bytes) ? aligned_alloc(CACHE_LINE, (bytes / CACHE_LINE + 1) * CACHE_LINE) : NULL;
}

char *qn_strndup(const char *text, size_t length) {
    char *copy = qn_calloc(qn_add(length, 1), 1);
    if (copy) memcpy(copy, text, length);
    return copy;
}

char *qn_strdup(const char *text) { return qn_strndup(text, strlen(text)); }

bool qn_reserve(void *items, size_t *capacity, size_t needed, size_t size) {
    if (needed <= *capacity) return true;
    size_t grown = qn_max(qn_max(needed, FIRST_CAPACITY), qn_add(*capacity, *capacity / 2));
    size_t bytes = qn_mul(grown, size);
    if (!allocatable(bytes)) return false;
    void *array;
    memcpy(&array, items, sizeof array);
    if (!(array = realloc(array, qn_max(bytes, 1)))) return false;
    memcpy(items, &array, sizeof array);
    *capacity = grown;
    return true;
}
