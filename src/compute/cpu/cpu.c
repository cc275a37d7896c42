/* Opening the CPU, and moving numbers to and from its buffers. */
#include "compute/cpu/cpu.h"

#include <stdio.h>
#include <string.h>

#include "base/machine.h"
#include "base/text.h"
#include "compute/cpu/blas.h"

qn_status qn_cpu_status(const qn_cpu *cpu, qn_error *err) {
    return cpu->out_of_memory ? qn_fail_memory(err) : QUERN_OK;
}

static qn_status finish(qn_device *device, qn_error *err) { return qn_cpu_status(qn_cpu_of(device), err); }

static void upload(qn_device *device, float *to, const void *from, qn_dtype dtype, size_t count) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, count * (qn_dtype_size(dtype) + sizeof(float)));
    const qn_cpu *cpu = qn_cpu_of(device);
    size_t size = qn_dtype_size(dtype);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, count))
    for (size_t at = 0; at < count; at += QN_CPU_GRAIN)
        cpu->kernels->widen(to + at, (const char *)from + at * size, dtype, qn_min(QN_CPU_GRAIN, count - at));
}

/* Each thread reads pieces that fit its cache, and widens them while they are there. */
static qn_status upload_feed(qn_device *device, float *to, qn_feed from, size_t count, qn_error *err) {
    QN_TALLY(device->tallies, QN_TALLY_READING, count * (qn_dtype_size(from.dtype) + sizeof(float)));
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, QN_CPU_FEED_PIECE)) return qn_cpu_status(cpu, err);
    size_t failed_at = SIZE_MAX;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, 2 * count))
    for (size_t at = 0; at < count; at += QN_CPU_FEED_PIECE) {
        float *piece = qn_cpu_scratch(cpu, omp_get_thread_num());
        qn_error own;
        if (!from.read(from.context, piece, at, qn_min(QN_CPU_FEED_PIECE, count - at), &own)) {
            if (to) cpu->kernels->widen(to + at, piece, from.dtype, qn_min(QN_CPU_FEED_PIECE, count - at));
            continue;
        }
#pragma omp critical
        if (at < failed_at) {
            failed_at = at;
            *err = own;
        }
    }
    return failed_at == SIZE_MAX ? QUERN_OK : err->status;
}

/* Widening ahead would take the threads that work, and memory for a second layer. */
static void read_ahead(qn_device *device, qn_feed from, size_t count) { (void)device, (void)from, (void)count; }

static bool take_ahead(qn_device *device, float *to, const void *context) {
    (void)device, (void)to, (void)context;
    return false;
}

static qn_status download(qn_device *device, void *to, qn_dtype dtype, const float *from, size_t count, qn_error *err) {
    const qn_cpu *cpu = qn_cpu_of(device);
    size_t size = qn_dtype_size(dtype);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, count))
    for (size_t at = 0; at < count; at += QN_CPU_GRAIN)
        cpu->kernels->narrow((char *)to + at * size, dtype, from + at, qn_min(QN_CPU_GRAIN, count - at));
    return qn_cpu_status(cpu, err);
}

static qn_status download_bytes(qn_device *device, void *to, const void *from, size_t bytes, qn_error *err) {
    memcpy(to, from, bytes);
    return qn_cpu_status(qn_cpu_of(device), err);
}

static void copy(qn_device *device, float *to, const float *from, size_t count) {
    upload(device, to, from, QN_F32, count);
}

static bool all_finite(qn_device *device, const void *values, qn_dtype dtype, size_t count) {
    const qn_cpu *cpu = qn_cpu_of(device);
    size_t size = qn_dtype_size(dtype);
    if (omp_in_parallel()) return cpu->kernels->all_finite(values, dtype, count);
    bool finite = true;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, count)) reduction(&& : finite)
    for (size_t at = 0; at < count; at += QN_CPU_GRAIN)
        finite = finite &&
                 cpu->kernels->all_finite((const char *)values + at * size, dtype, qn_min(QN_CPU_GRAIN, count - at));
    return finite;
}

static void mention(qn_cpu *cpu, const char *words) {
    if (!strstr(cpu->description, words))
        strncat(cpu->description, words, sizeof cpu->description - strlen(cpu->description) - 1);
}

static void set_precision(qn_device *device, qn_precision precision) {
    qn_cpu *cpu = qn_cpu_of(device);
    cpu->precision = precision;
    cpu->amx = precision == QN_COARSE && !cpu->kernels_forced ? qn_amx_product() : NULL;
    if (cpu->amx)
        mention(cpu, ", AMX");
    else if (qn_cpu_fixed_point(cpu, precision))
        mention(cpu, ", 16-bit products");
}

static void close_cpu(qn_device *device) {
    qn_cpu *cpu = qn_cpu_of(device);
    qn_blas_set_threads(cpu->blas_threads);
    free(cpu->scratch);
    free(cpu->spare);
    free(cpu->powers.values);
    free(cpu);
}

static qn_status choose_kernels(const qn_kernels **out, const char *wanted, qn_error *err) {
    const qn_kernels *levels[QN_MAX_LEVELS];
    size_t count = qn_kernels_available(levels);
    *out = levels[count - 1];
    if (!wanted || !*wanted) return QUERN_OK;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(wanted, levels[i]->name) != 0) continue;
        *out = levels[i];
        return QUERN_OK;
    }
    return qn_fail(err, QUERN_EUSAGE,
                   "QUERN_KERNELS: '%s' is no level that this CPU has; unset it, or name one from 'plain' to '%s' (see "
                   "docs/performance.md)",
                   wanted, (*out)->name);
}

/* They can change the bytes, and a resumed run compares descriptions before any precision is set. */
static const char *extensions_of(const qn_cpu *cpu) {
    if (cpu->kernels_forced) return " (forced)";
    if (qn_amx_present()) return " with VNNI and AMX";
    return cpu->kernels->outruns_blas && qn_fixed_point_of(cpu->kernels) ? " with VNNI" : "";
}

qn_status qn_device_open_cpu(qn_device **out, size_t threads, qn_error *err) {
    const qn_kernels *kernels;
    const char *wanted = getenv("QUERN_KERNELS");
    qn_status rc = choose_kernels(&kernels, wanted, err);
    if (rc) return rc;
    const char *core = qn_blas_tune();
    qn_cpu *cpu = core ? qn_calloc(1, sizeof *cpu) : NULL;
    if (!cpu) return qn_fail_memory(err);
    cpu->kernels = kernels;
    cpu->kernels_forced = wanted && *wanted;
    cpu->least_shared = QN_CPU_LEAST_SHARED;
    int pool =
        (int)qn_min(threads ? threads : qn_machine_default_threads(), qn_min(QN_MAX_THREADS, qn_blas_most_callers()));
    cpu->blas_threads = qn_blas_set_threads(1);
    snprintf(cpu->description, sizeof cpu->description, "CPU, %d thread%s, %s kernels%s, BLAS for %s", pool,
             qn_plural((size_t)pool), kernels->name, extensions_of(cpu), core);
    cpu->device = (qn_device){.description = cpu->description,
                              .reserves = qn_blas_reserves((size_t)pool, (size_t)cpu->blas_threads),
                              .host = &cpu->device,
                              .threads = pool,
                              .tallies = &cpu->tallies,
                              .close = close_cpu,
                              .finish = finish,
                              .set_precision = set_precision,
                              .upload = upload,
                              .upload_feed = upload_feed,
                              .read_ahead = read_ahead,
                              .take_ahead = take_ahead,
                              .download = download,
                              .download_bytes = download_bytes,
                              .copy = copy,
                              .all_finite = all_finite};
    qn_cpu_fill_memory(&cpu->device);
    qn_cpu_fill_linear(&cpu->device);
    qn_cpu_fill_forward(&cpu->device);
    qn_cpu_fill_attention(&cpu->device);
    qn_cpu_fill_elementwise(&cpu->device);
    qn_cpu_fill_delta_rule(&cpu->device);
    qn_cpu_fill_experts(&cpu->device);
    qn_cpu_fill_statistics(&cpu->device);
    qn_cpu_fill_hessians(&cpu->device);
    qn_cpu_fill_weights(&cpu->device);
    qn_cpu_fill_packing(&cpu->device);
    qn_cpu_fill_ranges(&cpu->device);
    *out = &cpu->device;
    return QUERN_OK;
}
