#include "checkpoint/hub/name.h"

#include <stdio.h>
#include <string.h>

#include "base/folder.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Moves `*text` past one half of a name. The cache joins the halves with "--", so neither may hold that. */
static bool take_part(char *part, const char **text) {
    size_t length = strspn(*text, WORD_CHARACTERS "-.");
    if (!length || length > QN_HUB_MAX_PART) return false;
    memcpy(part, *text, length);
    part[length] = '\0';
    *text += length;
    return !strchr("-.", part[0]) && !strchr("-.", part[length - 1]) && !strstr(part, "--") && !strstr(part, "..");
}

static bool is_revision(const char *text) {
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at <= ' ' || *at == '\x7f') return false;
    return strlen(text) <= QN_HUB_MAX_REVISION && qn_path_stays_inside(text);
}

bool qn_hub_name_parse(qn_hub_name *name, const char *text) {
    if (!take_part(name->org, &text) || *text++ != '/' || !take_part(name->model, &text)) return false;
    if (*text && (*text != '@' || !is_revision(text + 1))) return false;
    name->is_dataset = false;
    snprintf(name->id, sizeof name->id, "%s/%s", name->org, name->model);
    snprintf(name->revision, sizeof name->revision, "%s", *text ? text + 1 : "main");
    return true;
}

/* If `*text` starts with `mark`, moves it past the field that follows. A field may come once, and is not empty. */
static bool take_field(char field[QN_HUB_MAX_REVISION + 1], char mark, const char **text) {
    if (**text != mark) return true;
    size_t length = strcspn(++*text, "@:");
    if (*field || !length || length > QN_HUB_MAX_REVISION) return false;
    memcpy(field, *text, length);
    *text += length;
    return true;
}

bool qn_dataset_name_parse(qn_dataset_name *name, const char *text) {
    *name = (qn_dataset_name){.repo.is_dataset = true};
    qn_hub_name *repo = &name->repo;
    if (!take_part(repo->org, &text) || *text++ != '/' || !take_part(repo->model, &text) ||
        !take_field(name->subset, '/', &text) || !take_field(name->split, ':', &text) ||
        !take_field(repo->revision, '@', &text) || !take_field(name->split, ':', &text) || *text)
        return false;
    snprintf(repo->id, sizeof repo->id, "%s/%s", repo->org, repo->model);
    if (!*repo->revision) snprintf(repo->revision, sizeof repo->revision, "main");
    return is_revision(repo->revision);
}

bool qn_is_hex(const char *text, size_t digits) {
    return text && strspn(text, "0123456789abcdef") == digits && !text[digits];
}

bool qn_commit_parse(qn_commit *commit, const char *text) {
    if (!qn_is_hex(text, QN_SHA1_DIGITS)) return false;
    memcpy(commit->text, text, sizeof commit->text);
    return true;
}
