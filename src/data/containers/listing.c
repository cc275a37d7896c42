#include "data/containers/listing.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/folder.h"
#include "data/containers/format.h"

enum { DEEPEST = 32, MOST_NAMED = 8 };

typedef struct {
    qn_strings data, other, skipped; /* `other` has extensions that say nothing, such as those of source code */
} listing;

static bool is_about_the_data(const char *name) {
    static const char *const prefixes[] = {".", "_", "~$"};
    static const char *const stems[] = {"readme", "license", "licence", "copying", "changelog", "citation"};
    static const char *const names[] = {
        "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json", "metadata.json", "config.json",
        "manifest.json",     "desktop.ini",        "thumbs.db",         "notice",     "sha256sums",    "md5sums"};
    for (size_t i = 0; i < QN_COUNT(prefixes); i++)
        if (qn_starts_with(name, prefixes[i])) return true;
    for (size_t i = 0; i < QN_COUNT(names); i++)
        if (!strcasecmp(name, names[i])) return true;
    qn_data_format format = qn_format_by_name(name);
    for (size_t i = 0; i < QN_COUNT(stems) && (format == QN_FORMAT_TEXT || !format); i++)
        if (!strncasecmp(name, stems[i], strlen(stems[i])) && strchr(".-_", name[strlen(stems[i])])) return true;
    return false;
}

static qn_status walk(listing *l, const char *folder, size_t depth, qn_error *err);

static qn_status visit(listing *l, const char *path, const char *name, size_t depth, qn_error *err) {
    qn_strings *list = &l->skipped;
    struct stat info;
    if (!is_about_the_data(name)) {
        if (stat(path, &info)) return qn_fail_errno(err, path, "open it");
        if (S_ISDIR(info.st_mode)) return walk(l, path, depth + 1, err);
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

static qn_status warn_of_skipped(qn_strings *skipped, const char *folder, qn_monitor *monitor, qn_error *err) {
    if (!skipped->count) return QUERN_OK;
    qn_strings_sort(skipped);
    qn_text names = {0};
    size_t prefix = strlen(folder) + !qn_ends_with(folder, "/");
    for (size_t i = 0; i < qn_min(skipped->count, MOST_NAMED); i++)
        qn_text_printf(&names, "%s%.100s", i ? ", " : "", skipped->items[i] + prefix);
    if (skipped->count > MOST_NAMED) qn_text_printf(&names, " and %zu more", skipped->count - MOST_NAMED);
    qn_status rc = names.failed
                       ? qn_fail_memory(err)
                       : qn_warn(monitor, err, "%s: skipped what is hidden, empty or no data: %s", folder, names.data);
    qn_text_free(&names);
    return rc;
}

qn_status qn_list_data_files(qn_strings *paths, const char *folder, qn_monitor *monitor, qn_error *err) {
    listing l = {0};
    qn_status rc = walk(&l, folder, 0, err);
    for (size_t i = 0; !rc && l.data.count && i < l.other.count; i++)
        if (!qn_strings_add(&l.skipped, l.other.items[i])) rc = qn_fail_memory(err);
    if (!rc) rc = warn_of_skipped(&l.skipped, folder, monitor, err);
    *paths = l.data.count ? l.data : l.other;
    qn_strings_free(l.data.count ? &l.other : &l.data);
    qn_strings_free(&l.skipped);
    if (rc || paths->count) return rc;
    return qn_fail(err, QUERN_EINPUT, "%s: the folder has no data files; name a file, or another folder", folder);
}
