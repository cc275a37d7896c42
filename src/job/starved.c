#include "job/starved.h"

#include "job/brief.h"

/* A list fits a message, and a run of numbers fits a list. */
enum { LONGEST_LIST = 1850, RUN = 360, BYTES_PER_NUMBER = 5 };

qn_status qn_starved_report(qn_starved *starved, qn_monitor *monitor, qn_error *err) {
    qn_status rc = starved->list.failed ? qn_fail_memory(err) : QUERN_OK;
    if (!rc && starved->count)
        rc =
            qn_warn(monitor, err,
                    "experts that saw fewer than %d tokens borrow their layer's statistics; more data, or more varied, "
                    "would reach these %zu: %s",
                    QN_FEW_TOKENS, starved->count, starved->list.data);
    qn_text_free(&starved->list);
    *starved = (qn_starved){0};
    return rc;
}

qn_status qn_starved_add(qn_starved *starved, const qn_layer *layer, const qn_dispatch *dispatch, qn_monitor *monitor,
                         qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t e = 0, experts = layer->dims.routing.experts; !rc && e < experts;) {
        size_t run[RUN], count = 0;
        for (; e < experts && count < RUN; e++)
            if (qn_dispatch_count(dispatch, e) < QN_FEW_TOKENS) run[count++] = e;
        if (!count) break;
        if (starved->list.length + BYTES_PER_NUMBER * count > LONGEST_LIST)
            rc = qn_starved_report(starved, monitor, err);
        qn_text_printf(&starved->list, "%slayer %zu: ", starved->count ? "; " : "", layer->index);
        qn_numbers_in_brief(&starved->list, run, count);
        starved->count += count;
    }
    return rc;
}
