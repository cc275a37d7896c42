/* JPEG by libjpeg-turbo, with the settings that Pillow leaves it. The library reports a failure by a jump to
 * `try_decoding`. All that must be freed lies in a `decoder`, which outlives that function. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "base/alloc.h"
#include "data/pictures/decoders.h"

typedef struct {
    struct jpeg_decompress_struct jpeg; /* first, so that a pointer to it is one to the whole */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    qn_span file, exif, xmp;
    const char *place;
    qn_error *err;
    qn_status status;
} decoder;

static _Noreturn void give_up(decoder *d, qn_status status) {
    d->status = status;
    longjmp(d->escape, 1);
}

static _Noreturn void on_error(j_common_ptr jpeg) {
    decoder *d = (decoder *)jpeg;
    char cause[JMSG_LENGTH_MAX];
    d->errors.format_message(jpeg, cause);
    switch (d->errors.msg_code) {
    case JERR_OUT_OF_MEMORY: give_up(d, qn_fail_memory(d->err));
    case JERR_IMAGE_TOO_BIG:
        give_up(d, qn_picture_check_size(d->jpeg.image_width, d->jpeg.image_height, d->place, d->err));
    case JWRN_JPEG_EOF: give_up(d, qn_fail_damaged(d->err, d->place, "JPEG", "it is cut short"));
    default: give_up(d, qn_fail_damaged(d->err, d->place, "JPEG", cause));
    }
}
_Static_assert(QN_MAX_PICTURE_SIDE <= JPEG_MAX_DIMENSION, "what is too big for libjpeg must fail the check of sizes");

/* Bytes left over after a scan are the usual sign of damage within it, unless they are zeros that pad it. */
static bool skipped_only_padding(const decoder *d) {
    const char *end = (const char *)d->jpeg.src->next_input_byte;
    size_t count = (size_t)d->errors.msg_parm.i[0];
    if (count > (size_t)(end - d->file.data)) return false;
    for (const char *at = end - count; at < end; at++)
        if (*at) return false;
    return true;
}

/* Where libjpeg only warns, it goes on with pixels that it makes up. So a warning fails, unless it costs no pixel. */
static void on_message(j_common_ptr jpeg, int level) {
    const decoder *d = (decoder *)jpeg;
    int code = d->errors.msg_code;
    if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL) return;
    if (code == JWRN_EXTRANEOUS_DATA && (!d->jpeg.input_scan_number || skipped_only_padding(d))) return;
    on_error(jpeg);
}

/* A scan of a few bytes costs a pass over the whole picture. */
static void count_scans(j_common_ptr jpeg) {
    decoder *d = (decoder *)jpeg;
    if (d->jpeg.input_scan_number <= QN_MAX_JPEG_SCANS) return;
    give_up(d, qn_fail(d->err, QUERN_EINPUT, "%s: the JPEG has more than the limit of %d scans; save it again",
                       d->place, QN_MAX_JPEG_SCANS));
}

static bool opens_with(qn_span segment, const char *name) {
    return segment.length > strlen(name) && !memcmp(segment.data, name, strlen(name) + 1);
}

/* Notes where an APP1 segment lies, and skips it. */
static boolean note_metadata(j_decompress_ptr jpeg) {
    decoder *d = (decoder *)jpeg;
    const JOCTET *at = jpeg->src->next_input_byte;
    size_t left = jpeg->src->bytes_in_buffer, length = left < 2 ? SIZE_MAX : qn_max(2, (size_t)at[0] << 8 | at[1]);
    if (length > left) give_up(d, qn_fail_damaged(d->err, d->place, "JPEG", "it is cut short"));
    qn_span segment = {(const char *)at + 2, length - 2};
    if (opens_with(segment, "Exif") && !d->exif.data) d->exif = segment;
    if (opens_with(segment, "http://ns.adobe.com/xap/1.0/")) d->xmp = segment;
    jpeg->src->skip_input_data(jpeg, (long)length);
    return TRUE;
}

/* Pillow takes every file's inks as inverted, which is how Adobe writes them. */
static void inks_to_rgb(uint8_t *restrict rgb, const uint8_t *restrict inks, size_t pixels) {
    for (size_t x = 0; x < pixels; x++)
        for (size_t c = 0; c < 3; c++) rgb[3 * x + c] = (uint8_t)((inks[4 * x + c] * inks[4 * x + 3] + 127) / 255);
}

static void read_rows(struct jpeg_decompress_struct *jpeg, qn_picture picture) {
    bool inked = jpeg->num_components == 4;
    jpeg->out_color_space = inked ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY inks =
        inked ? jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1) : NULL;
    for (size_t y = 0; y < picture.height; y++) {
        JSAMPROW row = picture.rgb + y * picture.width * 3;
        jpeg_read_scanlines(jpeg, inks ? inks : &row, 1);
        if (inks) inks_to_rgb(row, *inks, picture.width);
    }
    jpeg_finish_decompress(jpeg);
}

static qn_status decode(decoder *d, qn_picture *out, qn_orientation *orientation) {
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &d->progress;
    jpeg_mem_src(jpeg, (const unsigned char *)d->file.data, d->file.length);
    jpeg_set_marker_processor(jpeg, JPEG_APP0 + 1, note_metadata);
    jpeg_read_header(jpeg, TRUE);
    *orientation = qn_orientation_of(d->exif, d->xmp);
    qn_status rc = qn_picture_check_size(jpeg->image_width, jpeg->image_height, d->place, d->err);
    if (!rc) rc = qn_picture_make(out, jpeg->image_width, jpeg->image_height, d->err);
    if (!rc) read_rows(jpeg, *out);
    return rc;
}

static qn_status try_decoding(decoder *d, qn_picture *out, qn_orientation *orientation) {
    if (setjmp(d->escape)) return d->status;
    return decode(d, out, orientation);
}

qn_status qn_jpeg_decode(qn_picture *out, qn_orientation *orientation, qn_span file, const char *place, qn_error *err) {
    decoder d = {.progress.progress_monitor = count_scans, .file = file, .place = place, .err = err};
    d.jpeg.err = jpeg_std_error(&d.errors);
    d.errors.error_exit = on_error;
    d.errors.emit_message = on_message;
    qn_status rc = try_decoding(&d, out, orientation);
    jpeg_destroy_decompress(&d.jpeg);
    return rc;
}
