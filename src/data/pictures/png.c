/* PNG by libpng, made RGB as Pillow makes it: alpha is dropped, and gamma and profiles are not applied. The library
 * reports a failure by a jump to `try_decoding`. All that must be freed lies in a `decoder`, which outlives it. */
#include <png.h>
#include <string.h>

#include "base/alloc.h"
#include "data/pictures/decoders.h"

/* libpng unpacks each text to 8 MB at most, and skips those after this many. */
enum { MOST_TEXTS = 64 };

typedef struct {
    png_structp png;
    png_infop info;
    qn_span unread;
    const char *place;
    qn_error *err;
    qn_status status;
} decoder;

static void on_error(png_structp png, const char *cause) {
    decoder *d = png_get_error_ptr(png);
    d->status = strcasestr(cause, "memory") ? qn_fail_memory(d->err) : qn_fail_damaged(d->err, d->place, "PNG", cause);
    png_longjmp(png, 1);
}

/* Warnings are about chunks that hold no pixels, or about data beyond the last pixel. */
static void on_warning(png_structp png, const char *cause) { (void)png, (void)cause; }

static void read_bytes(png_structp png, png_bytep to, size_t count) {
    decoder *d = png_get_io_ptr(png);
    if (count > d->unread.length) png_error(png, "it is cut short");
    if (count) memcpy(to, d->unread.data, count);
    d->unread = qn_slice(d->unread, count, d->unread.length);
}

static void prepare(decoder *d) {
    static const png_byte with_orientation[] = "eXIf\0tEXt\0zTXt\0iTXt";
    png_set_read_fn(d->png, d, read_bytes);
    png_set_crc_action(d->png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    png_set_user_limits(d->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours are lower, and say more */
    png_set_chunk_cache_max(d->png, MOST_TEXTS);
    png_set_keep_unknown_chunks(d->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(d->png, PNG_HANDLE_CHUNK_AS_DEFAULT, with_orientation, sizeof with_orientation / 5);
}

/* In place. Pillow clips such levels at 255, though it scales those of every other 16-bit kind. */
static void deep_grey_to_rgb(uint8_t *row, size_t pixels) {
    for (size_t x = pixels; x--;) memset(row + 3 * x, row[2 * x] ? 255 : row[2 * x + 1], 3);
}

static void read_rows(decoder *d, qn_picture picture) {
    bool deep_grey =
        png_get_color_type(d->png, d->info) == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(d->png, d->info) == 16;
    if (!deep_grey) {
        png_set_expand(d->png);
        png_set_strip_16(d->png);
        png_set_strip_alpha(d->png);
        png_set_gray_to_rgb(d->png);
    }
    int passes = png_set_interlace_handling(d->png);
    png_read_update_info(d->png, d->info);
    size_t stride = 3 * picture.width;
    if (png_get_rowbytes(d->png, d->info) != (deep_grey ? 2 : 3) * picture.width)
        png_error(d->png, "its rows have an unknown form");
    while (passes--)
        for (size_t y = 0; y < picture.height; y++) png_read_row(d->png, picture.rgb + y * stride, NULL);
    for (size_t y = 0; deep_grey && y < picture.height; y++) deep_grey_to_rgb(picture.rgb + y * stride, picture.width);
    png_read_end(d->png, d->info);
}

/* In place. ImageMagick writes EXIF data as three lines of heading, and then lines of hexadecimal digits. */
static qn_span unpack_profile(char *text) {
    static const char digits[] = "0123456789abcdef";
    size_t lines = 0, count = 0;
    for (const char *at = text; *at; at++) {
        const char *digit = strchr(digits, *at);
        lines += *at == '\n';
        if (lines < 3 || !digit) continue;
        text[count / 2] = (char)((count % 2 ? text[count / 2] * 16 : 0) + (digit - digits));
        count++;
    }
    return (qn_span){text, count / 2};
}

static qn_orientation find_orientation(const decoder *d) {
    png_bytep bytes = NULL;
    png_uint_32 length = 0;
    png_get_eXIf_1(d->png, d->info, &length, &bytes);
    qn_span exif = {(const char *)bytes, length}, xmp = {0};
    png_textp texts = NULL;
    for (int i = 0, count = png_get_text(d->png, d->info, &texts, NULL); i < count; i++) {
        if (!strcmp(texts[i].key, "XML:com.adobe.xmp")) xmp = (qn_span){texts[i].text, strlen(texts[i].text)};
        if (!strcmp(texts[i].key, "Raw profile type exif") && !bytes) exif = unpack_profile(texts[i].text);
    }
    return qn_orientation_of(exif, xmp);
}

static qn_status decode(decoder *d, qn_picture *out, qn_orientation *orientation) {
    prepare(d);
    png_read_info(d->png, d->info);
    size_t width = png_get_image_width(d->png, d->info), height = png_get_image_height(d->png, d->info);
    qn_status rc = qn_picture_check_size(width, height, d->place, d->err);
    if (rc || (rc = qn_picture_make(out, width, height, d->err))) return rc;
    read_rows(d, *out);
    *orientation = find_orientation(d);
    return QUERN_OK;
}

static qn_status try_decoding(decoder *d, qn_picture *out, qn_orientation *orientation) {
    if (setjmp(png_jmpbuf(d->png))) return d->status;
    return decode(d, out, orientation);
}

qn_status qn_png_decode(qn_picture *out, qn_orientation *orientation, qn_span file, const char *place, qn_error *err) {
    decoder d = {.unread = file, .place = place, .err = err};
    d.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &d, on_error, on_warning);
    d.info = png_create_info_struct(d.png);
    qn_status rc = d.info ? try_decoding(&d, out, orientation) : qn_fail_memory(err);
    png_destroy_read_struct(&d.png, &d.info, NULL);
    return rc;
}
