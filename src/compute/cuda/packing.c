/* Between float matrices on the GPU and stored ones in host memory. Only the stored form crosses the bus. */
#include "compute/cuda/backend.h"

static size_t bytes_of(const qn_packed *packed, qn_array array) {
    return qn_packed_extent(packed, array, packed->rows).bytes;
}

static void search_scales(qn_cuda *cuda, qn_gridded *m, qn_scale_search search) {
    static_assert((int)QN_SEARCH_STEPS <= (int)QN_WARP, "each stretch has a thread of the warp");
    m->grids = qn_cuda_new_grids(cuda, m->rows * qn_coding_units(&m->coding, m->cols));
    search.importance = qn_cuda_sent(cuda, search.importance, m->cols, sizeof(float));
    search.mean = qn_cuda_sent(cuda, search.mean, m->cols, sizeof(float));
    QN_LAUNCH(cuda, search_scales, m->rows * QN_WARP, *m, search);
}

static void store(qn_cuda *cuda, const qn_packed *out, const qn_gridded *m) {
    qn_store_job job = {*out, *m, qn_packed_extent(out, QN_CODES, 1).bytes};
    for (qn_array i = 0; i < QN_ARRAYS; i++)
        job.packed.arrays[i] = i < qn_packed_arrays(out) ? qn_cuda_scratch(cuda, bytes_of(out, i), 1) : NULL;
    QN_LAUNCH_JOB(cuda, store_codes, bytes_of(out, QN_CODES), job);
    QN_LAUNCH_JOB(cuda, store_grids, bytes_of(out, QN_SCALES), job);
    for (qn_array i = 0; i < qn_packed_arrays(out); i++)
        qn_cuda_fetch(cuda, out->arrays[i], job.packed.arrays[i], bytes_of(out, i));
}

static qn_status quantize(qn_device *device, const qn_packed *out, const float *w, const qn_scale_source *source,
                          qn_error *err) {
    qn_cuda *cuda = qn_cuda_begin(device);
    const qn_feedback *feedback = source->feedback;
    qn_gridded m = {w, {0}, out->coding, out->rows, out->cols};
    if (!feedback || !feedback->stretches) {
        if (source->search)
            search_scales(cuda, &m, *source->search);
        else
            qn_cuda_fit(cuda, &m, source->ranges);
    }
    const float *row_costs = feedback ? qn_cuda_feed_back(cuda, &m, feedback) : NULL;
    /* Only llm-compressor's bytes need a quotient in the model's dtype, which sometimes misses the nearest code. */
    if (feedback || source->search) m.coding.dtype = QN_F32;
    store(cuda, out, &m);
    if (!feedback) return qn_cuda_finish(cuda, err);
    float *costs = qn_cuda_fetched(cuda, row_costs, m.rows, sizeof *costs, err);
    for (size_t r = 0; costs && r < m.rows; r++) *feedback->cost += costs[r];
    free(costs);
    return cuda->failure.status;
}

static void dequantize(qn_device *device, float *w, const qn_packed *packed) {
    qn_cuda *cuda = qn_cuda_begin(device);
    qn_unpack_job job = {w, *packed, qn_packed_extent(packed, QN_CODES, 1).bytes};
    for (qn_array i = 0; i < QN_ARRAYS; i++)
        job.packed.arrays[i] =
            i < qn_packed_arrays(packed) ? qn_cuda_sent(cuda, packed->arrays[i], bytes_of(packed, i), 1) : NULL;
    QN_LAUNCH_JOB(cuda, unpack, packed->rows * packed->cols, job);
}

void qn_cuda_fill_packing(qn_device *device) {
    device->quantize = quantize;
    device->dequantize = dequantize;
}
