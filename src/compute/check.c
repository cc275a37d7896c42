/* A small problem for a device that has not earned trust yet: a piece of a forward pass, a Hessian and its factor, and
 * a matrix that is rounded. */
#include <math.h>

#include "compute/device.h"

enum { TOKENS = 48, HEADS = 2, HEAD_DIM = 32, WIDTH = HEADS * HEAD_DIM, GROUP = 32 };
enum { ROWS = TOKENS * WIDTH, SQUARE = WIDTH * WIDTH };

/* All floats, in one buffer of the device. */
typedef struct {
    float x[ROWS], w[SQUARE];
    float normed[ROWS], projected[ROWS], mixed[ROWS], solved[ROWS];
    float products[SQUARE], factor[SQUARE], rounded[SQUARE];
} problem;

#define PART(name) (all + offsetof(problem, name) / sizeof(float))

static void run_forward(qn_device *d, QN_DEV float *all) {
    qn_batch batch = {(const size_t[]){0, 17, TOKENS}, 2};
    d->normalize(d, PART(normed), qn_rows_of(PART(x), WIDTH), TOKENS, WIDTH, (qn_norm){.epsilon = 1e-6f});
    d->linear(d, PART(projected), PART(normed), PART(w), PART(x), TOKENS, WIDTH, WIDTH, false);
    d->gate(d, PART(projected), QN_SILU, qn_rows_of(PART(projected), WIDTH), qn_rows_of(PART(x), WIDTH), TOKENS, WIDTH);
    d->attention(d, PART(mixed), PART(normed), PART(x), PART(projected), batch,
                 &(qn_attention){HEADS, HEADS, HEAD_DIM, .scale = 0.2f});
}

static qn_status run_solution(qn_device *d, QN_DEV float *all, qn_error *err) {
    size_t order[WIDTH];
    float diagonal[WIDTH], ones[WIDTH], zeros[WIDTH] = {0};
    d->add_products(d, PART(products), PART(x), PART(x), TOKENS, WIDTH, WIDTH);
    qn_status rc = d->download_diagonal(d, diagonal, PART(products), WIDTH, err);
    for (size_t j = 0; !rc && j < WIDTH; j++) {
        order[j] = j * 7 % WIDTH;
        diagonal[j] *= 2;
        ones[j] = 1;
    }
    bool factored = false;
    qn_curvature curvature = {WIDTH, order, PART(factor), diagonal};
    if (!rc) rc = d->factor(d, &factored, &curvature, PART(products), &(qn_damping){ones, zeros, zeros}, err);
    if (!rc && factored) d->add_solution(d, PART(solved), PART(mixed), TOKENS, TOKENS, &curvature);
    return rc;
}

static qn_status run_rounding(qn_device *d, QN_DEV float *all, qn_error *err) {
    const qn_scheme scheme = {{4, false, QN_STRATEGY_GROUP, .group_size = GROUP}, .storage = QN_STORAGE_PACKED};
    qn_packed packed = qn_packed_of(&scheme, WIDTH, WIDTH, QN_BF16);
    qn_status rc =
        qn_packed_alloc(&packed) ? d->quantize(d, &packed, PART(w), &(qn_scale_source){0}, err) : qn_fail_memory(err);
    if (!rc) d->dequantize(d, PART(rounded), &packed);
    qn_packed_free(&packed);
    return rc;
}

static qn_status solve(problem *p, qn_device *d, qn_error *err) {
    for (size_t i = 0; i < ROWS; i++) p->x[i] = sinf((float)(i * i % 1009));
    for (size_t i = 0; i < SQUARE; i++) p->w[i] = cosf((float)(i * i % 1013)) / 4;
    size_t floats = sizeof *p / sizeof(float);
    QN_DEV float *all = d->alloc(d, floats, sizeof(float));
    if (!all) return qn_fail_memory(err);
    d->upload(d, all, p, QN_F32, floats);
    run_forward(d, all);
    qn_status rc = run_solution(d, all, err);
    if (!rc) rc = run_rounding(d, all, err);
    if (!rc) rc = d->download(d, p, QN_F32, all, floats, err);
    d->release(d, all);
    return rc;
}

static bool are_near(const float *got, const float *want, size_t count, float tolerance) {
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(got[i] - want[i]) <= tolerance * (1 + fabsf(want[i])))) return false;
    return true;
}

static const char *first_difference(const problem *got, const problem *want) {
    if (!are_near(got->mixed, want->mixed, ROWS, 1e-3f)) return "forward pass";
    if (!are_near(got->solved, want->solved, ROWS, 1e-3f)) return "Cholesky factor";
    return are_near(got->rounded, want->rounded, SQUARE, 0) ? NULL : "rounding";
}

qn_status qn_device_check(qn_device *device, qn_error *err) {
    problem *both = qn_calloc(2, sizeof *both);
    qn_status rc = both ? solve(both, device, err) : qn_fail_memory(err);
    if (!rc) rc = solve(both + 1, device->host, err);
    const char *different = rc ? NULL : first_difference(both, both + 1);
    if (different)
        rc = qn_fail(err, QUERN_EINTERNAL, "%s: its %s of a small problem is not the CPU's", device->description,
                     different);
    free(both);
    return rc;
}
