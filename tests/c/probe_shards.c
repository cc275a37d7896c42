/* probe_shards FROM TO BYTES: writes a folder's tensors again in shards of that size, as a run does beyond 5 GiB. */
#include <stdio.h>

#include "base/alloc.h"
#include "checkpoint/store.h"
#include "checkpoint/writer.h"

static qn_status copy(qn_writer *writer, const qn_tensor *tensor, qn_error *err) {
    void *bytes = qn_calloc(tensor->bytes, 1);
    qn_status rc = bytes ? qn_tensor_read(tensor, 0, bytes, tensor->bytes, err) : qn_fail_memory(err);
    if (!rc) rc = qn_writer_append(writer, tensor->name, bytes, tensor->bytes, err);
    free(bytes);
    return rc;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    qn_error err;
    qn_store *store = NULL;
    qn_writer writer = {0};
    qn_status rc = qn_store_open(&store, argv[1], &err);
    for (size_t i = 0; !rc && i < store->tensors.count; i++) {
        const qn_tensor *tensor = &store->tensors.items[i];
        rc = qn_writer_declare(&writer, tensor->name, tensor->dtype, tensor->shape, &err);
    }
    if (!rc) rc = qn_writer_begin(&writer, argv[2], strtoul(argv[3], NULL, 10), &err);
    for (size_t i = 0; !rc && i < store->tensors.count; i++) rc = copy(&writer, &store->tensors.items[i], &err);
    if (!rc) rc = qn_writer_finish(&writer, &err);
    if (rc) fprintf(stderr, "%s\n", err.message);
    qn_writer_close(&writer);
    qn_store_close(store);
    return rc != QUERN_OK;
}
