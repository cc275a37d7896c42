/* The files of a checkpoint that are known before its tensors. */
#include <inttypes.h>

#include "checkpoint/files.h"
#include "job/quantizing.h"

static qn_status find_tokenizer(bool *found, const char *folder, qn_error *err) {
    static const char *const names[] = {"tokenizer.json", "tokenizer_config.json", "tokenizer.model", "tekken.json"};
    qn_path path;
    qn_status rc = QUERN_OK;
    *found = false;
    for (size_t i = 0; !rc && !*found && i < QN_COUNT(names); i++)
        if (!(rc = qn_path_format(&path, err, "%s/%s", folder, names[i]))) rc = qn_find_file(found, path.text, err);
    return rc;
}

static qn_status write_recipe(qn_quantizing *r, qn_error *err) {
    qn_text recipe = {0};
    const quern_options *o = &r->base.job.options;
    qn_text_printf(&recipe, QN_RECIPE_SIGNATURE QUERN_VERSION "%s", o->strict ? ", with --strict" : "");
    if (o->refine) qn_text_printf(&recipe, QN_RECIPE_REFINED);
    if (o->engine == QUERN_ENGINE_TRANSFORMERS) qn_text_printf(&recipe, ", with --engine transformers");
    if (o->bits > 0) qn_text_printf(&recipe, ", chosen with --bits %g", o->bits);
    if (r->samples.count)
        qn_text_printf(&recipe, ", calibrated on %s with --samples %zu --seq-len %zu --seed %" PRIu64,
                       o->data_count ? "the given data" : "its built-in text", o->samples, o->seq_len, o->seed);
    if (r->samples.picture_count && o->max_pixels) qn_text_printf(&recipe, " --max-pixels %zu", o->max_pixels);
    if (r->samples.count && o->no_pictures) qn_text_printf(&recipe, " --no-pictures");
    qn_text_printf(&recipe, "\n");
    qn_status rc = qn_recipe_write(&recipe, r->base.recipe, err);
    if (!rc) rc = qn_write_text_in(r->output.staging.text, QN_RECIPE_FILE, &recipe, err);
    qn_text_free(&recipe);
    return rc;
}

qn_status qn_quantizing_write_side_files(qn_quantizing *r, qn_error *err) {
    qn_status rc = r->base.recipe->bundle ? QUERN_OK : write_recipe(r, err); /* a manifest is its own recipe */
    const char *folder = qn_source_folder(r->base.model->source);
    if (!rc) rc = qn_output_copy_side_files(&r->output, folder, &r->base.job.monitor, err);
    bool found;
    if (rc || (rc = find_tokenizer(&found, r->output.staging.text, err)) || found) return rc;
    return qn_warn(&r->base.job.monitor, err,
                   "%s has no tokenizer files, so the checkpoint has none; add them before serving it", folder);
}
