#include "checkpoint/hub/splits.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/extension.h"
#include "checkpoint/hub/glob.h"

#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define SHARD_END "-" FIVE_DIGITS "-of-" FIVE_DIGITS "*.*"
#define GAP "[-._ 0-9]"

typedef struct {
    const char *before, *after; /* a keyword */
} keyword_pattern;

/* The first keyword is the split's name. */
static const char *const KEYWORDS[][4] = {
    {"train", "training"}, {"validation", "valid", "dev", "val"}, {"test", "testing", "eval", "evaluation"}};
static const keyword_pattern IN_FOLDER[] = {
    {"**/", "/**"}, {"**/", GAP "*/**"}, {"**/*" GAP, "/**"}, {"**/*" GAP, GAP "*/**"}};
static const keyword_pattern IN_NAME[] = {{"**/", GAP "*"}, {"**/*" GAP, GAP "*"}};

/* What counts as data, whether or not quern reads it. The commonest decides what a split consists of. In a draw the
 * earlier one wins. */
static const char *const EXTENSIONS[] = {"parquet", "jsonl", "json", "csv", "txt",   "tsv", "ndjson",
                                         "arrow",   "zip",   "tar",  "xml", "lance", "xz",  "bz2",
                                         "lz4",     "lzma",  "7z",   "rar", "tgz"};

enum { TRIES_PER_POLL = 1024, BYTES_PER_TRY = 64 };

/* Counts from one, and gives zero if there is none. The latest is the likeliest. */
static size_t find_split(const qn_splits *splits, const char *name) {
    size_t index = splits->names.count;
    while (index && strcmp(splits->names.items[index - 1], name) != 0) index--;
    return index;
}

qn_status qn_splits_add(qn_splits *splits, const char *name, const char *pattern, const char *place, qn_error *err) {
    size_t index = find_split(splits, name);
    if (!index) {
        index = splits->names.count + 1;
        if (index > QN_MAX_SPLITS)
            return qn_fail(err, QUERN_EINPUT, "%s: more than %d splits; download the files, and give them to --data",
                           place, QN_MAX_SPLITS);
        if (!qn_reserve(&splits->patterns, &splits->capacity, index, sizeof *splits->patterns) ||
            !qn_strings_add(&splits->names, name))
            return qn_fail_memory(err);
        splits->patterns[index - 1] = (qn_strings){0};
    }
    qn_strings *patterns = &splits->patterns[index - 1];
    if (patterns->count == QN_MAX_SPLIT_PATTERNS)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: a split has more than %d paths; download the files, and give them to --data", place,
                       QN_MAX_SPLIT_PATTERNS);
    while (qn_starts_with(pattern, "./")) pattern += 2;
    return qn_strings_add(patterns, pattern) ? QUERN_OK : qn_fail_memory(err);
}

/* Returns the file's path from the folder on if it matches, or else NULL. */
static const char *match(const qn_splits *splits, const char *pattern, const qn_repo_file *file) {
    const char *path = file->path;
    if (splits->folder) {
        size_t length = strlen(splits->folder);
        if (!qn_starts_with(path, splits->folder) || path[length] != '/') return NULL;
        path += length + 1;
    }
    return qn_glob_matches(pattern, path) ? path : NULL;
}

static qn_status add_if_found(qn_splits *splits, const char *name, const char *pattern, const qn_repo *repo,
                              const char *place, qn_error *err) {
    for (size_t i = 0; i < repo->file_count; i++)
        if (match(splits, pattern, &repo->files[i])) return qn_splits_add(splits, name, pattern, place, err);
    return QUERN_OK;
}

/* data/NAME-00000-of-00003.parquet, as push_to_hub writes it. */
static qn_status infer_from_shards(qn_splits *splits, const qn_repo *repo, const char *place, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < repo->file_count; i++) {
        const char *path = match(splits, "data/*" SHARD_END, &repo->files[i]);
        if (!path) continue;
        const char *start = path + strlen("data/"), *end = start;
        while (*end && fnmatch(SHARD_END, end, 0)) end++;
        qn_path name, pattern;
        if (!(rc = qn_path_format(&name, err, "%.*s", (int)(end - start), start)) && !find_split(splits, name.text) &&
            !(rc = qn_path_format(&pattern, err, "data/%s" SHARD_END, name.text)))
            rc = qn_splits_add(splits, name.text, pattern.text, place, err);
    }
    return rc;
}

static qn_status infer_from_keywords(qn_splits *splits, const keyword_pattern *forms, size_t count, const qn_repo *repo,
                                     const char *place, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t split = 0; split < QN_COUNT(KEYWORDS); split++) {
        const char *const *words = KEYWORDS[split];
        for (size_t word = 0; word < QN_COUNT(KEYWORDS[split]) && words[word]; word++) {
            for (size_t i = 0; !rc && i < count; i++) {
                qn_path pattern;
                rc = qn_path_format(&pattern, err, "%s%s%s", forms[i].before, words[word], forms[i].after);
                if (!rc) rc = add_if_found(splits, words[0], pattern.text, repo, place, err);
            }
        }
    }
    return rc;
}

qn_status qn_splits_infer(qn_splits *splits, const qn_repo *repo, const char *place, qn_error *err) {
    qn_status rc = infer_from_shards(splits, repo, place, err);
    if (!rc && !splits->names.count) rc = infer_from_keywords(splits, IN_FOLDER, QN_COUNT(IN_FOLDER), repo, place, err);
    if (!rc && !splits->names.count) rc = infer_from_keywords(splits, IN_NAME, QN_COUNT(IN_NAME), repo, place, err);
    return rc || splits->names.count ? rc : add_if_found(splits, "train", "**", repo, place, err);
}

/* The last known extension counts, as in rows.jsonl.gz. Returns its index, or the length of the table. */
static size_t extension_of(const char *path) {
    size_t found = QN_COUNT(EXTENSIONS);
    const char *name = strrchr(path, '/');
    for (const char *dot = strchr(name ? name : path, '.'); dot; dot = strchr(dot + 1, '.')) {
        size_t length = strcspn(dot + 1, ".");
        for (size_t i = 0; i < QN_COUNT(EXTENSIONS); i++)
            if (strlen(EXTENSIONS[i]) == length && !strncasecmp(dot + 1, EXTENSIONS[i], length)) found = i;
    }
    return found;
}

static qn_data_format format_of(size_t extension) {
    if (extension == QN_COUNT(EXTENSIONS)) return QN_FORMAT_UNKNOWN;
    return qn_format_by_extension((qn_span){EXTENSIONS[extension], strlen(EXTENSIONS[extension])});
}

static qn_status keep_commonest_kind(qn_split_files *files, const char *place, qn_monitor *monitor, qn_error *err) {
    size_t counts[QN_COUNT(EXTENSIONS) + 1] = {0}, best = 0;
    for (size_t i = 0; i < files->count; i++) counts[extension_of(files->items[i]->path)]++;
    for (size_t i = 0; i < QN_COUNT(EXTENSIONS); i++)
        if (counts[i] > counts[best]) best = i;
    size_t kept = 0, others = 0;
    const char *other = files->items[0]->path;
    for (size_t i = 0; i < files->count; i++) {
        size_t extension = extension_of(files->items[i]->path);
        if (format_of(best) && format_of(extension) == format_of(best))
            files->items[kept++] = files->items[i];
        else if (extension < QN_COUNT(EXTENSIONS) && !others++)
            other = files->items[i]->path;
    }
    files->count = kept;
    if (!kept)
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s: the split consists of files like %.200s, which quern does not read; save it with "
                       "`datasets`' to_parquet, and give --data that file",
                       place, other);
    if (!others) return QUERN_OK;
    return qn_warn(monitor, err, "%s: only the split's .%s files and their like are used; %zu left out, such as %.200s",
                   place, EXTENSIONS[best], others, other);
}

/* Orders a path against all that a pattern could match, which start with the folder and its part before a wildcard. */
static int compare_start(const char *path, const char *folder, const char *pattern) {
    if (folder) {
        size_t length = strlen(folder);
        int order = strncmp(path, folder, length);
        if (order || path[length] != '/') return order ? order : (unsigned char)path[length] - '/';
        path += length + 1;
    }
    return strncmp(path, pattern, qn_glob_fixed_length(pattern));
}

/* Where the files that a pattern could match begin or end. */
static size_t find_bound(const qn_splits *splits, const char *pattern, const qn_repo *repo, bool end) {
    size_t low = 0, high = repo->file_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_start(repo->files[middle].path, splits->folder, pattern) < (int)end)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static qn_status check_work(const qn_splits *splits, const qn_strings *patterns, const qn_repo *repo, const char *place,
                            qn_error *err) {
    size_t tries = 0;
    for (size_t i = 0; i < patterns->count; i++) {
        const char *pattern = patterns->items[i];
        size_t files = find_bound(splits, pattern, repo, true) - find_bound(splits, pattern, repo, false);
        tries += files * qn_ceil_div(strlen(pattern) + 1, BYTES_PER_TRY);
    }
    if (tries <= QN_MAX_MATCH_TRIES) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: matching the split's patterns with the files takes more than the limit of %d million tries; "
                   "download the files, and give them to --data",
                   place, QN_MAX_MATCH_TRIES / 1000000);
}

static qn_status add_matches(qn_split_files *out, bool *taken, const qn_splits *splits, const char *pattern,
                             const qn_repo *repo, const char *place, qn_monitor *monitor, qn_error *err) {
    bool found = false;
    size_t first = find_bound(splits, pattern, repo, false), end = find_bound(splits, pattern, repo, true);
    for (size_t i = first; i < end; i++) {
        if ((i - first) % TRIES_PER_POLL == 0 && qn_progress(monitor, "listing data", QUERN_UNIT_BYTES, 0, 0, err))
            return err->status;
        if (!match(splits, pattern, &repo->files[i])) continue;
        found = true;
        if (taken[i]) continue;
        if (!qn_reserve(&out->items, &out->capacity, out->count + 1, sizeof *out->items)) return qn_fail_memory(err);
        out->items[out->count++] = &repo->files[i];
        taken[i] = true;
    }
    if (found || (pattern[qn_glob_fixed_length(pattern)] && !strstr(pattern, "://"))) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: the data set's card names %.200s, which is no file of the repository; try another revision, or "
                   "download the files and give them to --data",
                   place, pattern);
}

qn_status qn_splits_list(qn_split_files *out, const qn_splits *splits, size_t index, const qn_repo *repo,
                         const char *place, qn_monitor *monitor, qn_error *err) {
    bool *taken = qn_calloc(repo->file_count, sizeof *taken);
    if (!taken) return qn_fail_memory(err);
    const qn_strings *patterns = &splits->patterns[index];
    qn_status rc = check_work(splits, patterns, repo, place, err);
    for (size_t i = 0; !rc && i < patterns->count; i++)
        rc = add_matches(out, taken, splits, patterns->items[i], repo, place, monitor, err);
    free(taken);
    if (!rc && !out->count)
        return qn_fail(err, QUERN_EINPUT, "%s: no file matches the split's pattern %.200s; try another revision", place,
                       patterns->count ? patterns->items[0] : "");
    return rc ? rc : keep_commonest_kind(out, place, monitor, err);
}

void qn_splits_free(qn_splits *splits) {
    for (size_t i = 0; i < splits->names.count; i++) qn_strings_free(&splits->patterns[i]);
    qn_strings_free(&splits->names);
    free(splits->patterns);
    free(splits->folder);
    *splits = (qn_splits){0};
}
