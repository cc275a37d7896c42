/* Writes safetensors files without holding a tensor. All tensors are declared first, so the headers and the disk
 * space are settled before the long work. Each is then filled from its start, and they may take turns. */
#ifndef QN_CHECKPOINT_WRITER_H
#define QN_CHECKPOINT_WRITER_H

#include "base/digest.h"
#include "base/monitor.h"
#include "checkpoint/files.h"
#include "checkpoint/safetensors.h"

/* Start from {0}. */
typedef struct {
    qn_tensors tensors;
    struct qn_filling {
        size_t bytes;
        qn_digester *digester; /* while it is begun and not whole */
    } * fillings;
    size_t unfinished; /* how many are so */
    uint64_t digest;   /* of those that are whole */
    qn_file *files;
    size_t file_count;
    size_t bytes;   /* of all files, once begun */
    bool unsynced;  /* set it to leave the writing to disk to the system */
    size_t pending; /* bytes since the disk was last set to work */
    qn_naming naming;
} qn_writer;

qn_status qn_writer_declare(qn_writer *writer, const char *name, qn_dtype dtype, qn_shape shape, qn_error *err);
/* In place of qn_writer_begin: sets `bytes` as it would, and creates nothing. */
qn_status qn_writer_measure(qn_writer *writer, size_t shard_bytes, qn_error *err);
/* Creates one file, or shards of about `shard_bytes` and their index. Files that are there keep their tensors' bytes.
 */
qn_status qn_writer_begin(qn_writer *writer, const char *folder, size_t shard_bytes, qn_error *err);
qn_status qn_writer_append(qn_writer *writer, const char *name, const void *bytes, size_t length, qn_error *err);
/* Appends a byte for each tensor, which is 1 if it is whole. */
void qn_writer_list_whole(qn_text *out, const qn_writer *writer);
/* Before any append: counts the tensors of such a list as whole, if reading them gives that `digest`. */
qn_status qn_writer_recover(bool *recovered, qn_writer *writer, qn_span list, uint64_t digest, qn_monitor *monitor,
                            qn_error *err);
/* Fails unless every tensor is full, and then waits until the files are on disk. */
qn_status qn_writer_finish(qn_writer *writer, qn_error *err);
void qn_writer_close(qn_writer *writer);

#endif
