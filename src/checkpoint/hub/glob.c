#include "checkpoint/hub/glob.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

static const char WILDCARDS[] = "*?[";

static size_t part_length(const char *path) { return strcspn(path, "/"); }

static const char *next_part(const char *path) {
    path += part_length(path);
    return path + (*path == '/');
}

static bool copy_part(char part[PATH_MAX], const char *path) {
    size_t length = part_length(path);
    if (length >= PATH_MAX) return false;
    memcpy(part, path, length);
    part[length] = '\0';
    return true;
}

static bool part_matches(const char *pattern, const char *path) {
    char wanted[PATH_MAX], name[PATH_MAX];
    return copy_part(wanted, pattern) && copy_part(name, path) && !fnmatch(wanted, name, FNM_NOESCAPE);
}

/* Only the latest ** ever needs to take another folder, which bounds the work. */
static bool parts_match(const char *pattern, const char *path) {
    const char *after_stars = NULL, *taken = NULL;
    while (*path) {
        if (!strcmp(pattern, "**")) return true;
        if (qn_starts_with(pattern, "**/")) {
            after_stars = pattern = next_part(pattern);
            taken = path;
        } else if (*pattern && part_matches(pattern, path)) {
            pattern = next_part(pattern);
            path = next_part(path);
        } else if (after_stars) {
            pattern = after_stars;
            path = taken = next_part(taken);
        } else {
            return false;
        }
    }
    return !*pattern;
}

static size_t count_parts(const char *path, const char *start, bool folders_only) {
    size_t count = 0;
    for (; *path; path = next_part(path)) count += qn_starts_with(path, start) && (!folders_only || strchr(path, '/'));
    return count;
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_bookkeeping(const char *name) {
    static const char *const NAMES[] = {"README.md",          "config.json",    "dataset_info.json",
                                        "dataset_infos.json", "dummy_data.zip", "dataset_dict.json"};
    for (size_t i = 0; i < QN_COUNT(NAMES); i++)
        if (!strcmp(name, NAMES[i])) return true;
    return false;
}

bool qn_glob_matches(const char *pattern, const char *path) {
    return !strncmp(pattern, path, qn_glob_fixed_length(pattern)) && parts_match(pattern, path) &&
           count_parts(pattern, ".", false) == count_parts(path, ".", false) &&
           count_parts(pattern, "__", true) == count_parts(path, "__", true) &&
           (!is_bookkeeping(last_part(path)) || !strcmp(last_part(pattern), last_part(path)));
}

size_t qn_glob_fixed_length(const char *pattern) { return strcspn(pattern, WILDCARDS); }
