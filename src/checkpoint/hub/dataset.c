#include "checkpoint/hub/dataset.h"

#include <string.h>

#include "base/alloc.h"
#include "checkpoint/hub/card.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/listing.h"

enum { LONGEST_LIST = 400 }; /* of names in a message */

struct qn_dataset {
    qn_dataset_name name;
    char *given; /* the name as it was written */
    qn_hub_settings settings;
    qn_monitor *monitor;
    qn_cache cache;
    qn_repo repo;
    bool online;
    qn_split_files chosen;
    qn_strings labels;
    qn_dataset_file *files;
};

static int by_path(const void *a, const void *b) {
    return strcmp(((const qn_repo_file *)a)->path, ((const qn_repo_file *)b)->path);
}

static qn_status list_online(qn_dataset *d, bool cached, qn_error *err) {
    qn_status rc = qn_repo_resolve(&d->repo, cached, d->monitor, err);
    if (rc || qn_listing_read(&d->repo, &d->cache)) return rc;
    if ((rc = qn_repo_list_commit(&d->repo, cached, d->monitor, err))) return rc;
    qn_error ignored; /* a full cache may be read-only, and a run without the hub says what it lacks */
    qn_listing_write(&d->repo, &d->cache, &ignored);
    return QUERN_OK;
}

static qn_status list_cached(qn_dataset *d, const qn_commit *commit, qn_error *err) {
    qn_repo_clear(&d->repo);
    d->repo.commit = *commit;
    if (qn_listing_read(&d->repo, &d->cache)) return QUERN_OK;
    qn_status rc = qn_listing_of_snapshot(&d->repo, &d->cache, err);
    return rc ? rc
              : qn_warn(d->monitor, err,
                        "%s: the cache has no list of the data set's files, so only those that it holds are used; run "
                        "once with the hub to draw from all",
                        d->given);
}

static qn_status list_files(qn_dataset *d, qn_error *err) {
    const qn_hub_name *name = &d->name.repo;
    qn_status rc = qn_hub_settings_read(&d->settings, err);
    if (rc || (rc = qn_cache_locate(&d->cache, d->settings.cache.text, name, err))) return rc;
    d->repo = (qn_repo){.settings = &d->settings, .name = name};
    qn_commit commit;
    qn_path folder;
    bool cached = qn_cache_read_ref(&commit, &d->cache, name->revision) &&
                  !qn_cache_snapshot(&folder, &d->cache, &commit, err) && qn_is_folder(folder.text);
    if (d->settings.offline && !cached)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: revision '%s' is not in the cache at %s, and HF_HUB_OFFLINE is set; check the spelling, or "
                       "unset it for one run",
                       d->given, name->revision, d->settings.cache.text);
    if (!d->settings.offline) {
        rc = list_online(d, cached, err);
        d->online = !rc;
        if (rc != QUERN_ENETWORK || !cached) return rc;
        rc = qn_warn(d->monitor, err, QN_STALE_CACHE ": %s", err->message);
    }
    return rc ? rc : list_cached(d, &commit, err);
}

static qn_status fetch(qn_dataset *d, const qn_repo_file *file, qn_path *local, qn_error *err) {
    qn_status rc = qn_cache_snapshot(local, &d->cache, &d->repo.commit, err);
    if (rc || (rc = qn_path_format(local, err, "%s/%s", local->text, file->path))) return rc;
    if (d->online) return qn_download(&d->repo, &d->cache, &file, 1, d->monitor, "downloading data", err);
    bool held;
    if ((rc = qn_is_downloaded(&held, &d->repo, &d->cache, file, err)) || held) return rc;
    if (d->settings.offline)
        return qn_fail(err, QUERN_EINPUT, "%s: %s is not in the cache, and HF_HUB_OFFLINE is set; unset it for one run",
                       d->given, file->path);
    return qn_fail(err, QUERN_ENETWORK, "%s: %s is not in the cache, and %s cannot be reached; run again when it can",
                   d->given, file->path, d->settings.host.text);
}

static qn_status refuse_script(const qn_dataset *d, qn_error *err) {
    const qn_hub_name *name = &d->name.repo;
    qn_path script;
    qn_status rc = qn_path_format(&script, err, "%s.py", name->model);
    if (rc || !qn_repo_find(&d->repo, script.text)) return rc;
    return qn_fail(
        err, QUERN_EUNSUPPORTED,
        "%s: the data set needs its loading script %s, and quern runs none; if the hub has converted it, name "
        "hf:%s/SUBSET@refs/convert/parquet, or else download the files and give them to --data",
        d->given, script.text, name->id);
}

static qn_status read_card(qn_card *card, qn_dataset *d, const char *name, qn_error *err) {
    const qn_repo_file *file = qn_repo_find(&d->repo, name);
    if (!file) return QUERN_OK;
    qn_path place, local;
    qn_status rc = qn_path_format(&place, err, QN_DATASET_PREFIX "%s/%s", d->name.repo.id, name);
    if (!rc && file->size > QN_MAX_CARD_BYTES)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: larger than the limit of %d MiB; download the files, and give them to --data", place.text,
                       QN_MAX_CARD_BYTES >> 20);
    if (!rc) rc = fetch(d, file, &local, err);
    return rc ? rc : qn_card_read(card, local.text, d->name.subset, place.text, d->monitor, err);
}

/* `wanted` is empty if no name was given. `form` shows how to give one. */
static qn_status fail_choice(const qn_dataset *d, const char *kind, const qn_strings *names, const char *wanted,
                             const char *form, qn_error *err) {
    qn_text list = {0};
    size_t shown = 0;
    for (; shown < names->count && list.length < LONGEST_LIST; shown++)
        qn_text_printf(&list, "%s%.100s", shown ? ", " : "", names->items[shown]);
    if (shown < names->count) qn_text_printf(&list, " and %zu more", names->count - shown);
    qn_status rc;
    if (list.failed)
        rc = qn_fail_memory(err);
    else if (*wanted)
        rc = qn_fail(err, QUERN_EINPUT, "%s: no %s '%s'; name one of: %s", d->given, kind, wanted, list.data);
    else
        rc = qn_fail(err, QUERN_EINPUT, "%s: no %s is the default; name one, as in hf:org/name%s, of: %s", d->given,
                     kind, form, list.data);
    qn_text_free(&list);
    return rc;
}

static qn_status fail_folder(const qn_dataset *d, qn_error *err) {
    qn_strings folders = {0};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < d->repo.file_count; i++) {
        const char *path = d->repo.files[i].path, *slash = strchr(path, '/');
        qn_path folder;
        if (!slash || (rc = qn_path_format(&folder, err, "%.*s", (int)(slash - path), path))) continue;
        if (folders.count && !strcmp(folders.items[folders.count - 1], folder.text)) continue;
        if (!qn_strings_add(&folders, folder.text)) rc = qn_fail_memory(err);
    }
    if (!rc && !qn_strings_add(&folders, "default")) rc = qn_fail_memory(err);
    if (!rc) rc = fail_choice(d, "subset or folder", &folders, d->name.subset, "", err);
    qn_strings_free(&folders);
    return rc;
}

/* Where the card has no subsets, a folder serves as one, which is how the hub lays out what it converts to Parquet. */
static qn_status find_splits(qn_card *card, qn_dataset *d, qn_error *err) {
    const char *subset = d->name.subset;
    qn_splits *splits = &card->splits;
    qn_status rc = read_card(card, d, ".huggingface.yaml", err);
    if (!rc && !card->subsets.count) rc = read_card(card, d, "README.md", err);
    if (rc || splits->names.count) return rc;
    if (card->subsets.count && !card->found) return fail_choice(d, "subset", &card->subsets, subset, "/SUBSET", err);
    bool by_folder = !card->found && *subset;
    if (by_folder && !(splits->folder = qn_strdup(subset))) return qn_fail_memory(err);
    if ((rc = qn_splits_infer(splits, &d->repo, d->given, err)) || splits->names.count) return rc;
    if (by_folder && strcmp(subset, "default") != 0) return fail_folder(d, err);
    if (by_folder) {
        qn_splits_free(splits);
        if ((rc = qn_splits_infer(splits, &d->repo, d->given, err)) || splits->names.count) return rc;
    }
    return qn_fail(err, QUERN_EINPUT, "%s: the data set has no data files; check the name and the revision", d->given);
}

static qn_status choose_split(qn_dataset *d, const qn_splits *splits, qn_error *err) {
    const qn_strings *names = &splits->names;
    const char *wanted = *d->name.split ? d->name.split : names->count == 1 ? names->items[0] : "train";
    for (size_t i = 0; i < names->count; i++)
        if (!strcmp(names->items[i], wanted))
            return qn_splits_list(&d->chosen, splits, i, &d->repo, d->given, d->monitor, err);
    return fail_choice(d, "split", names, d->name.split, ":SPLIT", err);
}

static qn_status describe_files(qn_dataset *d, qn_error *err) {
    if (!(d->files = qn_calloc(d->chosen.count, sizeof *d->files))) return qn_fail_memory(err);
    for (size_t i = 0; i < d->chosen.count; i++) {
        const qn_repo_file *file = d->chosen.items[i];
        qn_path label;
        qn_status rc = qn_path_format(&label, err, QN_DATASET_PREFIX "%s/%s", d->name.repo.id, file->path);
        if (rc) return rc;
        if (!qn_strings_add(&d->labels, label.text)) return qn_fail_memory(err);
        d->files[i] = (qn_dataset_file){.path = file->path, .label = d->labels.items[i], .size = file->size};
    }
    return QUERN_OK;
}

static qn_status open_split(qn_dataset *d, qn_error *err) {
    if (!qn_starts_with(d->given, QN_DATASET_PREFIX) ||
        !qn_dataset_name_parse(&d->name, d->given + strlen(QN_DATASET_PREFIX)))
        return qn_fail(err, QUERN_EINPUT,
                       "%.300s: not the name of a data set; write hf:org/name[/subset][@revision][:split]", d->given);
    qn_status rc = list_files(d, err);
    if (rc || (rc = refuse_script(d, err))) return rc;
    if (d->repo.file_count) qsort(d->repo.files, d->repo.file_count, sizeof *d->repo.files, by_path);
    qn_card card = {0};
    if (!(rc = find_splits(&card, d, err))) rc = choose_split(d, &card.splits, err);
    qn_strings_free(&card.subsets);
    qn_splits_free(&card.splits);
    return rc ? rc : describe_files(d, err);
}

qn_status qn_dataset_open(qn_dataset **out, const char *name, qn_monitor *monitor, qn_error *err) {
    qn_dataset *d = qn_calloc(1, sizeof *d);
    if (!d) return qn_fail_memory(err);
    d->monitor = monitor;
    d->given = qn_strdup(name);
    qn_status rc = d->given ? open_split(d, err) : qn_fail_memory(err);
    if (rc)
        qn_dataset_close(d);
    else
        *out = d;
    return rc;
}

const qn_dataset_file *qn_dataset_files(const qn_dataset *dataset, size_t *count) {
    *count = dataset->chosen.count;
    return dataset->files;
}

/* The revision is remembered only here, so that a commit without data hides no older one that has some. */
qn_status qn_dataset_fetch(qn_dataset *dataset, size_t index, qn_path *local, qn_error *err) {
    qn_status rc = fetch(dataset, dataset->chosen.items[index], local, err);
    return rc ? rc : qn_cache_write_ref(&dataset->cache, dataset->name.repo.revision, &dataset->repo.commit, err);
}

void qn_dataset_close(qn_dataset *dataset) {
    if (!dataset) return;
    qn_repo_free(&dataset->repo);
    qn_strings_free(&dataset->labels);
    free(dataset->chosen.items);
    free(dataset->files);
    free(dataset->given);
    free(dataset);
}
