/* A manifest speaks of modules as transformers has them: by its names, and in its order. */
#include <string.h>

#include "job/bundle/bundle.h"
#include "model/assumed.h"

typedef struct {
    const char *core;
    const qn_module *module;
} spelling;

/* Releases of transformers differ only in the words that they put in front. */
static const char *core_of(const char *name) { return qn_name_after(name, QN_USUAL_WRAPPERS); }

static int compare_cores(const void *a, const void *b) {
    return strcmp(((const spelling *)a)->core, ((const spelling *)b)->core);
}

static spelling *list_spellings(size_t *count, const qn_model *model) {
    size_t most = 0;
    for (size_t i = 0; i < model->module_count; i++) most += 1 + model->modules[i].aliases.count;
    spelling *all = qn_calloc(most, sizeof *all);
    if (!all) return NULL;
    for (const qn_module *module = model->modules; module < model->modules + model->module_count; module++) {
        if (module->kind != QN_LINEAR) continue;
        all[(*count)++] = (spelling){core_of(module->name), module};
        for (size_t i = 0; i < module->aliases.count; i++)
            all[(*count)++] = (spelling){core_of(module->aliases.items[i]), module};
    }
    qsort(all, *count, sizeof *all, compare_cores);
    return all;
}

qn_status qn_bundle_match(const qn_manifest_entry **by_module, qn_strings *idle, const qn_model *model,
                          const qn_recipe *recipe, qn_error *err) {
    size_t count = 0;
    spelling *all = list_spellings(&count, model);
    qn_status rc = all ? QUERN_OK : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < recipe->bundle->count; i++) {
        const qn_manifest_entry *entry = &recipe->bundle->entries[i];
        const spelling *found =
            bsearch(&(spelling){core_of(entry->name), NULL}, all, count, sizeof *all, compare_cores);
        if (!found)
            rc = qn_strings_add(idle, entry->name) ? QUERN_OK : qn_fail_memory(err);
        else if (by_module[found->module->index])
            rc = qn_fail(err, QUERN_EINPUT, "%s: '%.300s' and '%.300s' are the same Linear; remove one", recipe->place,
                         by_module[found->module->index]->name, entry->name);
        else
            by_module[found->module->index] = entry;
    }
    free(all);
    return rc;
}

typedef enum { TOWER, LAYERS, AFTER_LAYERS, EMBEDDER, HEAD } section;

static section section_of(const qn_module *module) {
    if (module->duty == QN_DUTY_HEAD) return HEAD;
    if (module->duty == QN_DUTY_ASIDE) return qn_starts_with(core_of(module->name), "embed_") ? EMBEDDER : TOWER;
    return module->layer ? LAYERS : AFTER_LAYERS;
}

/* The model lists a layer's modules in the order of use. transformers has the delta rule's output first, and experts
 * before a shared expert. */
static int rank_in_layer(const qn_module *module) {
    if (module->slot == QN_DELTA_OUT) return -1;
    return module->slot >= QN_GATE && module->slot <= QN_DOWN && qn_dims_have(&module->layer->dims, QN_GATED_MLP);
}

static int compare_sizes(size_t a, size_t b) { return (a > b) - (a < b); }

static int compare_places(const void *first, const void *second) {
    const qn_module *a = *(const qn_module *const *)first, *b = *(const qn_module *const *)second;
    int order = compare_sizes(section_of(a), section_of(b));
    if (!order && section_of(a) == LAYERS)
        order = a->layer == b->layer ? rank_in_layer(a) - rank_in_layer(b)
                                     : compare_sizes(a->layer->index, b->layer->index);
    return order ? order : compare_sizes(a->index, b->index);
}

void qn_bundle_sort(const qn_module **modules, size_t count) { qsort(modules, count, sizeof *modules, compare_places); }
