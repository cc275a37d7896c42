#include "method/smoothing.h"

#include <math.h>

/* A search's candidates differ in one number, which this many experts settle as well as hundreds. */
enum { SAMPLED_EXPERTS = 8 };

qn_site qn_site_of(const qn_module *producer, qn_layer_weights *weights, qn_statistics *statistics,
                   const qn_model *model) {
    const qn_module *consumer = producer->consumers;
    qn_site site = {weights, statistics, producer, .channels = producer->rows, .columns = consumer->cols};
    if (consumer->fold == QN_FOLD_MIDDLE) site.first_row = site.channels = consumer->cols;
    if (consumer->fold == QN_FOLD_KV_HEADS) {
        site.channels = qn_dims_size(&producer->layer->dims, QN_DIM_KEYS);
        site.first_row = producer->rows - site.channels;
    }
    site.repeats = site.columns / site.channels;
    site.run = consumer->fold == QN_FOLD_KV_HEADS ? producer->layer->dims.head_dim : site.channels;
    /* Half precision spans only 2^30, and weights and activations already use much of that. */
    site.largest_factor = model->runs_in_f16 ? 0x1p6f : 0x1p16f;
    return site;
}

size_t qn_site_stands_for(const qn_site *site, const qn_module *consumer) {
    if (consumer->duty != QN_DUTY_EXPERT || site->producer->duty == QN_DUTY_EXPERT) return 1;
    size_t step = qn_ceil_div(consumer->layer->dims.routing.experts, SAMPLED_EXPERTS);
    return consumer->expert % step ? 0 : step;
}

/* The weight that a norm can store for `gain / factor`, or `weight` if there is none. Stored as a difference from an
 * offset, a gain has even steps, so one of fewer than eight steps is not made smaller. */
static float divided_weight(float weight, float offset, float factor, qn_dtype dtype) {
    float gain = offset + weight, wanted = gain / factor;
    float least = offset == 0 ? qn_dtype_smallest_normal(dtype) : 4 * qn_dtype_epsilon(dtype) * offset;
    if (offset != 0 && fabsf(wanted) < least && fabsf(gain) > least) wanted = copysignf(least, gain);
    float stored = qn_dtype_round(wanted - offset, dtype);
    return isfinite(stored) && fabsf(offset + stored) >= least ? stored : weight;
}

/* A norm is stored after rounding, and that error would scale a whole channel. So the new gain is rounded first,
 * and the factor becomes the one that leads to it exactly. */
static qn_status divide_norm(const qn_site *site, float *factors, float *values, qn_error *err) {
    qn_device *device = site->weights->device;
    const qn_module *norm = site->producer;
    float *loaded = site->weights->slots[norm->slot].weight, offset = qn_slot_offset(norm->slot, &norm->layer->dims);
    qn_status rc = device->download(device, values, QN_F32, loaded, site->channels, err);
    if (rc) return rc;
    for (size_t i = 0; i < site->channels; i++) {
        if (offset + values[i] == 0) continue;
        float stored = divided_weight(values[i], offset, factors[i], norm->dtype);
        factors[i] = (offset + values[i]) / (offset + stored);
        values[i] = stored;
    }
    device->upload(device, loaded, values, QN_F32, site->channels);
    if (!norm->has_bias) return QUERN_OK;
    for (size_t i = 0; i < site->channels; i++) values[i] = 1 / factors[i];
    device->scale_columns(device, site->weights->slots[norm->slot].bias, values, 1, site->channels);
    return QUERN_OK;
}

static qn_status divide_rows(const qn_site *site, const float *factors, float *values, qn_error *err) {
    for (size_t i = 0; i < site->producer->rows; i++) values[i] = 1;
    for (size_t i = 0; i < site->channels; i++) values[site->first_row + i] = 1 / factors[i];
    const qn_module *cache = site->producer->layer->places[QN_VALUES];
    if (cache && cache->producer == site->producer)
        qn_input_statistics_divide(qn_statistics_of(site->statistics, cache), factors);
    return qn_layer_rescale(site->weights, site->producer, values, NULL, err);
}

static void divide_kept_tokens(const qn_site *site, const float *factors, float *values) {
    qn_device *device = site->weights->device;
    for (size_t j = 0; j < site->columns; j++) values[j] = 1 / factors[qn_site_channel(site, j)];
    for (const qn_module *consumer = site->producer->consumers; consumer; consumer = consumer->next_consumer) {
        const qn_reservoir *kept = &qn_statistics_of(site->statistics, consumer)->kept;
        if (consumer->leader == consumer && kept->seen)
            device->scale_columns(device, kept->rows, values, qn_reservoir_count(kept), kept->width);
    }
}

qn_status qn_site_smooth(const qn_site *site, float *factors, qn_error *err) {
    float *values = qn_calloc(qn_max(site->columns, site->producer->rows), sizeof *values);
    if (!values) return qn_fail_memory(err);
    qn_status rc = (site->producer->kind == QN_LINEAR ? divide_rows(site, factors, values, err)
                                                      : divide_norm(site, factors, values, err));
    divide_kept_tokens(site, factors, values);
    for (size_t j = 0; j < site->columns; j++) values[j] = factors[qn_site_channel(site, j)];
    for (const qn_module *consumer = site->producer->consumers; !rc && consumer; consumer = consumer->next_consumer) {
        if (consumer->leader == consumer)
            qn_input_statistics_divide(qn_statistics_of(site->statistics, consumer), values);
        rc = qn_layer_rescale(site->weights, consumer, NULL, values, err);
    }
    free(values);
    return rc;
}
