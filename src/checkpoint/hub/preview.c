#include "checkpoint/hub/preview.h"

#include "base/alloc.h"
#include "checkpoint/hub/download.h"

enum { FIRST_GUESS = 64 << 10 }; /* holds the header of some 500 tensors */

typedef struct {
    const qn_repo *repo;
    qn_strings absent;
    qn_meter meter; /* counts first guesses, since the headers' sizes are not known beforehand */
} previewer;

static qn_status note_if_absent(previewer *p, const qn_cache *cache, const char *shard, qn_error *err) {
    const qn_repo_file *file = qn_repo_find(p->repo, shard);
    bool held;
    qn_status rc = qn_is_downloaded(&held, p->repo, cache, file, err);
    if (rc || held || (rc = qn_repo_check_access(p->repo, file, err))) return rc;
    p->meter.total += qn_min(file->size, FIRST_GUESS);
    return qn_strings_add(&p->absent, shard) ? QUERN_OK : qn_fail_memory(err);
}

static qn_status preview_shard(qn_shard_preview *out, void *context, const char *shard, qn_error *err) {
    previewer *p = context;
    if (!qn_strings_contain(&p->absent, shard)) return QUERN_OK;
    const qn_repo_file *file = qn_repo_find(p->repo, shard);
    *out = (qn_shard_preview){.absent = true, .size = file->size};
    qn_status rc = qn_repo_get_start(&out->start, p->repo, file, FIRST_GUESS, &p->meter, err);
    if (rc) return rc;
    p->meter.done += out->start.length;
    size_t end = qn_safetensors_header_end(out->start.data, out->start.length, file->size);
    rc = qn_repo_get_start(&out->start, p->repo, file, end, &p->meter, err);
    return rc ? rc : qn_meter_report(&p->meter, err);
}

qn_status qn_preview_store(qn_store **out, const qn_repo *repo, const qn_cache *cache, const qn_index *index,
                           qn_monitor *monitor, qn_error *err) {
    previewer p = {.repo = repo, .meter = {.monitor = monitor, .task = "downloading headers"}};
    qn_path folder;
    qn_status rc = qn_cache_snapshot(&folder, cache, &repo->commit, err);
    for (size_t i = 0; !rc && i < index->shards.count; i++) rc = note_if_absent(&p, cache, index->shards.items[i], err);
    if (!rc) rc = qn_store_open_shards(out, folder.text, index, preview_shard, &p, err);
    qn_strings_free(&p.absent);
    return rc;
}
