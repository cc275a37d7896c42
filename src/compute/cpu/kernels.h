/* The CPU's inner loops, each for one thread. The plain table defines them; the others come from one vector source
 * that is compiled for each instruction set. They match the plain one bit for bit, except where marked "sums" or
 * "exp". Pointers need only their element's alignment, and any count will do. */
#ifndef QN_COMPUTE_CPU_KERNELS_H
#define QN_COMPUTE_CPU_KERNELS_H

#include "compute/formulas.h"

/* The searches need a scratch of QN_MAX_LANES floats for each column of a unit. */
enum { QN_MAX_LANES = 16 };

/* y[tokens, rows] = x[tokens, cols] w[rows, cols]', plus y itself if `accumulate`. No size is zero. */
typedef struct {
    float *y;
    const float *x, *w;
    size_t y_stride, tokens, rows, cols;
    bool accumulate;
} qn_product;

typedef void qn_product_fn(const qn_product *product, float *scratch);

/* The size of even parts of at most `most`, in whole steps. */
static inline size_t qn_even_part(size_t length, size_t most, size_t step) {
    return qn_ceil_div(qn_ceil_div(length, qn_ceil_div(length, most)), step) * step;
}

/* The part that has up to `rows` from `row`, and starts at `col`. Its `cols` is still the stride. */
static inline qn_product qn_product_block(const qn_product *whole, size_t row, size_t rows, size_t col) {
    qn_product block = *whole;
    block.y += row;
    block.x += col;
    block.w += row * whole->cols + col;
    block.rows = qn_min(rows, whole->rows - row);
    block.accumulate |= col > 0;
    return block;
}

/* Gives `multiply` the blocks of a product, of even sizes up to `most` in whole steps. */
typedef struct {
    size_t most, step;
} qn_cut;

static inline void qn_product_by_blocks(const qn_product *whole, qn_cut rows, qn_cut cols, float *scratch,
                                        void (*multiply)(const qn_product *block, size_t depth, float *scratch)) {
    size_t width = qn_even_part(whole->rows, rows.most, rows.step);
    size_t depth = qn_even_part(whole->cols, cols.most, cols.step);
    for (size_t row = 0; row < whole->rows; row += width) {
        for (size_t col = 0; col < whole->cols; col += depth) {
            qn_product block = qn_product_block(whole, row, width, col);
            multiply(&block, qn_min(depth, whole->cols - col), scratch);
        }
    }
}

/* A product's block of weights, the tokens that meet it at once, and how many columns ahead it is fetched. */
enum { QN_PRODUCT_ROWS = 384, QN_PRODUCT_DEPTH = 512, QN_PRODUCT_TOKENS = 6, QN_PRODUCT_LEAD = 8 };
enum { QN_PRODUCT_SCRATCH = (QN_MAX_LANES + QN_PRODUCT_ROWS) * (QN_PRODUCT_DEPTH + QN_PRODUCT_LEAD) };

/* Up to QN_ATTENDING_QUERIES of one sample and KV head, which are numbered token by token. The pointers are at that
 * head of the sample's first token. */
typedef struct {
    float *out;
    const float *q, *k, *v;
    const qn_attention *shape;
    const size_t *ends; /* the sample's, or NULL */
    size_t length;      /* of the sample */
    size_t first, end;
} qn_query_block;

enum { QN_ATTENDING_QUERIES = 192, QN_ATTENDED_KEYS = 96 };

static inline size_t qn_query_offset(const qn_attention *shape, size_t query) {
    size_t group = shape->heads / shape->kv_heads;
    return (query / group * shape->heads + query % group) * shape->head_dim;
}

static inline qn_key_span qn_query_sees(const qn_query_block *b, size_t query) {
    return qn_keys_seen(b->shape, b->ends, b->length, query / (b->shape->heads / b->shape->kv_heads));
}

/* Queries, results, keys and values. What is added to a head covers its padding and the scores. */
static inline size_t qn_attention_scratch(size_t head_dim) {
    return qn_mul((size_t)2 * (QN_ATTENDING_QUERIES + QN_ATTENDED_KEYS), qn_add(head_dim, (size_t)2 * QN_MAX_LANES));
}

/* Columns that are rounded from the last to the first, each making up for the errors of those before it. The arrays
 * are [length, rows], and the rows are a multiple of QN_MAX_LANES. */
typedef struct {
    size_t length, rows;
    const float *factor; /* the run's square of a qn_curvature's */
    size_t factor_stride;
    float *aims;   /* the weights plus what earlier runs pass on; afterwards the rounded values */
    float *errors; /* the weights; afterwards those less the rounded values */
    float *costs;  /* [rows], to which the run's are added */
} qn_run;

enum { QN_RUN_SCRATCH = 4 * QN_MAX_LANES }; /* floats for each column */

typedef struct {
    const char *name;
    bool outruns_blas; /* in `product`, which is otherwise left to BLAS */

    void (*widen)(float *to, const void *from, qn_dtype dtype, size_t n);
    void (*narrow)(void *to, qn_dtype dtype, const float *from, size_t n);
    bool (*all_finite)(const void *values, qn_dtype dtype, size_t n);

    void (*product)(const qn_product *p, float *scratch);    /* sums */
    void (*attend)(const qn_query_block *b, float *scratch); /* sums, exp */

    void (*add)(float *y, const float *x, size_t n);
    void (*subtract)(float *y, const float *x, size_t n);
    void (*multiply)(float *y, const float *x, size_t n);
    void (*scale)(float *y, const float *x, float factor, size_t n); /* y may be x */
    void (*blend)(float *y, float keep, const float *x, float gain, size_t n);
    void (*normalize)(float *y, const float *x, qn_norm norm, size_t n); /* sums; y may be x */
    void (*rotate)(float *x, const float *angles, size_t pairs);
    /* y = activation(x) * values, where NULL counts as ones. y may be either. */
    void (*gate)(float *y, qn_activation activation, const float *x, const float *values, size_t n); /* exp */
    void (*soft_cap)(float *x, float cap, size_t n);                                                 /* exp */
    void (*clamp)(float *y, const float *x, float low, float high, size_t n);                        /* y may be x */
    float (*largest)(const float *x, size_t n);
    /* Sets y to exp(x - peak), and returns the sum. y may be x. */
    float (*exp_sum)(float *y, const float *x, float peak, size_t n);                      /* sums, exp */
    float (*weighted_gap)(const float *weights, const float *a, const float *b, size_t n); /* sums: w . (a - b) */

    /* y = bias + the sum of the rows of taps[rows, n] * x[rows, n]. `bias` may be NULL. */
    void (*convolve)(float *y, const float *x, const float *taps, const float *bias, size_t rows, size_t n);
    void (*fade)(float *x, float factor, size_t n); /* x *= factor, or zero below QN_FADED */
    void (*add_rows)(float *y, qn_view x, const float *weights, size_t rows, size_t n); /* sums: y += weights' x */

    void (*add_moments)(float *sums, const float *x, size_t rows, size_t n); /* sums[QN_MOMENTS, n], x[rows, n] */
    void (*add_magnitudes)(float *sums, const float *row, size_t cols, size_t unit);

    /* sums */
    void (*add_rounding_errors)(double *errors, const float *w, size_t rows, size_t cols, const qn_coding *coding,
                                const qn_candidates *candidates, float *scratch);
    void (*fit_searched)(qn_grids out, const float *w, size_t rows, size_t cols, const qn_coding *coding,
                         const qn_scale_search *search, float *scratch);

    /* Of a run that is one unit, finds the grids[rows] on which it would cost least, and leaves it as it is. */
    void (*fit_run)(qn_grids out, const qn_run *run, const qn_coding *coding, const qn_stretches *stretches,
                    float *scratch);
    /* The grids are [units, rows], and `units` names that of each column. */
    void (*round_run)(const qn_run *run, qn_grids grids, const size_t *units, const qn_coding *coding);

    /* These take one row, whose last unit may be short. `sizes_only` gives each unit the range from 0 to its largest
     * size, which is quicker and fits the same symmetric grid. */
    void (*find_ranges)(qn_ranges out, const float *row, size_t cols, size_t unit, bool sizes_only);
    void (*fit)(qn_grids out, qn_ranges ranges, size_t units,
                const qn_coding *coding); /* they may be the same arrays */
    void (*encode)(uint8_t *codes, const float *row, qn_grids grids, size_t cols, const qn_coding *coding);
    void (*decode)(float *row, const uint8_t *codes, qn_grids grids, size_t cols, const qn_coding *coding);
    void (*pack)(uint32_t *words, const uint8_t *codes, size_t n, int bits);
    void (*unpack)(uint8_t *codes, const uint32_t *words, size_t n, int bits);
    void (*offset_codes)(uint8_t *codes, int offset, size_t n); /* modulo 256 */
} qn_kernels;

/* Fills a table from the static functions of the same names, so that no level can lack one. */
#define QN_KERNEL_TABLE(level, own_product)                                                                            \
    {                                                                                                                  \
        .name = (level), .outruns_blas = (own_product), .product = product, .widen = widen, .attend = attend,          \
        .narrow = narrow, .all_finite = all_finite, .add = add, .subtract = subtract, .multiply = multiply,            \
        .scale = scale, .normalize = normalize, .rotate = rotate, .blend = blend, .gate = gate, .soft_cap = soft_cap,  \
        .clamp = clamp, .convolve = convolve, .fade = fade, .add_rows = add_rows, .largest = largest,                  \
        .exp_sum = exp_sum, .weighted_gap = weighted_gap, .add_moments = add_moments,                                  \
        .add_magnitudes = add_magnitudes, .add_rounding_errors = add_rounding_errors, .fit_searched = fit_searched,    \
        .find_ranges = find_ranges, .fit_run = fit_run, .round_run = round_run, .fit = fit, .encode = encode,          \
        .decode = decode, .pack = pack, .unpack = unpack, .offset_codes = offset_codes                                 \
    }

extern const qn_kernels qn_kernels_plain;
extern const qn_kernels qn_kernels_baseline;                /* what every CPU of the architecture has: SSE2, or NEON */
extern const qn_kernels qn_kernels_avx2, qn_kernels_avx512; /* on x86-64 only */

/* The tables that this CPU can run, from the plain one to the best. Returns their number. */
enum { QN_MAX_LEVELS = 4 };
size_t qn_kernels_available(const qn_kernels *levels[QN_MAX_LEVELS]);

#endif
