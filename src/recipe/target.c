#include "recipe/target.h"

#include <ctype.h>
#include <search.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define PATTERN_PREFIX "re:"
#define BASE_CLASS "Module"

/* What the parts of matching cost, in the steps of QN_MAX_MATCH_WORK. */
enum { NAME_STEPS = 1, LITERAL_STEPS = 4, LIST_STEPS = 16, PATTERN_BYTES_PER_STEP = 32 };

/* Syntax that both Python and PCRE2 accept, but with different meanings. */
static const struct {
    const char *syntax, *remedy;
} ambiguous[] = {
    {"{,", "write the lower bound, as in {0,2}"},
    {"[[:", "list the characters, as in [0-9]"},
};

/* Moves past one character that stands for itself and gives it, or else gives zero. */
static char take_plain(const char **pattern) {
    const char *at = *pattern;
    bool escaped = *at == '\\';
    unsigned char c = (unsigned char)at[escaped];
    if (!c || c >= 0x80 || (escaped ? isalnum(c) : strchr(".^$*+?{}[]()", c) != NULL)) return 0;
    *pattern += 1 + escaped;
    return (char)c;
}

/* The longest run of plain characters before the first bracket or escape with a meaning. */
static char *required_literal(const char *pattern) {
    char *best = qn_calloc(strlen(pattern) + 1, 1);
    if (!best || strchr(pattern, '|')) return best;
    const char *start = pattern;
    size_t longest = 0;
    for (const char *at = pattern;; at++) {
        const char *run = at;
        size_t length = 0;
        while (take_plain(&at)) length++;
        if (length && *at && !strchr(".$", *at)) length--; /* what follows may make the last one optional */
        if (length > longest) {
            start = run;
            longest = length;
        }
        if (!*at || !strchr(".^$*+?", *at)) break;
    }
    for (size_t i = 0; i < longest; i++) best[i] = take_plain(&start);
    return best;
}

qn_status qn_target_init(qn_target *target, const char *text, const char *place, qn_error *err) {
    *target = (qn_target){.text = qn_strdup(text), .place = qn_strdup(place)};
    if (!target->text || !target->place) return qn_fail_memory(err);
    if (!qn_starts_with(text, PATTERN_PREFIX)) return QUERN_OK;
    const char *pattern = text + strlen(PATTERN_PREFIX);
    for (size_t i = 0; i < QN_COUNT(ambiguous); i++)
        if (strstr(pattern, ambiguous[i].syntax))
            return qn_fail(err, QUERN_EUNSUPPORTED, "%s: pattern '%.300s': Python and PCRE2 read '%s' differently; %s",
                           place, pattern, ambiguous[i].syntax, ambiguous[i].remedy);
    if (!(target->literal = required_literal(pattern))) return qn_fail_memory(err);
    return qn_regex_compile(&target->regex, pattern, QN_REGEX_AT_START, place, err);
}

void qn_target_free(qn_target *target) {
    free(target->text);
    free(target->place);
    free(target->literal);
    qn_regex_free(target->regex);
    *target = (qn_target){0};
}

/* Lists */

static int compare_texts(const void *a, const void *b) { return strcmp(a, b); }

qn_status qn_targets_take(qn_targets *targets, qn_target *target, qn_error *err) {
    if (!qn_reserve(&targets->items, &targets->capacity, targets->count + 1, sizeof *targets->items) ||
        !qn_reserve(&targets->patterns, &targets->pattern_capacity, targets->pattern_count + 1, sizeof(size_t)) ||
        !tsearch(target->text, &targets->texts, compare_texts))
        return qn_fail_memory(err);
    if (target->regex) targets->patterns[targets->pattern_count++] = targets->count;
    targets->items[targets->count++] = *target;
    *target = (qn_target){0};
    return QUERN_OK;
}

qn_status qn_targets_add(qn_targets *targets, const char *text, const char *place, qn_error *err) {
    qn_target target;
    qn_status rc = qn_target_init(&target, text, place, err);
    if (!rc) rc = qn_targets_take(targets, &target, err);
    qn_target_free(&target);
    return rc;
}

void qn_targets_free(qn_targets *targets) {
    for (size_t i = 0; i < targets->count; i++) {
        tdelete(targets->items[i].text, &targets->texts, compare_texts);
        qn_target_free(&targets->items[i]);
    }
    free(targets->items);
    free(targets->patterns);
    *targets = (qn_targets){0};
}

bool qn_targets_contain(const qn_targets *targets, const char *text) {
    return tfind(text, &targets->texts, compare_texts) != NULL;
}

void qn_targets_remove(qn_targets *targets, const char *text) {
    if (!tdelete(text, &targets->texts, compare_texts)) return;
    size_t kept = targets->pattern_count = 0;
    for (qn_target *target = targets->items; target < targets->items + targets->count; target++) {
        if (!strcmp(target->text, text)) {
            qn_target_free(target);
            continue;
        }
        if (target->regex) targets->patterns[targets->pattern_count++] = kept;
        targets->items[kept++] = *target;
    }
    targets->count = kept;
}

/* Matching */

static qn_status spend(const qn_target *target, size_t steps, qn_error *err) {
    if (!target->work || (*target->work += steps) <= QN_MAX_MATCH_WORK) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: at '%.100s', matching targets with this model's modules is past the limit of %d steps; write "
                   "fewer or simpler patterns",
                   target->place, target->text, QN_MAX_MATCH_WORK);
}

/* The name and then the aliases; NULL after the last. */
static const char *spelling(qn_module_id module, size_t index) {
    if (!index) return module.name;
    return module.aliases && index <= module.aliases->count ? module.aliases->items[index - 1] : NULL;
}

static qn_status match_spelling(const qn_target *target, const char *name, bool *found, qn_error *err) {
    *found = false;
    if (!strstr(name, target->literal)) return spend(target, LITERAL_STEPS, err);
    size_t steps = 0;
    qn_status rc = qn_regex_test(target->regex, name, found, &steps, err);
    /* PCRE2 can try every branch of a long pattern within one of its steps. */
    return rc ? rc : spend(target, steps * (1 + strlen(target->text) / PATTERN_BYTES_PER_STEP), err);
}

static qn_status match_pattern(const qn_target *target, qn_module_id module, bool *found, qn_error *err) {
    qn_status rc = QUERN_OK;
    *found = false;
    for (size_t i = 0; !rc && !*found && spelling(module, i); i++)
        rc = match_spelling(target, spelling(module, i), found, err);
    return rc;
}

qn_status qn_target_match_kind(const qn_target *target, qn_module_id module, qn_match *kind, qn_error *err) {
    *kind = QN_MATCH_NONE;
    if (target->regex) {
        bool found;
        qn_status rc = match_pattern(target, module, &found, err);
        if (found) *kind = QN_MATCH_PATTERN;
        return rc;
    }
    if (!strcmp(target->text, module.name) || (module.aliases && qn_strings_contain(module.aliases, target->text)))
        *kind = QN_MATCH_NAME;
    else if (!strcmp(target->text, module.class_name) || !strcmp(target->text, BASE_CLASS))
        *kind = QN_MATCH_CLASS;
    return spend(target, NAME_STEPS, err);
}

qn_status qn_target_matches(const qn_target *target, qn_module_id module, bool *matches, qn_error *err) {
    qn_match kind;
    qn_status rc = qn_target_match_kind(target, module, &kind, err);
    *matches = kind != QN_MATCH_NONE;
    return rc;
}

static void offer(qn_hit *best, qn_match kind, const char *text) {
    if (kind > best->kind || (kind == best->kind && strcmp(text, best->text) < 0)) *best = (qn_hit){kind, text};
}

qn_status qn_targets_best(const qn_targets *targets, qn_module_id module, qn_hit *hit, qn_error *err) {
    *hit = (qn_hit){QN_MATCH_NONE, ""};
    if (!targets->count) return QUERN_OK;
    for (size_t i = 0; spelling(module, i); i++)
        if (qn_targets_contain(targets, spelling(module, i))) offer(hit, QN_MATCH_NAME, spelling(module, i));
    if (qn_targets_contain(targets, module.class_name)) offer(hit, QN_MATCH_CLASS, module.class_name);
    if (qn_targets_contain(targets, BASE_CLASS)) offer(hit, QN_MATCH_CLASS, BASE_CLASS);
    qn_status rc = spend(targets->items, LIST_STEPS, err);
    for (size_t i = 0; i < targets->pattern_count && !rc && hit->kind != QN_MATCH_NAME; i++) {
        const qn_target *target = &targets->items[targets->patterns[i]];
        bool found;
        rc = match_pattern(target, module, &found, err);
        if (found) offer(hit, QN_MATCH_PATTERN, target->text);
    }
    return rc;
}

qn_status qn_targets_match(const qn_targets *targets, qn_module_id module, bool *matches, qn_error *err) {
    qn_hit hit;
    qn_status rc = qn_targets_best(targets, module, &hit, err);
    *matches = hit.kind != QN_MATCH_NONE;
    return rc;
}
