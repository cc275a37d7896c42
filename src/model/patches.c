/* A tower's first layer: from pixels to a row for each patch, with its position. */
#include <math.h>

#include "model/blocks.h"

enum { COLORS = 3, AT_ONCE = 256 };

/* The patches of one picture. */
typedef struct {
    const qn_dims *dims;
    const qn_sample_picture *picture;
    const qn_position *positions;
    size_t count;
    qn_levels levels;
} cutting;

/* A convolution takes a patch by color, frame, row and column, with a still picture in every frame. A projection takes
 * it by row, column and color, and stretches its values from [0, 1] to [-1, 1]. */
static qn_status cut(const void *context, void *to, size_t first, size_t count, qn_error *err) {
    (void)err;
    const cutting *c = context;
    const qn_picture *picture = &c->picture->picture;
    size_t side = c->dims->patches.side, width = qn_dims_size(c->dims, QN_DIM_PATCH);
    bool projected = c->dims->stage == QN_PROJECTED_PATCHES;
    for (size_t i = 0; i < count; i++) {
        const size_t *along = c->positions[(first + i) / width].along;
        size_t within = (first + i) % width, pixel = projected ? within / COLORS : within % (side * side);
        size_t color = projected ? within % COLORS : within / (width / COLORS);
        size_t y = along[QN_HEIGHT] * side + pixel / side, x = along[QN_WIDTH] * side + pixel % side;
        float level = picture->rgb[(y * picture->width + x) * COLORS + color];
        float value = level * c->levels.gain[color] + c->levels.shift[color];
        ((float *)to)[i] = projected ? 2 * (value - 0.5f) : value;
    }
    return QUERN_OK;
}

/* A row of a table, and how much of it a patch gets. */
typedef struct {
    size_t row;
    float weight;
} share;

typedef share sharing(const cutting *c, qn_position position, size_t which);

/* One of the two lines of the grid between which a patch lies, when the corners of both meet. */
static share nearby_line(size_t position, size_t patches, size_t lines, size_t which) {
    float at = (float)position * (float)(lines - 1) / (float)qn_max(patches - 1, 1), beyond = at - floorf(at);
    return (share){qn_min((size_t)at + which, lines - 1), which ? beyond : 1 - beyond};
}

static share of_grid(const cutting *c, qn_position position, size_t which) {
    size_t merge = c->dims->patches.merge, lines = (size_t)sqrt((double)c->dims->patches.positions);
    share y = nearby_line(position.along[QN_HEIGHT], c->picture->rows * merge, lines, which / 2);
    share x = nearby_line(position.along[QN_WIDTH], c->picture->cols * merge, lines, which % 2);
    return (share){y.row * lines + x.row, y.weight * x.weight};
}

static share of_axis(const cutting *c, qn_position position, size_t which) {
    return (share){which ? c->dims->patches.positions + position.along[QN_HEIGHT] : position.along[QN_WIDTH], 1};
}

static void add_shares(const qn_pass *pass, const cutting *c, float *y, qn_slot_id table, sharing *find, size_t each) {
    size_t width = pass->dims->hidden, from[AT_ONCE], to[AT_ONCE];
    float weights[AT_ONCE];
    for (size_t first = 0; qn_pass_has(pass, table) && first < c->count; first += AT_ONCE)
        for (size_t which = 0; which < each; which++) {
            size_t count = qn_min(AT_ONCE, c->count - first);
            for (size_t i = 0; i < count; i++) {
                share s = find(c, c->positions[first + i], which);
                from[i] = s.row;
                weights[i] = s.weight;
                to[i] = first + i;
            }
            pass->device->gather(pass->device, pass->work, qn_pass_weight(pass, table), from, count, width);
            pass->device->scatter(pass->device, y, pass->work, to, weights, count, width);
        }
}

static cutting cutting_of(const qn_pass *pass, size_t index) {
    const qn_arrangement *a = pass->states->arrangement;
    const size_t *starts = pass->batch.starts + index;
    return (cutting){pass->dims, &a->samples->pictures[qn_first_picture(a, pass->batch) + index],
                     a->positions + starts[0], starts[1] - starts[0], a->samples->levels};
}

void qn_block_patches(const qn_pass *pass) {
    qn_device *device = pass->device;
    const size_t *starts = pass->batch.starts;
    size_t width = pass->dims->hidden, values = qn_dims_size(pass->dims, QN_DIM_PATCH);
    float *hidden = qn_pass_overwrite(pass, QN_STATE_HIDDEN);
    qn_error later; /* the device keeps its own failures, and cutting has none */
    for (size_t i = 0; i < pass->batch.count; i++) {
        cutting c = cutting_of(pass, i);
        device->upload_feed(device, pass->work + (starts[i] - starts[0]) * values, (qn_feed){cut, &c, QN_F32},
                            c.count * values, &later);
    }
    const qn_weights *kernel = &pass->weights->slots[QN_PATCH_KERNEL];
    if (qn_pass_has(pass, QN_PATCH_KERNEL))
        device->linear(device, hidden, pass->work, kernel->weight, kernel->bias, pass->tokens, width, values, false);
    else
        qn_block_linear(pass, QN_PATCH_PROJECTION, qn_into(hidden), pass->work);
    for (size_t i = 0; i < pass->batch.count; i++) {
        cutting c = cutting_of(pass, i);
        add_shares(pass, &c, hidden + (starts[i] - starts[0]) * width, QN_GRID_TABLE, of_grid, 4);
        add_shares(pass, &c, hidden + (starts[i] - starts[0]) * width, QN_AXIS_TABLES, of_axis, 2);
    }
}
