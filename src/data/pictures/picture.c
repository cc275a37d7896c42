#include "data/pictures/picture.h"

#include <string.h>

#include "base/alloc.h"
#include "data/pictures/decoders.h"

typedef struct {
    size_t offset;
    qn_span mark;
    const char *name;
} signature;

#define MARK(text)                                                                                                     \
    { text, sizeof(text) - 1 }

static const signature JPEG = {0, MARK("\xFF\xD8\xFF"), "JPEG"}, PNG = {0, MARK("\x89PNG"), "PNG"};
static const signature LFS_POINTER = {0, MARK("version https://git-lfs"), "Git LFS"};
static const signature OTHER_FORMATS[] = {
    {0, MARK("GIF8"), "GIF"},       {8, MARK("WEBP"), "WebP"},
    {0, MARK("II*\0"), "TIFF"},     {0, MARK("MM\0*"), "TIFF"},
    {0, MARK("II+\0"), "TIFF"},     {0, MARK("MM\0+"), "TIFF"},
    {0, MARK("BM"), "BMP"},         {4, MARK("ftypavi"), "AVIF"},
    {4, MARK("ftyphe"), "HEIC"},    {4, MARK("ftypmif1"), "HEIC or AVIF"},
    {4, MARK("jP  "), "JPEG 2000"}, {0, MARK("\xFF\x4F\xFF\x51"), "JPEG 2000"},
    {4, MARK("JXL "), "JPEG XL"},   {0, MARK("\xFF\x0A"), "JPEG XL"},
    {0, MARK("%PDF"), "PDF"},
};

static bool bears(qn_span file, const signature *s) {
    return file.length >= s->offset + s->mark.length && !memcmp(file.data + s->offset, s->mark.data, s->mark.length);
}

static bool mentions_early(qn_span file, const char *text) {
    return memmem(file.data, qn_min(file.length, 1024), text, strlen(text));
}

static qn_status refuse_format(qn_span file, const char *place, qn_error *err) {
    if (!file.length) return qn_fail(err, QUERN_EINPUT, "%s: the picture is empty; fetch it again", place);
    if (bears(file, &LFS_POINTER))
        return qn_fail(err, QUERN_EINPUT,
                       "%s: this is a Git LFS pointer, not the picture itself; run `git lfs pull` in its repository",
                       place);
    if (mentions_early(file, "<html"))
        return qn_fail(err, QUERN_EINPUT, "%s: this is a web page, not a picture; fetch the picture itself", place);
    const char *name = mentions_early(file, "<svg") ? "SVG" : NULL;
    for (size_t i = 0; i < QN_COUNT(OTHER_FORMATS); i++)
        if (bears(file, OTHER_FORMATS + i)) name = OTHER_FORMATS[i].name;
    if (!name)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: neither a JPEG nor a PNG; check that it is a picture, and convert it to one of those",
                       place);
    return qn_fail(err, QUERN_EUNSUPPORTED,
                   "%s: the format is %s, and quern reads only JPEG and PNG; convert it to one of those", place, name);
}

qn_status qn_picture_check_size(size_t width, size_t height, const char *place, qn_error *err) {
    if (qn_max(width, height) <= QN_MAX_PICTURE_SIDE && width * height <= QN_MAX_PICTURE_PIXELS) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: the picture is %zu x %zu, past the limit of %d pixels, or %d along a side; shrink it", place,
                   width, height, QN_MAX_PICTURE_PIXELS, QN_MAX_PICTURE_SIDE);
}

qn_status qn_picture_make(qn_picture *out, size_t width, size_t height, qn_error *err) {
    *out = (qn_picture){width, height, qn_alloc_aligned(qn_mul(width, height), 3)};
    return out->rgb ? QUERN_OK : qn_fail_memory(err);
}

qn_status qn_picture_decode(qn_picture *out, const void *bytes, size_t length, const char *place, qn_error *err) {
    qn_span file = {bytes, length};
    qn_orientation orientation = QN_UPRIGHT;
    *out = (qn_picture){0};
    if (!bears(file, &JPEG) && !bears(file, &PNG)) return refuse_format(file, place, err);
    qn_status rc = (bears(file, &JPEG) ? qn_jpeg_decode : qn_png_decode)(out, &orientation, file, place, err);
    if (!rc) rc = qn_picture_turn_upright(out, orientation, err);
    if (rc) qn_picture_free(out);
    return rc;
}

void qn_picture_free(qn_picture *picture) {
    free(picture->rgb);
    *picture = (qn_picture){0};
}
