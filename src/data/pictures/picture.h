/* A picture as the processors of transformers see it: upright, and in 8-bit RGB. */
#ifndef QN_DATA_PICTURES_PICTURE_H
#define QN_DATA_PICTURES_PICTURE_H

#include <stdint.h>

#include "base/error.h"

/* Start from {0}. */
typedef struct {
    size_t width, height;
    uint8_t *rgb; /* [height, width, 3] */
} qn_picture;

/* Decodes a JPEG or a PNG. A message starts with `place`. Threads may call this at once. */
qn_status qn_picture_decode(qn_picture *out, const void *bytes, size_t length, const char *place, qn_error *err);
void qn_picture_free(qn_picture *picture);

#endif
