/* A bundle's manifest against its model and its tensors. */
#include "job/inspect/inspect.h"

static void check_width(qn_inspection *in, const qn_manifest_entry *entry, const char *key, size_t stated,
                        size_t real) {
    if (stated != real)
        qn_inspect_report(in, QN_FAULT, "%s: %s: '%s' is not %zu, as config.json implies; the loader stops at it",
                          in->description.recipe->place, entry->name, key, real);
}

static void check_entry(qn_inspection *in, const qn_manifest_entry *entry, const qn_module *module) {
    const qn_tensor *tensor = module->parts[QN_PART_INPUT_SCALES];
    float scale;
    check_width(in, entry, "in_features", entry->cols, module->cols);
    check_width(in, entry, "out_features", entry->rows, module->rows);
    if (!tensor || in->status || (in->status = qn_layout_read_floats(&scale, tensor, in->err))) return;
    if (scale != (float)entry->act_scale)
        qn_inspect_report(in, QN_FAULT, "%s: %s: 'act_scale' is not %.9g, as tensor %s is; one of them was changed",
                          in->description.recipe->place, entry->name, (double)scale, tensor->name);
}

void qn_inspect_bundle(qn_inspection *in) {
    const qn_description *d = &in->description;
    const qn_manifest *manifest = d->recipe->bundle;
    const char *path = d->recipe->place;
    if (in->job.options.engine_named && in->job.options.engine == QUERN_ENGINE_VLLM)
        qn_inspect_report(in, QN_FAULT, "%s: this is a bundle, and not compressed-tensors; vLLM refuses it",
                          in->model->config.path.text);
    if (manifest->converted != manifest->count)
        qn_inspect_report(in, QN_FAULT, "%s: 'converted_layers' is not %zu, the number of entries; some may be lost",
                          path, manifest->count);
    for (size_t i = 0; i < d->idle.count; i++)
        qn_inspect_report(in, QN_FAULT, "%s: %.300s is no Linear of this model; the loader stops at it", path,
                          d->idle.items[i]);
    for (size_t i = 0; i < in->model->module_count; i++)
        if (d->entries[i]) check_entry(in, d->entries[i], &in->model->modules[i]);
}
