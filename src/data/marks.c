#include "data/marks.h"

#include "data/rows/picture_parts.h"
#include "data/tokenizer/names.h"

#define VISION_START "<|vision_start|>"
#define VISION_END "<|vision_end|>"

qn_marks qn_marks_start(qn_coder *coder) {
    return (qn_marks){.coder = coder, .renderer = {coder->request->model_folder, coder->monitor, .as_processor = true}};
}

/* Gives -1 for what is not one token. */
static qn_status find_id(int32_t *id, const qn_marks *m, qn_span spelling, qn_error *err) {
    qn_ids ids = {0};
    qn_monitor silent = {0};
    qn_status rc =
        spelling.length ? qn_tokenizer_encode(m->coder->tokenizer, spelling, false, &ids, &silent, err) : QUERN_OK;
    *id = !rc && ids.count == 1 ? ids.items[0] : -1;
    qn_ids_free(&ids);
    return rc;
}

static qn_status open_marks(qn_marks *m, qn_error *err) {
    if (m->framed.length) return QUERN_OK;
    const qn_sample_request *request = m->coder->request;
    int32_t token = (int32_t)request->sight.token, found = -1, start = -1;
    qn_status rc = qn_coder_open(m->coder, err);
    if (!rc) rc = qn_read_named_tokens(&m->named, request->model_folder, err);
    if (!rc) rc = qn_tokenizer_decode(m->coder->tokenizer, &token, 1, &m->token, err);
    if (!rc) rc = find_id(&found, m, qn_span_of(&m->token), err);
    if (rc || (rc = find_id(&start, m, qn_name(VISION_START), err))) return rc;
    if (found != token)
        return qn_fail(err, QUERN_EINPUT,
                       "the tokenizer has no token for the image_token_id %d of config.json; check that its files "
                       "belong to this model",
                       token);
    qn_text_printf(&m->framed, "%s%s%s", start < 0 ? "" : VISION_START, m->token.data, start < 0 ? "" : VISION_END);
    return m->framed.failed ? qn_fail_memory(err) : QUERN_OK;
}

qn_status qn_marks_frame(qn_marks *m, qn_ids *frame, qn_error *err) {
    static const char *const names[] = {"boi_token", "eoi_token"};
    const qn_sample_request *request = m->coder->request;
    if (request->sight.kind != QN_SIGHT_FILLING) return QUERN_OK;
    qn_status rc = open_marks(m, err);
    for (size_t i = 0; !rc && i < QN_COUNT(names); i++) {
        int32_t id = -1;
        rc = find_id(&id, m, qn_json_span(qn_json_get(m->named, names[i])), err);
        if (!rc && (id < 0 || (size_t)id >= request->vocab_size))
            rc = qn_fail(err, QUERN_EINPUT,
                         "%s: tokenizer_config.json names no token of the model as %s, which pictures need; fetch the "
                         "file again",
                         request->model_folder, names[i]);
        qn_ids_append(frame, &id, 1);
    }
    return !rc && frame->failed ? qn_fail_memory(err) : rc;
}

static size_t count_marks(const qn_marks *m, qn_span text) {
    size_t count = 0;
    for (const char *at; text.length && (at = memmem(text.data, text.length, m->token.data, m->token.length)); count++)
        text = qn_slice(text, (size_t)(at - text.data) + m->token.length, text.length);
    return count;
}

static size_t count_runs(const qn_ids *ids, size_t token) {
    size_t runs = 0;
    for (size_t i = 0; i < ids->count; i++)
        runs += (size_t)ids->items[i] == token && (!i || (size_t)ids->items[i - 1] != token);
    return runs;
}

/* Without the types of parts, so that the texts of neighbours meet as they do in a template. */
static void join_strings(qn_text *out, qn_json *value) {
    qn_span string = qn_json_span(value);
    if (string.data) qn_text_append(out, string.data, string.length);
    for (size_t i = 0; i < qn_json_length(value); i++) join_strings(out, qn_json_at(value, i));
    if (!qn_is_object(value)) return;
    struct json_object_iter member;
    json_object_object_foreachC(value, member) {
        if (strcmp(member.key, "type") != 0) join_strings(out, member.val);
    }
}

/* A mark in the words of a conversation could not be told from those of its template. */
static qn_status refuse_own_marks(const qn_marks *m, const qn_row *row, qn_error *err) {
    qn_json *const values[] = {row->messages, row->tools, row->documents, row->variables};
    qn_text words = {0};
    for (size_t i = 0; i < QN_COUNT(values); i++) join_strings(&words, values[i]);
    qn_status rc = words.failed ? qn_fail_memory(err) : QUERN_OK;
    if (!rc && count_marks(m, qn_span_of(&words)))
        rc = qn_fail(err, QUERN_EINPUT,
                     "the row has pictures, and its text holds their token %s; remove that, or write <image> where a "
                     "picture of its column goes",
                     m->token.data);
    qn_text_free(&words);
    return rc;
}

/* Ids, and text that has been through a template, have their marks already. */
static qn_status adopt_column(const qn_marks *m, qn_row *row, qn_field column, qn_json *listed, qn_error *err) {
    size_t marks =
        row->text ? count_marks(m, qn_json_span(row->text)) : count_runs(&row->ids, m->coder->request->sight.token);
    row->pictures = json_object_get(listed);
    return qn_check_picture_count(marks, "picture tokens", column, listed, err);
}

static qn_status make_row(qn_marks *m, qn_row *row, qn_fields *f, qn_json *listed, qn_row_rules rules, qn_error *err) {
    qn_field column = f->of[QN_COLUMN_PICTURES];
    bool is_text = f->shape == QN_COLUMN_TEXT && listed;
    qn_status rc = is_text ? open_marks(m, err) : QUERN_OK;
    if (rc) return rc;
    if (listed && !(is_text && count_marks(m, qn_json_span(f->sample.value)))) qn_fields_ask_about_pictures(f);
    if (listed) rules.most_ids = SIZE_MAX;
    if ((rc = qn_row_make(row, f, rules, err)) || qn_row_is_empty(row)) return rc;
    if (!row->messages && !listed) return QUERN_OK;
    if (!row->messages) return row->text && (rc = open_marks(m, err)) ? rc : adopt_column(m, row, column, listed, err);
    if ((rc = qn_gather_pictures(row, column, listed, err)) || !row->pictures || (rc = open_marks(m, err))) return rc;
    return refuse_own_marks(m, row, err);
}

qn_status qn_marks_make_row(qn_marks *m, qn_row *row, qn_fields *f, qn_row_rules rules, qn_error *err) {
    qn_json *listed = NULL;
    qn_status rc = qn_list_picture_column(&listed, f->of[QN_COLUMN_PICTURES], err);
    if (!rc) rc = make_row(m, row, f, listed, rules, err);
    qn_json_free(listed);
    return rc;
}

qn_status qn_marks_render(qn_marks *m, qn_row *row, qn_text *out, bool *special_tokens, qn_error *err) {
    qn_status rc = m->renderer.knows_parts ? QUERN_OK : qn_spell_picture_parts(row->messages, m->framed.data, err);
    if (rc || (rc = qn_render_row(&m->renderer, row, out, err))) return rc;
    /* Unlike a tokenizer, a processor adds them to a template's text that lacks BOS. */
    const char *bos = qn_json_string(qn_json_get(m->named, "bos_token"));
    *special_tokens = !bos || !out->length || !qn_starts_with(out->data, bos);
    size_t marks = count_marks(m, qn_span_of(out)), count = qn_json_length(row->pictures);
    if (marks == count) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "the chat template writes %zu of %s for %zu picture%s; put pictures in the user's messages, and "
                   "check that the template is this model's",
                   marks, m->token.data, count, qn_plural(count));
}

void qn_marks_free(qn_marks *m) {
    qn_chat_close(m->renderer.chat);
    qn_json_free(m->named);
    qn_text_free(&m->token);
    qn_text_free(&m->framed);
}
