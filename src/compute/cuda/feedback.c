/* GPTQ and the descent after it, in the steps of compute/cpu/feedback.c and descent.c. All rows of a band go through a
 * run at once, and products in float32 pass its errors on to the others. */
#include "compute/cuda/backend.h"

typedef struct {
    qn_cuda *cuda;
    qn_curvature curvature;
    qn_run_job whole; /* as one run of all columns */
    size_t run_length, stretch_count;
} band;

static qn_run_job run_between(const band *b, size_t first, size_t end) {
    qn_run_job run = b->whole;
    run.order += first;
    run.length = end - first;
    run.factor += first * (run.factor_stride + 1);
    run.aims += first * run.matrix.rows;
    run.errors += first * run.matrix.rows;
    return run;
}

static void round_run(const band *b, qn_run_job run) {
    size_t rows = run.matrix.rows;
    if (run.stretches) {
        QN_LAUNCH_JOB(b->cuda, run_range, rows, run);
        QN_LAUNCH_JOB(b->cuda, try_run, b->stretch_count * rows, run);
    }
    QN_LAUNCH_JOB(b->cuda, round_run, rows, run);
}

/* to[height, rows] += weights[height, end - first] times the errors from `first` to `end`. */
static void pass_on(const band *b, float *to, size_t height, qn_operand weights, size_t first, size_t end) {
    size_t rows = b->whole.matrix.rows;
    qn_operand errors = {b->whole.errors + first * rows, rows, false, 0};
    qn_cuda_multiply(b->cuda,
                     &(qn_gemm){to, rows, weights, errors, height, rows, end - first, 1, true, .precision = QN_EXACT});
}

static qn_operand factor_from(const band *b, size_t row, size_t col, bool transposed) {
    return (qn_operand){b->curvature.factor + row * b->curvature.width + col, b->curvature.width, transposed, 0};
}

static void round_columns(const band *b, size_t first, size_t end) {
    size_t middle = first + qn_ceil_div(end - first, b->run_length) / 2 * b->run_length;
    if (middle == first) {
        round_run(b, run_between(b, first, end));
        return;
    }
    round_columns(b, middle, end);
    pass_on(b, b->whole.aims + first * b->whole.matrix.rows, middle - first, factor_from(b, first, middle, false),
            middle, end);
    round_columns(b, first, middle);
}

typedef struct {
    qn_squares_job squares;
    QN_DEV int *faults;
    QN_DEV float *aims, *errors, *costs, *pull; /* of the run that is tried */
} descent;

static void descend_in_run(const band *b, const descent *d, size_t index) {
    size_t n = b->run_length, first = index * n, end = first + n, rows = b->whole.matrix.rows;
    qn_run_job run = run_between(b, first, end);
    qn_descent_job job = {run,     run.aims,         run.errors, run.costs, d->squares.roots + first * n,
                          d->pull, d->faults + index};
    job.run.factor = d->squares.factors + first * n;
    job.run.factor_stride = n;
    job.run.aims = d->aims;
    job.run.errors = d->errors;
    job.run.costs = d->costs;
    job.run.is_tentative = true;

    qn_cuda_clear(b->cuda, d->pull, n * rows * sizeof *d->pull);
    pass_on(b, d->pull, n, factor_from(b, first, 0, false), 0, first);
    if (end < b->curvature.width) pass_on(b, d->pull, n, factor_from(b, end, first, true), end, b->curvature.width);
    qn_cuda_solve(b->cuda, d->pull, n, rows, (qn_operand){job.root, n, true, 0}, QN_ON_LEFT);
    QN_LAUNCH_JOB(b->cuda, pose_run, n * rows, job);
    pass_on(b, d->pull, n, (qn_operand){job.root, n, false, 0}, first, end);
    round_run(b, job.run);
    QN_LAUNCH_JOB(b->cuda, keep_better, rows, job);
}

static void descend(const band *b, size_t sweeps) {
    qn_cuda *cuda = b->cuda;
    size_t n = b->run_length, width = b->curvature.width, runs = width / n, rows = b->whole.matrix.rows;
    descent d = {.squares = {.curvature = b->curvature, .length = n}};
    d.squares.roots = qn_cuda_scratch(cuda, width * n, sizeof(float));
    d.squares.factors = qn_cuda_scratch(cuda, width * n, sizeof(float));
    d.faults = qn_cuda_zeros(cuda, runs, sizeof *d.faults);
    d.aims = qn_cuda_scratch(cuda, n * rows, sizeof(float));
    d.errors = qn_cuda_scratch(cuda, n * rows, sizeof(float));
    d.pull = qn_cuda_scratch(cuda, n * rows, sizeof(float));
    d.costs = qn_cuda_scratch(cuda, rows, sizeof(float));
    QN_LAUNCH_JOB(cuda, cut_squares, width * n, d.squares);
    qn_cuda_factor_each(cuda, d.squares.roots, runs, n, d.faults);
    QN_LAUNCH_JOB(cuda, finish_squares, width * n, d.squares);
    while (sweeps--)
        for (size_t index = runs; index-- && !qn_cuda_failed(cuda);) descend_in_run(b, &d, index);
}

static void prepare_search(band *b, qn_gridded *m, const qn_stretches *stretches) {
    qn_cuda *cuda = b->cuda;
    m->grids = qn_cuda_new_grids(cuda, m->rows * qn_coding_units(&m->coding, m->cols));
    b->run_length = m->coding.unit;
    b->stretch_count = stretches->count;
    b->whole.stretches = qn_cuda_sent(cuda, stretches, 1, sizeof *stretches);
    b->whole.unrounded.low = qn_cuda_scratch(cuda, m->rows, sizeof(float));
    b->whole.unrounded.high = qn_cuda_scratch(cuda, m->rows, sizeof(float));
    b->whole.trial_costs = qn_cuda_scratch(cuda, stretches->count * m->rows, sizeof(float));
    b->whole.chosen = qn_cuda_new_grids(cuda, m->rows);
}

float *qn_cuda_feed_back(qn_cuda *cuda, qn_gridded *m, const qn_feedback *feedback) {
    size_t count = m->rows * m->cols;
    band b = {cuda, qn_cuda_sent_curvature(cuda, feedback->curvature), .run_length = QN_FIXED_RUN};
    if (feedback->stretches) prepare_search(&b, m, feedback->stretches);
    b.whole.matrix = *m;
    b.whole.order = b.curvature.order;
    b.whole.factor = b.curvature.factor;
    b.whole.factor_stride = m->cols;
    b.whole.costs = qn_cuda_zeros(cuda, m->rows, sizeof(float));
    b.whole.aims = qn_cuda_scratch(cuda, count, sizeof(float));
    b.whole.errors = qn_cuda_scratch(cuda, count, sizeof(float));
    if (qn_cuda_failed(cuda)) return NULL;

    qn_turn_job turn = {*m, b.curvature, b.whole.aims, b.whole.errors, .values = b.whole.errors};
    QN_LAUNCH_JOB(cuda, turn_in, count, turn);
    round_columns(&b, 0, m->cols);
    if (feedback->stretches && feedback->sweeps) descend(&b, feedback->sweeps);
    QN_LAUNCH_JOB(cuda, turn_out, count, turn);
    m->x = turn.values;
    return b.whole.costs;
}
