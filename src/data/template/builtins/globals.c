/* The functions that every template has. */
#include <time.h>

#include "data/template/builtins/builtins.h"
#include "data/template/compare.h"
#include "data/template/iterate.h"
#include "data/template/print.h"
#include "data/template/strings.h"

static qn_value range(const qn_call *c) {
    int64_t first = qn_value_whole(c->run, c->arg[0]);
    if (!c->arg[1].kind) return qn_value_range(c->run, 0, first, 1);
    int64_t stop = qn_value_whole(c->run, c->arg[1]);
    return qn_value_range(c->run, first, stop, qn_value_whole(c->run, qn_or_else(c->arg[2], qn_int(1))));
}

static void put_all(qn_run *run, qn_value *dict, qn_value pairs) {
    if (pairs.kind == QN_UNDEFINED) qn_value_unfit(run, pairs, "");
    if (pairs.kind == QN_NAMESPACE) qn_run_refuse(run, "a namespace as a dict");
    if (pairs.kind == QN_DICT) pairs.kind = QN_DICT_ITEMS;
    qn_value pair;
    for (qn_cursor cursor = qn_value_iterate(run, pairs); qn_cursor_next(run, &cursor, &pair);) {
        if ((pair = qn_value_list(run, pair)).length != 2) qn_value_unfit(run, pair, "a pair");
        qn_dict_put(run, dict, pair.items[0], pair.items[1]);
    }
}

static qn_value dict(const qn_call *c) {
    qn_value made = qn_value_empty(QN_DICT), positional = c->given.positional;
    if (positional.length > 1) qn_run_fail(c->run, "the chat template makes a dict of more than one argument");
    if (positional.length) put_all(c->run, &made, positional.items[0]);
    put_all(c->run, &made, c->given.keywords);
    return made;
}

static qn_value namespace(const qn_call *c) {
    qn_value *attributes = qn_run_alloc(c->run, 1, sizeof *attributes);
    *attributes = dict(c);
    return (qn_value){.kind = QN_NAMESPACE, .attributes = attributes};
}

static qn_value raise_exception(const qn_call *c) {
    qn_value message = qn_value_str(c->run, c->arg[0]);
    qn_run_fail(c->run, "the chat template says \"%.*s\"", QN_SHOWN(message));
}

/* Python fills in three fields itself, and leaves the rest to the C library. */
static void print_time_field(qn_run *run, qn_value field, const struct tm *time) {
    char directive[4] = {0}, text[64], letter = field.text[field.length - 1];
    memcpy(directive, field.text, field.length);
    if (qn_value_is_one_of(field, "%f %z %Z")) {
        qn_run_puts(run, letter == 'f' ? "000000" : "");
        return;
    }
    if (field.length < 2 || !letter || !strchr("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%", letter))
        qn_run_refuse(run, "'%s' in strftime_now", directive);
    qn_spend(run, 16);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    qn_run_write(run, text, strftime(text, sizeof text, directive, time));
#pragma GCC diagnostic pop
}

static qn_value strftime_now(const qn_call *c) {
    qn_run *run = c->run;
    qn_value format = qn_value_string(run, c->arg[0]);
    struct tm time;
    if (!gmtime_r(&(time_t){run->now}, &time) || qn_str_find(run, format, qn_str("", 1), 0) != SIZE_MAX)
        qn_run_refuse(run, "a time or a format that strftime can't take");
    size_t start = run->out->length;
    for (size_t at = 0, size; at < format.length; at += size) {
        size = 1;
        if (format.text[at] != '%') {
            qn_run_write(run, format.text + at, 1);
            continue;
        }
        size = qn_min(qn_str_has_at(run, format, qn_cstr("%-"), at) ? 3 : 2, format.length - at);
        print_time_field(run, qn_substr(format, at, at + size), &time);
    }
    return qn_value_capture(run, start);
}

enum { CYCLER, JOINER, LIPSUM };

static qn_value unsupported(const qn_call *c) {
    qn_run_refuse(c->run, "the function '%s'",
                  c->variant == CYCLER   ? "cycler"
                  : c->variant == JOINER ? "joiner"
                                         : "lipsum");
}

const qn_builtin qn_global_functions[] = {
    {"range", range, "/start stop? step?", 0},
    {"dict", dict, "*", 0},
    {"namespace", namespace, "*", 0},
    {"raise_exception", raise_exception, "message", 0},
    {"strftime_now", strftime_now, "format", 0},
    {"cycler", unsupported, "*", CYCLER},
    {"joiner", unsupported, "*", JOINER},
    {"lipsum", unsupported, "*", LIPSUM},
    {0},
};
