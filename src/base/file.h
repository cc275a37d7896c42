/* Files. Reads and writes are whole or fail, with the path in the message. Nothing is mapped:
 * mapped pages would count as resident memory, and a file that shrinks would kill the process. */
#ifndef QN_BASE_FILE_H
#define QN_BASE_FILE_H

#include "base/stamp.h"
#include "base/text.h"

/* Where the bytes of a file come from that is not on this machine. It serves the calling thread alone. */
typedef struct qn_file_supply {
    qn_status (*read)(struct qn_file_supply *supply, size_t offset, void *bytes, size_t length, qn_error *err);
} qn_file_supply;

/* Start from {0}. Threads may share one that has no supply, since it has no position. */
typedef struct {
    char *path;             /* NULL while closed */
    int fd;                 /* negative for a file that is known, but not on this machine yet */
    size_t size;            /* when it was opened */
    qn_stamp stamp;         /* of a file that is only read: a read fails once it has changed */
    qn_file_supply *supply; /* borrowed; NULL unless the file is read from afar */
} qn_file;

/* Opens a regular file for reading. A Git LFS pointer is refused, with the remedy. */
qn_status qn_file_open(qn_file *file, const char *path, qn_error *err);
qn_status qn_file_create(qn_file *file, const char *path, qn_error *err); /* fails if it exists */
qn_status qn_file_reopen(qn_file *file, const char *path, qn_error *err); /* to read and write; made if need be */
/* Likewise, but it goes away when it is closed or the process dies. `role` stands for its name in messages. */
qn_status qn_file_create_unnamed(qn_file *file, const char *folder, const char *role, qn_error *err);
/* Gives it this size, and takes the disk space for that now. */
qn_status qn_file_reserve(qn_file *file, size_t size, qn_error *err);
qn_status qn_file_read(const qn_file *file, size_t offset, void *bytes, size_t length, qn_error *err);
qn_status qn_file_write(const qn_file *file, size_t offset, const void *bytes, size_t length, qn_error *err);
qn_status qn_file_sync(const qn_file *file, qn_error *err);
/* Closes only the descriptor of a file that was written. A network file system may tell of a failed write no sooner. */
qn_status qn_file_finish(qn_file *file, qn_error *err);
void qn_file_close(qn_file *file);

/* Fills an empty `out` with a file or pipe of at most `limit` bytes. Refuses a Git LFS pointer too. */
qn_status qn_read_whole(qn_text *out, const char *path, size_t limit, qn_error *err);
/* These two make a new file and sync it. */
qn_status qn_write_whole(const char *path, const void *bytes, size_t length, qn_error *err);
qn_status qn_copy_file(const char *from, const char *to, qn_error *err);

/* Reports errno as "path: cannot <action>: reason", with a remedy where one is known. Never returns QUERN_OK. */
qn_status qn_fail_errno(qn_error *err, const char *path, const char *action);

/* How much a compressed file of this size may unpack to. */
enum { QN_FREE_GIB = 4, QN_LARGEST_RATIO = 200 };
size_t qn_unpacked_limit(size_t stored_size);

#endif
