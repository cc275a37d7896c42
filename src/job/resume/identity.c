#include "job/resume/identity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/digest.h"
#include "model/weights.h"

enum { GLANCED_TENSORS = 2048, GLANCED_BYTES = 4096 };

/* Values are shown for this and for flags, since the user can give them again. */
static const char REVISION[] = "the model's revision";

static const char DATES[] = "the dates of the model's files";

QN_PRINTF(3) static bool add(qn_strings *facts, const char *name, const char *format, ...) {
    char value[256];
    va_list args;
    va_start(args, format);
    vsnprintf(value, sizeof value, format, args);
    va_end(args);
    return qn_strings_add(facts, name) && qn_strings_add(facts, value);
}

static bool add_digest(qn_strings *facts, const char *name, uint64_t digest) {
    return add(facts, name, "%016" PRIx64, digest);
}

static bool add_switch(qn_strings *facts, const char *name, bool on) { return add(facts, name, on ? "on" : "off"); }

static bool add_number(qn_strings *facts, const char *name, uint64_t number) {
    return number ? add(facts, name, "%" PRIu64, number) : add(facts, name, "not given");
}

static bool add_schemes(qn_strings *facts, const quern_options *o) {
    qn_text names = {0};
    for (size_t i = 0; i < o->scheme_count; i++) qn_text_printf(&names, "%s%s", i ? " " : "", o->schemes[i]);
    for (size_t i = 0; i < names.length; i++) names.data[i] = (char)toupper((unsigned char)names.data[i]);
    bool added = !names.failed && add(facts, "--scheme", "%s", names.length ? names.data : "not given");
    qn_text_free(&names);
    /* In millionths, which no locale spells in its own way. */
    uint64_t bits = (uint64_t)(o->bits * 1e6 + 0.5);
    return added && add_number(facts, "--group-size", o->group_size) &&
           (!bits || add(facts, "--bits", "%" PRIu64 ".%06" PRIu64, bits / 1000000, bits % 1000000));
}

static uint64_t digest_samples(const qn_samples *s) {
    if (!s->count) return 0;
    uint64_t digest = qn_digest(s->starts, (s->count + 1) * sizeof *s->starts, 0);
    digest = qn_digest(s->ids, qn_samples_tokens(s) * sizeof *s->ids, digest);
    for (const qn_sample_picture *p = s->pictures; p && p < s->pictures + s->picture_count; p++) {
        digest = qn_digest((size_t[]){p->first_token, p->rows, p->cols}, 3 * sizeof(size_t), digest);
        digest = qn_digest(p->picture.rgb, p->picture.width * p->picture.height * 3, digest);
    }
    return s->picture_count ? qn_digest(&s->levels, sizeof s->levels, digest) : digest;
}

static bool add_data(qn_strings *facts, const quern_options *o, const qn_samples *samples) {
    return (!samples->count ||
            (add_number(facts, "--samples", o->samples) && add_number(facts, "--seq-len", o->seq_len) &&
             add(facts, "--seed", "%" PRIu64, o->seed) && add_number(facts, "--max-pixels", o->max_pixels) &&
             add_switch(facts, "--no-pictures", o->no_pictures))) &&
           add_digest(facts, "the calibration data", digest_samples(samples));
}

static uint64_t digest_headers(const qn_store *store) {
    uint64_t digest = 0;
    for (const qn_tensor *t = store->tensors.items; t < store->tensors.items + store->tensors.count; t++) {
        const char *dtype = qn_dtype_name(t->dtype);
        digest = qn_digest(dtype, strlen(dtype), qn_digest(t->name, strlen(t->name), digest));
        digest = qn_digest(t->shape.dims, t->shape.rank * sizeof *t->shape.dims, digest);
    }
    return digest;
}

qn_status qn_identify_call(qn_strings *facts, const qn_preparation *p, const qn_samples *samples, qn_error *err) {
    const quern_options *o = &p->job.options;
    const qn_text *config = &p->model->config.text;
    const char *commit = qn_source_commit(p->model->source);
    bool added = add_digest(facts, "the model's config.json", qn_digest(config->data, config->length, 0)) &&
                 add_digest(facts, "the model's tensors", digest_headers(p->model->store)) &&
                 add(facts, REVISION, "%s", commit ? commit : "") &&
                 add_digest(facts, "the recipe", o->recipe ? p->recipe->digest : 0) && add_schemes(facts, o) &&
                 add(facts, "--engine", o->engine == QUERN_ENGINE_VLLM ? "vllm" : "transformers") &&
                 add_switch(facts, "--strict", o->strict) && add_switch(facts, "--refine", o->refine) &&
                 add_switch(facts, "--keep-towers", o->keep_towers) && add_data(facts, o, samples);
    return added ? QUERN_OK : qn_fail_memory(err);
}

static qn_status read_everything(uint64_t *digest, qn_preparation *p, qn_error *err) {
    static const char TASK[] = "checking weights";
    const qn_model *model = p->model;
    const qn_module *end = model->modules + model->module_count;
    double done = 0, total = 0;
    for (const qn_module *m = model->modules; m < end; m++) total += m->weight ? (double)m->weight->bytes : 0;
    qn_status rc = qn_progress(&p->job.monitor, TASK, QUERN_UNIT_BYTES, 0, total, err);
    for (size_t i = 0; !rc && i < model->extra_count; i++)
        if (!(rc = qn_tensor_survey(digest, p->device, model->extras[i], false, err)))
            rc = qn_progress(&p->job.monitor, TASK, QUERN_UNIT_BYTES, 0, 0, err);
    for (const qn_module *m = model->modules; !rc && m < end; m++) {
        if (!m->weight) continue;
        if (m != model->head || !model->head_shared) rc = qn_tensor_survey(digest, p->device, m->weight, true, err);
        if (!rc && m->bias) rc = qn_tensor_survey(digest, p->device, m->bias, true, err);
        if (!rc)
            rc = qn_progress(&p->job.monitor, TASK, QUERN_UNIT_BYTES, done += (double)m->weight->bytes, total, err);
    }
    return rc;
}

static qn_status glance(qn_strings *facts, const qn_store *store, qn_error *err) {
    uint64_t dates = 0, parts = 0;
    for (const qn_file *file = store->files; file < store->files + store->file_count; file++)
        dates = qn_digest((int64_t[]){file->stamp.modified.tv_sec, file->stamp.modified.tv_nsec}, 2 * sizeof(int64_t),
                          dates);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < store->tensors.count; i += store->tensors.count / GLANCED_TENSORS + 1) {
        const qn_tensor *t = &store->tensors.items[i];
        rc = qn_file_digest(&parts, t->file, t->offset, qn_min(t->bytes, GLANCED_BYTES), parts, err);
    }
    if (rc) return rc;
    return add_digest(facts, "the first bytes of the model's weights", parts) && add_digest(facts, DATES, dates)
               ? QUERN_OK
               : qn_fail_memory(err);
}

qn_status qn_identify_weights(qn_strings *facts, qn_preparation *p, qn_error *err) {
    const qn_source *source = p->model->source;
    if (!p->plan.needs_data || qn_source_streams(source))
        return qn_source_commit(source) ? QUERN_OK : glance(facts, p->model->store, err);
    uint64_t digest = 0;
    qn_status rc = read_everything(&digest, p, err);
    return rc || add_digest(facts, "the model's weights", digest) ? rc : qn_fail_memory(err);
}

bool qn_identity_compare(qn_text *changes, const qn_strings *before, const qn_strings *now) {
    bool redated = false;
    for (size_t i = 0; i + 1 < now->count; i += 2)
        for (size_t k = 0; k + 1 < before->count; k += 2) {
            const char *name = now->items[i], *is = now->items[i + 1], *was = before->items[k + 1];
            if (strcmp(name, before->items[k]) != 0 || !strcmp(is, was)) continue;
            redated |= !strcmp(name, DATES);
            if (!strcmp(name, DATES)) continue;
            qn_text_printf(changes, "%s%s", changes->length ? ", " : "", name);
            if (*name == '-') qn_text_printf(changes, " (was %s, is %s)", was, is);
            if (!strcmp(name, REVISION) && *was) qn_text_printf(changes, " (was @%s, which may follow its name)", was);
        }
    return redated;
}
