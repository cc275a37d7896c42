/* The methods of strings. */
#include "data/template/access.h"
#include "data/template/builtins/builtins.h"
#include "data/template/iterate.h"
#include "data/template/letters.h"
#include "data/template/print.h"
#include "data/template/strings.h"

enum { MUST_FIND = 4 }; /* beside a qn_sides */

static int64_t limit(const qn_call *c, size_t i) { return qn_value_whole(c->run, qn_or_else(c->arg[i], qn_int(-1))); }
static qn_value string_argument(const qn_call *c, size_t i) { return qn_value_string(c->run, c->arg[i]); }
static qn_sides sides(const qn_call *c) { return (qn_sides)(c->variant & QN_BOTH); }

static qn_value recase(const qn_call *c) { return qn_str_recase(c->run, c->self, (qn_casing)c->variant); }
static qn_value in_case(const qn_call *c) { return qn_bool(qn_str_in_case(c->run, c->self, (qn_casing)c->variant)); }
static qn_value strip(const qn_call *c) { return qn_str_strip(c->run, c->self, c->arg[0], sides(c)); }
static qn_value split(const qn_call *c) { return qn_str_split(c->run, c->self, c->arg[0], limit(c, 1), sides(c)); }

static qn_value in_class(const qn_call *c) {
    return qn_bool(qn_str_in_class(c->run, c->self, (qn_character_class)c->variant));
}

static qn_value lines(const qn_call *c) {
    return qn_str_lines(c->run, c->self, qn_value_whole(c->run, qn_or_else(c->arg[0], qn_bool(false))));
}

static qn_value replace(const qn_call *c) {
    return qn_str_replace(c->run, c->self, string_argument(c, 0), string_argument(c, 1), limit(c, 2));
}

static qn_value format(const qn_call *c) {
    return qn_str_format(c->run, c->self, c->given.positional, c->given.keywords);
}

static qn_value pad(const qn_call *c) {
    return qn_str_pad(c->run, c->self, qn_value_whole(c->run, c->arg[0]), qn_or_else(c->arg[1], qn_cstr(" ")),
                      sides(c));
}

static qn_value zero_fill(const qn_call *c) {
    qn_value self = c->self;
    int64_t width = qn_value_whole(c->run, c->arg[0]);
    bool sign = self.length && (self.text[0] == '-' || self.text[0] == '+');
    qn_value digits =
        qn_str_pad(c->run, qn_substr(self, sign, self.length), width > 0 ? width - sign : 0, qn_cstr("0"), QN_LEFT);
    return qn_value_extend(c->run, qn_substr(self, 0, sign), digits);
}

static qn_value join(const qn_call *c) {
    qn_value items = qn_value_list(c->run, c->arg[0]);
    size_t start = c->run->out->length;
    for (size_t i = 0; i < items.length; i++) {
        if (i) qn_print_str(c->run, c->self);
        qn_print_str(c->run, qn_value_string(c->run, items.items[i]));
    }
    return qn_value_capture(c->run, start);
}

/* The part that the second and third arguments choose. False if it starts after its end, where not even an empty string
 * is found. */
static bool window(const qn_call *c, qn_value *part) {
    qn_value start = c->arg[1], end = c->arg[2];
    *part = qn_value_slice(c->run, c->self, start, end, qn_none());
    if (part->length || !qn_is_given(start)) return true;
    qn_value before_end = qn_value_slice(c->run, c->self, qn_none(), end, qn_none());
    return part->text == before_end.text + before_end.length && start.integer <= (int64_t)qn_str_count(c->run, c->self);
}

static bool has_at_side(qn_run *run, qn_value string, qn_value affix, qn_sides side) {
    return qn_str_has_at(run, string, affix, side == QN_LEFT ? 0 : string.length - affix.length);
}

static qn_value has_affix(const qn_call *c) {
    qn_value part, affixes = c->arg[0].kind == QN_TUPLE ? c->arg[0] : qn_items(QN_TUPLE, c->arg, 1);
    bool exists = window(c, &part);
    qn_spend(c->run, affixes.length);
    for (size_t i = 0; i < affixes.length; i++)
        if (has_at_side(c->run, part, qn_value_string(c->run, affixes.items[i]), sides(c)) && exists)
            return qn_bool(true);
    return qn_bool(false);
}

static qn_value remove_affix(const qn_call *c) {
    size_t cut = has_at_side(c->run, c->self, string_argument(c, 0), sides(c)) ? c->arg[0].length : 0;
    size_t start = sides(c) == QN_LEFT ? cut : 0;
    return qn_substr(c->self, start, start + c->self.length - cut);
}

static qn_value find(const qn_call *c) {
    qn_value part, sought = string_argument(c, 0);
    size_t at = SIZE_MAX;
    if (window(c, &part))
        at = sides(c) == QN_LEFT ? qn_str_find(c->run, part, sought, 0) : qn_str_find_last(c->run, part, sought);
    if (at != SIZE_MAX)
        return qn_int((int64_t)qn_str_count(c->run, qn_substr(c->self, 0, (size_t)(part.text - c->self.text) + at)));
    if (c->variant & MUST_FIND) qn_run_fail(c->run, "the chat template finds no '%.*s' in a string", QN_SHOWN(sought));
    return qn_int(-1);
}

static qn_value count(const qn_call *c) {
    qn_value part, sought = string_argument(c, 0);
    if (!window(c, &part)) return qn_int(0);
    if (!sought.length) return qn_int((int64_t)qn_str_count(c->run, part) + 1);
    int64_t found = 0;
    for (size_t at = 0; (at = qn_str_find(c->run, part, sought, at)) != SIZE_MAX; at += sought.length) found++;
    return qn_int(found);
}

static qn_value partition(const qn_call *c) {
    qn_value parts = qn_str_split(c->run, c->self, string_argument(c, 0), 1, sides(c));
    qn_value *three = qn_run_alloc(c->run, 3, sizeof *three);
    bool found = parts.length == 2;
    three[0] = found || sides(c) == QN_LEFT ? parts.items[0] : qn_cstr("");
    three[1] = found ? c->arg[0] : qn_cstr("");
    three[2] = found || sides(c) == QN_RIGHT ? parts.items[found] : qn_cstr("");
    return qn_items(QN_TUPLE, three, 3);
}

const qn_builtin qn_string_methods[] = {
    {"strip", strip, "/chars?", QN_BOTH},
    {"lstrip", strip, "/chars?", QN_LEFT},
    {"rstrip", strip, "/chars?", QN_RIGHT},
    {"split", split, "sep? maxsplit?", QN_LEFT},
    {"rsplit", split, "sep? maxsplit?", QN_RIGHT},
    {"splitlines", lines, "keepends?", 0},
    {"partition", partition, "/sep", QN_LEFT},
    {"rpartition", partition, "/sep", QN_RIGHT},
    {"startswith", has_affix, "/prefix start? end?", QN_LEFT},
    {"endswith", has_affix, "/suffix start? end?", QN_RIGHT},
    {"removeprefix", remove_affix, "/prefix", QN_LEFT},
    {"removesuffix", remove_affix, "/suffix", QN_RIGHT},
    {"find", find, "/sub start? end?", QN_LEFT},
    {"rfind", find, "/sub start? end?", QN_RIGHT},
    {"index", find, "/sub start? end?", QN_LEFT | MUST_FIND},
    {"rindex", find, "/sub start? end?", QN_RIGHT | MUST_FIND},
    {"count", count, "/sub start? end?", 0},
    {"replace", replace, "/old new count?", 0},
    {"join", join, "/iterable", 0},
    {"format", format, "*", 0},
    {"ljust", pad, "/width fillchar?", QN_RIGHT},
    {"rjust", pad, "/width fillchar?", QN_LEFT},
    {"center", pad, "/width fillchar?", QN_BOTH},
    {"zfill", zero_fill, "/width", 0},
    {"lower", recase, "", QN_LOWER},
    {"upper", recase, "", QN_UPPER},
    {"title", recase, "", QN_TITLE},
    {"capitalize", recase, "", QN_CAPITALIZE},
    {"islower", in_case, "", QN_LOWER},
    {"isupper", in_case, "", QN_UPPER},
    {"isalpha", in_class, "", QN_ALPHA},
    {"isalnum", in_class, "", QN_ALNUM},
    {"isdecimal", in_class, "", QN_DECIMAL},
    {"isdigit", in_class, "", QN_DIGIT},
    {"isspace", in_class, "", QN_SPACE},
    {"isascii", in_class, "", QN_ASCII},
    {0},
};
