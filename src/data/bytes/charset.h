/* Turns the bytes of a text into UTF-8, a chunk at a time. */
#ifndef QN_DATA_BYTES_CHARSET_H
#define QN_DATA_BYTES_CHARSET_H

#include <iconv.h>

#include "base/utf8.h"

typedef enum {
    QN_CHARSET_ASCII, /* so far: the first chunk with other bytes decides between the next two */
    QN_CHARSET_UTF8,
    QN_CHARSET_WINDOWS,
    QN_CHARSET_WIDE
} qn_charset_kind;

/* Start from {0}. */
typedef struct {
    qn_charset_kind kind;
    const char *name; /* set while there is a converter */
    iconv_t converter;
} qn_charset;

/* Recognises UTF-16 and UTF-32 from the first chunk. Messages of these two calls lack their place. */
qn_status qn_charset_open(qn_charset *charset, qn_span head, qn_error *err);
/* Appends the whole characters of `bytes` to `out`; after a failure, those before the fault. */
qn_status qn_charset_decode(qn_charset *charset, qn_span bytes, bool last, qn_text *out, size_t *used, qn_error *err);
void qn_charset_close(qn_charset *charset);

#endif
