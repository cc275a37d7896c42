#include "data/intake.h"

#include "base/alloc.h"
#include "data/rows/holdings.h"
#include "data/rows/losses.h"
#include "data/rows/messages.h"

enum { MOST_RUNAWAYS = 3, PATIENCE = 200 };

qn_intake qn_intake_start(qn_marks *marks, qn_renderer *renderer, uint64_t seed) {
    qn_pool pool = qn_pool_start(marks->coder->request->samples, seed);
    return (qn_intake){.coder = marks->coder, .renderer = renderer, .marks = marks, .pool = pool};
}

static bool sees(const qn_intake *in) { return in->coder->request->sight.kind != QN_SIGHT_NONE; }

static const char *why_left_out(const qn_intake *in) {
    const char *why = in->coder->request->sight.why_none;
    if (sees(in)) return "only text and pictures are used";
    return why ? why : "only text is used: this model has no vision tower that quern can run";
}

static qn_status tally(qn_tally *t, qn_error *err) {
    return t->count++ || (t->first = qn_strdup(err->message)) ? QUERN_OK : qn_fail_memory(err);
}

/* Many sets have some conversations that a template refuses. If most are, the two don't belong together. */
static qn_status check_refusals(const qn_intake *in, qn_error *err) {
    if (2 * in->refused.count <= in->rendered) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s (the chat template refuses %zu of the %zu conversations tried)",
                   in->refused.first, in->refused.count, in->rendered);
}

static qn_status note_refusal(qn_intake *in, qn_error *err) {
    if (qn_render_ran_away(err) && ++in->runaways == MOST_RUNAWAYS)
        return qn_fail(err, QUERN_EINPUT, "%s (it has passed its limits %d times, so check the template too)",
                       err->message, MOST_RUNAWAYS);
    qn_status rc = tally(&in->refused, err);
    return rc || in->refused.count < PATIENCE ? rc : check_refusals(in, err);
}

static qn_status note_loss(qn_intake *in, qn_loss loss, qn_place place, qn_error *err) {
    if (!loss.key) return QUERN_OK;
    qn_error_set(err, QUERN_EINPUT, "\"%.100s\"", loss.key);
    if (loss.message) qn_error_set(err, QUERN_EINPUT, "%s of message %zu", err->message, loss.message);
    qn_at_place(QUERN_EINPUT, place, err);
    return tally(&in->incomplete, err);
}

static qn_status add_conversation(qn_intake *in, qn_row *row, qn_pick *pick, qn_error *err) {
    qn_status rc = qn_progress(in->coder->monitor, "reading data", QUERN_UNIT_BYTES, 0, 0, err);
    qn_renderer *renderer = row->pictures ? &in->marks->renderer : in->renderer;
    if (rc || (rc = qn_renderer_open(renderer, err))) return rc;
    qn_text text = {0};
    in->rendered++;
    pick->special_tokens = !renderer->chat; /* a template writes its own */
    rc = row->pictures ? qn_marks_render(in->marks, row, &text, &pick->special_tokens, err)
                       : qn_render_row(renderer, row, &text, err);
    if (!rc && !text.length)
        rc = qn_fail(err, QUERN_EINPUT, "the chat template in %s gives no text; check that it is not empty",
                     renderer->model_folder);
    if (qn_at_place(rc, pick->place, err) == QUERN_EINPUT)
        rc = note_refusal(in, err);
    else if (!rc && !(rc = note_loss(in, qn_find_loss(row, qn_span_of(&text)), pick->place, err)) &&
             !(rc = qn_coder_hold(in->coder, pick, qn_span_of(&text), err)))
        rc = qn_pool_add(&in->pool, pick, err);
    qn_text_free(&text);
    return rc;
}

static qn_status add_pick(qn_intake *in, qn_row *row, qn_pick *pick, qn_error *err) {
    pick->pictures = json_object_get(row->pictures);
    if (row->messages) return add_conversation(in, row, pick, err);
    pick->expanded = !row->text;
    pick->special_tokens = row->text != NULL;
    pick->ids = row->ids;
    row->ids = (qn_ids){0};
    qn_status rc = row->text ? qn_coder_hold(in->coder, pick, qn_json_span(row->text), err) : QUERN_OK;
    return rc ? rc : qn_pool_add(&in->pool, pick, err);
}

static qn_status warn_of_unused(qn_intake *in, qn_json *json, const qn_fields *f, const qn_row *row, const char *file,
                                qn_error *err) {
    qn_text unused = {0};
    qn_list_unused(&unused, json, f, row->messages);
    qn_status rc = unused.failed ? qn_fail_memory(err) : QUERN_OK;
    bool asks = f->shape == QN_COLUMN_QUESTION, pair = asks && f->of[QN_COLUMN_ANSWER].name;
    if (!rc && (in->told_unused = unused.length > 0))
        rc = qn_warn(in->coder->monitor, err,
                     "%s: \"%.100s%s%.100s\" is used and %s %s not; for another choice name one column, or a "
                     "question's and its answer's, with --column",
                     file, asks ? f->of[QN_COLUMN_QUESTION].name : f->sample.name, pair ? "\" with \"" : "",
                     pair ? f->of[QN_COLUMN_ANSWER].name : "", unused.data,
                     strstr(unused.data, "\", \"") ? "are" : "is");
    qn_text_free(&unused);
    return rc;
}

static qn_status voice_doubts(qn_intake *in, qn_json *json, const qn_fields *f, const qn_row *row, const char *file,
                              qn_error *err) {
    qn_monitor *monitor = in->coder->monitor;
    qn_status rc = QUERN_OK;
    if (in->memory.choice_missed && !in->told_missed)
        rc = qn_warn(monitor, err, "%s: it has no column \"%s\", so the usual names serve", file,
                     in->memory.choice.names[0]);
    if (!rc && f->guessed && !in->told_guess)
        rc = qn_warn(monitor, err,
                     "%s: the column \"%.100s\" is taken for the sample, by a guess; name the right one with --column",
                     file, f->sample.name);
    in->told_missed |= in->memory.choice_missed;
    in->told_guess |= f->guessed;
    return rc || in->told_unused || in->memory.choice_held ? rc : warn_of_unused(in, json, f, row, file, err);
}

/* The column may be what the parts of the messages refer to. */
static size_t leave_out(qn_row *row, bool (*is_of_kind)(const qn_json *part), const qn_json *column) {
    return qn_max(qn_messages_remove_parts(row->messages, is_of_kind),
                  qn_is_list(column) ? qn_json_length(column) : column != NULL);
}

/* Empty rows draw no lot, so that they do not move the choice. */
static qn_status offer(qn_intake *in, qn_json *json, const qn_fields *f, qn_row *row, qn_place place, qn_error *err) {
    in->rows++;
    in->empty += qn_row_is_empty(row);
    in->joined += f->joined;
    in->media += leave_out(row, qn_part_is_sound_or_video, f->of[QN_COLUMN_MEDIA].value);
    if (!sees(in)) in->media += leave_out(row, qn_part_is_picture, f->of[QN_COLUMN_PICTURES].value);
    if (qn_row_is_empty(row) || !qn_pool_draw(&in->pool)) return QUERN_OK;
    qn_pick pick = {.place = place};
    qn_status rc = voice_doubts(in, json, f, row, place.file, err);
    if (!rc) rc = add_pick(in, row, &pick, err);
    qn_pick_free(&pick);
    return rc;
}

/* As pandas writes a table by default, or with most of its other orients. */
static bool looks_like_columns(qn_json *json) {
    if (!qn_is_object(json)) return qn_is_list(json) && !qn_lists_objects(json);
    struct json_object_iter member;
    json_object_object_foreachC(json, member) {
        if (!qn_is_object(member.val) && (qn_json_length(member.val) < 2 || qn_lists_objects(member.val))) return false;
        if (json_object_is_type(qn_json_at(member.val, 0), json_type_int) && json_object_object_length(json) == 1)
            return false;
    }
    return true;
}

/* A row that went through json.dumps twice is a string. Gives a new reference. */
static qn_json *decode_again(qn_json *json) {
    qn_json *inner = NULL;
    qn_error ignored;
    if (!qn_unspell(&inner, json, "", &ignored) && (qn_is_object(inner) || qn_holds_messages(inner))) return inner;
    qn_json_free(inner);
    return json_object_get(json);
}

static qn_status take(void *context, qn_json *given, qn_place place, qn_error *err) {
    qn_intake *in = context;
    const qn_sample_request *request = in->coder->request;
    qn_row_rules rules = {request->vocab_size, qn_add(request->seq_len, 1), in->from_structs};
    size_t failures = qn_unspell_failures();
    qn_json *json = decode_again(given);
    qn_fields fields;
    qn_row row = {0};
    qn_status rc = qn_fields_find(&fields, json, &in->memory, err);
    in->had_choice |= in->memory.choice_held;
    if (!rc)
        rc =
            sees(in) ? qn_marks_make_row(in->marks, &row, &fields, rules, err) : qn_row_make(&row, &fields, rules, err);
    if (rc == QUERN_EINPUT && !in->rows && !in->from_structs && looks_like_columns(json))
        qn_error_set(err, rc, "%s (if the file is a table from pandas, write it with orient=\"records\")",
                     err->message);
    if (!qn_at_place(rc, place, err)) rc = offer(in, json, &fields, &row, place, err);
    if (qn_unspell_failures() != failures) rc = qn_fail_memory(err);
    qn_row_free(&row);
    qn_json_free(json);
    return rc;
}

qn_sink qn_intake_sink(qn_intake *in, bool from_structs) {
    const qn_sample_request *request = in->coder->request;
    free(in->memory.column);
    in->memory = (qn_field_memory){
        {request->columns, request->column_count}, .choice_is_optional = request->file_count > 1, .sees = sees(in)};
    in->from_structs = from_structs;
    return (qn_sink){take, in, in->memory.choice, sees(in), why_left_out(in)};
}

qn_status qn_intake_finish(qn_intake *in, const char *name, qn_error *err) {
    qn_monitor *monitor = in->coder->monitor;
    qn_status rc = check_refusals(in, err);
    if (!rc && in->refused.count)
        rc =
            qn_warn(monitor, err,
                    "%s: passed over %zu of the %zu conversations tried, which the chat template refuses; the first is "
                    "at %s",
                    name, in->refused.count, in->rendered, in->refused.first);
    if (!rc && in->incomplete.count)
        rc = qn_warn(monitor, err,
                     "%s: the chat template leaves something out of %zu of the %zu conversations tried, first at %s; "
                     "see what is left with `quern tokenize --show`",
                     name, in->incomplete.count, in->rendered, in->incomplete.first);
    if (!rc && in->empty && in->pool.count)
        rc = qn_warn(monitor, err, "%s: skipped %zu empty row%s", name, in->empty, qn_plural(in->empty));
    if (!rc && in->media)
        rc = qn_warn(monitor, err, "%s: left out %zu %saudio or video part%s, since %s", name, in->media,
                     sees(in) ? "" : "image, ", qn_plural(in->media), why_left_out(in));
    if (!rc && in->joined)
        rc = qn_warn(monitor, err,
                     "%s: a blank joins the first prompt and its completion, so in %zu row%s the two are one text, "
                     "without the chat template; for conversations give --column prompt --column completion",
                     name, in->joined, qn_plural(in->joined));
    return rc;
}

void qn_intake_free(qn_intake *in) {
    qn_pool_free(&in->pool);
    free(in->memory.column);
    free(in->refused.first);
    free(in->incomplete.first);
}
