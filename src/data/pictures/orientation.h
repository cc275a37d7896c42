/* Which way up a picture is stored. */
#ifndef QN_DATA_PICTURES_ORIENTATION_H
#define QN_DATA_PICTURES_ORIENTATION_H

#include "base/text.h"
#include "data/pictures/picture.h"

/* EXIF's numbers, from 1 to 8. Any other counts as upright. */
typedef size_t qn_orientation;
enum { QN_UPRIGHT = 1 };

/* What the EXIF data says, or else the XMP data. Either may be empty, or damaged, and then says nothing. */
qn_orientation qn_orientation_of(qn_span exif, qn_span xmp);
qn_status qn_picture_turn_upright(qn_picture *picture, qn_orientation orientation, qn_error *err);

#endif
