#include "method/rounded_copy.h"

#include "method/activations.h"
#include "method/scales.h"

static const qn_observer MINMAX = {.kind = QN_OBSERVE_MINMAX};

static qn_status find_global_scale(qn_coding *coding, qn_matrix *matrix, qn_error *err) {
    qn_coding whole = *coding;
    whole.unit_rows = QN_ALL_ROWS;
    whole.unit = matrix->cols;
    qn_observation seen = {0};
    qn_status rc = qn_observe(&seen, matrix, &whole, &MINMAX, NULL, err);
    if (!rc) coding->global_scale = qn_global_scale(qn_observation_largest(&seen), QN_F32);
    qn_observation_free(&seen);
    return rc;
}

static qn_status round_bands(float *to, qn_packed *band, const qn_matrix *matrix, qn_scale_source source,
                             qn_error *err) {
    qn_device *device = matrix->device;
    qn_status rc = qn_packed_alloc(band) ? QUERN_OK : qn_fail_memory(err);
    for (size_t row = 0; !rc && row < matrix->rows; row += matrix->band) {
        qn_scale_source own = source;
        if (own.ranges.low)
            own.ranges = qn_ranges_from(own.ranges, qn_coding_first_unit(&band->coding, matrix->cols, row));
        band->rows = qn_matrix_height(matrix, row);
        if (!(rc = device->quantize(device, band, matrix->values + row * matrix->cols, &own, err)))
            device->dequantize(device, to + row * matrix->cols, band);
    }
    qn_packed_free(band);
    return rc;
}

static qn_status round_weight(float *to, qn_device *device, const qn_weights *original, const qn_scheme *scheme,
                              const qn_scale_search *search, qn_error *err) {
    const qn_module *module = original->module;
    qn_coding coding = qn_coding_of(&scheme->weights, module->cols, 0, module->dtype);
    qn_matrix matrix = qn_matrix_of_values(device, original->weight, module->rows, module->cols, &coding);
    qn_packed band = qn_packed_of(scheme, matrix.band, module->cols, module->dtype);
    qn_observation seen = {0};
    qn_status rc = coding.scale_type == QN_SCALE_E4M3 ? find_global_scale(&band.coding, &matrix, err) : QUERN_OK;
    if (!rc && coding.unit_rows > 1) rc = qn_observe(&seen, &matrix, &coding, &MINMAX, NULL, err);
    if (!rc)
        rc = round_bands(to, &band, &matrix, (qn_scale_source){seen.count ? NULL : search, .ranges = seen.ranges}, err);
    qn_observation_free(&seen);
    return rc;
}

qn_status qn_rounded_copy_make(qn_weights *out, qn_device *device, const qn_weights *original, const qn_scheme *scheme,
                               const qn_input_statistics *input, bool searched, qn_error *err) {
    const qn_module *module = original->module;
    *out = (qn_weights){module, device->alloc(device, module->rows * module->cols, sizeof(float)), original->bias,
                        .input = {0}};
    if (!out->weight) return qn_fail_memory(err);
    qn_scale_search search = qn_weighted_scales(input, &scheme->weights);
    qn_status rc = round_weight(out->weight, device, original, scheme, searched ? &search : NULL, err);
    return rc ? rc : qn_activation_rounding(&out->input, module, &scheme->inputs, input, err);
}

void qn_rounded_copy_free(qn_weights *copy, qn_device *device) {
    device->release(device, copy->weight);
    qn_input_rounding_free(&copy->input);
    *copy = (qn_weights){0};
}
