#include "method/smoothing.h"

#include <math.h>

qn_site qn_site_of(const qn_module *producer, const qn_layer_weights *weights, qn_statistics *statistics,
                   const qn_model *model) {
    qn_site site = {
        .device = statistics->device, .producer = &weights->slots[producer->slot], .channels = producer->rows};
    for (size_t slot = 0; slot < QN_MAX_SLOTS; slot++) {
        const qn_module *consumer = weights->slots[slot].module;
        if (!consumer || consumer->producer != producer) continue;
        if (consumer->kind == QN_CACHE) {
            site.cached = qn_statistics_of(statistics, consumer);
            continue;
        }
        site.consumers[site.consumer_count++] = &weights->slots[slot];
        site.input = qn_statistics_of(statistics, consumer);
        site.columns = consumer->cols;
        site.repeats = site.columns / site.channels;
        site.run = consumer->fold == QN_FOLD_KV_HEADS ? model->dims.head_dim : site.channels;
    }
    /* Half precision spans only 2^30, and weights and activations already use much of that. */
    site.largest_factor = model->runs_in_f16 ? 0x1p6f : 0x1p16f;
    return site;
}

/* A norm is stored after rounding, and that error would scale a whole channel. So the new gain is rounded first,
 * and the factor becomes the one that leads to it exactly. */
static qn_status divide_norm(const qn_site *site, float *factors, float *gains, qn_error *err) {
    qn_device *device = site->device;
    qn_dtype dtype = site->producer->module->dtype;
    qn_status rc = device->download(device, gains, QN_F32, site->producer->weight, site->channels, err);
    if (rc) return rc;
    for (size_t i = 0; i < site->channels; i++) {
        if (gains[i] == 0) continue;
        float gain = qn_dtype_round(gains[i] / factors[i], dtype);
        if (!isfinite(gain) || fabsf(gain) < qn_dtype_smallest_normal(dtype)) gain = gains[i];
        factors[i] = gains[i] / gain;
        gains[i] = gain;
    }
    device->upload(device, site->producer->weight, gains, QN_F32, site->channels);
    return QUERN_OK;
}

qn_status qn_site_smooth(const qn_site *site, float *factors, qn_error *err) {
    qn_device *device = site->device;
    const qn_weights *producer = site->producer;
    bool is_norm = producer->module->kind == QN_NORM;
    float *values = qn_calloc(site->columns, sizeof *values);
    if (!values) return qn_fail_memory(err);
    qn_status rc = is_norm ? divide_norm(site, factors, values, err) : QUERN_OK;
    if (rc) goto done;

    for (size_t i = 0; i < site->channels; i++) values[i] = 1 / factors[i];
    if (!is_norm) device->scale_rows(device, producer->weight, values, site->channels, producer->module->cols);
    if (producer->bias) device->scale_columns(device, producer->bias, values, 1, site->channels);

    for (size_t j = 0; j < site->columns; j++) values[j] = factors[qn_site_channel(site, j)];
    for (size_t i = 0; i < site->consumer_count; i++)
        device->scale_columns(device, site->consumers[i]->weight, values, site->consumers[i]->module->rows,
                              site->columns);
    qn_input_statistics_divide(site->input, values);
    if (site->cached) qn_input_statistics_divide(site->cached, factors);
done:
    free(values);
    return rc;
}
