/* Stand-ins for the allocator. The program defines them, so the libraries' allocations come here too. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "inject.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define BEHIND(name) __asm__("__interceptor_" name)
#else
#define BEHIND(name) __asm__("__libc_" name)
#endif

void *real_malloc(size_t size) BEHIND("malloc");
void *real_calloc(size_t count, size_t size) BEHIND("calloc");
void *real_realloc(void *block, size_t size) BEHIND("realloc");
void *real_memalign(size_t alignment, size_t size) BEHIND("memalign");

#define STRIKES() fault_strikes(ALLOCATING, __func__, -1, ENOMEM)

UNCHECKED void *malloc(size_t size) { return STRIKES() ? NULL : real_malloc(size); }
UNCHECKED void *calloc(size_t nmemb, size_t size) { return STRIKES() ? NULL : real_calloc(nmemb, size); }
UNCHECKED void *realloc(void *ptr, size_t size) { return size && STRIKES() ? NULL : real_realloc(ptr, size); }
UNCHECKED void *aligned_alloc(size_t alignment, size_t size) {
    return STRIKES() ? NULL : real_memalign(alignment, size);
}

/* AddressSanitizer's own does not call malloc. */
UNCHECKED char *strdup(const char *s) {
    size_t size = strlen(s) + 1;
    char *copy = STRIKES() ? NULL : real_malloc(size);
    return copy ? memcpy(copy, s, size) : NULL;
}
