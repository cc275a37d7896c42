#include "model/arrangement.h"

static size_t tokens_of(const qn_sample_picture *picture) { return picture->rows * picture->cols; }

/* In tokens. Those at the right and at the bottom may be smaller. */
static size_t tile_side(const qn_sample_picture *picture, const qn_patches *patches) {
    return patches->tile ? patches->tile : qn_max(picture->rows, picture->cols);
}

/* Returns the next free position. */
static qn_position *place_token(qn_position *next, size_t row, size_t col, size_t merge) {
    for (size_t i = 0; i < merge * merge; i++)
        *next++ = (qn_position){{[QN_HEIGHT] = row * merge + i / merge, [QN_WIDTH] = col * merge + i % merge}};
    return next;
}

static void place_picture(qn_arrangement *a, size_t index, const qn_patches *patches) {
    const qn_sample_picture *picture = &a->samples->pictures[index];
    size_t side = tile_side(picture, patches), *tile_start = a->tile_starts + a->first_tiles[index];
    qn_position *next = a->positions + a->pictures.starts[index];
    for (size_t top = 0; top < picture->rows; top += side)
        for (size_t left = 0; left < picture->cols; left += side) {
            for (size_t row = top; row < qn_min(top + side, picture->rows); row++)
                for (size_t col = left; col < qn_min(left + side, picture->cols); col++)
                    next = place_token(next, row, col, patches->merge);
            *++tile_start = (size_t)(next - a->positions);
        }
}

qn_status qn_arrange_patches(qn_arrangement *out, const qn_samples *samples, const qn_tower *tower, qn_error *err) {
    const qn_patches *patches = &tower->dims.patches;
    size_t count = samples->picture_count;
    *out = (qn_arrangement){samples, .pictures = {count, .starts = qn_calloc(count + 1, sizeof(size_t))},
                            .token_starts = qn_calloc(count + 1, sizeof(size_t)),
                            .first_tiles = qn_calloc(count + 1, sizeof(size_t))};
    if (!out->pictures.starts || !out->token_starts || !out->first_tiles) return qn_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        const qn_sample_picture *picture = &samples->pictures[i];
        size_t side = tile_side(picture, patches);
        out->token_starts[i + 1] = out->token_starts[i] + tokens_of(picture);
        out->pictures.starts[i + 1] = qn_mul(out->token_starts[i + 1], patches->merge * patches->merge);
        out->first_tiles[i + 1] =
            out->first_tiles[i] + qn_ceil_div(picture->rows, side) * qn_ceil_div(picture->cols, side);
    }
    out->positions = qn_calloc(out->pictures.starts[count], sizeof *out->positions);
    out->tile_starts = qn_calloc(out->first_tiles[count] + 1, sizeof *out->tile_starts);
    if (!out->positions || !out->tile_starts) return qn_fail_memory(err);
    for (size_t i = 0; i < count; i++) place_picture(out, i, patches);
    return QUERN_OK;
}

/* Within a picture time stands still, and after it the text goes on from its longer side. A token of text is like a
 * picture of one row and column. Returns the next sample's first picture. */
static size_t place_sample(qn_arrangement *a, size_t sample, size_t picture) {
    const qn_samples *samples = a->samples;
    size_t first = samples->starts[sample], now = 0;
    for (size_t at = first; at < samples->starts[sample + 1];) {
        bool shown = picture < samples->picture_count && samples->pictures[picture].first_token == at;
        qn_sample_picture run = shown ? samples->pictures[picture++] : (qn_sample_picture){.rows = 1, .cols = 1};
        for (size_t i = 0, end = at + tokens_of(&run); at < end; i++, at++) {
            if (a->positions) a->positions[at] = (qn_position){{now, now + i / run.cols, now + i % run.cols}};
            if (a->ends) a->ends[at] = end - first;
        }
        now += qn_max(run.rows, run.cols);
    }
    return picture;
}

qn_status qn_arrange_tokens(qn_arrangement *out, const qn_samples *samples, const qn_dims *dims, qn_error *err) {
    size_t tokens = qn_samples_tokens(samples);
    *out = (qn_arrangement){.samples = samples};
    if (!samples->picture_count) return QUERN_OK;
    if (dims->rope.axes && !(out->positions = qn_calloc(tokens, sizeof *out->positions))) return qn_fail_memory(err);
    if (qn_dims_have(dims, QN_OPEN_PICTURES) && !(out->ends = qn_calloc(tokens, sizeof *out->ends)))
        return qn_fail_memory(err);
    for (size_t sample = 0, picture = 0; sample < samples->count; sample++)
        picture = place_sample(out, sample, picture);
    return QUERN_OK;
}

void qn_arrangement_free(qn_arrangement *arrangement) {
    free(arrangement->positions);
    free(arrangement->ends);
    free(arrangement->pictures.starts);
    free(arrangement->token_starts);
    free(arrangement->first_tiles);
    free(arrangement->tile_starts);
    *arrangement = (qn_arrangement){0};
}

size_t qn_first_picture(const qn_arrangement *arrangement, qn_batch batch) {
    size_t low = 0;
    for (size_t high = arrangement->pictures.count; low + 1 < high;) {
        size_t middle = (low + high) / 2;
        *(arrangement->pictures.starts[middle] <= batch.starts[0] ? &low : &high) = middle;
    }
    return low;
}

qn_batch qn_batch_of_tokens(const qn_arrangement *arrangement, qn_batch batch) {
    return (qn_batch){arrangement->token_starts + qn_first_picture(arrangement, batch), batch.count};
}

qn_batch qn_batch_of_tiles(const qn_arrangement *arrangement, qn_batch batch) {
    const size_t *first = arrangement->first_tiles + qn_first_picture(arrangement, batch);
    return (qn_batch){arrangement->tile_starts + first[0], first[batch.count] - first[0]};
}
