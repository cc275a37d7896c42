#include "data/containers/listing.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/folder.h"
#include "data/containers/format.h"

enum { DEEPEST = 32, MOST_NAMED = 8 };

typedef struct {
    qn_strings data, other, empty,
        bookkeeping; /* `other` has extensions that say nothing, such as those of source code */
} listing;

/* "README.md" and "LICENSE-MIT" are, but not a note named "license-thoughts.md" or "_index.md". */
static bool is_bookkeeping(const char *name) {
    static const char *const stems[] = {"README", "LICENSE", "LICENCE", "COPYING", "CHANGELOG", "CITATION", "NOTICE"};
    static const char *const names[] = {
        "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json",       "metadata.json",
        "config.json",       "manifest.json",      "package.json",      "requirements.txt", "CMakeLists.txt",
        "Makefile",          "desktop.ini",        "thumbs.db",         "sha256sums",       "md5sums"};
    qn_data_format format = qn_format_by_name(name);
    if (*name == '.' || qn_starts_with(name, "~$") || (*name == '_' && !qn_data_extension(name).length)) return true;
    for (size_t i = 0; i < QN_COUNT(names); i++)
        if (!strcasecmp(name, names[i])) return true;
    for (size_t i = 0; i < QN_COUNT(stems) && (format == QN_FORMAT_TEXT || !format); i++) {
        size_t length = strlen(stems[i]);
        if (!strncasecmp(name, stems[i], length) && strchr(qn_starts_with(name, stems[i]) ? ".-_" : ".", name[length]))
            return true;
    }
    return false;
}

static qn_status walk(listing *l, const char *folder, size_t depth, qn_error *err);

static qn_status visit(listing *l, const char *path, const char *name, size_t depth, qn_error *err) {
    qn_strings *list = &l->bookkeeping;
    struct stat info;
    if (!is_bookkeeping(name)) {
        if (stat(path, &info)) return qn_fail_errno(err, path, "open it");
        if (S_ISDIR(info.st_mode)) return walk(l, path, depth + 1, err);
        list = &l->empty;
        if (S_ISREG(info.st_mode) && info.st_size)
            list = qn_format_by_name(name) || !qn_data_extension(name).length ? &l->data : &l->other;
    }
    return qn_strings_add(list, path) ? QUERN_OK : qn_fail_memory(err);
}

static qn_status walk(listing *l, const char *folder, size_t depth, qn_error *err) {
    if (depth > DEEPEST)
        return qn_fail(err, QUERN_EINPUT,
                       "%.900s: folders nest deeper than the limit of %d; remove the link that loops", folder, DEEPEST);
    qn_strings names = {0};
    qn_status rc = qn_folder_list(&names, folder, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        char *path = qn_format("%s%s%s", folder, qn_ends_with(folder, "/") ? "" : "/", names.items[i]);
        rc = path ? visit(l, path, names.items[i], depth, err) : qn_fail_memory(err);
        free(path);
    }
    qn_strings_free(&names);
    return rc;
}

static const char *within(const char *folder, const char *path) {
    return qn_starts_with(path, folder) ? path + strlen(folder) + (path[strlen(folder)] == '/') : path;
}

qn_status qn_warn_of_skipped(qn_strings *skipped, const char *folder, const char *what, qn_monitor *monitor,
                             qn_error *err) {
    if (!skipped->count) return QUERN_OK;
    qn_strings_sort(skipped);
    qn_text names = {0};
    for (size_t i = 0; i < qn_min(skipped->count, MOST_NAMED); i++)
        qn_text_printf(&names, "%s%.100s", i ? ", " : "", within(folder, skipped->items[i]));
    if (skipped->count > MOST_NAMED) qn_text_printf(&names, " and %zu more", skipped->count - MOST_NAMED);
    qn_status rc =
        names.failed ? qn_fail_memory(err) : qn_warn(monitor, err, "%s: skipped %s: %s", folder, what, names.data);
    qn_text_free(&names);
    return rc;
}

/* The first of the paths that has this word in it, or NULL. */
static const char *find_word(const qn_strings *paths, const char *folder, const char *word) {
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = within(folder, paths->items[i]);
        for (const char *at = path; (at = strcasestr(at, word)); at++)
            if ((at == path || !isalpha((unsigned char)at[-1])) && !isalpha((unsigned char)at[strlen(word)]))
                return path;
    }
    return NULL;
}

static qn_status warn_of_splits(const qn_strings *paths, const char *folder, qn_monitor *monitor, qn_error *err) {
    static const char *const held_out[] = {"test", "validation", "valid", "val", "dev", "eval"};
    const char *train = find_word(paths, folder, "train"), *other = NULL;
    for (size_t i = 0; train && !other && i < QN_COUNT(held_out); i++) other = find_word(paths, folder, held_out[i]);
    if (!other || other == train) return QUERN_OK;
    return qn_warn(monitor, err,
                   "%s: it mixes splits, such as %.100s and %.100s, and all are read; give the files of one", folder,
                   train, other);
}

static void drop_pictures(qn_strings *paths) {
    size_t kept = 0;
    for (size_t i = 0; i < paths->count; i++) {
        const char *dot = strrchr(paths->items[i], '.');
        if (dot && (!strcasecmp(dot, ".png") || !strcasecmp(dot, ".jpg") || !strcasecmp(dot, ".jpeg")))
            free(paths->items[i]);
        else
            paths->items[kept++] = paths->items[i];
    }
    paths->count = kept;
}

qn_status qn_list_data_files(qn_strings *paths, const char *folder, bool takes_pictures, qn_monitor *monitor,
                             qn_error *err) {
    listing l = {0};
    qn_status rc = walk(&l, folder, 0, err);
    if (takes_pictures && l.data.count) drop_pictures(&l.other);
    *paths = l.data.count ? l.data : l.other;
    if (!rc) rc = qn_warn_of_skipped(&l.bookkeeping, folder, "what is hidden, or named as bookkeeping", monitor, err);
    if (!rc) rc = qn_warn_of_skipped(&l.empty, folder, "what is empty or no regular file", monitor, err);
    if (!rc && l.data.count) rc = qn_warn_of_skipped(&l.other, folder, "files with an unknown extension", monitor, err);
    if (!rc) rc = warn_of_splits(paths, folder, monitor, err);
    qn_strings_free(l.data.count ? &l.other : &l.data);
    qn_strings_free(&l.empty);
    qn_strings_free(&l.bookkeeping);
    if (rc || paths->count) return rc;
    return qn_fail(err, QUERN_EINPUT, "%s: the folder has no data files; name a file, or another folder", folder);
}
