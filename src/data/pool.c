#include "data/pool.h"

#include "base/alloc.h"

static int compare_lots(const void *a, const void *b) {
    const qn_pick *x = a, *y = b;
    return (x->lot > y->lot) - (x->lot < y->lot);
}

static int compare_ranks(const void *a, const void *b) {
    const qn_pick *x = a, *y = b;
    return (x->rank > y->rank) - (x->rank < y->rank);
}

qn_pool qn_pool_start(size_t wanted, uint64_t seed) {
    return (qn_pool){.wanted = wanted, .state = qn_scramble(seed), .highest = UINT64_MAX};
}

bool qn_pool_draw(qn_pool *pool) {
    pool->drawn++;
    pool->lot = qn_scramble(pool->state += 0x9E3779B97F4A7C15);
    return pool->lot <= pool->highest;
}

void qn_pool_keep(qn_pool *pool, size_t count) {
    if (pool->count <= count) return;
    qsort(pool->items, pool->count, sizeof *pool->items, compare_lots);
    pool->highest = pool->items[count].lot;
    while (pool->count > count) qn_pick_free(&pool->items[--pool->count]);
    qsort(pool->items, pool->count, sizeof *pool->items, compare_ranks);
}

/* Letting a quarter more than the wanted number gather keeps the cost of sorting small. */
qn_status qn_pool_add(qn_pool *pool, qn_pick *pick, qn_error *err) {
    if (pool->count > qn_add(pool->wanted, pool->wanted / 4)) qn_pool_keep(pool, pool->wanted);
    if (!qn_reserve(&pool->items, &pool->capacity, pool->count + 1, sizeof *pick)) {
        qn_pick_free(pick);
        return qn_fail_memory(err);
    }
    pick->rank = pool->drawn;
    pick->lot = pool->lot;
    pool->items[pool->count++] = *pick;
    *pick = (qn_pick){0};
    return QUERN_OK;
}

void qn_pick_free(qn_pick *pick) {
    qn_text_free(&pick->text);
    qn_ids_free(&pick->ids);
    qn_json_free(pick->pictures);
    pick->pictures = NULL;
}

void qn_pool_free(qn_pool *pool) {
    for (size_t i = 0; i < pool->count; i++) qn_pick_free(&pool->items[i]);
    free(pool->items);
    *pool = (qn_pool){0};
}
