#include "gpu.h"
#include "support.h"

enum { MOST_COPIES = 8, GUARD = 3 }; /* floats on each side, which also take away all alignment but a float's */

typedef struct {
    float *host, *padded; /* the latter is the former as it was, between guards */
    QN_DEV float *buffer;
    size_t floats, guard;
    bool is_written;
} copy;

static qn_device mirror, *gpu;
static copy copies[MOST_COPIES];
static size_t copy_count;

static QN_DEV void *mirrored(const void *host, size_t floats, size_t guard, bool is_written) {
    if (!host) return NULL;
    for (copy *c = copies; c < copies + copy_count; c++) {
        if (c->host != host) continue;
        assert_true(floats <= c->floats && is_written <= c->is_written);
        return c->buffer + c->guard;
    }
    size_t all = floats + 2 * guard;
    copy *c = &copies[copy_count++];
    *c = (copy){(float *)host, qn_calloc(all, sizeof(float)), gpu->alloc(gpu, all, sizeof(float)), floats, guard,
                is_written};
    assert_true(c->padded && c->buffer);
    memset(c->padded, 0xFF, all * sizeof(float));
    memcpy(c->padded + guard, host, floats * sizeof(float));
    gpu->upload(gpu, c->buffer, c->padded, QN_F32, all);
    return c->buffer + guard;
}

/* An operation's results must be named before its inputs, since the two may be the same. */
static QN_DEV float *in(const float *host, size_t count) { return mirrored(host, count, GUARD, false); }
static QN_DEV float *out(float *host, size_t count) { return mirrored(host, count, GUARD, true); }
static QN_DEV void *out_bytes(void *host, size_t bytes) { return mirrored(host, bytes / sizeof(float), 2, true); }

static qn_view in_view(qn_view view, size_t rows, size_t cols) {
    view.data = in(view.data, (rows - 1) * view.stride + (view.per_row ? 1 : cols));
    return view;
}

static qn_status settle(qn_status rc) {
    while (copy_count) {
        const copy *c = &copies[--copy_count];
        size_t all = c->floats + 2 * c->guard, bytes = c->floats * sizeof(float);
        float *after = qn_calloc(all, sizeof(float));
        qn_error failure;
        if (gpu->download(gpu, after, QN_F32, c->buffer, all, &failure)) fail_msg("%s", failure.message);
        if (c->is_written) memcpy(c->padded + c->guard, memcpy(c->host, after + c->guard, bytes), bytes);
        assert_memory_equal(after, c->padded, all * sizeof(float));
        gpu->release(gpu, c->buffer);
        free(after), free(c->padded);
    }
    return rc;
}

typedef qn_device *unused_device;
#define MIRROR unused_device self __attribute__((unused))

static void *alloc(MIRROR, size_t count, size_t size) { return qn_calloc(count, size); }
static void release(MIRROR, void *buffer) { free(buffer); }
static void set_precision(MIRROR, qn_precision precision) { gpu->set_precision(gpu, precision); }
static void close_mirror(MIRROR) { qn_device_close(gpu); }

static void upload(MIRROR, float *to, const void *from, qn_dtype dtype, size_t count) {
    gpu->upload(gpu, out(to, count), from, dtype, count);
    settle(QUERN_OK);
}

static qn_status download(MIRROR, void *to, qn_dtype dtype, const float *from, size_t count, qn_error *err) {
    return settle(gpu->download(gpu, to, dtype, in(from, count), count, err));
}

static void copy_floats(MIRROR, float *to, const float *from, size_t count) {
    to = out(to, count);
    gpu->copy(gpu, to, in(from, count), count);
    settle(QUERN_OK);
}

static void linear(MIRROR, float *y, const float *x, const float *w, const float *bias, size_t tokens, size_t rows,
                   size_t cols, bool accumulate) {
    gpu->linear(gpu, out(y, tokens * rows), in(x, tokens * cols), in(w, rows * cols), in(bias, rows), tokens, rows,
                cols, accumulate);
    settle(QUERN_OK);
}

static void normalize(MIRROR, float *y, qn_view x, size_t rows, size_t width, qn_norm norm) {
    y = out(y, rows * width);
    norm.gain = in(norm.gain, width), norm.bias = in(norm.bias, width);
    gpu->normalize(gpu, y, in_view(x, rows, width), rows, width, norm);
    settle(QUERN_OK);
}

static void rope(MIRROR, float *x, qn_batch batch, size_t heads, size_t head_dim, qn_rotation r) {
    size_t tokens = qn_batch_tokens(batch), rows = r.per_token ? tokens : 0;
    for (size_t s = 0; s < batch.count; s++) rows = qn_max(rows, batch.starts[s + 1] - batch.starts[s]);
    r.angles = in(r.angles, rows * qn_max(1, r.parts) * 2 * r.pairs);
    gpu->rope(gpu, out(x, tokens * heads * head_dim), batch, heads, head_dim, r);
    settle(QUERN_OK);
}

static void attention(MIRROR, float *y, const float *q, const float *k, const float *v, qn_batch batch,
                      const qn_attention *shape) {
    size_t each = qn_batch_tokens(batch) * shape->head_dim, queries = each * shape->heads,
           keys = each * shape->kv_heads;
    gpu->attention(gpu, out(y, queries), in(q, queries), in(k, keys), in(v, keys), batch, shape);
    settle(QUERN_OK);
}

static void gate(MIRROR, float *y, qn_activation activation, qn_view gates, qn_view values, size_t rows, size_t cols) {
    y = out(y, rows * cols);
    gpu->gate(gpu, y, activation, in_view(gates, rows, cols), in_view(values, rows, cols), rows, cols);
    settle(QUERN_OK);
}

static void blend(MIRROR, float *y, float keep, const float *x, float gain, size_t count) {
    y = out(y, count);
    gpu->blend(gpu, y, keep, in(x, count), gain, count);
    settle(QUERN_OK);
}

static void soft_cap(MIRROR, float *x, float cap, size_t count) {
    gpu->soft_cap(gpu, out(x, count), cap, count);
    settle(QUERN_OK);
}

static void clamp(MIRROR, float *y, const float *x, float low, float high, size_t count) {
    y = out(y, count);
    gpu->clamp(gpu, y, in(x, count), low, high, count);
    settle(QUERN_OK);
}

static void convolve(MIRROR, float *y, const float *x, qn_batch batch, const qn_convolution *convolution) {
    qn_convolution c = *convolution;
    size_t count = qn_batch_tokens(batch) * c.channels;
    c.taps = in(c.taps, c.channels * c.width), c.bias = in(c.bias, c.channels);
    gpu->convolve(gpu, out(y, count), in(x, count), batch, &c);
    settle(QUERN_OK);
}

static void delta_rule(MIRROR, float *y, qn_batch batch, const qn_delta_rule *rule) {
    qn_delta_rule r = *rule;
    size_t tokens = qn_batch_tokens(batch), heads = r.value_heads;
    r.qkv = in(r.qkv, tokens * (2 * r.key_heads * r.key_dim + heads * r.value_dim));
    r.a = in(r.a, tokens * heads), r.b = in(r.b, tokens * heads);
    r.log_rate = in(r.log_rate, heads), r.bias = in(r.bias, heads);
    gpu->delta_rule(gpu, out(y, tokens * heads * r.value_dim), batch, &r);
    settle(QUERN_OK);
}

static void route(MIRROR, qn_route *routes, const float *logits, size_t tokens, const qn_routing *routing) {
    qn_routing r = *routing;
    r.bias = in(r.bias, r.experts), r.gains = in(r.gains, r.experts);
    gpu->route(gpu, out_bytes(routes, tokens * r.chosen * sizeof *routes), in(logits, tokens * r.experts), tokens, &r);
    settle(QUERN_OK);
}

static size_t height_of(const size_t *rows, size_t count) {
    size_t height = 0;
    for (size_t i = 0; i < count; i++) height = qn_max(height, rows[i] + 1);
    return height;
}

static void gather(MIRROR, float *y, const float *x, const size_t *rows, size_t count, size_t width) {
    gpu->gather(gpu, out(y, count * width), in(x, height_of(rows, count) * width), rows, count, width);
    settle(QUERN_OK);
}

static void scatter(MIRROR, float *y, const float *x, const size_t *rows, const float *weights, size_t count,
                    size_t width) {
    gpu->scatter(gpu, out(y, height_of(rows, count) * width), in(x, count * width), rows, weights, count, width);
    settle(QUERN_OK);
}

static void simulate(MIRROR, float *y, const float *x, qn_batch batch, size_t cols, const qn_coding *coding,
                     const qn_grids *fixed) {
    y = out(y, qn_batch_tokens(batch) * cols);
    gpu->simulate(gpu, y, in(x, qn_batch_tokens(batch) * cols), batch, cols, coding, fixed);
    settle(QUERN_OK);
}

static void add_moments(MIRROR, double *sums, const float *x, size_t tokens, size_t width) {
    gpu->add_moments(gpu, out_bytes(sums, QN_MOMENTS * width * sizeof *sums), in(x, tokens * width), tokens, width);
    settle(QUERN_OK);
}

static qn_status add_magnitudes(MIRROR, double *sums, const float *w, size_t rows, size_t cols, size_t unit,
                                qn_error *err) {
    return settle(gpu->add_magnitudes(gpu, sums, in(w, rows * cols), rows, cols, unit, err));
}

static qn_status widen_ranges(MIRROR, qn_ranges ranges, const float *x, size_t rows, size_t cols,
                              const qn_coding *coding, bool sizes_only, qn_error *err) {
    return settle(gpu->widen_ranges(gpu, ranges, in(x, rows * cols), rows, cols, coding, sizes_only, err));
}

static qn_status add_range_errors(MIRROR, double *errors, const float *x, size_t rows, size_t cols,
                                  const qn_coding *coding, qn_ranges ranges, const qn_error_measure *measure,
                                  qn_error *err) {
    return settle(gpu->add_range_errors(gpu, errors, in(x, rows * cols), rows, cols, coding, ranges, measure, err));
}

static void add_logits(MIRROR, qn_softmax_sums *sums, const qn_logit_slice *slice) {
    qn_logit_slice s = *slice;
    s.logits = in(s.logits, s.tokens * s.width), s.other = in(s.other, s.tokens * s.width);
    gpu->add_logits(gpu, out_bytes(sums, s.tokens * sizeof *sums), &s);
    settle(QUERN_OK);
}

static void add_products(MIRROR, float *sums, const float *a, const float *b, size_t tokens, size_t rows, size_t cols) {
    gpu->add_products(gpu, out(sums, rows * cols), in(a, tokens * rows), in(b, tokens * cols), tokens, rows, cols);
    settle(QUERN_OK);
}

static qn_status download_diagonal(MIRROR, float *to, const float *square, size_t width, qn_error *err) {
    return settle(gpu->download_diagonal(gpu, to, in(square, width * width), width, err));
}

static qn_status factor(MIRROR, bool *factored, const qn_curvature *curvature, const float *products,
                        const qn_damping *damping, qn_error *err) {
    qn_curvature c = *curvature;
    c.factor = out(c.factor, c.width * c.width);
    return settle(gpu->factor(gpu, factored, &c, in(products, c.width * c.width), damping, err));
}

static qn_curvature in_curvature(qn_curvature c) {
    c.factor = in(c.factor, c.width * c.width);
    return c;
}

static void add_solution(MIRROR, float *y, const float *b, float gain, size_t rows, const qn_curvature *curvature) {
    qn_curvature c = in_curvature(*curvature);
    gpu->add_solution(gpu, out(y, rows * c.width), in(b, rows * c.width), gain, rows, &c);
    settle(QUERN_OK);
}

static void scale_columns(MIRROR, float *w, const float *factors, size_t rows, size_t cols) {
    gpu->scale_columns(gpu, out(w, rows * cols), factors, rows, cols);
    settle(QUERN_OK);
}

static void scale_rows(MIRROR, float *w, const float *factors, size_t rows, size_t cols) {
    gpu->scale_rows(gpu, out(w, rows * cols), factors, rows, cols);
    settle(QUERN_OK);
}

static qn_status add_rounding_errors(MIRROR, double *errors, const float *w, size_t rows, size_t cols,
                                     const qn_coding *coding, const qn_candidates *candidates, qn_error *err) {
    return settle(gpu->add_rounding_errors(gpu, errors, in(w, rows * cols), rows, cols, coding, candidates, err));
}

static qn_status quantize(MIRROR, const qn_packed *packed, const float *w, const qn_scale_source *source,
                          qn_error *err) {
    qn_scale_source s = *source;
    qn_feedback feedback;
    qn_curvature curvature;
    if (s.feedback) {
        feedback = *s.feedback;
        curvature = in_curvature(*feedback.curvature);
        feedback.curvature = &curvature;
        s.feedback = &feedback;
    }
    return settle(gpu->quantize(gpu, packed, in(w, packed->rows * packed->cols), &s, err));
}

static void dequantize(MIRROR, float *w, const qn_packed *packed) {
    gpu->dequantize(gpu, out(w, packed->rows * packed->cols), packed);
    settle(QUERN_OK);
}

qn_device *open_mirror(qn_device *inner) {
    if (!(gpu = inner)) return NULL;
    mirror =
        (qn_device){.description = gpu->description, .host = gpu->host, .close = close_mirror, .copy = copy_floats};
#define FILL(name) mirror.name = name
    FILL(alloc), FILL(release), FILL(upload), FILL(download), FILL(set_precision), FILL(linear), FILL(normalize);
    FILL(rope), FILL(attention), FILL(gate), FILL(blend), FILL(soft_cap), FILL(clamp), FILL(convolve), FILL(delta_rule);
    FILL(route), FILL(gather), FILL(scatter), FILL(simulate), FILL(add_moments), FILL(add_magnitudes);
    FILL(widen_ranges), FILL(add_range_errors), FILL(add_logits), FILL(add_products), FILL(download_diagonal);
    FILL(factor), FILL(add_solution), FILL(scale_columns), FILL(scale_rows), FILL(add_rounding_errors);
    FILL(quantize), FILL(dequantize);
    return &mirror;
}
