#include "job/placement.h"

#include <string.h>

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

static int length_of_cause(const qn_error *err) { return (int)strcspn(err->message, ";"); }

static qn_status warn_of_cpu(qn_job *job, const qn_error *cause, qn_error *err) {
    return qn_warn(&job->monitor, err, "the CPU runs this in place of the GPU: %.*s", length_of_cause(cause),
                   cause->message);
}

/* Merely loading the libraries could overrun a small budget. */
static bool suits_gpu(const qn_job *job, bool runs_model) {
    return job->options.device == QUERN_DEVICE_AUTO && runs_model && !job->gpu.given_up &&
           job->memory > QN_GPU_LIBRARY_BYTES;
}

qn_status qn_place_job(qn_device **device, qn_job *job, bool runs_model, qn_error *err) {
    bool is_asked = job->options.device == QUERN_DEVICE_CUDA;
    job->gpu.memory = job->gpu.needed = 0;
    if (!is_asked && !suits_gpu(job, runs_model)) return QUERN_OK;
    qn_status rc = move_to_gpu(device, !is_asked, err);
    if (rc && is_asked)
        return qn_fail(err, rc == QUERN_ENOMEM ? rc : QUERN_EUNSUPPORTED,
                       "--device cuda: %.*s; see docs/gpu.md, or use --device cpu", length_of_cause(err), err->message);
    if (rc == QUERN_EUNSUPPORTED) return QUERN_OK;
    if (rc) return warn_of_cpu(job, err, err);
    /* The estimates leave out the bands in which matrices are written, and a pool has gaps. */
    size_t room = (*device)->room(*device);
    job->gpu.memory = qn_max(1, qn_min(room - room / UNCOUNTED_SHARE, job->gpu.limit ? job->gpu.limit : SIZE_MAX));
    qn_notify(&job->monitor, "running on %s", (*device)->description);
    return QUERN_OK;
}

/* A card that has failed gives no more buffers, which looks like a lack of memory. */
static qn_status true_cause(qn_device *device, qn_status rc, qn_error *err) {
    qn_error own;
    if (rc != QUERN_ENOMEM || device->finish(device, &own) != QUERN_EIO) return rc;
    *err = own;
    return own.status;
}

bool qn_place_again(qn_job *job, qn_device *device, qn_status *rc, qn_error *err) {
    qn_gpu_budget *gpu = &job->gpu;
    if (!gpu->memory || (*rc = true_cause(device, *rc, err)) != QUERN_ENOMEM) return false;
    if (device->ran_out && gpu->needed <= gpu->memory && gpu->needed >= RETREAT_SHARE) {
        gpu->limit = gpu->needed - gpu->needed / RETREAT_SHARE;
        qn_notify(&job->monitor, "the GPU ran out of memory, so the run goes on within %s",
                  qn_size_print(gpu->limit).text);
        return true;
    }
    qn_error lesser;
    gpu->given_up = job->options.device == QUERN_DEVICE_AUTO && !warn_of_cpu(job, err, &lesser);
    return gpu->given_up;
}
