#include "data/intake.h"

#include "base/alloc.h"
#include "data/rows/messages.h"

/* Large sets have the odd conversation that a strict template refuses. More than one in twenty is a mismatch. */
enum { RENDERED_PER_REFUSAL = 20, PATIENCE = 200 };

qn_intake qn_intake_start(qn_coder *coder, qn_renderer *renderer) {
    qn_pool pool = qn_pool_start(coder->request->samples, coder->request->seed);
    return (qn_intake){.coder = coder, .renderer = renderer, .pool = pool};
}

static qn_status check_refusals(const qn_intake *in, qn_error *err) {
    if (in->refused * RENDERED_PER_REFUSAL <= in->rendered) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s (the chat template refuses %zu of the %zu conversations tried)",
                   in->first_refusal, in->refused, in->rendered);
}

static qn_status note_refusal(qn_intake *in, qn_error *err) {
    if (!in->refused++ && !(in->first_refusal = qn_strdup(err->message))) return qn_fail_memory(err);
    return in->refused < PATIENCE ? QUERN_OK : check_refusals(in, err);
}

static qn_status add_conversation(qn_intake *in, qn_row *row, qn_pick *pick, qn_error *err) {
    qn_status rc = qn_renderer_open(in->renderer, err);
    if (rc) return rc;
    qn_text text = {0};
    in->rendered++;
    pick->special_tokens = !in->renderer->chat; /* a template writes its own */
    rc = qn_render_row(in->renderer, row, &text, err);
    if (!rc && !text.length)
        rc = qn_fail(err, QUERN_EINPUT, "the chat template makes no text of it; mend or remove the row");
    if (qn_at_place(rc, pick->place, err) == QUERN_EINPUT)
        rc = note_refusal(in, err);
    else if (!rc && !(rc = qn_coder_hold(in->coder, pick, qn_span_of(&text), err)))
        rc = qn_pool_add(&in->pool, pick, err);
    qn_text_free(&text);
    return rc;
}

static qn_status add_pick(qn_intake *in, qn_row *row, qn_pick *pick, qn_error *err) {
    if (row->messages) return add_conversation(in, row, pick, err);
    pick->special_tokens = row->text != NULL;
    pick->ids = row->ids;
    row->ids = (qn_ids){0};
    qn_status rc = row->text ? qn_coder_hold(in->coder, pick, qn_json_span(row->text), err) : QUERN_OK;
    return rc ? rc : qn_pool_add(&in->pool, pick, err);
}

/* Empty rows draw no lot, so that they do not move the choice. */
static qn_status offer(qn_intake *in, qn_row *row, qn_place place, qn_error *err) {
    in->rows++;
    in->empty += qn_row_is_empty(row);
    in->joined += row->joined;
    in->media += qn_messages_remove_media(row->messages);
    if (qn_row_is_empty(row) || !qn_pool_draw(&in->pool)) return QUERN_OK;
    qn_pick pick = {.place = place};
    qn_status rc = add_pick(in, row, &pick, err);
    qn_pick_free(&pick);
    return rc;
}

static qn_status voice_doubts(qn_intake *in, const qn_fields *fields, const char *file, qn_error *err) {
    if (in->doubted || (!fields->unused && !in->memory.choice_missed)) return QUERN_OK;
    in->doubted = true;
    if (!fields->unused)
        return qn_warn(in->coder->monitor, err, "%s: it has no column \"%s\", so the usual names serve", file,
                       in->memory.choice.names[0]);
    return qn_warn(
        in->coder->monitor, err,
        "%s: \"%.100s\" is used and \"%.100s\" is not; for another choice name one column, or a question's and "
        "its answer's, with --column",
        file, fields->used, fields->unused);
}

static qn_status take(void *context, qn_json *json, qn_place place, qn_error *err) {
    qn_intake *in = context;
    const qn_sample_request *request = in->coder->request;
    qn_row_rules rules = {request->vocab_size, qn_add(request->seq_len, 1), in->from_structs};
    qn_fields fields;
    qn_row row = {0};
    qn_status rc = qn_fields_find(&fields, json, &in->memory, err);
    if (!rc) rc = qn_row_make(&row, &fields, rules, err);
    if (!qn_at_place(rc, place, err) && !(rc = voice_doubts(in, &fields, place.file, err)))
        rc = offer(in, &row, place, err);
    qn_row_free(&row);
    return rc;
}

qn_sink qn_intake_sink(qn_intake *in, bool from_structs) {
    const qn_sample_request *request = in->coder->request;
    free(in->memory.column);
    in->memory =
        (qn_field_memory){{request->columns, request->column_count}, .choice_is_optional = request->file_count > 1};
    in->from_structs = from_structs;
    return (qn_sink){take, in, in->memory.choice};
}

static const char *plural(size_t count) { return count == 1 ? "" : "s"; }

qn_status qn_intake_finish(qn_intake *in, const char *name, qn_error *err) {
    qn_monitor *monitor = in->coder->monitor;
    qn_status rc = check_refusals(in, err);
    if (!rc && in->refused)
        rc = qn_warn(monitor, err, "%s: passed over %zu conversation%s that the chat template refuses, the first at %s",
                     name, in->refused, plural(in->refused), in->first_refusal);
    if (!rc && in->empty && in->pool.count)
        rc = qn_warn(monitor, err, "%s: skipped %zu empty row%s", name, in->empty, plural(in->empty));
    if (!rc && in->media)
        rc = qn_warn(monitor, err, "%s: left out %zu image, audio or video part%s, since only text is used", name,
                     in->media, plural(in->media));
    if (!rc && in->joined)
        rc = qn_warn(monitor, err,
                     "%s: in %zu row%s a blank joins prompt and completion, so they are one text, without the chat "
                     "template; to make them a conversation, strip the blank",
                     name, in->joined, plural(in->joined));
    return rc;
}

void qn_intake_free(qn_intake *in) {
    qn_pool_free(&in->pool);
    free(in->memory.column);
    free(in->first_refusal);
}
