/* The settings of an image processor, found and completed as transformers does it. */
#include "data/pictures/processor.h"

#include <math.h>

#include "base/alloc.h"
#include "checkpoint/config.h"

enum { MAX_FILE_BYTES = 1 << 20 };

/* A class of transformers, and its defaults. */
typedef struct {
    const char *names, *merge_key;
    size_t patch, merge;
    bool normalizes;
    double mean[3], deviation[3];
} processor_class;

static const processor_class QWEN = {.names = "\"Qwen2VLImageProcessor\" or \"Qwen2VLImageProcessorFast\" or "
                                              "\"Qwen2VLImageProcessorPil\" or \"Qwen2_5_VLImageProcessor\"",
                                     .merge_key = "merge_size",
                                     .patch = 14,
                                     .merge = 2,
                                     .normalizes = true,
                                     .mean = {0.48145466, 0.4578275, 0.40821073},
                                     .deviation = {0.26862954, 0.26130258, 0.27577711}};
static const processor_class GEMMA = {
    .names = "\"Gemma4ImageProcessor\" or \"Gemma4ImageProcessorFast\" or \"Gemma4ImageProcessorPil\"",
    .merge_key = "pooling_kernel_size",
    .patch = 16,
    .merge = 3,
    .deviation = {1, 1, 1}};
enum { QWEN_FEWEST_PIXELS = 56 * 56, QWEN_MOST_PIXELS = 28 * 28 * 1280, GEMMA_TOKENS = 280 };

/* Points `settings` into `file`, which the caller frees. */
static qn_status find_settings(qn_settings *settings, qn_json **file, qn_path *path, const char *folder,
                               qn_error *err) {
    qn_status rc = qn_path_format(path, err, "%s/processor_config.json", folder);
    bool found = false;
    if (!rc) rc = qn_find_file(&found, path->text, err);
    if (found) rc = qn_json_read_object(file, path->text, MAX_FILE_BYTES, err);
    if (rc) return rc;
    if ((settings->object = qn_json_get(*file, "image_processor"))) {
        if (json_object_is_type(settings->object, json_type_object)) return QUERN_OK;
        return qn_fail(err, QUERN_EINPUT, "%s: 'image_processor' must be an object; mend it", path->text);
    }
    qn_json_free(*file);
    *file = NULL;
    if ((rc = qn_path_format(path, err, "%s/preprocessor_config.json", folder)) ||
        (rc = qn_find_file(&found, path->text, err)))
        return rc;
    if (!found)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: pictures need preprocessor_config.json, or a processor_config.json with 'image_processor'; "
                       "copy it from the original model",
                       folder);
    rc = qn_json_read_object(file, path->text, MAX_FILE_BYTES, err);
    settings->object = *file;
    return rc;
}

static void check_agrees(qn_settings *settings, const char *key, size_t fallback, size_t in_config) {
    if (qn_setting_size(settings, key, fallback) == in_config) return;
    qn_error problem;
    qn_error_set(&problem, QUERN_EINPUT, "but the tower in config.json needs %zu; take both files from the same model",
                 in_config);
    qn_setting_refuse(settings, QUERN_EINPUT, key, problem.message);
}

/* One number for all channels, or one for each. */
static void read_channels(qn_settings *settings, const char *key, double channels[3]) {
    const qn_json *value = qn_json_get(settings->object, key);
    for (size_t c = 0; value && c < 3; c++)
        if (!qn_json_number(qn_json_length(value) == 3 ? qn_json_at(value, c) : value, channels + c))
            qn_setting_refuse(settings, QUERN_EINPUT, key, "but must be a number or a list of three; mend it");
}

static qn_levels read_levels(qn_settings *settings, processor_class class) {
    bool rescales = qn_setting_bool(settings, "do_rescale", true);
    double factor = rescales ? qn_setting_number(settings, "rescale_factor", 1.0 / 255) : 1;
    qn_levels levels = {.gain = {(float)factor, (float)factor, (float)factor}};
    if (!isfinite(255 * levels.gain[0]))
        qn_setting_refuse(settings, QUERN_EINPUT, "rescale_factor", "which makes levels infinite; mend it");
    if (!qn_setting_bool(settings, "do_normalize", class.normalizes)) return levels;
    read_channels(settings, "image_mean", class.mean);
    read_channels(settings, "image_std", class.deviation);
    for (size_t c = 0; c < 3; c++) {
        levels.gain[c] = (float)(factor / class.deviation[c]);
        levels.shift[c] = (float)(-class.mean[c] / class.deviation[c]);
        if (!isfinite(255 * levels.gain[c] + levels.shift[c]))
            qn_setting_refuse(settings, QUERN_EINPUT, "image_std",
                              "which with 'image_mean' makes levels infinite; mend them");
    }
    return levels;
}

/* `key` outranks size.`edge`. Despite their names the edges are areas, and a `size` that is given has no defaults. */
static size_t read_bound(qn_settings *settings, const char *key, const char *edge, size_t fallback) {
    const qn_json *size = qn_json_get(settings->object, "size"), *own = qn_json_get(settings->object, key);
    double bound = (double)fallback;
    if ((own || size) && !(qn_json_number(own ? own : qn_json_get(size, edge), &bound) && bound >= 1))
        qn_setting_refuse(settings, QUERN_EINPUT, own ? key : "size",
                          own ? "but must be a number of pixels; mend it"
                              : "but needs a number of pixels as 'shortest_edge' and as 'longest_edge'; mend it");
    return (size_t)fmin(fmax(bound, 1), 0x1p53);
}

static void read_bounds(qn_processor *out, qn_settings *settings) {
    out->fewest_pixels = read_bound(settings, "min_pixels", "shortest_edge", QWEN_FEWEST_PIXELS);
    out->most_pixels = read_bound(settings, "max_pixels", "longest_edge", QWEN_MOST_PIXELS);
}

static void read_budget(qn_processor *out, qn_settings *settings, size_t token_pixels) {
    qn_setting_expect(settings, "max_soft_tokens", "70 or 140 or 280 or 560 or 1120");
    out->most_pixels = qn_mul(qn_setting_size(settings, "max_soft_tokens", GEMMA_TOKENS), token_pixels);
}

static qn_status read_settings(qn_processor *out, qn_settings *settings, size_t token_pixels) {
    bool bounded = out->sight.kind == QN_SIGHT_BOUNDED;
    const processor_class *class = bounded ? &QWEN : &GEMMA;
    qn_setting_expect(settings, "image_processor_type", class->names);
    qn_setting_expect(settings, "do_resize", "true");
    qn_setting_expect(settings, "resample", "3"); /* bicubic */
    check_agrees(settings, "patch_size", class->patch, out->sight.patch);
    check_agrees(settings, class->merge_key, class->merge, out->sight.merge);
    out->levels = read_levels(settings, *class);
    if (bounded)
        read_bounds(out, settings);
    else
        read_budget(out, settings, token_pixels);
    size_t grown = qn_max(token_pixels, bounded ? out->fewest_pixels : out->most_pixels);
    if (settings->status || grown <= QN_MAX_PICTURE_PIXELS) return settings->status;
    return qn_fail(settings->err, QUERN_EINPUT,
                   "%s: pictures would grow to %zu pixels, past the limit of %d; mend the sizes", settings->path, grown,
                   QN_MAX_PICTURE_PIXELS);
}

static qn_status lower_bound(qn_processor *out, size_t most_pixels, size_t token_pixels, qn_error *err) {
    if (most_pixels < token_pixels)
        return qn_fail(err, QUERN_EUSAGE,
                       "--max-pixels: %zu is less than one token of this model's pictures; give at least %zu",
                       most_pixels, token_pixels);
    if (out->sight.kind == QN_SIGHT_FILLING) most_pixels -= most_pixels % token_pixels;
    out->most_pixels = qn_min(out->most_pixels, most_pixels);
    out->fewest_pixels = qn_min(out->fewest_pixels, most_pixels);
    return QUERN_OK;
}

qn_status qn_processor_read(qn_processor *out, const char *folder, qn_sight sight, size_t most_pixels, qn_error *err) {
    *out = (qn_processor){.sight = sight};
    size_t side = qn_mul(sight.patch, sight.merge), token_pixels = qn_mul(side, side);
    if (sight.kind == QN_SIGHT_NONE || !token_pixels)
        return qn_fail(err, QUERN_EUNSUPPORTED, "%s: quern cannot show pictures to this model; use data without them",
                       folder);
    qn_json *file = NULL;
    qn_path path;
    qn_settings settings = {.path = path.text, .err = err};
    qn_status rc = find_settings(&settings, &file, &path, folder, err);
    if (!rc) rc = read_settings(out, &settings, token_pixels);
    qn_json_free(file);
    return rc || !most_pixels ? rc : lower_bound(out, most_pixels, token_pixels, err);
}
