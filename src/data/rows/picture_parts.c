#include "data/rows/picture_parts.h"

#include "data/pictures/sources.h"
#include "data/rows/messages.h"

static bool is_source(const qn_json *value) { return qn_json_string(value) || qn_json_bytes(value).data; }

/* Looks within a content part, OpenAI's image_url, or the {bytes, path} of `datasets`, whose path may be only a name.
 */
static qn_json *find_source(qn_json *value) {
    static const char *const keys[] = {"bytes", "image", "image_url", "url", "path", "base64", "source", "data"};
    if (is_source(value)) return qn_is_missing(value) ? NULL : value;
    qn_json *found = NULL;
    for (size_t i = 0; !found && qn_is_object(value) && i < QN_COUNT(keys); i++)
        found = find_source(qn_json_get(value, keys[i]));
    return found;
}

/* Some writers store a missing struct as one of nulls. */
static bool is_void(qn_json *value) {
    if (!qn_is_object(value) || is_source(value)) return qn_is_missing(value);
    struct json_object_iter member;
    json_object_object_foreachC(value, member) {
        if (!qn_is_missing(member.val)) return false;
    }
    return true;
}

static qn_status add_source(qn_json **sources, qn_json *source, qn_error *err) {
    qn_status rc = qn_picture_source_check(source, qn_json_length(*sources) + 1, err);
    if (!rc && !*sources) *sources = json_object_new_array();
    return rc ? rc : qn_json_push(*sources, json_object_get(source), err);
}

qn_status qn_list_picture_column(qn_json **sources, qn_field column, qn_error *err) {
    qn_json *value = NULL;
    qn_status rc = qn_unspell(&value, column.value, column.name, err);
    if (rc == QUERN_EINPUT) { /* a path such as "[1] scan.png" */
        value = json_object_get(column.value);
        rc = QUERN_OK;
    }
    for (size_t i = 0; !rc && i < (qn_is_list(value) ? qn_json_length(value) : 1); i++) {
        qn_json *item = qn_is_list(value) ? qn_json_at(value, i) : value, *source = find_source(item);
        if (source)
            rc = add_source(sources, source, err);
        else if (!is_void(item))
            rc = qn_fail(err, QUERN_EINPUT,
                         "\"%.100s\" holds something that is no picture; give a path, a data URI or the file's bytes",
                         column.name);
    }
    qn_json_free(value);
    return rc;
}

qn_status qn_check_picture_count(size_t marks, const char *what, qn_field column, const qn_json *listed,
                                 qn_error *err) {
    size_t count = qn_json_length(listed);
    if (marks == count) return QUERN_OK;
    if (!column.name)
        return qn_fail(err, QUERN_EINPUT,
                       "a picture part has no picture; give it a \"path\", or the row a column \"images\"");
    return qn_fail(err, QUERN_EINPUT, "\"%.100s\" has %zu picture%s, but the row has %s for %zu; mend or remove it",
                   column.name, count, qn_plural(count), what, marks);
}

static qn_json *new_part(const char *type, qn_span content) {
    qn_json *part = json_object_new_object();
    qn_error ignored;
    if (!qn_json_put(part, "type", json_object_new_string(type), &ignored) &&
        !qn_json_put(part, type, json_object_new_string_len(content.data, (int)content.length), &ignored))
        return part;
    qn_json_free(part);
    return NULL;
}

/* Templates know a picture by its type, or by the key "image". */
static qn_json *new_picture_part(void) { return new_part("image", qn_name("")); }

static qn_status replace_part(qn_json *parts, size_t index, qn_json *part, qn_error *err) {
    if (part && !json_object_array_put_idx(parts, index, part)) return QUERN_OK;
    qn_json_free(part);
    return qn_fail_memory(err);
}

/* A content that is a string counts as one part. */
static size_t count_parts(const qn_json *content) { return qn_json_string(content) ? 1 : qn_json_length(content); }
static qn_json *part_at(qn_json *content, size_t i) { return qn_is_list(content) ? qn_json_at(content, i) : content; }
static qn_span text_of(const qn_json *part) {
    return qn_json_span(qn_is_object(part) ? qn_json_get(part, "text") : part);
}

static const char *find_mark(qn_span text) {
    return text.data ? memmem(text.data, text.length, QN_PICTURE_MARK, strlen(QN_PICTURE_MARK)) : NULL;
}

/* How the messages refer to pictures. */
typedef struct {
    size_t whole, bare; /* parts with a source, and without */
    bool marked;
    qn_json *first_question;
} census;

static census take_census(const qn_json *messages) {
    census c = {0};
    for (size_t i = 0; i < qn_json_length(messages); i++) {
        qn_json *message = qn_json_at(messages, i), *content = qn_json_get(message, "content");
        if (!c.first_question && qn_message_is_from(message, "user")) c.first_question = message;
        for (size_t j = 0; j < count_parts(content); j++) {
            qn_json *part = part_at(content, j);
            if (qn_part_is_picture(part))
                ++*(find_source(part) ? &c.whole : &c.bare);
            else
                c.marked |= !qn_message_is_from(message, "assistant") && find_mark(text_of(part));
        }
    }
    return c;
}

static qn_status add_text(qn_json *parts, qn_span text, qn_error *err) {
    return text.length ? qn_json_push(parts, new_part("text", text), err) : QUERN_OK;
}

static qn_status add_split(qn_json *parts, qn_span text, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (const char *mark; !rc && (mark = find_mark(text));) {
        size_t before = (size_t)(mark - text.data);
        if (!(rc = add_text(parts, qn_slice(text, 0, before), err))) rc = qn_json_push(parts, new_picture_part(), err);
        text = qn_slice(text, before + strlen(QN_PICTURE_MARK), text.length);
    }
    return rc ? rc : add_text(parts, text, err);
}

/* Gives the message `leading` bare parts at its start, and one for each mark. */
static qn_status add_bare_parts(qn_json *message, size_t leading, qn_error *err) {
    qn_json *content = qn_json_get(message, "content"), *parts = json_object_new_array();
    bool changed = leading > 0;
    qn_status rc = parts ? QUERN_OK : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < leading; i++) rc = qn_json_push(parts, new_picture_part(), err);
    for (size_t i = 0; !rc && i < count_parts(content); i++) {
        qn_json *part = part_at(content, i);
        bool marked = !qn_part_is_picture(part) && find_mark(text_of(part));
        changed |= marked;
        rc = marked || qn_json_string(part) ? add_split(parts, text_of(part), err)
                                            : qn_json_push_nullable(parts, json_object_get(part), err);
    }
    if (!rc && changed) return qn_json_put(message, "content", parts, err);
    qn_json_free(parts);
    return rc;
}

static qn_status split_at_marks(const qn_json *messages, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < qn_json_length(messages); i++)
        if (!qn_message_is_from(qn_json_at(messages, i), "assistant"))
            rc = add_bare_parts(qn_json_at(messages, i), 0, err);
    return rc;
}

static qn_status collect(qn_row *row, const qn_json *listed, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0, taken = 0; i < qn_json_length(row->messages); i++) {
        qn_json *parts = qn_json_get(qn_json_at(row->messages, i), "content");
        for (size_t j = 0; !rc && j < qn_json_length(parts); j++) {
            if (!qn_part_is_picture(qn_json_at(parts, j))) continue;
            qn_json *own = find_source(qn_json_at(parts, j));
            rc = add_source(&row->pictures, own ? own : qn_json_at(listed, taken++), err);
            if (!rc) rc = replace_part(parts, j, new_picture_part(), err);
        }
    }
    return rc;
}

qn_status qn_gather_pictures(qn_row *row, qn_field column, const qn_json *listed, qn_error *err) {
    census c = take_census(row->messages);
    qn_status rc = QUERN_OK;
    bool has_parts = c.whole || c.bare;
    if (!has_parts && column.name && c.marked)
        rc = split_at_marks(row->messages, err);
    else if (!has_parts && listed && c.first_question)
        rc = add_bare_parts(c.first_question, qn_json_length(listed), err);
    else if (!has_parts && !listed)
        return QUERN_OK;
    if (rc) return rc;
    const char *what = has_parts ? "parts" : QN_PICTURE_MARK " marks";
    if (!has_parts) c = take_census(row->messages);
    /* Beside parts that all have their source, a column can only repeat them. */
    size_t wanted = listed && !c.bare ? c.whole : c.bare;
    rc = qn_check_picture_count(wanted, what, column, listed, err);
    return rc ? rc : collect(row, listed, err);
}

qn_status qn_spell_picture_parts(qn_json *messages, const char *spelling, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; i < qn_json_length(messages); i++) {
        qn_json *parts = qn_json_get(qn_json_at(messages, i), "content");
        for (size_t j = 0; !rc && j < qn_json_length(parts); j++)
            if (qn_part_is_picture(qn_json_at(parts, j)))
                rc = replace_part(parts, j, new_part("text", qn_name(spelling)), err);
    }
    return rc;
}
