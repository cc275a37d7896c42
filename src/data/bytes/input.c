#include "data/bytes/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/alloc.h"
#include "base/folder.h"

enum { CHUNK = 1 << 18, QUIET_BYTES = 1 << 20, GZIP_ONLY = 16 + MAX_WBITS };

typedef struct qn_unpacker {
    ZSTD_DStream *zstd; /* or else gzip */
    z_stream gzip;
    char *packed;
    size_t at, length, unpacked;
    bool drained, in_frame;
} unpacker;

/* A pipe's size is known only at its end, so until then the total stays a chunk ahead. */
static qn_status report(const qn_input *in, bool ended, qn_error *err) {
    size_t done = in->bytes_read, total = ended ? done : in->size > done ? in->size : done + CHUNK;
    return qn_progress(in->monitor, "reading data", QUERN_UNIT_BYTES, done < QUIET_BYTES ? 0 : (double)done,
                       done < QUIET_BYTES ? 0 : (double)total, err);
}

/* Reads until `buffer` holds a chunk, or the input ends. */
static qn_status read_stored(qn_input *in, char *buffer, size_t *length, bool *ended, qn_error *err) {
    qn_status rc = QUERN_OK;
    while (!rc && !*ended && *length < CHUNK) {
        ssize_t got = read(in->fd, buffer + *length, CHUNK - *length);
        if (got < 0) {
            rc = errno == EINTR ? report(in, false, err) : qn_fail_errno(err, in->name, "read it");
            continue;
        }
        *length += (size_t)got;
        in->bytes_read += (size_t)got;
        *ended = !got;
    }
    if (!rc) rc = qn_stamp_check(&in->stamp, in->fd, in->name, err);
    return rc ? rc : report(in, *ended, err);
}

static qn_status fail_damaged(const qn_input *in, const char *cause, qn_error *err) {
    return qn_fail(err, QUERN_EINPUT, "%s: the %s data is damaged (%s); fetch or compress the file again", in->name,
                   in->unpacker->zstd ? "zstd" : "gzip", cause);
}

static qn_status step_gzip(qn_input *in, unpacker *u, qn_error *err) {
    if (!u->in_frame) {
        while (u->at < u->length && !u->packed[u->at]) u->at++; /* members may be padded with zeros */
        if (u->at == u->length) return QUERN_OK;
        inflateReset(&u->gzip);
    }
    u->gzip.next_in = (Bytef *)u->packed + u->at;
    u->gzip.avail_in = (uInt)(u->length - u->at);
    u->gzip.next_out = (Bytef *)in->data + in->length;
    u->gzip.avail_out = (uInt)(CHUNK - in->length);
    int result = inflate(&u->gzip, Z_NO_FLUSH);
    u->at = u->length - u->gzip.avail_in;
    in->length = CHUNK - u->gzip.avail_out;
    u->in_frame = result != Z_STREAM_END;
    if (result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR) return QUERN_OK;
    return result == Z_MEM_ERROR ? qn_fail_memory(err) : fail_damaged(in, u->gzip.msg ? u->gzip.msg : "no gzip", err);
}

static qn_status step_zstd(qn_input *in, unpacker *u, qn_error *err) {
    ZSTD_inBuffer from = {u->packed, u->length, u->at};
    ZSTD_outBuffer to = {in->data, CHUNK, in->length};
    size_t result = ZSTD_decompressStream(u->zstd, &to, &from);
    u->at = from.pos;
    in->length = to.pos;
    u->in_frame = result != 0;
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) return qn_fail_memory(err);
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: its zstd window is above the limit of 128 MiB; pipe `zstd -dc --long=31` into --data -",
                       in->name);
    return ZSTD_isError(result) ? fail_damaged(in, ZSTD_getErrorName(result), err) : QUERN_OK;
}

static qn_status unpack_some(qn_input *in, unpacker *u, qn_error *err) {
    if (u->at == u->length && !u->drained) {
        u->at = u->length = 0;
        return read_stored(in, u->packed, &u->length, &u->drained, err);
    }
    size_t before = in->length;
    bool starved = u->at == u->length;
    in->ended = starved && !u->in_frame;
    if (in->ended) return QUERN_OK;
    qn_status rc = u->zstd ? step_zstd(in, u, err) : step_gzip(in, u, err);
    u->unpacked += in->length - before;
    return !rc && starved && u->in_frame && in->length == before ? fail_damaged(in, "it is cut short", err) : rc;
}

static qn_status unpack(qn_input *in, qn_error *err) {
    qn_status rc = QUERN_OK;
    while (!rc && !in->ended && in->length < CHUNK) rc = unpack_some(in, in->unpacker, err);
    if (rc) return rc;
    if (in->unpacker->unpacked > qn_unpacked_limit(in->bytes_read))
        return qn_fail(err, QUERN_EINPUT,
                       "%s: it unpacks to more than the limit of %d GiB plus %d times its size; if that is right, "
                       "unpack it into a pipe and give --data -",
                       in->name, QN_FREE_GIB, QN_LARGEST_RATIO);
    return qn_progress(in->monitor, "reading data", QUERN_UNIT_BYTES, 0, 0, err);
}

qn_status qn_input_advance(qn_input *in, size_t used, qn_error *err) {
    memmove(in->data, in->data + used, in->length -= used);
    qn_status rc = QUERN_OK;
    if (!in->ended) rc = in->unpacker ? unpack(in, err) : read_stored(in, in->data, &in->length, &in->ended, err);
    in->data[in->length] = '\0';
    return rc;
}

/* What was read so far becomes the unpacker's. */
static qn_status start_unpacking(qn_input *in, bool zstd, qn_error *err) {
    unpacker *u = in->unpacker = qn_calloc(1, sizeof *u);
    char *chunk = u ? qn_calloc(CHUNK + 1, 1) : NULL;
    if (!chunk) return qn_fail_memory(err);
    *u = (unpacker){.packed = in->data, .length = in->length, .drained = in->ended};
    in->data = chunk;
    in->length = 0;
    in->ended = false;
    bool ready = zstd ? (u->zstd = ZSTD_createDStream()) != NULL : inflateInit2(&u->gzip, GZIP_ONLY) == Z_OK;
    return ready ? qn_input_advance(in, 0, err) : qn_fail_memory(err);
}

/* pzstd starts with a frame that is to be skipped. */
static bool is_zstd(const char *start) {
    uint32_t magic;
    memcpy(&magic, start, sizeof magic);
    return magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

qn_status qn_input_open(qn_input *in, const char *path, const char *name, qn_monitor *monitor, qn_error *err) {
    *in = (qn_input){.name = name, .monitor = monitor};
    in->fd = strcmp(path, QN_STANDARD_INPUT) ? open(path, O_RDONLY | O_CLOEXEC) : fcntl(0, F_DUPFD_CLOEXEC, 0);
    if (in->fd < 0) return qn_fail_errno(err, name, "open it");
    struct stat info;
    if (fstat(in->fd, &info)) return qn_fail_errno(err, name, "examine it");
    in->stamp = qn_stamp_of(&info);
    if (S_ISREG(info.st_mode) && !lseek(in->fd, 0, SEEK_CUR)) in->size = (size_t)info.st_size;
    if (!(in->data = qn_calloc(CHUNK + 1, 1))) return qn_fail_memory(err);
    qn_status rc = qn_input_advance(in, 0, err);
    if (rc) return rc;
    bool zstd = is_zstd(in->data);
    return zstd || qn_starts_with(in->data, "\x1F\x8B") ? start_unpacking(in, zstd, err) : QUERN_OK;
}

static qn_status spool(qn_input *in, qn_file *file, qn_error *err) {
    const char *folder = getenv("TMPDIR");
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/quern-XXXXXX", folder && *folder ? folder : "/tmp");
    if (rc) return rc;
    qn_file copy = {.path = path.text, .fd = file->fd = mkostemp(path.text, O_CLOEXEC)};
    if (copy.fd < 0 || unlink(path.text)) rc = qn_fail_errno(err, path.text, "make it");
    while (!rc && in->length) {
        rc = qn_file_write(&copy, file->size, in->data, in->length, err);
        file->size += in->length;
        if (rc) break;
        if ((rc = qn_input_advance(in, in->length, err))) return rc;
    }
    if (rc) qn_error_set(err, rc, "%s needs a temporary copy, in TMPDIR: %s", in->name, err->message);
    return rc;
}

qn_status qn_input_as_file(qn_input *in, qn_file *file, qn_error *err) {
    *file = (qn_file){.path = qn_strdup(in->name), .fd = -1};
    if (!file->path) return qn_fail_memory(err);
    if (in->unpacker || !in->size) return spool(in, file, err);
    file->fd = in->fd;
    file->size = in->size;
    file->stamp = in->stamp;
    in->fd = -1;
    return QUERN_OK;
}

void qn_input_close(qn_input *in) {
    if (in->unpacker) {
        ZSTD_freeDStream(in->unpacker->zstd);
        inflateEnd(&in->unpacker->gzip);
        free(in->unpacker->packed);
        free(in->unpacker);
    }
    if (in->name && in->fd >= 0) close(in->fd);
    free(in->data);
    *in = (qn_input){0};
}
