#include "data/gallery.h"

#include "base/alloc.h"
#include "data/pictures/sources.h"

enum { BATCH_PER_THREAD = 8, COSTLY_FACTOR = 3 };

static const qn_sample_request *request_of(const qn_gallery *g) { return g->marks->coder->request; }

static size_t tokens_of(const qn_sample_picture *p) { return p->rows * p->cols; }

/* How many ids from `at` on stand for one picture: none, a mark, or in a row of ids all its tokens. */
static size_t mark_length(const qn_gallery *g, const qn_pick *pick, size_t at) {
    size_t end = at, most = pick->expanded ? pick->ids.count : at + 1;
    while (pick->pictures && end < most && (size_t)pick->ids.items[end] == request_of(g)->sight.token) end++;
    return end - at;
}

bool qn_gallery_cut(qn_gallery *g, qn_pick *pick) {
    size_t at = 0, marks = 0, count = qn_json_length(pick->pictures);
    for (size_t words = 0; at < pick->ids.count && words < request_of(g)->seq_len;) {
        size_t length = mark_length(g, pick, at);
        ++*(length ? &marks : &words);
        at += qn_max(length, 1);
    }
    if (at == pick->ids.count) return false;
    pick->ids.count = at;
    if (marks < count) {
        g->dropped += count - marks;
        json_object_array_del_idx(pick->pictures, marks, count - marks);
    }
    return true;
}

/* One picture of a pick. */
typedef struct {
    qn_pick *pick;
    size_t index;
    qn_error fault;
} task;

typedef struct {
    task *tasks;
    size_t count, capacity;
    size_t done, total;
    size_t sample_tokens; /* of the pick that the last picture was in, so far */
} batch;

static qn_status open_gallery(qn_gallery *g, qn_error *err) {
    if (g->opened) return QUERN_OK;
    g->opened = true;
    const qn_sample_request *request = request_of(g);
    qn_status rc = qn_processor_read(&g->processor, request->model_folder, request->sight, request->most_pixels, err);
    g->samples->levels = g->processor.levels;
    return rc ? rc : qn_marks_frame(g->marks, &g->frame, err);
}

/* The limit is checked picture by picture, so that a row of thousands is refused before they fill the memory. */
static qn_status settle(const qn_gallery *g, batch *b, const task *t, qn_sample_picture *p, qn_error *err) {
    if (t->fault.status) {
        *err = t->fault;
        return err->status;
    }
    size_t side = g->processor.sight.patch * g->processor.sight.merge;
    p->rows = p->picture.height / side;
    p->cols = p->picture.width / side;
    json_object_array_put_idx(t->pick->pictures, t->index, NULL); /* frees its encoded bytes */
    if (!t->index) b->sample_tokens = t->pick->ids.count;
    if (!t->pick->expanded) b->sample_tokens += tokens_of(p) + g->frame.count - 1;
    if (b->sample_tokens <= QN_LONGEST_SAMPLE) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "with its pictures the sample is longer than the limit of %d tokens; lower --max-pixels, or split "
                   "the row",
                   QN_LONGEST_SAMPLE);
}

static qn_status run_batch(qn_gallery *g, batch *b, qn_error *err) {
    qn_samples *s = g->samples;
    if (!qn_reserve(&s->pictures, &g->capacity, s->picture_count + b->count, sizeof *s->pictures))
        return qn_fail_memory(err);
    qn_sample_picture *pictures = s->pictures + s->picture_count;
    s->picture_count += b->count;
#pragma omp parallel for schedule(dynamic) num_threads(qn_coder_threads(g->marks->coder))
    for (size_t i = 0; i < b->count; i++) {
        task *t = &b->tasks[i];
        pictures[i] = (qn_sample_picture){0};
        t->fault.status = qn_picture_source_load(&pictures[i].picture, qn_json_at(t->pick->pictures, t->index),
                                                 t->index + 1, t->pick->place.file, &g->processor, &t->fault);
    }
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < b->count; i++)
        rc = qn_at_place(settle(g, b, &b->tasks[i], &pictures[i], err), b->tasks[i].pick->place, err);
    b->done += b->count;
    b->count = 0;
    return rc ? rc
              : qn_progress(g->marks->coder->monitor, "decoding", QUERN_UNIT_PICTURES, (double)b->done,
                            (double)b->total, err);
}

qn_status qn_gallery_decode(qn_gallery *g, qn_pick *picks, size_t count, qn_error *err) {
    batch b = {.capacity = BATCH_PER_THREAD * (size_t)qn_coder_threads(g->marks->coder)};
    for (size_t i = 0; i < count; i++) b.total += qn_json_length(picks[i].pictures);
    if (!b.total) return QUERN_OK;
    qn_status rc = open_gallery(g, err);
    if (!rc && !(b.tasks = qn_calloc(b.capacity, sizeof *b.tasks))) rc = qn_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        for (size_t index = 0; !rc && index < qn_json_length(picks[i].pictures); index++) {
            b.tasks[b.count++] = (task){.pick = &picks[i], .index = index};
            if (b.count == b.capacity || b.done + b.count == b.total) rc = run_batch(g, &b, err);
        }
    }
    free(b.tasks);
    return rc;
}

static void append_picture(const qn_gallery *g, qn_sample_picture *p, bool framed, qn_ids *all) {
    int32_t token = (int32_t)request_of(g)->sight.token;
    if (framed) qn_ids_append(all, &g->frame.items[0], 1);
    p->first_token = all->count;
    for (size_t i = 0; i < tokens_of(p); i++) qn_ids_append(all, &token, 1);
    if (framed) qn_ids_append(all, &g->frame.items[1], 1);
}

static qn_status place(qn_gallery *g, const qn_pick *pick, qn_ids *all, qn_error *err) {
    size_t marks = 0, count = qn_json_length(pick->pictures);
    for (size_t at = 0, length; at < pick->ids.count; at += qn_max(length, 1)) {
        if (!(length = mark_length(g, pick, at))) {
            qn_ids_append(all, &pick->ids.items[at], 1);
            continue;
        }
        if (++marks > count) break;
        qn_sample_picture *p = &g->samples->pictures[g->placed++];
        if (pick->expanded && length != tokens_of(p))
            return qn_fail(err, QUERN_EINPUT,
                           "picture %zu takes %zu tokens, but the ids have %zu for it; make them with this model's "
                           "processor, and the same --max-pixels",
                           marks, tokens_of(p), length);
        append_picture(g, p, g->frame.count && !pick->expanded, all);
    }
    if (marks == count) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "the tokenizer does not give one picture token for each picture; check that its files belong to "
                   "this model");
}

qn_status qn_gallery_place(qn_gallery *g, const qn_pick *pick, qn_ids *all, qn_error *err) {
    return qn_at_place(place(g, pick, all, err), pick->place, err);
}

qn_status qn_gallery_finish(const qn_gallery *g, const qn_ids *all, qn_error *err) {
    const qn_sample_request *request = request_of(g);
    qn_monitor *monitor = g->marks->coder->monitor;
    size_t count = g->samples->picture_count, tokens = 0, alike = 0, asked = qn_mul(request->samples, request->seq_len);
    for (size_t i = 0; i < count; i++) tokens += tokens_of(&g->samples->pictures[i]);
    for (size_t i = 0; request->sight.kind && i < all->count; i++)
        alike += (size_t)all->items[i] == request->sight.token;
    qn_status rc = QUERN_OK;
    if (g->dropped)
        rc = qn_warn(monitor, err, "left out %zu picture%s beyond the first %zu tokens of text; raise --seq-len",
                     g->dropped, qn_plural(g->dropped), request->seq_len);
    if (!rc && all->count > qn_mul(asked, COSTLY_FACTOR))
        rc = qn_warn(monitor, err,
                     "pictures take %zu tokens, so the samples have %zu, which is %.0f times --samples x --seq-len, "
                     "and time and memory grow with that; for smaller pictures give --max-pixels (they have %zu pixels "
                     "on average)",
                     tokens, all->count, (double)all->count / (double)asked,
                     tokens * request->sight.patch * request->sight.patch * request->sight.merge *
                         request->sight.merge / qn_max(count, 1));
    if (!rc && alike > tokens)
        rc = qn_warn(monitor, err,
                     "samples without pictures hold the picture token %zu time%s, where it counts as any other; if "
                     "they had pictures, give those in a column \"images\"",
                     alike - tokens, qn_plural(alike - tokens));
    return rc;
}
