/* Each origin is read once, since it may be a pipe. Only then is it known how many samples each must give. */
#include "data/samples.h"

#include <string.h>

#include "base/alloc.h"
#include "data/gallery.h"
#include "data/origin.h"

extern const unsigned char qn_calibration_text[], qn_evaluation_text[];
extern const size_t qn_calibration_text_size, qn_evaluation_text_size;

enum { FEW_TOKENS = 2048, LINE_STEP = 16 };

/* In samples. */
typedef struct {
    size_t available, dealt;
} share;

typedef struct {
    const qn_sample_request *request;
    qn_monitor *monitor;
    qn_coder coder;
    qn_renderer renderer;
    qn_marks marks;
    qn_gallery gallery;
    qn_origin *origins;
    share *shares;
    size_t origin_count;
    qn_ids lead; /* borrowed: what every window starts with */
    qn_ids ids;
    qn_samples samples;
} loader;

static qn_status fail_empty(const qn_origin *o, qn_error *err) {
    return qn_fail(err, QUERN_EINPUT, "%s: the data is empty%s", o->name,
                   o->rows.rows ? " in the columns that were read; name others with --column"
                                : "; give a file with text, or with rows of text or messages");
}

static size_t window_length(const loader *l) { return l->request->seq_len - l->lead.count; }

static qn_status read_built_in(loader *l, qn_error *err) {
    bool calibrating = l->request->use == QN_FOR_CALIBRATION;
    const char *name = calibrating ? "the built-in calibration text" : "the built-in evaluation text";
    qn_span text = calibrating ? (qn_span){(const char *)qn_calibration_text, qn_calibration_text_size}
                               : (qn_span){(const char *)qn_evaluation_text, qn_evaluation_text_size};
    l->origins[0] = qn_origin_start(name, &l->marks, &l->renderer, l->request->seed);
    qn_status rc = QUERN_OK;
    if (!l->request->wants_built_in)
        rc = qn_warn(l->monitor, err,
                     "no data was given, so %s serves; give --data with text like the model's real input", name);
    if (rc || (rc = qn_coder_open(&l->coder, err))) return rc;
    const qn_ids *bos = qn_tokenizer_prefix(l->coder.tokenizer);
    if (bos->count < l->request->seq_len) l->lead = *bos;
    return qn_prose_append(&l->origins[0].text, text, err);
}

static qn_status read_given(loader *l, size_t index, qn_error *err) {
    const char *path = l->request->files[index];
    const char *name = strcmp(path, QN_STANDARD_INPUT) != 0 ? path : "standard input";
    /* Parallel files would otherwise give the same rows. The first keeps the seed. */
    l->origins[index] = qn_origin_start(name, &l->marks, &l->renderer, l->request->seed ^ qn_scramble(index));
    return qn_origin_read(&l->origins[index], path, err);
}

static qn_status read_origin(loader *l, size_t index, qn_error *err) {
    qn_origin *o = &l->origins[index];
    size_t windows = 0;
    qn_status rc = l->request->file_count ? read_given(l, index, err) : read_built_in(l, err);
    if (rc || (rc = qn_prose_finish(&o->text, window_length(l), &windows, err))) return rc;
    l->samples.rows_read += o->rows.rows;
    l->shares[index].available = o->rows.pool.count + windows;
    return l->shares[index].available ? QUERN_OK : fail_empty(o, err);
}

/* Deals the samples out one at a time, among those that have any left. Returns how many were dealt. */
static size_t deal(share *shares, size_t count, size_t wanted) {
    size_t dealt = 0;
    for (size_t before = SIZE_MAX; dealt != before;) {
        before = dealt;
        for (size_t i = 0; i < count && dealt < wanted; i++) {
            if (shares[i].dealt == shares[i].available) continue;
            shares[i].dealt++;
            dealt++;
        }
    }
    return dealt;
}

static void add_sample(loader *l, const qn_ids *ids) {
    if (!ids->count) return;
    qn_ids_append(&l->ids, l->lead.items, l->lead.count);
    qn_ids_append(&l->ids, ids->items, qn_min(ids->count, window_length(l)));
    l->samples.starts[++l->samples.count] = l->ids.count;
}

static qn_status add_row(loader *l, qn_pick *pick, qn_error *err) {
    qn_status rc = QUERN_OK;
    if (!pick->pictures)
        add_sample(l, &pick->ids);
    else if (!(rc = qn_gallery_place(&l->gallery, pick, &l->ids, err)))
        l->samples.starts[++l->samples.count] = l->ids.count;
    qn_pick_free(pick);
    return rc;
}

static qn_status take_rows(loader *l, qn_origin *o, size_t count, qn_error *err) {
    qn_pool *pool = &o->rows.pool;
    qn_pool_keep(pool, count);
    qn_status rc = qn_coder_run(&l->coder, pool->items, pool->count, err);
    size_t doubled = 0;
    for (qn_pick *pick = pool->items; !rc && pool->count && pick < pool->items + pool->count; pick++) {
        doubled += qn_coder_undouble_bos(&l->coder, pick);
        l->samples.rows_used += pick->ids.count > 0;
        l->samples.rows_cut += qn_gallery_cut(&l->gallery, pick);
    }
    if (!rc) rc = qn_gallery_decode(&l->gallery, pool->items, pool->count, err);
    for (size_t i = 0; !rc && i < pool->count; i++) rc = add_row(l, &pool->items[i], err);
    if (rc || !doubled) return rc;
    return qn_warn(l->monitor, err, "%s: the text of %zu of the rows used starts with BOS, so no second one is added",
                   o->name, doubled);
}

static qn_status take_windows(loader *l, qn_origin *o, size_t count, qn_error *err) {
    qn_status rc = qn_prose_choose(&o->text, window_length(l), count, err);
    for (size_t i = 0; !rc && i < o->text.blocks.count; i++) {
        add_sample(l, &o->text.blocks.items[i].ids);
        qn_pick_free(&o->text.blocks.items[i]);
    }
    if (rc || !l->request->file_count || !qn_tokenizer_prefix(l->coder.tokenizer)->count) return rc;
    return qn_warn(
        l->monitor, err,
        "windows of plain text have no BOS, which this model's tokenizer puts first, and some models predict "
        "badly without it; give rows of text or messages, which get it");
}

static int compare_hashes(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Pictures of one size have the same tokens, so some of their lines must tell them apart. */
static void hash_pictures(uint64_t *hashes, const size_t *starts, const qn_samples *s) {
    for (size_t i = 0, sample = 0; i < s->picture_count; i++) {
        const qn_picture *picture = &s->pictures[i].picture;
        if (s->pictures[i].first_token < starts[0]) continue;
        while (s->pictures[i].first_token >= starts[sample + 1]) sample++;
        for (size_t y = 0, bytes = 3 * picture->width; y < picture->height; y += LINE_STEP)
            hashes[sample] =
                qn_scramble(hashes[sample]) ^ qn_hash((qn_span){(const char *)picture->rgb + y * bytes, bytes});
    }
}

/* Looks at the samples from `first` on. */
static qn_status warn_if_alike(const loader *l, const char *name, size_t first, qn_error *err) {
    const size_t *starts = l->samples.starts + first;
    size_t count = l->samples.count - first, copies = 0;
    uint64_t *hashes = l->ids.failed ? NULL : qn_calloc(count + 1, sizeof *hashes);
    if (!hashes) return qn_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        hashes[i] =
            qn_hash((qn_span){(const char *)(l->ids.items + starts[i]), (starts[i + 1] - starts[i]) * sizeof(int32_t)});
    hash_pictures(hashes, starts, &l->samples);
    qsort(hashes, count, sizeof *hashes, compare_hashes);
    for (size_t i = 1; i < count; i++) copies += hashes[i] == hashes[i - 1];
    free(hashes);
    if (copies < 2 || 3 * copies <= count) return QUERN_OK;
    return qn_warn(l->monitor, err,
                   "%s: %zu of its %zu samples are copies of others; look at them with `quern tokenize --show`, and if "
                   "they share a long start, such as a system prompt, raise --seq-len",
                   name, copies, count);
}

static qn_status take_share(loader *l, qn_origin *o, size_t count, qn_error *err) {
    if (!count)
        return qn_warn(l->monitor, err, "%s: not used, as there are more files than samples; raise --samples", o->name);
    size_t first = l->samples.count;
    qn_status rc = o->rows.pool.count ? take_rows(l, o, count, err) : take_windows(l, o, count, err);
    return rc || !l->request->file_count ? rc : warn_if_alike(l, o->name, first, err);
}

static qn_status check_choice(const loader *l, qn_error *err) {
    for (size_t i = 0; i < l->origin_count; i++)
        if (!l->request->column_count || l->origins[i].rows.had_choice) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "--column: none of the data has a column \"%.100s\"; check the name, or leave it out",
                   l->request->columns[0]);
}

static qn_status warn_if_few(const loader *l, qn_error *err) {
    const qn_sample_request *request = l->request;
    if (!request->file_count || request->use != QN_FOR_CALIBRATION || l->ids.count >= FEW_TOKENS) return QUERN_OK;
    return qn_warn(l->monitor, err,
                   "the data gave only %zu token%s, and calibration on fewer than %d is unreliable; %s", l->ids.count,
                   qn_plural(l->ids.count), FEW_TOKENS,
                   l->samples.count < request->samples ? "give more data" : "raise --samples or --seq-len");
}

static qn_status decode(loader *l, qn_error *err) {
    qn_samples *s = &l->samples;
    qn_status rc = qn_coder_open(&l->coder, err);
    if (!rc && !(s->text_starts = qn_calloc(s->count + 1, sizeof *s->text_starts))) rc = qn_fail_memory(err);
    qn_text text = {0};
    qn_text_append(&text, "", 0);
    for (size_t i = 0; !rc && i < s->count; i++) {
        rc = qn_tokenizer_decode(l->coder.tokenizer, l->ids.items + s->starts[i], s->starts[i + 1] - s->starts[i],
                                 &text, err);
        s->text_starts[i + 1] = text.length;
    }
    s->text = text.data;
    return !rc && text.failed ? qn_fail_memory(err) : rc;
}

static qn_status load(loader *l, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < l->origin_count; i++) rc = read_origin(l, i, err);
    if (rc || (rc = check_choice(l, err))) return rc;
    size_t dealt = deal(l->shares, l->origin_count, l->request->samples);
    if (!(l->samples.starts = qn_calloc(dealt + 1, sizeof *l->samples.starts))) return qn_fail_memory(err);
    for (size_t i = 0; !rc && i < l->origin_count; i++) rc = take_share(l, &l->origins[i], l->shares[i].dealt, err);
    if (rc) return rc;
    if (l->ids.failed) return qn_fail_memory(err);
    rc = l->samples.count ? warn_if_few(l, err) : fail_empty(l->origins, err);
    if (!rc) rc = qn_gallery_finish(&l->gallery, &l->ids, err);
    return rc || !l->request->decode ? rc : decode(l, err);
}

qn_status qn_samples_load(qn_samples *out, const qn_sample_request *request, qn_monitor *monitor, qn_error *err) {
    if (!request->samples || !request->seq_len)
        return qn_fail(err, QUERN_EUSAGE, "--samples and --seq-len must be at least 1");
    size_t count = qn_max(request->file_count, 1);
    loader l = {.request = request,
                .monitor = monitor,
                .coder = {.request = request, .monitor = monitor},
                .renderer = {.model_folder = request->model_folder, .monitor = monitor},
                .origins = qn_calloc(count, sizeof *l.origins),
                .shares = qn_calloc(count, sizeof *l.shares),
                .origin_count = count};
    l.marks = qn_marks_start(&l.coder);
    l.gallery = (qn_gallery){.marks = &l.marks, .samples = &l.samples};
    qn_status rc = l.origins && l.shares ? load(&l, err) : qn_fail_memory(err);
    for (size_t i = 0; l.origins && i < count; i++) qn_origin_free(&l.origins[i]);
    free(l.origins);
    free(l.shares);
    qn_tokenizer_close(l.coder.tokenizer);
    qn_chat_close(l.renderer.chat);
    qn_marks_free(&l.marks);
    qn_ids_free(&l.gallery.frame);
    l.samples.ids = l.ids.items;
    if (rc)
        qn_samples_free(&l.samples);
    else
        *out = l.samples;
    return rc;
}

void qn_samples_free(qn_samples *samples) {
    for (size_t i = 0; i < samples->picture_count; i++) qn_picture_free(&samples->pictures[i].picture);
    free(samples->pictures);
    free(samples->starts);
    free(samples->ids);
    free(samples->text);
    free(samples->text_starts);
    *samples = (qn_samples){0};
}
