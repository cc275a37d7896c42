/* A small problem for a device that has not earned trust yet: a piece of a forward pass, statistics, a Hessian and its
 * factor, and a matrix that is rounded in each way. */
#include <math.h>

#include "compute/moments.h"

enum { TOKENS = 48, HEADS = 4, KV_HEADS = 2, HEAD_DIM = 16, WIDTH = HEADS * HEAD_DIM, GROUP = 32, CANDIDATES = 2 };
enum { ROWS = TOKENS * WIDTH, SQUARE = WIDTH * WIDTH, SUMS = QN_MOMENTS * WIDTH + WIDTH + CANDIDATES };

/* All floats, in one buffer of the device. */
typedef struct {
    float x[ROWS], w[SQUARE];
    float normed[ROWS], projected[ROWS], rough[ROWS], mixed[ROWS], solved[ROWS];
    float products[SQUARE], factor[SQUARE], rounded[SQUARE], searched[SQUARE], fed[SQUARE];
} problem;

typedef struct {
    problem p;
    double sums[SUMS], cost;
} outcome;

#define PART(name) (all + offsetof(problem, name) / sizeof(float))

static const qn_scheme SCHEME = {{4, false, QN_STRATEGY_GROUP, .group_size = GROUP}, .storage = QN_STORAGE_PACKED};

static void run_forward(qn_device *d, QN_DEV float *out, QN_DEV float *all, qn_precision precision) {
    qn_batch batch = {(const size_t[]){0, 17, TOKENS}, 2};
    d->set_precision(d, precision);
    d->normalize(d, PART(normed), qn_rows_of(PART(x), WIDTH), TOKENS, WIDTH, (qn_norm){.epsilon = 1e-6f});
    d->linear(d, PART(projected), PART(normed), PART(w), PART(x), TOKENS, WIDTH, WIDTH, false);
    d->gate(d, PART(projected), QN_SILU, qn_rows_of(PART(projected), WIDTH), qn_rows_of(PART(x), WIDTH), TOKENS, WIDTH);
    d->rope(d, PART(normed), batch, HEADS, HEAD_DIM, (qn_rotation){PART(x), .pairs = HEAD_DIM / 2});
    d->attention(d, out, PART(normed), PART(x), PART(projected), batch,
                 &(qn_attention){HEADS, KV_HEADS, HEAD_DIM, .scale = 0.3f});
}

static qn_status run_sums(double *sums, qn_device *d, QN_DEV float *all, const float *positive, qn_error *err) {
    double *magnitudes = sums + (size_t)QN_MOMENTS * WIDTH, *errors = magnitudes + WIDTH;
    qn_coding coding = qn_coding_of(&SCHEME.weights, WIDTH, 0, QN_BF16);
    qn_status rc = qn_column_moments(sums, d, PART(x), TOKENS, WIDTH, err);
    if (!rc) rc = d->add_magnitudes(d, magnitudes, PART(w), WIDTH, WIDTH, GROUP, err);
    const qn_candidates candidates = {CANDIDATES, positive, positive};
    return rc ? rc : d->add_rounding_errors(d, errors, PART(w), WIDTH, WIDTH, &coding, &candidates, err);
}

static qn_status round_matrix(qn_device *d, QN_DEV float *out, QN_DEV float *all, qn_scale_source how, qn_error *err) {
    qn_packed packed = qn_packed_of(&SCHEME, WIDTH, WIDTH, QN_BF16);
    qn_status rc = qn_packed_alloc(&packed) ? d->quantize(d, &packed, PART(w), &how, err) : qn_fail_memory(err);
    if (!rc) d->dequantize(d, out, &packed);
    qn_packed_free(&packed);
    return rc;
}

static qn_status run_hessian(double *cost, qn_device *d, QN_DEV float *all, qn_error *err) {
    size_t order[WIDTH];
    float diagonal[WIDTH], ones[WIDTH], zeros[WIDTH] = {0};
    d->add_products(d, PART(products), PART(x), PART(x), TOKENS, WIDTH, WIDTH);
    qn_status rc = d->download_diagonal(d, diagonal, PART(products), WIDTH, err);
    for (size_t j = 0; !rc && j < WIDTH; j++) {
        order[j] = j / GROUP * GROUP + j * 7 % GROUP;
        diagonal[j] *= 2;
        ones[j] = 1;
    }
    bool factored = false;
    qn_curvature curvature = {WIDTH, order, PART(factor), diagonal};
    if (!rc) rc = d->factor(d, &factored, &curvature, PART(products), &(qn_damping){ones, zeros, zeros}, err);
    if (rc || !factored) return rc;
    d->add_solution(d, PART(solved), PART(mixed), TOKENS, TOKENS, &curvature);
    const qn_feedback feedback = {&curvature, &(qn_stretches){3, {1, 0.95f, 0.9f}, {1, 0.95f, 0.9f}}, .cost = cost};
    return round_matrix(d, PART(fed), all, (qn_scale_source){.feedback = &feedback}, err);
}

static qn_status solve(outcome *o, qn_device *d, qn_error *err) {
    problem *p = &o->p;
    float positive[CANDIDATES * WIDTH];
    for (size_t i = 0; i < ROWS; i++) p->x[i] = sinf((float)(i * i % 1009));
    for (size_t i = 0; i < SQUARE; i++) p->w[i] = cosf((float)(i * i % 1013)) / 4;
    for (size_t i = 0; i < QN_COUNT(positive); i++) positive[i] = expf(p->x[i]);
    size_t floats = sizeof *p / sizeof(float);
    QN_DEV float *all = d->alloc(d, floats, sizeof(float));
    if (!all) return qn_fail_memory(err);
    d->upload(d, all, p, QN_F32, floats);
    run_forward(d, PART(rough), all, QN_FINE);
    run_forward(d, PART(mixed), all, QN_EXACT);
    const qn_scale_search search = {positive, p->x, 0.5f, 4, {1, 0.95f, 0.9f, 1.05f}};
    qn_status rc = run_sums(o->sums, d, all, positive, err);
    if (!rc) rc = run_hessian(&o->cost, d, all, err);
    if (!rc) rc = round_matrix(d, PART(rounded), all, (qn_scale_source){0}, err);
    if (!rc) rc = round_matrix(d, PART(searched), all, (qn_scale_source){.search = &search}, err);
    if (!rc) rc = d->download(d, p, QN_F32, all, floats, err);
    d->release(d, all);
    return rc;
}

static bool is_near(double got, double want, double tolerance) {
    return fabs(got - want) <= tolerance * (1 + fabs(want));
}

static size_t count_far(const float *got, const float *want, size_t count, double tolerance) {
    size_t far = 0;
    for (size_t i = 0; i < count; i++) far += !is_near(got[i], want[i], tolerance);
    return far;
}

static const char *first_difference(const outcome *a, const outcome *b) {
    enum { NEAR_TIES = 4 * WIDTH }; /* each of which sends the rest of its row another way */
    const problem *got = &a->p, *want = &b->p;
    if (count_far(got->mixed, want->mixed, ROWS, 1e-3) || count_far(got->rough, want->rough, ROWS, 3e-2))
        return "forward pass";
    for (size_t i = 0; i < SUMS; i++)
        if (!is_near(a->sums[i], b->sums[i], 1e-3)) return "sum";
    if (count_far(got->solved, want->solved, ROWS, 1e-3)) return "Cholesky factor";
    if (count_far(got->rounded, want->rounded, SQUARE, 0)) return "rounding";
    if (count_far(got->searched, want->searched, SQUARE, 1e-5) > NEAR_TIES) return "search for scales";
    return count_far(got->fed, want->fed, SQUARE, 1e-5) > NEAR_TIES || !is_near(a->cost, b->cost, 2e-2) ? "GPTQ" : NULL;
}

qn_status qn_device_check(qn_device *device, qn_error *err) {
    outcome *both = qn_calloc(2, sizeof *both);
    qn_status rc = both ? solve(both, device, err) : qn_fail_memory(err);
    if (!rc) rc = solve(both + 1, device->host, err);
    const char *different = rc ? NULL : first_difference(both, both + 1);
    if (different)
        rc = qn_fail(err, QUERN_EINTERNAL, "%s: its %s of a small problem is not the CPU's", device->description,
                     different);
    free(both);
    return rc;
}
