#include "method/hessian.h"

#include <math.h>

/* A channel that the data never reached counts this much of the mean, so that it is rounded on its own. */
static const float DEAD_SHARE = 1e-8f;
static const float FIRST_RETRY = 0.01f, RETRY_FACTOR = 10, MOST_DAMPING = 1000;

static qn_status fail_memory(const char *name, size_t width, qn_error *err) {
    return qn_fail(err, QUERN_ENOMEM, "%s: out of memory for a Hessian of %zu MiB; AWQ needs none", name,
                   qn_mul(width * width, sizeof(float)) >> 20);
}

qn_status qn_hessian_begin(qn_hessian *hessian, qn_device *device, const qn_module *module, qn_error *err) {
    qn_hessian_free(hessian, device);
    hessian->width = module->cols;
    hessian->products = device->alloc(device, qn_mul(module->cols, module->cols), sizeof(float));
    if (!hessian->products) return fail_memory(module->name, module->cols, err);
    if (!qn_slots[module->leader->slot].attends || qn_module_in_tower(module)) return QUERN_OK;
    hessian->first_tokens = device->alloc(device, module->cols, sizeof(float));
    return hessian->first_tokens ? QUERN_OK : qn_fail_memory(err);
}

void qn_add_first_tokens(qn_device *device, float *sum, const float *x, qn_batch batch, size_t width) {
    for (size_t i = 0; i < batch.count; i++)
        device->blend(device, sum, 1, x + (batch.starts[i] - batch.starts[0]) * width, 1, width);
}

void qn_hessian_add(qn_hessian *hessian, qn_device *device, const float *x, qn_batch batch) {
    device->add_products(device, hessian->products, x, x, qn_batch_tokens(batch), hessian->width, hessian->width);
    if (hessian->first_tokens) qn_add_first_tokens(device, hessian->first_tokens, x, batch, hessian->width);
    hessian->tokens += qn_batch_tokens(batch);
    hessian->samples += batch.count;
}

typedef struct {
    double of_run;
    float own;
    size_t run, column;
} rank;

/* Ties go from left to right, and the last position is rounded first. */
static int compare_ranks(const void *first, const void *second) {
    const rank *a = first, *b = second;
    if (a->of_run != b->of_run) return a->of_run < b->of_run ? -1 : 1;
    if (a->run == b->run && a->own != b->own) return a->own < b->own ? -1 : 1;
    return (a->column < b->column) - (a->column > b->column);
}

static bool choose_order(size_t *order, const qn_hessian *h, qn_factoring how, const float *sink) {
    rank *ranks = qn_calloc(h->width, sizeof *ranks);
    if (!ranks) return false;
    for (size_t first = 0; first < h->width; first += how.run) {
        double sum = 0;
        for (size_t j = first; j < first + how.run; j++) {
            ranks[j] = (rank){0, how.ordered ? h->diagonal[j] + sink[j] * sink[j] : 0, first, j};
            sum += ranks[j].own;
        }
        for (size_t j = first; j < first + how.run; j++) ranks[j].of_run = sum;
    }
    qsort(ranks, h->width, sizeof *ranks, compare_ranks);
    for (size_t p = 0; p < h->width; p++) order[p] = ranks[p].column;
    free(ranks);
    return true;
}

static qn_status prepare(qn_hessian *h, qn_device *device, qn_error *err) {
    h->curvature =
        (qn_curvature){h->width, qn_calloc(h->width, sizeof(size_t)),
                       device->alloc(device, h->width * h->width, sizeof(float)), qn_calloc(h->width, sizeof(float))};
    h->diagonal = qn_calloc(h->width, sizeof *h->diagonal);
    if (!h->curvature.order || !h->curvature.factor || !h->curvature.diagonal || !h->diagonal)
        return fail_memory("GPTQ", h->width, err);
    qn_status rc = device->download_diagonal(device, h->diagonal, h->products, h->width, err);
    for (size_t j = 0; h->divisors && j < h->width; j++) h->diagonal[j] /= h->divisors[j] * h->divisors[j];
    return rc;
}

static float common_part(const qn_hessian *h, size_t j) {
    if (h->asked.mean_share == 0 || !(h->input->mean_square[j] > 0)) return 0;
    return h->input->mean[j] / sqrtf(h->input->mean_square[j]) *
           sqrtf(h->asked.shrinkage * h->asked.mean_share * h->diagonal[j]);
}

static qn_status find_sink(float *sink, const qn_hessian *h, qn_device *device, qn_error *err) {
    if (!h->first_tokens || !h->samples) return QUERN_OK;
    qn_status rc = device->download(device, sink, QN_F32, h->first_tokens, h->width, err);
    float gain = sqrtf(h->asked.sink_share * (float)h->tokens) / (float)h->samples;
    for (size_t j = 0; j < h->width; j++) sink[j] *= gain / (h->divisors ? h->divisors[j] : 1);
    return rc;
}

/* `vectors` has room for the first two of a qn_damping. */
static qn_status factor_with_retries(qn_hessian *h, qn_device *device, float *vectors, const float *sink,
                                     qn_error *err) {
    float *scales = vectors, *common = scales + h->width, *diagonal = h->curvature.diagonal;
    double sum = 0;
    for (size_t j = 0; j < h->width; j++) {
        sum += h->diagonal[j];
        scales[j] = sqrtf(1 - h->asked.shrinkage) / (h->divisors ? h->divisors[j] : 1);
        common[j] = common_part(h, j);
    }
    float mean = sum == 0 ? 1 : (float)(sum / (double)h->width);
    h->damping = h->asked.damping;
    do {
        bool factored = false;
        for (size_t j = 0; j < h->width; j++)
            diagonal[j] = h->diagonal[j] + sink[j] * sink[j] + fmaxf(h->damping, DEAD_SHARE) * mean;
        qn_status rc =
            device->factor(device, &factored, &h->curvature, h->products, &(qn_damping){scales, common, sink}, err);
        if (rc || factored) return rc;
        h->damping = fmaxf(h->damping * RETRY_FACTOR, FIRST_RETRY);
    } while (h->damping <= MOST_DAMPING);
    h->damping = INFINITY;
    return QUERN_OK;
}

static bool same_factoring(qn_factoring a, qn_factoring b) {
    return a.shrinkage == b.shrinkage && a.damping == b.damping && a.run == b.run && a.ordered == b.ordered &&
           a.mean_share == b.mean_share && a.sink_share == b.sink_share;
}

qn_status qn_hessian_factor(qn_hessian *hessian, qn_device *device, qn_factoring how, qn_error *err) {
    if (same_factoring(hessian->asked, how)) return QUERN_OK;
    qn_status rc = hessian->diagonal ? QUERN_OK : prepare(hessian, device, err);
    if (rc) return rc;
    hessian->asked = how;
    float *sink = qn_calloc(hessian->width, 3 * sizeof *sink);
    rc = sink ? find_sink(sink, hessian, device, err) : qn_fail_memory(err);
    if (!rc && !choose_order(hessian->curvature.order, hessian, how, sink)) rc = qn_fail_memory(err);
    if (!rc) rc = factor_with_retries(hessian, device, sink + hessian->width, sink, err);
    free(sink);
    return rc;
}

void qn_hessian_unfactor(qn_hessian *hessian, qn_device *device) {
    device->release(device, hessian->curvature.factor);
    free(hessian->curvature.order);
    free(hessian->curvature.diagonal);
    free(hessian->diagonal);
    hessian->curvature = (qn_curvature){0};
    hessian->diagonal = NULL;
    hessian->asked = (qn_factoring){0};
    hessian->damping = 0;
}

void qn_hessian_free(qn_hessian *hessian, qn_device *device) {
    qn_hessian_unfactor(hessian, device);
    device->release(device, hessian->products);
    device->release(device, hessian->first_tokens);
    *hessian = (qn_hessian){0};
}

static void see(void *context, const qn_module *module, const float *x, qn_batch batch) {
    qn_hessians *hessians = context;
    qn_hessian *own = &hessians->slots[module->slot];
    if (own->products) qn_hessian_add(own, hessians->device, x, batch);
    if (hessians->next.see) hessians->next.see(hessians->next.context, module, x, batch);
}

qn_tap qn_hessians_tap(qn_hessians *hessians) { return (qn_tap){.see = see, .context = hessians}; }

void qn_hessians_free(qn_hessians *hessians) {
    for (size_t slot = 0; slot < QN_SLOTS; slot++) qn_hessian_free(&hessians->slots[slot], hessians->device);
}
