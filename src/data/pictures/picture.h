/* A picture as the processors of transformers see it: upright, and in 8-bit RGB. */
#ifndef QN_DATA_PICTURES_PICTURE_H
#define QN_DATA_PICTURES_PICTURE_H

#include <stdint.h>

#include "base/error.h"

enum { QN_MAX_PICTURE_PIXELS = 1 << 27, QN_MAX_PICTURE_SIDE = 65500, QN_MAX_JPEG_SCANS = 100 };

/* Start from {0}. */
typedef struct {
    size_t width, height;
    uint8_t *rgb; /* [height, width, 3] */
} qn_picture;

/* Decodes a JPEG or a PNG. A message starts with `place`. Threads may call this at once. */
qn_status qn_picture_decode(qn_picture *out, const void *bytes, size_t length, const char *place, qn_error *err);
qn_status qn_picture_make(qn_picture *out, size_t width, size_t height, qn_error *err); /* its levels are not set */
void qn_picture_free(qn_picture *picture);

#endif
