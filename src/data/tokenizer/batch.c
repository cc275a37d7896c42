/* Texts are cut into parts, and a round of parts at a time is shared among the threads. Between rounds the calling
 * thread collects the ids in order, and reports. So no stage ever copies more of a long text than a part. */
#include <omp.h>

#include "base/alloc.h"
#include "data/tokenizer/encoder.h"
#include "data/tokenizer/rules.h"

enum {
    PART_BYTES = 32 << 10,
    SEARCH_BYTES = 1 << 10, /* for a place to part, before trying again a part further on */
    ROUND_BYTES = 2 << 20,  /* whose ids are held twice */
    ROUND_PARTS = 4096,
    REPORT_EVERY = 1 << 20
};

typedef struct {
    size_t text, start, end;
    qn_ids ids;
} part;

typedef struct {
    qn_tokenizer *tokenizer;
    qn_encoding *texts;
    size_t text_count, threads;
    size_t next_text, next_start; /* where the next part begins */
    part *parts;
    size_t part_count, part_capacity, round_bytes;
    size_t failed;
    qn_monitor *monitor;
    size_t done, reported, total;
} batch;

static size_t part_end(qn_encoder *encoder, qn_span text, size_t start) {
    for (size_t from = start + PART_BYTES; from + SEARCH_BYTES < text.length; from += PART_BYTES)
        for (size_t at = from; at < from + SEARCH_BYTES; at++)
            if (qn_encoder_can_part(encoder, text, at)) return at;
    return text.length;
}

/* However long its parts are, a round has one for each thread. */
static bool is_full(const batch *b) {
    return b->part_count == ROUND_PARTS || (b->part_count >= b->threads && b->round_bytes >= ROUND_BYTES);
}

static qn_status plan_round(batch *b, qn_error *err) {
    for (b->part_count = b->round_bytes = 0; b->next_text < b->text_count && !is_full(b);) {
        if (!qn_reserve(&b->parts, &b->part_capacity, b->part_count + 1, sizeof *b->parts)) return qn_fail_memory(err);
        qn_span text = b->texts[b->next_text].text;
        size_t end = part_end(b->tokenizer->encoders[0], text, b->next_start);
        b->parts[b->part_count++] = (part){.text = b->next_text, .start = b->next_start, .end = end};
        b->round_bytes += end - b->next_start;
        b->next_text += end == text.length;
        b->next_start = end == text.length ? 0 : end;
    }
    return QUERN_OK;
}

static qn_status report(void *context, size_t bytes_of_round, qn_error *err) {
    batch *b = context;
    b->reported = b->done + bytes_of_round;
    return qn_progress(b->monitor, "tokenizing", QUERN_UNIT_BYTES, (double)b->reported, (double)b->total, err);
}

static qn_status encode_part(batch *b, part *p, qn_encoder *encoder, qn_error *err) {
    if (p->start == p->end) return QUERN_OK;
    qn_encoder_input input = {.text = qn_slice(b->texts[p->text].text, p->start, p->end), .continues = p->start > 0};
    /* A part that is alone runs on the calling thread, and may be a long text that could not be cut. */
    if (b->part_count == 1) {
        input.pulse = report;
        input.context = b;
    }
    qn_ids ids = {0}; /* its neighbours in the list share a cache line with it */
    qn_status rc = qn_encoder_run(encoder, input, &ids, err);
    p->ids = ids;
    return rc;
}

/* Of several failures the first in the text is reported, whatever the number of threads. */
static qn_status encode_round(batch *b, qn_error *err) {
    qn_encoder **encoders = b->tokenizer->encoders;
    size_t threads = qn_min(b->threads, b->part_count), first_failure = SIZE_MAX;
    qn_status rc = QUERN_OK;
    for (size_t i = 1; i < threads; i++)
        if (!encoders[i] && (rc = qn_encoder_open(&encoders[i], b->tokenizer, err))) return rc;
#pragma omp parallel for schedule(dynamic) num_threads((int)threads)
    for (size_t i = 0; i < b->part_count; i++) {
        qn_error own;
        qn_status status = encode_part(b, &b->parts[i], encoders[omp_get_thread_num()], &own);
        if (!status) continue;
#pragma omp critical(qn_tokenizer_failure)
        if (i < first_failure) {
            first_failure = i;
            b->failed = b->parts[i].text;
            *err = own;
            rc = status;
        }
    }
    return rc;
}

/* Returns false if memory ran out. */
static bool collect_round(batch *b) {
    const qn_ids *before = &b->tokenizer->before, *after = &b->tokenizer->after;
    bool failed = false;
    for (size_t i = 0; i < b->part_count; i++) {
        part *p = &b->parts[i];
        qn_encoding *to = &b->texts[p->text];
        if (to->special_tokens && !p->start) qn_ids_append(&to->ids, before->items, before->count);
        qn_ids_append(&to->ids, p->ids.items, p->ids.count);
        if (to->special_tokens && p->end == to->text.length) qn_ids_append(&to->ids, after->items, after->count);
        qn_ids_free(&p->ids);
        failed |= to->ids.failed;
    }
    b->done += b->round_bytes;
    return !failed;
}

static qn_status run_round(batch *b, qn_error *err) {
    b->failed = b->next_text;
    qn_status rc = plan_round(b, err);
    if (!rc) rc = encode_round(b, err);
    if (!collect_round(b) && !rc) rc = qn_fail_memory(err);
    bool due = b->done - b->reported >= REPORT_EVERY || (b->reported && b->next_text == b->text_count);
    return rc || !due ? rc : report(b, 0, err);
}

qn_status qn_tokenizer_encode_many(qn_tokenizer *tokenizer, qn_encoding *texts, size_t count, int threads,
                                   size_t *failed, qn_monitor *monitor, qn_error *err) {
    batch b = {.tokenizer = tokenizer, .texts = texts, .text_count = count, .monitor = monitor};
    b.threads = threads < 1 ? 1 : qn_min((size_t)threads, QN_MAX_ENCODERS);
    for (size_t i = 0; i < count; i++) b.total += texts[i].text.length;
    qn_status rc = QUERN_OK;
    while (!rc && b.next_text < count) rc = run_round(&b, err);
    if (rc) *failed = b.failed;
    free(b.parts);
    return rc;
}

qn_status qn_tokenizer_encode(qn_tokenizer *tokenizer, qn_span text, bool special_tokens, qn_ids *out,
                              qn_monitor *monitor, qn_error *err) {
    qn_encoding one = {.text = text, .special_tokens = special_tokens, .ids = *out};
    size_t failed;
    qn_status rc = qn_tokenizer_encode_many(tokenizer, &one, 1, 1, &failed, monitor, err);
    *out = one.ids;
    return rc;
}
