#include "data/pictures/orientation.h"

#include <string.h>

#include "base/alloc.h"

enum { ORIENTATION_TAG = 0x112, SHORT_TYPE = 3, LONG_TYPE = 4, ENTRY_BYTES = 12, TILE = 32 };

/* An integer in the byte order that the data starts with, or zero if it lies outside. */
static size_t number_at(qn_span tiff, size_t at, size_t bytes) {
    size_t number = 0;
    for (size_t i = 0; at + bytes <= tiff.length && i < bytes; i++)
        number = number << 8 | (uint8_t)tiff.data[at + (tiff.data[0] == 'M' ? i : bytes - 1 - i)];
    return number;
}

static bool find_in_exif(qn_span tiff, qn_orientation *out) {
    static const char prefix[] = "Exif\0";
    while (tiff.length >= sizeof prefix && !memcmp(tiff.data, prefix, sizeof prefix))
        tiff = qn_slice(tiff, sizeof prefix, tiff.length);
    if (tiff.length < 8 || (memcmp(tiff.data, "II", 2) != 0 && memcmp(tiff.data, "MM", 2) != 0)) return false;
    size_t directory = number_at(tiff, 4, 4), entries = number_at(tiff, directory, 2);
    for (size_t at = directory + 2; entries-- && at + ENTRY_BYTES <= tiff.length; at += ENTRY_BYTES) {
        if (number_at(tiff, at, 2) != ORIENTATION_TAG) continue;
        size_t type = number_at(tiff, at + 2, 2);
        *out = type == SHORT_TYPE ? number_at(tiff, at + 8, 2) : type == LONG_TYPE ? number_at(tiff, at + 8, 4) : 0;
        return true;
    }
    return false;
}

/* It is an attribute or an element. */
static qn_orientation find_in_xmp(qn_span xmp) {
    static const char *const openings[] = {"tiff:Orientation=\"", "tiff:Orientation>"};
    for (size_t i = 0; xmp.length && i < QN_COUNT(openings); i++) {
        size_t length = strlen(openings[i]);
        const char *found = memmem(xmp.data, xmp.length - 1, openings[i], length);
        if (found && found[length] >= '0' && found[length] <= '9') return (qn_orientation)(found[length] - '0');
    }
    return QN_UPRIGHT;
}

qn_orientation qn_orientation_of(qn_span exif, qn_span xmp) {
    qn_orientation orientation;
    return find_in_exif(exif, &orientation) ? orientation : find_in_xmp(xmp);
}

/* Fills `to` from pixels that lie `across` and `down` bytes apart, in tiles so that a turn stays in the cache. */
static void gather(qn_picture to, const uint8_t *from, ptrdiff_t across, ptrdiff_t down) {
    for (size_t top = 0; top < to.height; top += TILE)
        for (size_t left = 0; left < to.width; left += TILE)
            for (size_t y = top; y < qn_min(top + TILE, to.height); y++)
                for (size_t x = left; x < qn_min(left + TILE, to.width); x++)
                    memcpy(to.rgb + (y * to.width + x) * 3, from + ((ptrdiff_t)y * down + (ptrdiff_t)x * across), 3);
}

qn_status qn_picture_turn_upright(qn_picture *picture, qn_orientation orientation, qn_error *err) {
    /* The stored corner that belongs at the top left, and whether stored columns become rows. */
    static const struct {
        bool right, bottom, crosswise;
    } ways[] = {[2] = {1, 0, 0}, {1, 1, 0}, {0, 1, 0}, {0, 0, 1}, {0, 1, 1}, {1, 1, 1}, {1, 0, 1}};
    if (orientation <= QN_UPRIGHT || orientation >= QN_COUNT(ways)) return QUERN_OK;
    bool right = ways[orientation].right, bottom = ways[orientation].bottom, crosswise = ways[orientation].crosswise;
    size_t width = picture->width, height = picture->height;
    qn_picture upright;
    qn_status rc = qn_picture_make(&upright, crosswise ? height : width, crosswise ? width : height, err);
    if (rc) return rc;
    size_t corner = (bottom ? (height - 1) * width : 0) + (right ? width - 1 : 0);
    ptrdiff_t column = right ? -3 : 3, row = (ptrdiff_t)width * (bottom ? -3 : 3);
    gather(upright, picture->rgb + corner * 3, crosswise ? row : column, crosswise ? column : row);
    qn_picture_free(picture);
    *picture = upright;
    return QUERN_OK;
}
