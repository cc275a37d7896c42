/* What the modifiers that only rescale have in common. */
#include "base/alloc.h"
#include "recipe/modifiers.h"

qn_status qn_check_smoother(qn_reader *in, qn_yaml_entry modifier, qn_yaml_entry earlier) {
    const char *name = modifier.key->text;
    if (earlier.key)
        return qn_fail_at(in, modifier.key, QUERN_EUNSUPPORTED,
                          "a second %s is not supported; move its mappings into the one of line %zu", name,
                          earlier.key->line);
    if (!in->quantizer.key) return QUERN_OK;
    return qn_fail_at(in, modifier.key, QUERN_EINPUT,
                      "%s would rescale weights that are already quantized; move it before the %s of line %zu", name,
                      in->quantizer.key->text, in->quantizer.key->line);
}

qn_status qn_check_followed(qn_reader *in, qn_yaml_entry modifier) {
    if (!modifier.key || in->recipe->group_count) return QUERN_OK;
    return qn_fail_at(in, modifier.key, QUERN_EINPUT,
                      "%s only rescales, and nothing quantizes weights; add a QuantizationModifier with a scheme after "
                      "it",
                      modifier.key->text);
}

qn_status qn_read_mappings(qn_reader *in, qn_yaml_entry modifier, qn_mapping_reader *read, qn_mapping **out,
                           size_t *count) {
    const qn_yaml *list = qn_yaml_get(modifier.value, "mappings");
    qn_status rc = list ? qn_expect(in, list, "mappings", QN_YAML_LIST) : QUERN_OK;
    if (rc || !list) return rc;
    if (!list->count)
        return qn_fail_at(in, list, QUERN_EINPUT,
                          "with empty 'mappings' %s does nothing; remove the key to get the model's own",
                          modifier.key->text);
    if (!(*out = qn_calloc(list->count, sizeof **out))) return qn_fail_memory(in->err);
    *count = list->count;
    for (size_t i = 0; i < list->count && !rc; i++) rc = read(in, list->entries[i].value, &(*out)[i]);
    return rc;
}
