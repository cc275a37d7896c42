/* The table of operations. Models and methods touch bulk numbers only through it, so another back end need only
 * fill it. Matrices are float32, dense and row-major.
 *
 * A pointer marked QN_DEV comes from `alloc`. Its holder may add an offset to it but not read through it.
 * Operations may finish later than they return, but by then they have done with their host arguments. One that fails
 * is remembered, and the next operation that hands results to the host reports it, so no wrong number leaves unnoticed.
 */
#ifndef QN_COMPUTE_DEVICE_H
#define QN_COMPUTE_DEVICE_H

#include "base/error.h"
#include "compute/tally.h"
#include "scheme/packed.h"

#define QN_DEV

enum { QN_MAX_THREADS = 256, QN_SEARCH_STEPS = 20 };

enum { QN_SUM, QN_SUM_OF_SIZES, QN_SUM_OF_SQUARES, QN_LOWEST, QN_HIGHEST, QN_MOMENTS };

/* Whole samples, end to end. Sample i holds the rows from starts[i] - starts[0] to starts[i + 1] - starts[0]. */
typedef struct {
    const size_t *starts;
    size_t count;
} qn_batch;

static inline size_t qn_batch_tokens(qn_batch batch) { return batch.starts[batch.count] - batch.starts[0]; }

/* A token sees the keys of its own sample, from the start of its window up to itself. `bidirectional` and `ends` move
 * only the end: the window still counts back from the token, as in Gemma 4. */
typedef struct {
    size_t heads, kv_heads, head_dim;
    size_t window;      /* positions that a token sees, its own included; zero for all */
    float scale;        /* of the scores */
    bool bidirectional; /* the keys end with the sample */
    const size_t *ends; /* [tokens of the batch], or NULL: the position in its sample after a token's last key. That
                           lies beyond the token's own, and is at most the sample's length. */
} qn_attention;

/* A head is cut in equal parts. In each, channel i turns with channel i + pairs, and those from 2 * pairs on stay. */
typedef struct {
    const QN_DEV float *angles; /* [rows, parts, 2 * pairs]: a part's cosines, then its sines */
    size_t pairs, parts;        /* zero parts count as one */
    bool per_token;             /* a row for each token of the batch; otherwise for each position within a sample */
} qn_rotation;

/* Rows that lie `stride` floats apart. With `per_row`, a row is one value that stands for all its columns. */
typedef struct {
    const QN_DEV float *data;
    size_t stride;
    bool per_row;
} qn_view;

static inline qn_view qn_rows_of(const QN_DEV float *data, size_t stride) { return (qn_view){data, stride, false}; }

/* A row is divided by its root mean square. Each channel is then multiplied by offset + gain, and gets its bias. */
typedef struct {
    const QN_DEV float *gain; /* [width], or NULL for a norm that multiplies by nothing */
    float offset, epsilon;
    const QN_DEV float *bias; /* [width], or NULL */
    bool centered;            /* the row's mean is subtracted first, as LayerNorm does */
} qn_norm;

/* QN_GELU is the exact one, by erf. QN_QUICK_GELU is x * sigmoid(1.702 x). */
typedef enum { QN_IDENTITY, QN_SIGMOID, QN_SILU, QN_GELU_TANH, QN_GELU, QN_QUICK_GELU } qn_activation;

/* Causal and depthwise: the last tap meets the token itself. */
typedef struct {
    const QN_DEV float *taps; /* [channels, width] */
    const QN_DEV float *bias; /* [channels], or NULL */
    size_t channels, width;
    qn_activation activation; /* of the result */
} qn_convolution;

/* The gated delta rule. q and k are scaled to length 1 (with 1e-6 under the root), and q is divided by sqrt(key_dim).
 * Each value head has a state S[key_dim, value_dim], and neighbouring value heads share a key head. For each token:
 *     S *= exp(-exp(log_rate) * softplus(a + bias));  S += k (v - k' S) sigmoid(b);  out = q' S. */
typedef struct {
    size_t key_heads, key_dim, value_heads, value_dim;
    const QN_DEV float *qkv;             /* [tokens, all q, all k, all v] */
    const QN_DEV float *a, *b;           /* [tokens, value_heads] */
    const QN_DEV float *log_rate, *bias; /* [value_heads] */
} qn_delta_rule;

/* A token takes the `chosen` experts with the highest score + bias, the lowest-numbered of equals. Their weights are
 * the scores, divided by (their sum + epsilon) if `normalized`, and then times `scale` and the expert's gain. */
typedef struct {
    size_t experts, chosen;
    bool sigmoid; /* makes the scores from the logits; otherwise a softmax does */
    bool normalized;
    float epsilon, scale;
    const QN_DEV float *bias, *gains; /* [experts], or NULL */
} qn_routing;

typedef struct {
    uint32_t expert; /* always a valid one, even where the logits are not finite */
    float weight;
} qn_route;

/* A search for the scales of units one row tall. A row's units are taken in order, and each gets the min-max range
 * times the first of `stretches` that minimizes
 *     (sum over the unit of importance * error^2) + shift_weight * (sum over the row so far of mean * error)^2. */
typedef struct {
    const float *importance, *mean; /* [cols] */
    float shift_weight;
    size_t steps;
    float stretches[QN_SEARCH_STEPS];
} qn_scale_search;

/* A damped Hessian A, factored. A row's errors e cost e A e'. */
typedef struct {
    size_t width;
    size_t *order; /* the column at each position; the last is rounded first */
    /* [width, width]. In that order A is U' D U, where U has ones on its diagonal. This holds D, with U above
     * it and A below. */
    QN_DEV float *factor;
    float *diagonal; /* of A, by column */
} qn_curvature;

/* Off its diagonal, A[i, j] is scales[i] * scales[j] times the sum of products, plus common[i] * common[j] and
 * sink[i] * sink[j]. */
typedef struct {
    const float *scales, *common, *sink;
} qn_damping;

#define QN_LEAST_PIVOT 1e-5f /* as a share of its diagonal, in a factorization that counts as a success */

enum { QN_MAX_STRETCHES = 64, QN_LONGEST_RUN = 128 };

/* Ranges to try, by the factors of their two ends. */
typedef struct {
    size_t count;
    float low[QN_MAX_STRETCHES], high[QN_MAX_STRETCHES];
} qn_stretches;

/* GPTQ: each weight makes up for the errors of those that were rounded before it. */
typedef struct {
    const qn_curvature *curvature;
    /* If not NULL, each unit gets the range that costs least when its turn comes. Units are then one row tall, whole,
     * at most QN_LONGEST_RUN wide, and kept together by the order. */
    const qn_stretches *stretches;
    double *cost;  /* to which that of all rows is added */
    size_t sweeps; /* with stretches: how often each unit is then rounded again, and changed if that costs less */
} qn_feedback;

/* Where a matrix's scales come from. With none of these, each unit takes its own range and must be one row tall.
 * Unless there is a search or feedback, the result is llm-compressor's, bit for bit. */
typedef struct {
    const qn_scale_search *search;
    qn_ranges ranges; /* [unit rows, units] */
    const qn_feedback *feedback;
} qn_scale_source;

/* An observer's error: the sum over a unit of importance * |error| ^ norm. */
typedef struct {
    float norm;
    qn_dtype dtype;          /* to which each power is rounded */
    const float *importance; /* [cols], or NULL */
    const float *largest;    /* [unit rows, units], or NULL; each term is then times the hypotenuse of w and this */
} qn_error_measure;

/* Ways to rescale a matrix's columns before it is rounded. */
typedef struct {
    size_t count;
    const float *factors;    /* [count, cols], positive */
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

/* Elements that are read on demand. `read` may be called from several threads at once, and always starts at a multiple
 * of QN_FEED_STEP. */
enum { QN_FEED_STEP = 4096 };
typedef struct {
    qn_status (*read)(const void *context, void *to, size_t first, size_t count, qn_error *err);
    const void *context;
    qn_dtype dtype;
} qn_feed;

/* What a device may do to the operands of products, if that is faster. Sums stay in float32. */
typedef enum {
    QN_EXACT,   /* nothing; a device starts so */
    QN_FINE,    /* round them to TF32, except in factoring, solving and feedback */
    QN_FITTING, /* that, or round those of `linear` and `add_products` to 16-bit fixed point */
    QN_COARSE,  /* that, or round those of `linear` to bf16 */
} qn_precision;

/* What a run will ask of a device. */
typedef struct {
    size_t widest_input, widest_output, widest_head;
    size_t batch;                  /* the most tokens in one; zero if no layer runs */
    size_t fed_weights;            /* of the largest matrix that is rounded with feedback */
    qn_precision finest, coarsest; /* at which layers run */
} qn_duties;

typedef struct qn_device qn_device;

struct qn_device {
    const char *description;
    size_t reserves;     /* bytes of address space that running layers will take on top, and mostly not touch */
    qn_device *host;     /* the CPU, whose buffers are host memory; it may be this device */
    int threads;         /* of the CPU's pool, which a team of any other size but one would make anew */
    qn_tallies *tallies; /* NULL if its operations finish later than they return */
    bool ran_out;        /* of memory that is its own, at some time */
    void (*close)(qn_device *device);
    qn_status (*finish)(qn_device *device, qn_error *err); /* waits for all operations, and reports a failure */

    /* Memory */
    size_t (*own_bytes)(qn_device *device, qn_duties duties);            /* of the host's, beside those from `alloc` */
    QN_DEV void *(*alloc)(qn_device *device, size_t count, size_t size); /* zeros; NULL if memory runs out */
    void (*release)(qn_device *device, QN_DEV void *buffer);             /* takes NULL */
    size_t (*room)(qn_device *device); /* bytes that `alloc` can still give; SIZE_MAX if they are the host's */
    void (*upload)(qn_device *device, QN_DEV float *to, const void *from, qn_dtype dtype, size_t count);
    /* With no `to`, the elements are only read. */
    qn_status (*upload_feed)(qn_device *device, QN_DEV float *to, qn_feed from, size_t count, qn_error *err);
    /* A hint: the device may read and upload these elements while it works on other things. The feed's context names
     * them, and must stay valid until `take_ahead` is called with it. */
    void (*read_ahead)(qn_device *device, qn_feed from, size_t count);
    /* Does the work of `upload_feed` with them, unless that has still to be called: false. With no `to`, drops them. */
    bool (*take_ahead)(qn_device *device, QN_DEV float *to, const void *context);
    qn_status (*download)(qn_device *device, void *to, qn_dtype dtype, const QN_DEV float *from, size_t count,
                          qn_error *err);
    qn_status (*download_bytes)(qn_device *device, void *to, const QN_DEV void *from, size_t bytes, qn_error *err);
    void (*copy)(qn_device *device, QN_DEV float *to, const QN_DEV float *from, size_t count);
    bool (*all_finite)(qn_device *device, const void *values, qn_dtype dtype, size_t count);

    /* Forward passes */
    void (*set_precision)(qn_device *device, qn_precision precision);
    /* y[tokens, rows] = x[tokens, cols] w[rows, cols]' + bias, plus y itself if `accumulate`. `bias` may be NULL. */
    void (*linear)(qn_device *device, QN_DEV float *y, const QN_DEV float *x, const QN_DEV float *w,
                   const QN_DEV float *bias, size_t tokens, size_t rows, size_t cols, bool accumulate);
    /* `y` may be `x`, if that is dense. */
    void (*normalize)(qn_device *device, QN_DEV float *y, qn_view x, size_t rows, size_t width, qn_norm norm);
    /* x is [tokens, heads, head_dim]. */
    void (*rope)(qn_device *device, QN_DEV float *x, qn_batch batch, size_t heads, size_t head_dim,
                 qn_rotation rotation);
    /* q and out are [tokens, heads, head_dim]; k and v have kv_heads. */
    void (*attention)(qn_device *device, QN_DEV float *out, const QN_DEV float *q, const QN_DEV float *k,
                      const QN_DEV float *v, qn_batch batch, const qn_attention *shape);
    /* y[rows, cols] = activation(gate) * values. Only the gate may be `per_row`. `y` may be either, if that is dense.
     * Values without data count as ones. */
    void (*gate)(qn_device *device, QN_DEV float *y, qn_activation activation, qn_view gate, qn_view values,
                 size_t rows, size_t cols);
    /* y = keep * y + gain * x, where a NULL `x` counts as zeros. With that and `keep` zero, y may hold anything. */
    void (*blend)(qn_device *device, QN_DEV float *y, float keep, const QN_DEV float *x, float gain, size_t count);
    void (*soft_cap)(qn_device *device, QN_DEV float *x, float cap, size_t count); /* x = cap * tanh(x / cap) */
    /* y = x, held between low and high. A NaN stays one. `y` may be `x`. */
    void (*clamp)(qn_device *device, QN_DEV float *y, const QN_DEV float *x, float low, float high, size_t count);
    /* These two start afresh in each sample. `y` is no input. That of the delta rule is [tokens, heads, value_dim]. */
    void (*convolve)(qn_device *device, QN_DEV float *y, const QN_DEV float *x, qn_batch batch,
                     const qn_convolution *convolution);
    void (*delta_rule)(qn_device *device, QN_DEV float *y, qn_batch batch, const qn_delta_rule *rule);

    /* Experts */
    /* Fills routes[tokens, chosen] from logits[tokens, experts]. */
    void (*route)(qn_device *device, QN_DEV qn_route *routes, const QN_DEV float *logits, size_t tokens,
                  const qn_routing *routing);
    /* Row i of y becomes row rows[i] of x. */
    void (*gather)(qn_device *device, QN_DEV float *y, const QN_DEV float *x, const size_t *rows, size_t count,
                   size_t width);
    /* Row rows[i] of y gains weights[i] times row i of x. The rows are distinct. */
    void (*scatter)(qn_device *device, QN_DEV float *y, const QN_DEV float *x, const size_t *rows, const float *weights,
                    size_t count, size_t width);

    /* y = x as it would be after quantizing. `fixed` holds one row of grids; without it each sample finds its own. */
    void (*simulate)(qn_device *device, QN_DEV float *y, const QN_DEV float *x, qn_batch batch, size_t cols,
                     const qn_coding *coding, const qn_grids *fixed);

    /* Statistics */
    /* Adds each column's sums to sums[QN_MOMENTS, width], and widens its extremes there. */
    void (*add_moments)(qn_device *device, QN_DEV double *sums, const QN_DEV float *x, size_t tokens, size_t width);
    /* Adds to each of sums[cols] the column's sum of |w| / (the largest |w| of its unit + 1e-6). */
    qn_status (*add_magnitudes)(qn_device *device, double *sums, const QN_DEV float *w, size_t rows, size_t cols,
                                size_t unit, qn_error *err);
    /* Widens ranges[unit rows, units] to hold the matrix, or with `sizes_only` the sizes of its values. */
    qn_status (*widen_ranges)(qn_device *device, qn_ranges ranges, const QN_DEV float *x, size_t rows, size_t cols,
                              const qn_coding *coding, bool sizes_only, qn_error *err);
    /* Adds to errors[unit rows, units] the error of rounding the matrix within these ranges. */
    qn_status (*add_range_errors)(qn_device *device, double *errors, const QN_DEV float *x, size_t rows, size_t cols,
                                  const qn_coding *coding, qn_ranges ranges, const qn_error_measure *measure,
                                  qn_error *err);
    void (*add_logits)(qn_device *device, QN_DEV qn_softmax_sums *sums, const qn_logit_slice *slice);

    /* Hessians */
    /* sums[rows, cols] += a[tokens, rows]' b[tokens, cols]. If `a` is `b`, the part below the diagonal means nothing.
     */
    void (*add_products)(qn_device *device, QN_DEV float *sums, const QN_DEV float *a, const QN_DEV float *b,
                         size_t tokens, size_t rows, size_t cols);
    qn_status (*download_diagonal)(qn_device *device, float *to, const QN_DEV float *square, size_t width,
                                   qn_error *err);
    /* Fills the curvature's factor from such sums and its diagonal, or finds that A is not positive definite. */
    qn_status (*factor)(qn_device *device, bool *factored, const qn_curvature *curvature, const QN_DEV float *products,
                        const qn_damping *damping, qn_error *err);
    /* y[rows, width] += gain * b / A */
    void (*add_solution)(qn_device *device, QN_DEV float *y, const QN_DEV float *b, float gain, size_t rows,
                         const qn_curvature *curvature);

    /* Weights */
    void (*scale_columns)(qn_device *device, QN_DEV float *w, const float *factors, size_t rows, size_t cols);
    void (*scale_rows)(qn_device *device, QN_DEV float *w, const float *factors, size_t rows, size_t cols);
    /* Adds to errors[candidates->count] the weighted squared error of min-max rounding after each rescaling.
     * Units are one row tall and divide it. */
    qn_status (*add_rounding_errors)(qn_device *device, double *errors, const QN_DEV float *w, size_t rows, size_t cols,
                                     const qn_coding *coding, const qn_candidates *candidates, qn_error *err);
    qn_status (*quantize)(qn_device *device, const qn_packed *out, const QN_DEV float *w, const qn_scale_source *source,
                          qn_error *err);
    void (*dequantize)(qn_device *device, QN_DEV float *w, const qn_packed *packed);
};

/* The CPU, with the best kernels that it can run or those that QUERN_KERNELS names. Zero threads: all it may use. */
qn_status qn_device_open_cpu(qn_device **out, size_t threads, qn_error *err);

/* Of the host's memory, what a GPU's driver and libraries hold. It is an allowance, not a measurement. */
enum { QN_GPU_LIBRARY_BYTES = 1 << 30 };

/* The first GPU, through the CUDA module. It closes `cpu`, its host, along with itself. QUERN_EUNSUPPORTED says that
 * there is no driver or no card, and any other failure that there is a card which cannot be used. */
qn_status qn_device_open_gpu(qn_device **out, qn_device *cpu, qn_error *err);
/* Fails unless a small problem comes out on the device as on its host. */
qn_status qn_device_check(qn_device *device, qn_error *err);

static inline bool qn_device_is_host(const qn_device *device) { return device->host == device; }

static inline void qn_device_close(qn_device *device) {
    if (device) device->close(device);
}

#endif
