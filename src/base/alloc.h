/* Checked sizes and allocation. What these return is released with free(). */
#ifndef QN_BASE_ALLOC_H
#define QN_BASE_ALLOC_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/portable.h"

static_assert(sizeof(size_t) == 8, "quern needs a 64-bit target");
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are read and written in the host's byte order");

#ifdef QUERN_SANITIZED
enum { QN_SANITIZED = true };
#else
enum { QN_SANITIZED = false };
#endif

/* These saturate at SIZE_MAX, which no allocation or file matches, so a chain of them needs one check. */
static inline size_t qn_mul(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}
static inline size_t qn_add(size_t a, size_t b) { return a > SIZE_MAX - b ? SIZE_MAX : a + b; }

QN_PORTABLE size_t qn_min(size_t a, size_t b) { return a < b ? a : b; }
QN_PORTABLE size_t qn_max(size_t a, size_t b) { return a > b ? a : b; }
QN_PORTABLE size_t qn_ceil_div(size_t a, size_t b) { return a / b + (a % b != 0); }

/* All return NULL if memory runs out or the size overflows, and never for a count of zero. */
void *qn_calloc(size_t count, size_t size);
void *qn_alloc_aligned(size_t count, size_t size); /* on a cache line, and not cleared */
char *qn_strdup(const char *text);
char *qn_strndup(const char *text, size_t length); /* copies exactly `length` bytes and adds a NUL */

/* Makes room for `needed` items in the array whose pointer is at `items`. On failure the array is unchanged. */
bool qn_reserve(void *items, size_t *capacity, size_t needed, size_t size);

#endif
