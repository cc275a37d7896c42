/* Numbers are read and written in the "C" locale, since the host program's may have a decimal comma. */
#ifndef QN_BASE_PLAIN_LOCALE_H
#define QN_BASE_PLAIN_LOCALE_H

#include <locale.h>

/* For this thread. Returns the locale that it had, or NULL if memory runs out. */
static inline locale_t qn_plain_locale_enter(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    return plain ? uselocale(plain) : NULL;
}

static inline void qn_plain_locale_leave(locale_t host) { freelocale(uselocale(host)); }

#endif
