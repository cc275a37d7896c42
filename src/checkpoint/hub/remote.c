#include "checkpoint/hub/remote.h"

#include <pthread.h>

#include "base/alloc.h"
#include "checkpoint/hub/file_hash.h"
#include "checkpoint/hub/groups.h"
#include "checkpoint/hub/shelf.h"

/* Blocks grow with the model, so that the notes on them stay near 2.5 MiB. */
enum { SMALLEST_BLOCK = 4096, MOST_BLOCKS = 16384 };
enum { RAGGED_BLOCKS = 8 }; /* which two groups share with their neighbours */
enum { TRIES = 2 };

typedef struct {
    qn_file_supply supply; /* first, so that the file's pointer is one to the whole */
    qn_remote *remote;
    const qn_file *file;
    const qn_repo_file *listed;
    size_t first, end; /* its blocks, which are numbered through all shards */
    bool trusted;
} shard;

struct qn_remote {
    const qn_store *store;
    const qn_repo *repo;
    qn_monitor *monitor;
    pthread_t thread;
    size_t block_size;
    shard *shards;
    qn_file_hash *after; /* for each block of a trusted shard: that of the file up to the block's end */
    qn_shelf *shelf;
    bool has_begun;
};

/* One download, of whole blocks. */
typedef struct {
    const shard *shard;
    size_t offset; /* of the next byte that is wanted */
    qn_file_hash digest;
    qn_meter meter;
    bool wrong;
} arrival;

static size_t block_at(const shard *s, size_t offset) { return s->first + offset / s->remote->block_size; }

static size_t start_of(const shard *s, size_t block) {
    return qn_min((block - s->first) * s->remote->block_size, s->file->size);
}

static qn_status fail_digest(arrival *a, qn_error *err) {
    a->wrong = true;
    return qn_fail_file_hash(a->shard->remote->repo, a->shard->listed, err);
}

static qn_status end_block(arrival *a, size_t block, qn_error *err) {
    const shard *s = a->shard;
    qn_file_hash *noted = &s->remote->after[block];
    if (s->trusted) return qn_file_hash_equal(a->digest, *noted) ? QUERN_OK : fail_digest(a, err);
    *noted = a->digest;
    return block + 1 < s->end || qn_file_hash_is_listed(a->digest, s->listed) ? QUERN_OK : fail_digest(a, err);
}

static qn_status receive(void *context, size_t offset, const void *bytes, size_t length, qn_error *err) {
    arrival *a = context;
    const shard *s = a->shard;
    qn_shelf *shelf = s->remote->shelf;
    /* A server that ignores the range starts before what is wanted. */
    while (a->offset < offset + length) {
        size_t block = block_at(s, a->offset), start = start_of(s, block), end = start_of(s, block + 1);
        size_t taken = qn_min(end, offset + length) - a->offset;
        const char *piece = (const char *)bytes + (a->offset - offset);
        /* What is downloaded again is about to be read, and counts as read so that it stays until then. */
        if (a->offset == start) qn_shelf_admit(shelf, block, s->trusted ? 0 : end - start);
        qn_file_hash_add(&a->digest, piece, taken);
        qn_status rc = qn_shelf_write(shelf, block, a->offset - start, piece, taken, err);
        if (rc || (a->offset + taken == end && (rc = end_block(a, block, err)))) return rc;
        a->offset += taken;
    }
    a->meter.done = qn_min(a->offset, a->meter.total);
    return QUERN_OK;
}

/* Shelves the blocks from `first` to before `end`, of which none is there. After a failure none is. */
static qn_status download(const shard *s, size_t first, size_t end, qn_meter meter, qn_error *err) {
    qn_remote *remote = s->remote;
    for (int tries = 1;; tries++) {
        arrival a = {s, start_of(s, first), first > s->first ? remote->after[first - 1] : qn_file_hash_start(s->listed),
                     .meter = meter};
        qn_http_request request = {.held = a.offset, .sink = receive, .context = &a, .meter = &a.meter};
        if (s->trusted) request.stop = start_of(s, end);
        bool resumed;
        qn_status rc = qn_repo_get(remote->repo, s->listed, request, &resumed, err);
        if (!rc) return qn_meter_report(&a.meter, err);
        for (size_t block = first; block < end; block++) qn_shelf_drop(remote->shelf, block);
        if (!a.wrong || tries == TRIES) return rc;
    }
}

/* Progress is the run's own, but for the first shard: until that is here, the run has none to show. */
static qn_meter meter_for(qn_remote *remote, size_t bytes) {
    qn_meter meter = {remote->monitor, "downloading weights", .total = remote->has_begun ? 0 : bytes};
    remote->has_begun = true;
    return meter;
}

/* The tensors were listed from a header that nothing vouched for. */
static qn_status verify(shard *s, qn_error *err) {
    qn_status rc = download(s, s->first, s->end, meter_for(s->remote, s->file->size), err);
    if (!rc) {
        s->trusted = true;
        rc = qn_store_check_header(s->remote->store, s->file, s->file, err);
    }
    s->trusted = !rc;
    for (size_t block = s->first; rc && block < s->end; block++) qn_shelf_drop(s->remote->shelf, block);
    return rc;
}

/* One request brings what follows of the same layer too. */
static qn_status download_again(const shard *s, size_t offset, qn_error *err) {
    size_t first = block_at(s, offset), end = first + 1;
    size_t run_end = qn_groups_run_end(&s->remote->store->tensors, s->file, offset);
    while (start_of(s, end) < run_end && !qn_shelf_holds(s->remote->shelf, end)) end++;
    return download(s, first, end, meter_for(s->remote, 0), err);
}

static qn_status read_shard(qn_file_supply *supply, size_t offset, void *bytes, size_t length, qn_error *err) {
    shard *s = (shard *)supply;
    qn_shelf *shelf = s->remote->shelf;
    if (!pthread_equal(pthread_self(), s->remote->thread) || qn_add(offset, length) > s->file->size)
        return qn_fail(err, QUERN_EINTERNAL, "%s: read by another thread or past its end; please report this",
                       s->file->path);
    qn_status rc = s->trusted ? QUERN_OK : verify(s, err);
    for (size_t at = offset, taken; !rc && at < offset + length; at += taken) {
        size_t block = block_at(s, at);
        taken = qn_min(start_of(s, block + 1), offset + length) - at;
        if (!qn_shelf_holds(shelf, block)) rc = download_again(s, at, err);
        if (!rc) rc = qn_shelf_read(shelf, block, at - start_of(s, block), (char *)bytes + (at - offset), taken, err);
    }
    /* The hub has served the headers, so a refusal now, such as of an expired token, is no fault of the model's. */
    return rc == QUERN_EINPUT ? err->status = QUERN_ENETWORK : rc;
}

static size_t absent_bytes(const qn_store *store, size_t i) {
    return qn_store_absent_shard(store, i) ? store->files[i].size : 0;
}

static qn_shelf_shape shape_for(const qn_store *store, size_t room) {
    size_t total = 0;
    for (size_t i = 0; i < store->file_count; i++) total = qn_add(total, absent_bytes(store, i));
    qn_shelf_shape shape = {.block_size = SMALLEST_BLOCK};
    while (total / shape.block_size > MOST_BLOCKS) shape.block_size *= 2;
    for (size_t i = 0; i < store->file_count; i++)
        shape.block_count += qn_ceil_div(absent_bytes(store, i), shape.block_size);
    shape.recent = qn_ceil_div(qn_groups_working_bytes(&store->tensors), shape.block_size) + RAGGED_BLOCKS;
    shape.slots = qn_min(qn_max(room / shape.block_size, shape.recent), shape.block_count);
    return shape;
}

size_t qn_remote_least_bytes(const qn_store *store) {
    qn_shelf_shape shape = shape_for(store, 0);
    return qn_mul(shape.slots, shape.block_size);
}

/* A false header that gives its tensors no bytes would never be found out by a read. */
static qn_status verify_unreadable(qn_remote *remote, qn_error *err) {
    const qn_store *store = remote->store;
    bool *has_bytes = qn_calloc(store->file_count, sizeof *has_bytes);
    if (!has_bytes) return qn_fail_memory(err);
    for (size_t i = 0; i < store->tensors.count; i++)
        if (store->tensors.items[i].bytes) has_bytes[store->tensors.items[i].file - store->files] = true;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < store->file_count; i++)
        if (remote->shards[i].file && !has_bytes[i]) rc = verify(&remote->shards[i], err);
    free(has_bytes);
    return rc;
}

static void take_charge(qn_remote *remote, qn_store *store) {
    for (size_t i = 0, first = 0; i < store->file_count; i++) {
        const char *name = qn_store_absent_shard(store, i);
        if (!name) continue;
        qn_file *file = &store->files[i];
        size_t end = first + qn_ceil_div(file->size, remote->block_size);
        remote->shards[i] = (shard){{read_shard}, remote, file, qn_repo_find(remote->repo, name), first, .end = end};
        file->supply = &remote->shards[i].supply;
        first = end;
    }
}

qn_status qn_remote_open(qn_remote **out, qn_store *store, const qn_repo *repo, const char *folder, size_t room,
                         qn_monitor *monitor, qn_error *err) {
    qn_remote *remote = qn_calloc(1, sizeof *remote);
    if (!remote) return qn_fail_memory(err);
    qn_shelf_shape shape = shape_for(store, room);
    *remote = (qn_remote){store, repo, monitor, pthread_self(), .block_size = shape.block_size};
    remote->shards = qn_calloc(store->file_count, sizeof *remote->shards);
    remote->after = qn_calloc(shape.block_count, sizeof *remote->after);
    qn_status rc =
        remote->shards && remote->after ? qn_shelf_open(&remote->shelf, folder, shape, err) : qn_fail_memory(err);
    if (!rc) {
        take_charge(remote, store);
        rc = verify_unreadable(remote, err);
    }
    for (size_t i = 0; rc && i < store->file_count; i++) store->files[i].supply = NULL;
    if (rc)
        qn_remote_close(remote);
    else
        *out = remote;
    return rc;
}

void qn_remote_close(qn_remote *remote) {
    if (!remote) return;
    qn_shelf_close(remote->shelf);
    free(remote->after);
    free(remote->shards);
    free(remote);
}
