/* The table of operations. Models and methods touch bulk numbers only through it, so another back end need only
 * fill it. Matrices are float32, dense and row-major.
 *
 * A pointer marked QN_DEV comes from `alloc`. Its holder may add an offset to it but not read through it.
 * Operations may finish later than they return. One that fails is remembered, and the next operation that hands
 * results to the host reports it, so no wrong number leaves a device unnoticed. */
#ifndef QN_COMPUTE_DEVICE_H
#define QN_COMPUTE_DEVICE_H

#include "base/error.h"
#include "scheme/integer.h"

#define QN_DEV

enum { QN_MAX_THREADS = 256, QN_SEARCH_STEPS = 20 };

enum { QN_SUM, QN_SUM_OF_SIZES, QN_SUM_OF_SQUARES, QN_MOMENTS };

/* Whole samples, end to end. Sample i holds the rows from starts[i] - starts[0] to starts[i + 1] - starts[0]. */
typedef struct {
    const size_t *starts;
    size_t count;
} qn_batch;

static inline size_t qn_batch_tokens(qn_batch batch) { return batch.starts[batch.count] - batch.starts[0]; }

typedef struct {
    size_t heads, kv_heads, head_dim;
    size_t window; /* positions that a token sees, its own included; zero for all */
    float scale;   /* of the scores */
} qn_attention;

/* How the scale of each unit is chosen. With no `importance` it is llm-compressor's min-max, bit for bit. Otherwise
 * a row's units are taken in order, and each gets the min-max range times the first of `stretches` that minimizes
 *     (sum over the unit of importance * error^2) + shift_weight * (sum over the row so far of mean * error)^2. */
typedef struct {
    const float *importance, *mean; /* [cols] */
    float shift_weight;
    float stretches[QN_SEARCH_STEPS];
} qn_scale_search;

/* Ways to rescale a matrix's columns before it is rounded. */
typedef struct {
    size_t count;
    const float *factors;    /* [count, cols] */
    const float *importance; /* [count, cols]: the weight of each rescaled column's squared error */
} qn_candidates;

/* One position's softmax, gathered over slices of the vocabulary. Start from zeros. */
typedef struct {
    double sum;   /* of exp(logit - peak) */
    double gap;   /* the same, with each term times (logit - the other model's logit) */
    float peak;   /* the largest logit */
    float target; /* the logit of the token that follows */
    size_t best;  /* the first token that has the peak */
} qn_softmax_sums;

typedef struct {
    const QN_DEV float *logits; /* [tokens, width] */
    const QN_DEV float *other;  /* the same from another model, or NULL */
    const int32_t *targets;     /* [tokens] */
    size_t tokens, width, first_id;
} qn_logit_slice;

typedef struct qn_device qn_device;

struct qn_device {
    const char *description;
    void (*close)(qn_device *device);

    /* Memory */
    QN_DEV void *(*alloc)(qn_device *device, size_t count, size_t size); /* zeros; NULL if memory runs out */
    void (*release)(qn_device *device, QN_DEV void *buffer);             /* takes NULL */
    void (*upload)(qn_device *device, QN_DEV float *to, const void *from, qn_dtype dtype, size_t count);
    qn_status (*download)(qn_device *device, void *to, qn_dtype dtype, const QN_DEV float *from, size_t count,
                          qn_error *err);
    qn_status (*download_bytes)(qn_device *device, void *to, const QN_DEV void *from, size_t bytes, qn_error *err);
    bool (*all_finite)(qn_device *device, const void *values, qn_dtype dtype, size_t count);

    /* Forward passes */
    /* y[tokens, rows] = x[tokens, cols] w[rows, cols]' + bias, plus y itself if `accumulate`. `bias` may be NULL. */
    void (*linear)(qn_device *device, QN_DEV float *y, const QN_DEV float *x, const QN_DEV float *w,
                   const QN_DEV float *bias, size_t tokens, size_t rows, size_t cols, bool accumulate);
    /* `y` may be `x`. */
    void (*rms_norm)(qn_device *device, QN_DEV float *y, const QN_DEV float *x, const QN_DEV float *gain, size_t rows,
                     size_t width, float epsilon);
    /* Turns channel i of each head with channel i + head_dim / 2. A row of `angles` is a position's cosines, then
     * its sines. Positions start from zero in each sample. */
    void (*rope)(qn_device *device, QN_DEV float *x, const QN_DEV float *angles, qn_batch batch, size_t heads,
                 size_t head_dim);
    /* Causal, and within each sample. q and out are [tokens, heads, head_dim]; k and v have kv_heads. */
    void (*attention)(qn_device *device, QN_DEV float *out, const QN_DEV float *q, const QN_DEV float *k,
                      const QN_DEV float *v, qn_batch batch, const qn_attention *shape);
    void (*silu_gate)(qn_device *device, QN_DEV float *gate, const QN_DEV float *up, size_t count); /* in place */

    /* Statistics */
    /* Adds each column's sums to sums[QN_MOMENTS, width]. */
    void (*add_moments)(qn_device *device, QN_DEV double *sums, const QN_DEV float *x, size_t tokens, size_t width);
    /* Adds to each of sums[cols] the column's sum of |w| / (the largest |w| of its unit + 1e-6). */
    qn_status (*add_magnitudes)(qn_device *device, double *sums, const QN_DEV float *w, size_t rows, size_t cols,
                                size_t unit, qn_error *err);
    void (*add_logits)(qn_device *device, QN_DEV qn_softmax_sums *sums, const qn_logit_slice *slice);

    /* Weights */
    void (*scale_columns)(qn_device *device, QN_DEV float *w, const float *factors, size_t rows, size_t cols);
    void (*scale_rows)(qn_device *device, QN_DEV float *w, const float *factors, size_t rows, size_t cols);
    /* Adds to errors[candidates->count] the weighted squared error of min-max rounding after each rescaling. */
    qn_status (*add_rounding_errors)(qn_device *device, double *errors, const QN_DEV float *w, size_t rows, size_t cols,
                                     const qn_int_format *format, const qn_candidates *candidates, qn_error *err);
    qn_status (*quantize)(qn_device *device, const qn_packed *out, const QN_DEV float *w, const qn_scale_search *search,
                          qn_error *err);
    void (*dequantize)(qn_device *device, QN_DEV float *w, const qn_packed *packed);
};

/* The CPU, with the best kernels that it can run or those that QUERN_KERNELS names. Zero threads: all it may use. */
qn_status qn_device_open_cpu(qn_device **out, size_t threads, qn_error *err);

static inline void qn_device_close(qn_device *device) {
    if (device) device->close(device);
}

#endif
