#include "model/experts.h"

#include <string.h>

static void sort_routes(qn_dispatch *d, const qn_route *routes, const qn_routing *routing) {
    size_t count = d->tokens * routing->chosen;
    for (size_t i = 0; i < count; i++) d->starts[routes[i].expert + 1]++;
    for (size_t e = 1; e <= routing->experts; e++) d->starts[e] += d->starts[e - 1];
    for (size_t i = 0; i < count; i++) {
        size_t at = d->starts[routes[i].expert]++;
        d->rows[at] = i / routing->chosen;
        d->weights[at] = routes[i].weight;
    }
    memmove(d->starts + 1, d->starts, routing->experts * sizeof *d->starts); /* each had moved on to the next */
    d->starts[0] = 0;
}

qn_status qn_dispatch_make(qn_dispatch *dispatch, const qn_pass *pass, size_t tokens, qn_error *err) {
    const qn_routing *routing = &pass->dims->routing;
    size_t count = qn_mul(tokens, routing->chosen);
    qn_dispatch_free(dispatch);
    dispatch->tokens = tokens;
    dispatch->starts = qn_calloc(routing->experts + 1, sizeof *dispatch->starts);
    dispatch->rows = qn_calloc(count, sizeof *dispatch->rows);
    dispatch->weights = qn_calloc(count, sizeof *dispatch->weights);
    qn_route *routes = qn_calloc(count, sizeof *routes);
    qn_status rc = routes && dispatch->starts && dispatch->rows && dispatch->weights ? QUERN_OK : qn_fail_memory(err);
    if (!rc) rc = pass->device->download_bytes(pass->device, routes, pass->states->routes, count * sizeof *routes, err);
    if (!rc) sort_routes(dispatch, routes, routing);
    free(routes);
    return rc;
}

void qn_dispatch_free(qn_dispatch *dispatch) {
    free(dispatch->starts);
    free(dispatch->rows);
    free(dispatch->weights);
    *dispatch = (qn_dispatch){0};
}

qn_expert_rows qn_expert_rows_of(const qn_dispatch *dispatch, size_t expert, size_t most_tokens, bool borrows) {
    size_t own = qn_dispatch_count(dispatch, expert), tokens = dispatch->tokens;
    qn_expert_rows r = {dispatch, dispatch->starts[expert], own, .batches = qn_ceil_div(own, most_tokens)};
    if (borrows && own < QN_FEW_TOKENS)
        r.borrowed_count = qn_min(QN_BORROWED_TOKENS - own, qn_min(tokens, most_tokens));
    /* Steps of the golden ratio spread over the samples, and fall in with no sample length. */
    for (size_t i = 0; i < r.borrowed_count; i++) {
        double turns = (double)(i + 1) * 0.6180339887498949;
        r.borrowed[i] = r.borrowed_count == tokens ? i : (size_t)((turns - (double)(size_t)turns) * (double)tokens);
    }
    return r;
}

bool qn_expert_next_rows(qn_expert_rows *r) {
    /* Borrowed rows come first, since some observers remember only what they saw last. */
    if (r->borrowed_count && !r->rows) {
        r->rows = r->borrowed;
        r->count = r->borrowed_count;
        return true;
    }
    if (r->done == r->batches) return false;
    /* Even batches, since a short last one would still pay for BLAS's copying of the weights. */
    size_t from = r->first + r->own * r->done / r->batches;
    r->count = r->first + r->own * ++r->done / r->batches - from;
    r->rows = r->dispatch->rows + from;
    r->weights = r->dispatch->weights + from;
    return true;
}

qn_status qn_expert_fetch(qn_layer_weights *weights, size_t expert, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (qn_slot_id slot = QN_EXPERT_GATE; !rc && slot < QN_SLOTS; slot++)
        rc = qn_layer_fetch(weights, weights->layer->places[qn_place(slot, expert)], err);
    return rc;
}

void qn_expert_run_rows(qn_pass pass, const qn_expert_rows *rows) {
    size_t starts[] = {0, rows->count}, width = pass.dims->hidden;
    pass.batch = (qn_batch){starts, 1};
    pass.tokens = rows->count;
    qn_table_gather(pass.states->tables[QN_STATE_EXPERT_INPUT], pass.work, rows->rows, rows->count);
    qn_block_expert(&pass, qn_into(pass.work), pass.work, pass.work + rows->count * width);
}

qn_status qn_expert_run(qn_pass pass, const qn_dispatch *dispatch, size_t expert, size_t most_tokens, qn_error *err) {
    qn_expert_rows rows = qn_expert_rows_of(dispatch, expert, most_tokens, pass.tap.see != NULL);
    qn_status rc = rows.own || rows.borrowed_count ? qn_expert_fetch(pass.weights, expert, err) : QUERN_OK;
    while (!rc && qn_expert_next_rows(&rows)) {
        qn_expert_run_rows(pass, &rows);
        if (rows.weights)
            qn_table_scatter(qn_expert_output(pass.states), pass.work, rows.rows, rows.weights, rows.count);
    }
    return rc;
}
