#include "recipe/target.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define PATTERN_PREFIX "re:"

/* Syntax that both Python and PCRE2 accept, but with different meanings. */
static const struct {
    const char *syntax, *remedy;
} ambiguous[] = {
    {"{,", "write the lower bound, as in {0,2}"},
    {"[[:", "list the characters, as in [0-9]"},
};

qn_status qn_target_init(qn_target *target, const char *text, const char *place, qn_error *err) {
    *target = (qn_target){.text = qn_strdup(text), .place = qn_strdup(place)};
    if (!target->text || !target->place) return qn_fail_memory(err);
    if (!qn_starts_with(text, PATTERN_PREFIX)) return QUERN_OK;
    const char *pattern = text + strlen(PATTERN_PREFIX);
    for (size_t i = 0; i < QN_COUNT(ambiguous); i++)
        if (strstr(pattern, ambiguous[i].syntax))
            return qn_fail(err, QUERN_EUNSUPPORTED, "%s: pattern '%.300s': Python and PCRE2 read '%s' differently; %s",
                           place, pattern, ambiguous[i].syntax, ambiguous[i].remedy);
    return qn_regex_compile(&target->regex, pattern, QN_REGEX_AT_START, place, err);
}

qn_status qn_targets_add(qn_targets *targets, const char *text, const char *place, qn_error *err) {
    if (!qn_reserve(&targets->items, &targets->capacity, targets->count + 1, sizeof *targets->items))
        return qn_fail_memory(err);
    return qn_target_init(&targets->items[targets->count++], text, place, err);
}

void qn_target_free(qn_target *target) {
    free(target->text);
    free(target->place);
    qn_regex_free(target->regex);
    *target = (qn_target){0};
}

void qn_targets_free(qn_targets *targets) {
    for (size_t i = 0; i < targets->count; i++) qn_target_free(&targets->items[i]);
    free(targets->items);
    *targets = (qn_targets){0};
}

bool qn_targets_contain(const qn_targets *targets, const char *text) {
    for (size_t i = 0; i < targets->count; i++)
        if (!strcmp(targets->items[i].text, text)) return true;
    return false;
}

void qn_targets_remove(qn_targets *targets, const char *text) {
    size_t kept = 0;
    for (size_t i = 0; i < targets->count; i++) {
        if (strcmp(targets->items[i].text, text) != 0)
            targets->items[kept++] = targets->items[i];
        else
            qn_target_free(&targets->items[i]);
    }
    targets->count = kept;
}

qn_status qn_target_match_kind(const qn_target *target, qn_module_id module, qn_match *kind, qn_error *err) {
    *kind = QN_MATCH_NONE;
    if (target->regex) {
        qn_regex_match match;
        qn_status rc = qn_regex_search(target->regex, module.name, strlen(module.name), 0, &match, err);
        if (rc) return rc;
        if (match.found) *kind = QN_MATCH_PATTERN;
    } else if (!strcmp(target->text, module.name)) {
        *kind = QN_MATCH_NAME;
    } else if (!strcmp(target->text, module.class_name) || !strcmp(target->text, "Module")) {
        *kind = QN_MATCH_CLASS;
    }
    return QUERN_OK;
}

qn_status qn_target_matches(const qn_target *target, qn_module_id module, bool *matches, qn_error *err) {
    qn_match kind;
    qn_status rc = qn_target_match_kind(target, module, &kind, err);
    *matches = kind != QN_MATCH_NONE;
    return rc;
}

qn_status qn_targets_match(const qn_targets *targets, qn_module_id module, bool *matches, qn_error *err) {
    qn_status rc = QUERN_OK;
    *matches = false;
    for (size_t i = 0; i < targets->count && !rc && !*matches; i++)
        rc = qn_target_matches(&targets->items[i], module, matches, err);
    return rc;
}
