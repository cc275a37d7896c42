#include "job/needs.h"

static size_t patches_per_token(const qn_model *model) {
    return model->tower.dims.patches.merge * model->tower.dims.patches.merge;
}

static void add_rows(qn_rows *rows, size_t count) {
    rows->total += count;
    rows->longest = qn_max(rows->longest, count);
}

qn_workload qn_workload_of(const qn_samples *samples, const qn_model *model) {
    qn_workload load = {.samples = samples->count};
    for (size_t i = 0; i < samples->count; i++) add_rows(&load.tokens, samples->starts[i + 1] - samples->starts[i]);
    for (size_t i = 0; i < samples->picture_count; i++)
        add_rows(&load.patches, samples->pictures[i].rows * samples->pictures[i].cols * patches_per_token(model));
    return load;
}

static size_t guess_picture_tokens(const quern_options *o, const qn_model *model) {
    size_t side = model->tower.sight.patch * model->tower.sight.merge;
    if (!model->tower.layers || !o->data_count || o->no_pictures) return 0;
    return o->max_pixels ? qn_max(1, o->max_pixels / (side * side)) : o->seq_len;
}

qn_workload qn_workload_guess(const quern_options *o, const qn_model *model) {
    size_t picture = guess_picture_tokens(o, model), tokens = qn_add(o->seq_len, picture);
    size_t patches = qn_mul(picture, patches_per_token(model));
    return (qn_workload){o->samples, {qn_mul(o->samples, tokens), tokens}, {qn_mul(o->samples, patches), patches}};
}

size_t qn_workload_bytes(qn_workload load, const qn_model *model) {
    size_t side = model->tower.dims.patches.side;
    size_t text = qn_add(qn_mul(load.tokens.total, sizeof(int32_t)), qn_mul(load.samples, sizeof(size_t)));
    return qn_add(text, qn_mul(load.patches.total, 3 * side * side));
}

qn_needs qn_needs_sum(qn_needs a, qn_needs b) {
    return (qn_needs){qn_add(a.memory, b.memory), qn_add(a.spilled, b.spilled), qn_add(a.saved, b.saved),
                      qn_add(a.held, b.held)};
}

qn_needs qn_needs_most(qn_needs a, qn_needs b) {
    return (qn_needs){qn_max(a.memory, b.memory), qn_max(a.spilled, b.spilled), qn_max(a.saved, b.saved),
                      qn_max(a.held, b.held)};
}

qn_needs qn_needs_of_table(qn_rows rows, size_t width, const qn_room *room, bool saved) {
    size_t window = qn_largest_batch(rows, room), row = qn_mul(width, sizeof(float)), all = qn_mul(rows.total, row);
    bool spills = qn_room_spills(room, rows.total, window);
    return (qn_needs){spills ? qn_mul(window, row) : all, spills ? all : 0, saved ? all : 0, .held = 0};
}
