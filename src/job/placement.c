#include "job/placement.h"

enum { UNCOUNTED_SHARE = 32, RETREAT_SHARE = 8 };

static qn_status move_to_gpu(qn_device **device, bool checks, qn_error *err) {
    qn_device *gpu = NULL;
    qn_status rc = qn_device_open_gpu(&gpu, *device, err);
    if (rc) return rc;
    if (checks && (rc = qn_device_check(gpu, err))) {
        gpu->host = NULL; /* which stays open */
        qn_device_close(gpu);
        return rc;
    }
    *device = gpu;
    return QUERN_OK;
}

qn_status qn_place_job(qn_device **device, qn_job *job, bool runs_model, qn_error *err) {
    bool is_asked = job->options.device == QUERN_DEVICE_CUDA;
    job->gpu.memory = job->gpu.needed = 0;
    if (!is_asked && (job->options.device == QUERN_DEVICE_CPU || !runs_model || job->gpu.given_up)) return QUERN_OK;
    qn_status rc = move_to_gpu(device, !is_asked, err);
    if (rc && is_asked)
        return qn_fail(err, rc == QUERN_ENOMEM ? rc : QUERN_EUNSUPPORTED,
                       "--device cuda: %s; see docs/gpu.md, or use --device cpu", err->message);
    if (rc == QUERN_EUNSUPPORTED) return QUERN_OK;
    if (rc) return qn_warn(&job->monitor, err, "the CPU runs this in place of the GPU: %s", err->message);
    /* The estimates leave out the bands in which matrices are written, and a pool has gaps. */
    size_t room = (*device)->room(*device);
    job->gpu.memory = qn_max(1, qn_min(room - room / UNCOUNTED_SHARE, job->gpu.limit ? job->gpu.limit : SIZE_MAX));
    qn_notify(&job->monitor, "running on %s", (*device)->description);
    return QUERN_OK;
}

bool qn_place_again(qn_job *job, const qn_device *device, qn_status rc, const qn_error *err) {
    qn_gpu_budget *gpu = &job->gpu;
    bool fitted = gpu->needed <= gpu->memory;
    if (rc != QUERN_ENOMEM || !gpu->memory || (fitted && !device->ran_out)) return false;
    if (fitted && gpu->needed >= RETREAT_SHARE) {
        gpu->limit = gpu->needed - gpu->needed / RETREAT_SHARE;
        qn_notify(&job->monitor, "the GPU ran out of memory, so the run goes on within %s",
                  qn_size_print(gpu->limit).text);
        return true;
    }
    qn_error lesser;
    gpu->given_up = job->options.device == QUERN_DEVICE_AUTO &&
                    !qn_warn(&job->monitor, &lesser, "the CPU runs this in place of the GPU: %s", err->message);
    return gpu->given_up;
}
