/* Whether samples fit a model. */
#include "job/stream.h"

/* They may have been made for another model, of which this one should be a checkpoint. */
static qn_status check_pictures(const qn_model *model, const qn_samples *samples, qn_error *err) {
    const qn_tower *tower = &model->tower;
    const qn_patches *patches = &tower->dims.patches;
    const char *path = model->config.path.text;
    for (size_t i = 0; i < samples->picture_count; i++) {
        const qn_sample_picture *shown = &samples->pictures[i];
        if (!tower->layers || shown->picture.width != shown->cols * patches->merge * patches->side)
            return qn_fail(err, QUERN_EINPUT,
                           "%s: the model cannot take its source's pictures, since %s; use text alone", path,
                           tower->why_absent ? tower->why_absent : "it has no such tower");
        size_t side = qn_max(shown->rows, shown->cols) * patches->merge;
        if (tower->layers->places[QN_AXIS_TABLES] && side > patches->positions)
            return qn_fail(
                err, QUERN_EINPUT,
                "%s: a picture is %zu patches long, and the tower has only %zu positions; lower --max-pixels", path,
                side, patches->positions);
    }
    return QUERN_OK;
}

qn_status qn_stream_check(const qn_model *model, const qn_samples *samples, qn_monitor *monitor, qn_error *err) {
    if (check_pictures(model, samples, err)) return err->status;
    size_t longest = qn_workload_of(samples, model).tokens.longest, positions = model->dims.positions;
    for (const qn_layer *layer = model->layers; layer < model->layers + model->dims.layers; layer++)
        if (layer->rope.pairs && longest > layer->rope.longest)
            return qn_fail(err, QUERN_EUNSUPPORTED,
                           "%s: quern lacks dynamic RoPE beyond max_position_embeddings; use --seq-len %zu or less",
                           model->config.path.text, layer->rope.longest);
    if (longest <= positions) return QUERN_OK;
    return qn_warn(monitor, err,
                   "samples of %zu tokens are longer than the %zu that the model was made for; lower --seq-len%s",
                   longest, positions, samples->picture_count ? " or --max-pixels" : "");
}
