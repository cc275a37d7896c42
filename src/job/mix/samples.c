#include "job/mix/samples.h"

#include <string.h>

#include "base/alloc.h"

/* Each token passes a layer some twenty times, so this share of them costs about as much as calibrating. */
enum { ONE_TOKEN_IN = 16, FEWEST_TOKENS = 1024, MOST_TOKENS = 4096, TEXT_PER_SAMPLE = 256 };

static size_t wanted_tokens(size_t all) { return qn_min(qn_max(all / ONE_TOKEN_IN, FEWEST_TOKENS), MOST_TOKENS); }

qn_workload qn_mix_samples_workload(qn_workload all) {
    size_t longest = all.patches.total ? all.tokens.longest : qn_min(all.tokens.longest, TEXT_PER_SAMPLE);
    size_t wanted = wanted_tokens(all.tokens.total), usual = qn_min(all.tokens.total / all.samples, longest);
    size_t samples = qn_min(all.samples, qn_ceil_div(wanted, usual));
    size_t tokens = qn_min(qn_min(all.tokens.total, wanted + longest), qn_mul(samples, longest));
    size_t patches = qn_min(all.patches.total, qn_mul(samples, all.patches.longest));
    return (qn_workload){samples, {tokens, longest}, {patches, all.patches.longest}};
}

/* The part of a sample that may be picked. */
typedef struct {
    size_t start, end;
    size_t first_picture, end_picture;
} part;

/* `before` is that of the sample before. */
static part part_of(const qn_samples *all, size_t sample, part before) {
    size_t start = all->starts[sample], limit = all->starts[sample + 1], picture = before.end_picture;
    while (picture < all->picture_count && all->pictures[picture].first_token < start) picture++;
    part p = {start, qn_min(start + TEXT_PER_SAMPLE, limit), picture, picture};
    for (; p.end_picture < all->picture_count && all->pictures[p.end_picture].first_token < p.end; p.end_picture++)
        p.end = qn_min(p.end + all->pictures[p.end_picture].rows * all->pictures[p.end_picture].cols, limit);
    return p;
}

static void take(qn_samples *out, const qn_samples *all, part p) {
    size_t at = qn_samples_tokens(out);
    memcpy(out->ids + at, all->ids + p.start, (p.end - p.start) * sizeof *out->ids);
    out->starts[++out->count] = at + p.end - p.start;
    for (size_t i = p.first_picture; i < p.end_picture; i++) {
        out->pictures[out->picture_count] = all->pictures[i];
        out->pictures[out->picture_count++].first_token = all->pictures[i].first_token - p.start + at;
    }
}

qn_status qn_mix_samples_pick(qn_samples *out, const qn_samples *all, qn_error *err) {
    size_t wanted = wanted_tokens(qn_samples_tokens(all)), available = 0, longest = 0, passed = 0;
    part p = {0};
    for (size_t i = 0; i < all->count; i++) {
        p = part_of(all, i, p);
        available += p.end - p.start;
        longest = qn_max(longest, p.end - p.start);
    }
    *out = (qn_samples){.starts = qn_calloc(qn_min(all->count, wanted) + 1, sizeof *out->starts),
                        .ids = qn_calloc(wanted + longest, sizeof *out->ids),
                        .pictures = qn_calloc(all->picture_count, sizeof *out->pictures),
                        .levels = all->levels};
    if (!out->starts || !out->ids || !out->pictures) return qn_fail_memory(err);
    p = (part){0};
    for (size_t i = 0; i < all->count; i++) {
        p = part_of(all, i, p);
        passed += p.end - p.start;
        if (qn_samples_tokens(out) * available < passed * wanted) take(out, all, p);
    }
    return QUERN_OK;
}

void qn_mix_samples_free(qn_samples *picked) {
    free(picked->starts);
    free(picked->ids);
    free(picked->pictures);
    *picked = (qn_samples){0};
}
