/* A quick scan for brackets and quotes finds where each row ends, and only that much is parsed at a time. */
#include "base/alloc.h"
#include "base/literal.h"
#include "data/containers/sink.h"
#include "data/rows/messages.h"

#define BLANKS " \t\n"

enum { LOOK_AHEAD = 4 << 20, STEP = 1 << 16 };

/* A string that is not closed ends with its line. */
static size_t string_end(qn_reader *r, size_t at, bool *closed) {
    for (at++; qn_reader_byte(r, at = qn_reader_find(r, at, "\"\\\n")) == '\\';)
        at += qn_reader_byte(r, at + 1) == QN_END ? 1 : 2;
    *closed = qn_reader_byte(r, at) == '"';
    return at + *closed;
}

/* For a broken value, any offset beyond the fault. */
static size_t value_end(qn_reader *r, size_t at) {
    int c = qn_reader_byte(r, at);
    if (c != '"' && c != '[' && c != '{') return c == QN_END ? at : qn_reader_find(r, at + 1, BLANKS ",]}");
    bool sound = true;
    for (size_t depth = 0;; c = qn_reader_byte(r, at = qn_reader_find(r, at, "\"[]{}"))) {
        if (c == QN_END) return at;
        at = c == '"' ? string_end(r, at, &sound) : at + 1;
        depth += c == '[' || c == '{';
        depth -= c == ']' || c == '}';
        if (!depth || !sound) return at;
    }
}

/* Takes the blanks, however many, and gives the byte after them. */
static int take_blanks(qn_reader *r) {
    size_t horizon = r->horizon;
    r->horizon = STEP;
    for (size_t length; (length = qn_reader_skip_bom(r, qn_reader_skip(r, 0, BLANKS)));) qn_reader_take(r, length);
    r->horizon = horizon;
    return qn_reader_byte(r, 0);
}

static qn_status fail_syntax(const qn_reader *r, qn_place place, const char *cause, qn_error *err) {
    if (r->status) return r->status;
    return qn_at_place(qn_fail(err, QUERN_EINPUT, "not valid JSON (%s); mend or remove the row", cause), place, err);
}

static qn_status fail_here(const qn_reader *r, const char *cause, qn_error *err) {
    return fail_syntax(r, (qn_place){r->input->name, r->line, 0}, cause, err);
}

static qn_status take_value(qn_reader *r, qn_json **value, qn_place place, qn_error *err) {
    size_t length = value_end(r, 0);
    if (r->status) return r->status;
    qn_literal_fault fault;
    qn_status rc = qn_literal_parse(value, qn_reader_take(r, length), length, QN_SPELLING_JSON, &fault);
    if (rc != QUERN_EINPUT) return rc ? qn_fail_memory(err) : rc;
    if (length > QN_LONGEST_ROW && fault.at_end) {
        qn_error_set(err, rc, "the row is longer than the limit of %d MiB; split it", QN_LONGEST_ROW >> 20);
        return qn_at_place(rc, place, err);
    }
    if (!fault.lines || fault.at_end) return fail_syntax(r, place, fault.cause, err);
    qn_error_set(err, rc, "not valid JSON (%s, as line %zu shows); mend or remove the row", fault.cause,
                 place.line + fault.lines);
    return qn_at_place(rc, place, err);
}

/* `number` tells the rows of an array apart, which may all be on one line. */
static qn_status take_row(qn_reader *r, const qn_sink *sink, size_t number, qn_error *err) {
    qn_place place = {r->input->name, r->line, number};
    qn_json *row = NULL;
    qn_status rc = take_value(r, &row, place, err);
    if (!rc) rc = sink->take(sink->context, row, place, err);
    qn_json_free(row);
    return rc;
}

static qn_status take_array(qn_reader *r, const qn_sink *sink, qn_error *err) {
    qn_reader_take(r, 1);
    qn_status rc = QUERN_OK;
    for (size_t number = 1; !rc; number++) {
        int c = take_blanks(r);
        if (c == QN_END) return fail_here(r, "the file ends inside its array", err);
        if (c == ']') break;
        if (number > 1 && c != ',') return fail_here(r, "a comma or ] is missing", err);
        qn_reader_take(r, number > 1);
        if (take_blanks(r) != ']') rc = take_row(r, sink, number, err);
    }
    if (!rc) qn_reader_take(r, 1);
    return rc;
}

/* A member of an object, by its offsets. */
typedef struct {
    size_t key, key_length, start, end;
} member;

/* Steps from the member before, whose `end` may be just inside the brace. */
static bool next_member(qn_reader *r, member *m) {
    size_t at = qn_reader_skip(r, m->end, BLANKS ",");
    bool closed = false;
    size_t after = qn_reader_byte(r, at) == '"' ? string_end(r, at, &closed) : at;
    size_t colon = qn_reader_skip(r, after, BLANKS);
    if (!closed || qn_reader_byte(r, colon) != ':') return false;
    *m = (member){.key = at + 1, .key_length = after - at - 2, .start = qn_reader_skip(r, colon + 1, BLANKS)};
    m->end = value_end(r, m->start);
    return true;
}

static qn_span key_of(const qn_reader *r, const member *m) {
    return (qn_span){qn_reader_data(r) + m->key, m->key_length};
}

static bool opens_message(qn_reader *r, size_t at) {
    bool speaker = false, speech = false;
    for (member m = {.end = at + 1}; next_member(r, &m);) {
        speaker |= qn_names_speaker(key_of(r, &m));
        speech |= qn_names_speech(key_of(r, &m));
    }
    return speaker && speech;
}

/* An array of ids or of messages is one row. */
static bool opens_rows(qn_reader *r, size_t at) {
    if (qn_reader_byte(r, at) != '[') return false;
    int first = qn_reader_byte(r, at = qn_reader_skip(r, at + 1, BLANKS));
    return first == '{' ? !opens_message(r, at) : first < '0' || first > '9';
}

static bool is_usual_wrapper(qn_span key) {
    return qn_same_name(key, "data") || qn_same_name(key, "rows") || qn_same_name(key, "train");
}

/* Items that say who speaks are the turns of one conversation, however they spell what is said. */
static bool lists_turns(qn_reader *r, const member *list) {
    size_t at = qn_reader_skip(r, list->start + 1, BLANKS);
    if (qn_reader_byte(r, at) != '{' || is_usual_wrapper(key_of(r, list))) return false;
    if (qn_same_name(key_of(r, list), "messages")) return true;
    for (member m = {.end = at + 1}; next_member(r, &m);) {
        qn_span key = key_of(r, &m);
        if (qn_names_speaker(key) || qn_same_name(key, "speaker") || qn_same_name(key, "sender")) return true;
    }
    return false;
}

/* An object wraps the rows if nothing follows it, no member holds a sample, and its largest is an array of rows. */
static bool find_wrapped_rows(qn_reader *r, const qn_sink *sink, member *rows, size_t *rivals) {
    member m = {.end = 1}, largest = {0};
    while (next_member(r, &m)) {
        bool objects = qn_reader_byte(r, qn_reader_skip(r, m.start + 1, BLANKS)) == '{';
        bool listed = opens_rows(r, m.start);
        qn_span key = key_of(r, &m);
        qn_column_kind kind = qn_column_named(key)->kind;
        bool of_sample = qn_holds_sample(kind) || (kind == QN_COLUMN_PICTURES && sink->takes_pictures);
        if (!(listed && objects) && (of_sample || qn_column_is_chosen(sink->columns, key))) return false;
        *rivals += listed && objects;
        if (m.end - m.start > largest.end - largest.start) largest = m;
    }
    *rows = largest;
    size_t after = qn_reader_skip(r, m.end, BLANKS);
    if (qn_reader_byte(r, after) == '}') after = qn_reader_skip(r, after + 1, BLANKS);
    return qn_reader_byte(r, after) == QN_END && opens_rows(r, rows->start) && !lists_turns(r, rows);
}

static qn_status take_wrapper_end(qn_reader *r, size_t *rivals, qn_error *err) {
    for (member m = {0}; next_member(r, &m); m = (member){0}) {
        if (m.end > QN_LONGEST_ROW)
            return qn_fail(err, QUERN_EINPUT, "%s:%zu: more than %d MiB follow the array of rows; give the array alone",
                           r->input->name, r->line, QN_LONGEST_ROW >> 20);
        *rivals += opens_rows(r, m.start) && qn_reader_byte(r, qn_reader_skip(r, m.start + 1, BLANKS)) == '{';
        qn_reader_take(r, m.end);
    }
    if (take_blanks(r) != '}') return fail_here(r, "the object around the rows is not closed", err);
    qn_reader_take(r, 1);
    return QUERN_OK;
}

static qn_status take_wrapped_rows(qn_reader *r, const qn_sink *sink, qn_error *err) {
    member rows;
    size_t horizon = r->horizon, seen = 0, later = 0;
    r->horizon = LOOK_AHEAD;
    bool wrapped = take_blanks(r) == '{' && find_wrapped_rows(r, sink, &rows, &seen);
    r->horizon = horizon;
    if (!wrapped) return QUERN_OK;
    char *key = qn_strndup(key_of(r, &rows).data, rows.key_length);
    if (!key) return qn_fail_memory(err);
    qn_reader_take(r, rows.start);
    bool evident = is_usual_wrapper(qn_name(key)) && qn_reader_byte(r, qn_reader_skip(r, 1, BLANKS)) == '{';
    qn_status rc = take_array(r, sink, err);
    if (!rc) rc = take_wrapper_end(r, &later, err);
    if (!rc && (seen > 1 || later))
        rc = qn_warn(r->input->monitor, err, "%s: of its several arrays only \"%.100s\" is read", r->input->name, key);
    else if (!rc && !evident)
        rc = qn_warn(r->input->monitor, err, "%s: each item of \"%.100s\" is taken for a row", r->input->name, key);
    free(key);
    return rc;
}

qn_status qn_read_json_rows(qn_reader *r, const qn_sink *sink, qn_error *err) {
    qn_status rc = take_wrapped_rows(r, sink, err);
    while (!rc && take_blanks(r) != QN_END)
        rc = opens_rows(r, 0) ? take_array(r, sink, err) : take_row(r, sink, 0, err);
    return rc ? rc : r->status;
}
