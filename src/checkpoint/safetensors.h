/* The safetensors container: a JSON header that lists tensors, then their bytes with no gaps. */
#ifndef QN_CHECKPOINT_SAFETENSORS_H
#define QN_CHECKPOINT_SAFETENSORS_H

#include "base/file.h"
#include "scheme/dtype.h"

enum { QN_MAX_RANK = 8 };

typedef struct {
    size_t rank, dims[QN_MAX_RANK];
} qn_shape;

#define QN_VECTOR(length) ((qn_shape){1, {length}})
#define QN_MATRIX(rows, cols) ((qn_shape){2, {rows, cols}})

bool qn_shape_equal(qn_shape a, qn_shape b);

typedef struct {
    char text[QN_MAX_RANK * 22 + 3];
} qn_shape_text;
qn_shape_text qn_shape_print(qn_shape shape); /* as a JSON array */

typedef struct {
    char *name;
    qn_dtype dtype;
    qn_shape shape;
    const qn_file *file;
    size_t offset, bytes; /* within the file */
} qn_tensor;

typedef struct {
    qn_tensor *items;
    size_t count, capacity;
} qn_tensors;

/* Appends a tensor that has no place yet, and returns it; NULL if memory runs out. */
qn_tensor *qn_tensors_add(qn_tensors *list, const char *name, qn_dtype dtype, qn_shape shape);
/* Sorts by name, which qn_tensors_find needs. Returns the first of two tensors of one name, or NULL. */
const qn_tensor *qn_tensors_sort(qn_tensors *list);
const qn_tensor *qn_tensors_find(const qn_tensors *list, const char *name);
void qn_tensors_free(qn_tensors *list);

/* Appends the file's tensors, having checked that they fill it exactly. */
qn_status qn_safetensors_read_header(qn_tensors *list, const qn_file *file, qn_error *err);
/* The same, from the first `length` bytes of a file that need not be readable. */
qn_status qn_safetensors_parse_header(qn_tensors *list, const qn_file *file, const char *start, size_t length,
                                      qn_error *err);
/* Where the header ends in a file of `size` bytes that starts with these. Zero if it cannot be safetensors. */
size_t qn_safetensors_header_end(const char *start, size_t length, size_t size);
/* Adds the size of a file of these tensors to `bytes`. It may reorder them. */
qn_status qn_safetensors_measure(size_t *bytes, qn_tensor *tensors, size_t count, qn_error *err);
/* Gives the tensors their places in `file`, which may reorder them, and writes its header. Sets file->size. */
qn_status qn_safetensors_write_header(qn_tensor *tensors, size_t count, qn_file *file, qn_error *err);

/* Reads `length` bytes from `offset` within the tensor. */
qn_status qn_tensor_read(const qn_tensor *tensor, size_t offset, void *bytes, size_t length, qn_error *err);

#endif
