/* The numbers in a tensor, judged by their bits. */
#include <string.h>

#include "job/inspect/inspect.h"

enum { CHUNK = 1 << 16 };

static const char SPREADS[] = "that spreads to the model's whole output";
static const char ERASES[] = "such a scale erases its values, or makes them infinite";

/* Without its sign bit, a number from `not_finite` up is infinite or NaN. U8 stands for E8M0. */
typedef struct {
    uint32_t sign, not_finite;
} float_format;

static const float_format FORMATS[QN_BOOL + 1] = {[QN_F32] = {0x80000000, 0x7f800000},
                                                  [QN_BF16] = {0x8000, 0x7f80},
                                                  [QN_F16] = {0x8000, 0x7c00},
                                                  [QN_F8_E4M3] = {0x80, 0x7f},
                                                  [QN_U8] = {0, 0xff}};

typedef struct {
    size_t not_finite, zero, negative;
} tally;

static inline void count_numbers(tally *sum, const char *bytes, size_t length, size_t size, float_format format) {
    uint32_t not_finite = 0, zero = 0, negative = 0;
    for (size_t at = 0; at < length; at += size) {
        uint32_t bits = 0;
        memcpy(&bits, bytes + at, size);
        uint32_t magnitude = bits & ~format.sign;
        not_finite += magnitude >= format.not_finite;
        zero += !magnitude;
        negative += bits != magnitude && magnitude && magnitude < format.not_finite;
    }
    *sum = (tally){sum->not_finite + not_finite, sum->zero + zero, sum->negative + negative};
}

static qn_status count_tensor(tally *sum, const qn_tensor *tensor, qn_monitor *monitor, qn_error *err) {
    float_format format = FORMATS[tensor->dtype];
    size_t size = qn_dtype_size(tensor->dtype);
    for (size_t at = 0; at < tensor->bytes; at += CHUNK) {
        char bytes[CHUNK];
        size_t length = qn_min(CHUNK, tensor->bytes - at);
        qn_status rc = qn_progress(monitor, "inspecting", QUERN_UNIT_BYTES, 0, 0, err);
        if (rc || (rc = qn_tensor_read(tensor, at, bytes, length, err))) return rc;
        /* A constant size lets the compiler use vectors. */
        if (size == 1) count_numbers(sum, bytes, length, 1, format);
        if (size == 2) count_numbers(sum, bytes, length, 2, format);
        if (size == 4) count_numbers(sum, bytes, length, 4, format);
    }
    return QUERN_OK;
}

static void report(qn_inspection *in, qn_severity severity, const qn_tensor *tensor, size_t count, const char *what,
                   const char *consequence) {
    if (count)
        qn_inspect_report(in, severity, "%s: tensor %s is %s in %zu of %zu places; %s", tensor->file->path,
                          tensor->name, what, count, tensor->bytes / qn_dtype_size(tensor->dtype), consequence);
}

void qn_inspect_values(qn_inspection *in, const qn_tensor *tensor, qn_value_rule rule) {
    if (in->status || !FORMATS[tensor->dtype].not_finite || tensor->dtype == QN_U8) return;
    tally sum = {0};
    in->status = count_tensor(&sum, tensor, &in->job.monitor, in->err);
    report(in, QN_FAULT, tensor, sum.not_finite, "NaN or infinite", SPREADS);
    if (rule >= QN_NONZERO) report(in, QN_FAULT, tensor, sum.zero, "zero", ERASES);
    if (rule >= QN_POSITIVE_IN_VLLM)
        report(in, rule == QN_POSITIVE ? QN_FAULT : QN_FAULT_IN_VLLM, tensor, sum.negative, "negative",
               "this scheme's kernels assume positive scales, and give wrong results");
}

void qn_inspect_bundled_codes(qn_inspection *in, const qn_tensor *codes) {
    size_t count = 0;
    for (size_t at = 0; !in->status && at < codes->bytes; at += CHUNK) {
        int8_t chunk[CHUNK];
        size_t length = qn_min(CHUNK, codes->bytes - at);
        if ((in->status = qn_tensor_read(codes, at, chunk, length, in->err))) return;
        for (size_t i = 0; i < length; i++) count += chunk[i] == INT8_MIN;
    }
    report(in, QN_FAULT, codes, count, "-128", "a bundle's codes end at -127, so these were changed");
}

/* The lowest exponent is right for a group of zeros or nearly so. It is wrong if every group of a weight has it. */
void qn_inspect_mx_scales(qn_inspection *in, const qn_tensor *scales, const qn_tensor *codes) {
    tally sum = {0}, of_codes = {0};
    if (!in->status) in->status = count_tensor(&sum, scales, &in->job.monitor, in->err);
    report(in, QN_FAULT, scales, sum.not_finite, "NaN", SPREADS);
    if (in->status || !codes || sum.zero < scales->bytes) return;
    in->status = count_tensor(&of_codes, codes, &in->job.monitor, in->err);
    if (of_codes.zero < codes->bytes) report(in, QN_FAULT, scales, sum.zero, "zero", ERASES);
}
