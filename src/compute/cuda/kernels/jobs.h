/* What the host tells each kernel. The kernel qn_NAME takes one qn_NAME_job, in which all pointers are the device's.
 *
 * Any number of threads can do any job, with the same result. A team is a power of two of neighbouring threads, at most
 * a warp, that work on one item and combine their results in a fixed order. No kernel uses atomics or shared memory. */
#ifndef QN_COMPUTE_CUDA_KERNELS_JOBS_H
#define QN_COMPUTE_CUDA_KERNELS_JOBS_H

#include "compute/formulas.h"
#include "compute/powers.h"

enum { QN_WARP = 32, QN_CUDA_BLOCK = 128 };

/* Elements */

typedef struct {
    void *to;
    const void *from;
    qn_dtype to_dtype, from_dtype;
    size_t count, from_stride;
} qn_convert_job;

/* x = x * by_row * by_col + bias, where each may be NULL. */
typedef struct {
    float *x;
    const float *by_row, *by_col, *bias;
    size_t rows, cols;
} qn_rescale_job;

typedef struct {
    float *y;
    qn_activation activation;
    qn_view gate, values;
    size_t rows, cols;
} qn_gate_job;

typedef struct {
    float *y;
    const float *x;
    float keep, gain;
    size_t count;
} qn_blend_job;

typedef struct {
    float *x;
    float cap;
    size_t count;
} qn_soft_cap_job;

typedef struct {
    float *y;
    const float *x;
    float low, high;
    size_t count;
} qn_clamp_job;

/* Scatters if there are weights, and otherwise gathers. */
typedef struct {
    float *y;
    const float *x, *weights;
    const size_t *rows;
    size_t count, width;
} qn_move_rows_job;

/* Forward passes */

typedef struct {
    float *y;
    qn_view x;
    qn_norm norm;
    size_t rows, width, team;
} qn_normalize_job;

typedef struct {
    float *x;
    qn_rotation rotation;
    const size_t *positions; /* NULL if the angles are by token */
    size_t tokens, heads, head_dim;
} qn_rope_job;

typedef struct {
    float *y;
    const float *x;
    const size_t *positions;
    qn_convolution convolution;
    size_t tokens;
} qn_convolve_job;

/* Turns scores[heads, queries, stride] into weights. Each query has the keys that it sees among its row's `keys`. */
typedef struct {
    float *scores;
    const qn_key_span *seen;
    qn_key_span keys;
    size_t heads, queries, stride, team;
} qn_softmax_job;

enum { QN_STATE_PER_THREAD = 16 }; /* the floats of a delta rule's state that a thread keeps in registers */

typedef struct {
    float *y;
    qn_delta_rule rule;
    const size_t *starts;
    float *inverse_lengths; /* [tokens, 2 key_heads]: of q, then of k */
    float *decays, *rates;  /* [tokens, value_heads] */
    size_t samples, tokens, team;
} qn_delta_job;
typedef qn_delta_job qn_delta_prepare_job, qn_delta_scan_job;

typedef struct {
    qn_route *routes;
    const float *logits;
    qn_routing routing;
    size_t tokens, team;
} qn_choose_experts_job;

/* Sums. A part is so many rows, which one thread sums as floats before doubles take over. */

enum { QN_PART_ROWS = 32 };

typedef struct {
    double *sums;
    float *by_part; /* [parts, QN_MOMENTS, width] */
    const float *x;
    size_t tokens, width;
} qn_moments_job;
typedef qn_moments_job qn_part_moments_job, qn_merge_moments_job;

typedef struct {
    double *by_part; /* [parts, cols] */
    const float *w, *largest;
    size_t rows, cols, unit;
} qn_magnitudes_job;

/* Row i of `to` is the sum of the ith `height` rows of from[rows, cols]. */
typedef struct {
    double *to;
    const double *from;
    size_t rows, cols, height, team;
} qn_sum_rows_job;

typedef struct {
    qn_softmax_sums *sums;
    qn_logit_slice slice;
    size_t team;
} qn_add_logits_job;

/* Ranges and grids */

typedef struct {
    qn_ranges out; /* [rows, units] */
    const float *x;
    size_t rows, cols, unit, team;
    bool sizes_only;
} qn_row_ranges_job;

/* As qn_sum_rows_job. */
typedef struct {
    qn_ranges to, from;
    size_t rows, cols, height, team;
} qn_merge_ranges_job;

/* A matrix, and a grid for each of its units. */
typedef struct {
    const float *x;
    qn_grids grids; /* [unit rows, units] */
    qn_coding coding;
    size_t rows, cols;
} qn_gridded;

typedef struct {
    qn_grids out;
    qn_ranges ranges;
    qn_coding coding;
    size_t count;
} qn_fit_grids_job;

typedef struct {
    float *y;
    qn_gridded matrix;
} qn_simulate_job;

typedef struct {
    double *errors; /* [rows, units] */
    qn_gridded matrix;
    qn_error_measure measure;
    const float *powers; /* a qn_power_table's values, or NULL */
    size_t team;
} qn_range_errors_job;

typedef struct {
    double *errors; /* [parts, units, candidates] */
    const float *w;
    qn_coding coding;
    qn_candidates candidates;
    size_t rows, cols, team;
} qn_rounding_errors_job;

/* Fills the matrix's grids. A warp takes a row, and each of its threads a stretch. */
typedef struct {
    qn_gridded matrix;
    qn_scale_search search;
} qn_search_scales_job;

/* Stored matrices */

typedef struct {
    qn_packed packed;
    qn_gridded matrix;
    size_t row_bytes; /* of the codes */
} qn_store_job;
typedef qn_store_job qn_store_codes_job, qn_store_grids_job;

typedef struct {
    float *w;
    qn_packed packed;
    size_t row_bytes;
} qn_unpack_job;

/* Hessians */

typedef struct {
    qn_curvature curvature;
    const float *products, *pivots;
    qn_damping damping;
    int *fault; /* set if a pivot is too small, or a number not finite */
} qn_factor_job;
typedef qn_factor_job qn_arrange_job, qn_finish_factor_job;

/* x[rows, width] is in the curvature's order, and y and b are not. */
typedef struct {
    float *x, *y;
    const float *b;
    qn_curvature curvature;
    float gain;
    size_t rows;
} qn_solution_job;
typedef qn_solution_job qn_order_columns_job, qn_divide_by_pivots_job, qn_add_ordered_job;

/* Feedback. A band is turned, so that neighbouring threads take neighbouring rows. */

typedef struct {
    qn_gridded matrix;
    qn_curvature curvature;
    float *aims, *errors; /* [cols, rows], in the curvature's order */
    float *values;        /* [rows, cols] */
} qn_turn_job;
typedef qn_turn_job qn_turn_in_job, qn_turn_out_job;

/* Columns that are rounded from the last to the first, each making up for the errors of those before it. */
typedef struct {
    qn_gridded matrix;
    const size_t *order; /* the column at each of the run's positions */
    size_t length;
    const float *factor; /* the run's square of a qn_curvature's */
    size_t factor_stride;
    float *aims;   /* [length, rows]: the weights plus what earlier runs pass on; afterwards the rounded values */
    float *errors; /* [length, rows]: the weights; afterwards those less the rounded values */
    float *costs;  /* [rows], to which the run's are added */
    /* With stretches, the run is one unit, and `chosen` gets the grid on which it costs least. */
    const qn_stretches *stretches;
    qn_ranges unrounded; /* [rows] */
    float *trial_costs;  /* [stretches, rows] */
    qn_grids chosen;     /* [rows] */
    bool is_tentative;   /* the matrix's grids stay as they are */
} qn_run_job;
typedef qn_run_job qn_run_range_job, qn_try_run_job, qn_round_run_job;

/* The squares of A that each run has, [runs, length, length]. */
typedef struct {
    qn_curvature curvature;
    size_t length;
    float *roots;   /* A's square, and once factored the R for which that is R' R */
    float *factors; /* the same in the form of a qn_curvature's */
} qn_squares_job;
typedef qn_squares_job qn_cut_squares_job, qn_finish_squares_job;

/* A second rounding of the run at `values` and `errors`, in the arrays of `run`. */
typedef struct {
    qn_run_job run;
    float *values, *errors, *costs;
    const float *root, *pull;
    const int *fault; /* not zero if the square could not be factored */
} qn_descent_job;
typedef qn_descent_job qn_pose_run_job, qn_keep_better_job;

/* clang-format off */
#define QN_CUDA_KERNELS(X)                                                                                             \
    X(convert) X(rescale) X(gate) X(blend) X(soft_cap) X(clamp) X(move_rows)                                           \
    X(normalize) X(rope) X(convolve) X(softmax) X(delta_prepare) X(delta_scan) X(choose_experts)                       \
    X(part_moments) X(merge_moments) X(magnitudes) X(sum_rows) X(add_logits)                                           \
    X(row_ranges) X(merge_ranges) X(fit_grids) X(simulate) X(range_errors) X(rounding_errors) X(search_scales)         \
    X(store_codes) X(store_grids) X(unpack)                                                                            \
    X(arrange) X(finish_factor) X(order_columns) X(divide_by_pivots) X(add_ordered)                                    \
    X(turn_in) X(turn_out) X(run_range) X(try_run) X(round_run)                                                        \
    X(cut_squares) X(finish_squares) X(pose_run) X(keep_better)
/* clang-format on */

/* To the host's C, a kernel is a function whose address the runtime knows. */
#ifdef __CUDACC__
#define QN_KERNEL(name) extern "C" __global__ void __launch_bounds__(QN_CUDA_BLOCK) qn_##name(const qn_##name##_job job)
#else
#define QN_KERNEL(name) void qn_##name(const qn_##name##_job job)
#define QN_DECLARE_KERNEL(name) void qn_##name(qn_##name##_job job);
QN_CUDA_KERNELS(QN_DECLARE_KERNEL)
#endif

#endif
