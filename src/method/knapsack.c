/* Dynamic programming over cells of size. A cell keeps its cheapest way with that way's exact size, so that nothing is
 * rounded where it could break the capacity. */
#include "method/knapsack.h"

#include <math.h>

enum { CELLS = QN_KNAPSACK_CELLS };

/* The last step of a cell's way. */
typedef struct {
    uint16_t from;
    uint8_t pick;
} step;

typedef struct {
    size_t count;
    size_t room, cell; /* beyond the smallest options: in all, and of one cell */
} table;

static size_t smallest_size(const qn_option *options, size_t count) {
    size_t least = SIZE_MAX;
    for (size_t k = 0; k < count; k++)
        if (isfinite(options[k].cost)) least = qn_min(least, options[k].size);
    return least;
}

static void add_item(qn_option *after, step *steps, const qn_option *before, const qn_option *options, table t) {
    size_t least = smallest_size(options, t.count);
    for (size_t c = 0; c < CELLS; c++) after[c].cost = INFINITY;
    for (size_t c = 0; c < CELLS; c++)
        for (size_t k = 0; isfinite(before[c].cost) && k < t.count; k++) {
            qn_option way = {qn_add(before[c].size, options[k].size - least), before[c].cost + options[k].cost};
            if (way.size > t.room || !(way.cost < after[way.size / t.cell].cost)) continue;
            after[way.size / t.cell] = way;
            steps[way.size / t.cell] = (step){(uint16_t)c, (uint8_t)k};
        }
}

static void solve(size_t *picks, qn_option *ways, step *steps, const qn_option *options, size_t items, table t) {
    for (size_t c = 1; c < CELLS; c++) ways[c].cost = INFINITY;
    for (size_t i = 0; i < items; i++)
        add_item(ways + (i + 1) % 2 * CELLS, steps + i * CELLS, ways + i % 2 * CELLS, options + i * t.count, t);
    const qn_option *last = ways + items % 2 * CELLS;
    size_t best = 0;
    for (size_t c = 1; c < CELLS; c++)
        if (last[c].cost < last[best].cost) best = c;
    for (size_t i = items; i--; best = steps[i * CELLS + best].from) picks[i] = steps[i * CELLS + best].pick;
}

qn_status qn_knapsack(size_t *picks, const qn_option *options, size_t items, size_t count, size_t capacity,
                      qn_error *err) {
    size_t least = 0;
    for (size_t i = 0; i < items; i++) least = qn_add(least, smallest_size(options + i * count, count));
    if (least > capacity) return qn_fail(err, QUERN_EINTERNAL, "no choice fits the budget; please report this");
    table t = {count, capacity - least, (capacity - least) / CELLS + 1};
    qn_option *ways = qn_calloc(2 * (size_t)CELLS, sizeof *ways);
    step *steps = qn_calloc(qn_mul(items, CELLS), sizeof *steps);
    qn_status rc = ways && steps ? QUERN_OK : qn_fail_memory(err);
    if (!rc) solve(picks, ways, steps, options, items, t);
    free(ways);
    free(steps);
    return rc;
}
