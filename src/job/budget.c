#include "job/budget.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/machine.h"
#include "job/scoring.h"

enum { MIB = 1 << 20, SMALLEST_BATCH = 128 };

/* Measured with GNU time. */
enum {
    PROGRAM_BYTES = 15 * MIB, /* with its libraries */
    LAYER_CODE_BYTES = MIB,   /* that only a forward pass touches, with small blocks in the heap */
    HUB_BYTES = 5 * MIB,      /* of libcurl and its TLS, once they have run, and of streaming */
    JITTER_BYTES = 2 * MIB    /* between two runs of one command, while they read their data */
};

/* Other programs, and the system's cache of the files, need some of what is free. */
static size_t default_memory(size_t host_bytes) {
    size_t available = qn_machine_free_memory();
    available -= qn_min(available, host_bytes);
    return available - available / 10;
}

void qn_budget_begin(qn_job *job) {
    size_t resident = qn_machine_resident();
    const char *temporary = getenv("TMPDIR"); /* /tmp is often in memory */
    job->host_bytes = resident - qn_min(resident, PROGRAM_BYTES);
    job->earlier_peak = qn_machine_peak_resident();
    job->memory = job->options.memory ? job->options.memory : default_memory(job->host_bytes);
    job->room = (qn_room){.batch_tokens = QN_BATCH_TOKENS, .folder = temporary && *temporary ? temporary : "/var/tmp"};
}

static bool fits(const qn_job *job, qn_needs needs) {
    return job->gpu.memory ? needs.memory - needs.held <= job->gpu.memory : needs.memory <= job->memory;
}

/* A hundredth more stands for the vectors that no estimate lists. */
static qn_needs with_margin(qn_needs needs) {
    return qn_needs_sum(needs, (qn_needs){.memory = needs.memory / 100, .held = needs.held / 100});
}

qn_needs qn_budget_fit(qn_room *room, qn_job *job, qn_needs_fn *needs, const void *context) {
    room->spills = false;
    qn_room trial = *room;
    qn_needs least = with_margin(needs(context, room));
    for (trial.spills = true; !fits(job, least) && trial.batch_tokens >= SMALLEST_BATCH; trial.batch_tokens /= 2) {
        qn_needs own = with_margin(needs(context, &trial));
        if (own.memory >= least.memory) continue;
        least = own;
        *room = trial;
    }
    if (!job->gpu.memory) return least;
    job->gpu.needed = qn_max(job->gpu.needed, least.memory - least.held);
    least.memory = least.held;
    return least;
}

size_t qn_budget_measured_peak(const qn_job *job) {
    size_t peak = qn_machine_peak_resident();
    return peak > job->earlier_peak && !QN_SANITIZED ? peak - job->host_bytes : 0;
}

qn_status qn_budget_check_memory(const qn_job *job, size_t needed, size_t reading, qn_error *err) {
    if (job->gpu.needed > job->gpu.memory)
        return qn_fail(err, QUERN_ENOMEM,
                       "one layer in float32, its statistics and one sample need %s of GPU memory, and %s can be had; "
                       "free some, or use --device cpu",
                       qn_size_print(job->gpu.needed).text, qn_size_print(job->gpu.memory).text);
    if (qn_max(needed, job->options.memory ? reading : 0) <= job->memory) return QUERN_OK;
    size_t least = qn_ceil_div(qn_max(needed, reading + reading / 50 + JITTER_BYTES), MIB);
    const char *lessen =
        reading > needed  ? "which reading the tokenizer and the data takes (rows take less than plain text)"
        : job->gpu.memory ? "for the GPU's libraries and the samples (--device cpu needs less)"
                          : "for what must be held at once (fewer --threads or a lower --seq-len need less)";
    if (job->options.memory)
        return qn_fail(err, QUERN_ENOMEM, "--memory: %s is too little; the least that works is --memory %zuM, %s",
                       qn_size_print(job->memory).text, least, lessen);
    return qn_fail(
        err, QUERN_ENOMEM,
        "this run needs %zu MiB of memory, %s, and %s is free; free some, or give --memory %zuM to run anyway", least,
        lessen, qn_size_print(job->memory).text, least);
}

qn_status qn_budget_check_address_space(const qn_device *device, size_t needed, qn_error *err) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) || limit.rlim_cur == RLIM_INFINITY) return QUERN_OK;
    size_t bytes = qn_add(needed, device->reserves);
    void *trial = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (trial != MAP_FAILED && !munmap(trial, bytes)) return QUERN_OK;
    return qn_fail(err, QUERN_ENOMEM,
                   "the run needs %s more address space, which its limit of %s denies; raise `ulimit -v`, or lower "
                   "--threads or --memory",
                   qn_size_print(bytes).text, qn_size_print(limit.rlim_cur).text);
}

qn_status qn_budget_check_disk(const char *folder, size_t needed, size_t held, const char *remedy, qn_error *err) {
    size_t available = qn_add(qn_machine_free_disk(folder), held);
    if (needed <= available) return QUERN_OK;
    return qn_fail(err, QUERN_EIO, "%s: the run needs %s on this disk, and %s is free; %s", folder,
                   qn_size_print(needed).text, qn_size_print(available).text, remedy);
}

void qn_budget_announce(qn_job *job, const qn_room *room, qn_needs needs) {
    size_t memory = job->gpu.memory ? job->gpu.memory : job->memory;
    const char *kind = job->gpu.memory ? "GPU " : "";
    if (needs.spilled)
        qn_notify(&job->monitor, "to stay within %s of %smemory, %s of hidden states go to disk%s",
                  qn_size_print(memory).text, kind, qn_size_print(needs.spilled).text,
                  qn_machine_is_in_memory(room->folder)
                      ? ", but the folder for them is itself in memory (tmpfs), so choose another if memory runs out"
                      : "");
    if (room->batch_tokens < QN_BATCH_TOKENS)
        qn_notify(&job->monitor, "to stay within %s of %smemory, batches have %zu tokens or one sample, in place of %d",
                  qn_size_print(memory).text, kind, room->batch_tokens, QN_BATCH_TOKENS);
}

size_t qn_budget_base(qn_device *device, const qn_model *model, qn_duties duties) {
    duties.widest_input = qn_model_widest_input(model);
    duties.widest_output = duties.finest == QN_EXACT ? qn_min(QN_SCORED_IDS, model->dims.vocab) : 0;
    for (const qn_layer *layer = qn_model_first_layer(model, true); layer; layer = layer->next) {
        duties.widest_head = qn_max(duties.widest_head, layer->dims.head_dim);
        for (size_t slot = 0; slot < QN_SLOTS; slot++)
            if (layer->places[slot]) duties.widest_output = qn_max(duties.widest_output, layer->places[slot]->rows);
    }
    size_t own = device->own_bytes(device, duties);
    if (duties.batch) own = qn_add(own, LAYER_CODE_BYTES);
    if (qn_source_commit(model->source)) own = qn_add(own, HUB_BYTES);
    return qn_add(own, PROGRAM_BYTES + QN_READ_TENSOR_BYTES * model->store->tensors.count);
}

size_t qn_budget_band(const qn_model *model) {
    enum { MOST = 7 * MIB, EACH = 6 }; /* a weight in float32, and as it is stored */
    return qn_min(MOST, qn_mul(qn_model_most_weights(model, true), EACH));
}

void qn_budget_tidy(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
