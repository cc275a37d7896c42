#include "checkpoint/hub/groups.h"

#include <string.h>

#include "base/alloc.h"
#include "checkpoint/store.h"

static bool same_group(const qn_tensor *a, const qn_tensor *b) {
    size_t length = qn_layer_prefix(a->name);
    return length && !strncmp(a->name, b->name, length);
}

size_t qn_groups_working_bytes(const qn_tensors *tensors) {
    size_t largest = 0, second = 0, bytes = 0;
    for (size_t i = 0; i < tensors->count; i++) {
        bytes = qn_add(bytes, tensors->items[i].bytes);
        if (i + 1 < tensors->count && same_group(&tensors->items[i], &tensors->items[i + 1])) continue;
        second = qn_max(second, qn_min(largest, bytes));
        largest = qn_max(largest, bytes);
        bytes = 0;
    }
    return qn_add(largest, second);
}

size_t qn_groups_run_end(const qn_tensors *tensors, const qn_file *file, size_t offset) {
    const qn_tensor *first = NULL;
    for (size_t i = 0; i < tensors->count && (!first || same_group(first, &tensors->items[i])); i++) {
        const qn_tensor *tensor = &tensors->items[i];
        if (tensor->file != file || offset < tensor->offset || offset >= tensor->offset + tensor->bytes) continue;
        if (!first) first = tensor;
        offset = tensor->offset + tensor->bytes;
    }
    return offset;
}
