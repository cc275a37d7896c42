/* Antialiased bicubic resizing, with the levels that torch gives for 8-bit pictures. */
#ifndef QN_DATA_PICTURES_RESIZE_H
#define QN_DATA_PICTURES_RESIZE_H

#include "data/pictures/picture.h"

/* No side is zero. After a failure the picture is still the caller's to free. */
qn_status qn_picture_resize(qn_picture *picture, size_t width, size_t height, qn_error *err);

#endif
