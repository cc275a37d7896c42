#include <string.h>

#include "base/alloc.h"
#include "recipe/modifiers.h"

static const qn_key modifier_keys[] = {
    {"scheme", QN_KEY_OPTIONAL},
    {"config_groups", QN_KEY_OPTIONAL},
    {"targets", QN_KEY_OPTIONAL},
    {"ignore", QN_KEY_OPTIONAL},
    {"kv_cache_scheme", QN_KEY_UNSUPPORTED},
    {"observer", QN_KEY_OPTIONAL},
    {"weight_observer", QN_KEY_OPTIONAL},
    {"input_observer", QN_KEY_OPTIONAL},
    {"output_observer", QN_KEY_OPTIONAL},
    {"bypass_divisibility_checks", QN_KEY_NO_EFFECT},
    {"sequential_targets", QN_KEY_NO_EFFECT},
    {"num_calibration_steps", QN_KEY_NO_EFFECT},
    {"disable_quantization_observer_epoch", QN_KEY_NO_EFFECT},
};

static const qn_key group_keys[] = {
    {"targets", QN_KEY_REQUIRED},
    {"weights", QN_KEY_OPTIONAL},
    {"input_activations", QN_KEY_UNSUPPORTED},
    {"output_activations", QN_KEY_UNSUPPORTED},
    {"format", QN_KEY_OPTIONAL},
};

/* The two ways to override observers: these keys of `observer`, or one key each on the modifier. */
enum { WEIGHTS, INPUT, OUTPUT, ROLE_COUNT };
static const qn_key role_keys[ROLE_COUNT] = {
    {"weights", QN_KEY_OPTIONAL}, {"input", QN_KEY_OPTIONAL}, {"output", QN_KEY_OPTIONAL}};
static const char *const single_role_keys[ROLE_COUNT] = {"weight_observer", "input_observer", "output_observer"};

static const char *const formats[] = {
    "pack-quantized",       "dense",
    "int-quantized",        "float-quantized",
    "naive-quantized",      "nvfp4-pack-quantized",
    "mxfp4-pack-quantized", "mxfp6-pack-quantized",
    "mxfp8-quantized",      "marlin-24",
    "sparse-bitmask",       "sparse-24-bitmask",
};

qn_table qn_quantization_keys(void) { return QN_TABLE(modifier_keys); }

bool qn_names_a_scheme(const qn_yaml *body) {
    return qn_yaml_get(body, "scheme") || qn_yaml_get(body, "config_groups");
}

/* Groups */

/* A group as the recipe writes it. */
typedef struct {
    const qn_yaml *name;
    const qn_yaml *targets; /* NULL for the default */
    qn_scheme scheme;       /* zero bits: the weights stay as they are */
    const qn_observer *observer;
} group_source;

static qn_status add_targets(qn_reader *in, const group_source *source, qn_targets *out) {
    if (source->targets && source->targets->kind == QN_YAML_LIST && !source->targets->count)
        return qn_fail_at(in, source->targets, QUERN_EINPUT, "'%.100s' has no targets; name some, such as Linear",
                          source->name->text);
    if (source->targets) return qn_read_targets(in, source->targets, "targets", out);
    char *place = qn_place_of(in, source->name);
    qn_status rc = place ? qn_targets_add(out, "Linear", place, in->err) : qn_fail_memory(in->err);
    free(place);
    return rc;
}

static qn_status add_unquantized(qn_reader *in, const group_source *source) {
    qn_status rc = add_targets(in, source, &in->recipe->unquantized);
    if (rc || in->recipe->unquantized.count <= QN_MAX_UNQUANTIZED) return rc;
    return qn_fail_at(in, source->name, QUERN_EINPUT, "past the limit of %d unquantized targets; list them in 'ignore'",
                      QN_MAX_UNQUANTIZED);
}

static qn_status add_group(qn_reader *in, const group_source *source) {
    if (!source->scheme.weights.bits) return add_unquantized(in, source);
    qn_recipe *recipe = in->recipe;
    if (!qn_reserve(&recipe->groups, &in->group_capacity, recipe->group_count + 1, sizeof *recipe->groups))
        return qn_fail_memory(in->err);
    qn_group *group = &recipe->groups[recipe->group_count++];
    *group = (qn_group){.place = qn_place_of(in, source->name), .scheme = source->scheme};
    if (!group->place || (source->observer && !(group->observer = qn_strdup(source->observer->name))))
        return qn_fail_memory(in->err);
    qn_status rc = add_targets(in, source, &group->targets);
    /* A repeated target goes to the later group, and matching takes the unquantized ones to be the last. */
    for (size_t i = 0; i < group->targets.count && !rc; i++)
        qn_targets_remove(&recipe->unquantized, group->targets.items[i].text);
    return rc;
}

static qn_status add_preset(qn_reader *in, const qn_yaml *name, const qn_yaml *targets, const qn_observer *observer) {
    const qn_preset *preset;
    qn_status rc = qn_expect(in, name, "scheme", QN_YAML_STRING);
    if (rc) return rc;
    if ((rc = qn_preset_find(&preset, name->text, QUERN_EINPUT, in->err))) return qn_blame(in, name, rc);
    return add_group(in, &(group_source){name, targets, preset->scheme, observer});
}

static qn_status read_scheme(qn_reader *in, const qn_yaml *body, const qn_observer *observer) {
    const qn_yaml *scheme = qn_yaml_get(body, "scheme");
    if (scheme->kind != QN_YAML_MAP) return add_preset(in, scheme, qn_yaml_get(body, "targets"), observer);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; i < scheme->count && !rc; i++)
        rc = add_preset(in, scheme->entries[i].key, scheme->entries[i].value, observer);
    return rc;
}

static qn_status check_format(qn_reader *in, const qn_yaml *group, const char *written) {
    const void *row = &written;
    qn_status rc = qn_read_choice(in, group, "format", QN_TABLE(formats), &row);
    const char *named = *(const char *const *)row;
    if (rc || !strcmp(named, written)) return rc;
    return qn_fail_at(in, qn_yaml_get(group, "format"), QUERN_EUNSUPPORTED,
                      "'format: %s' is not supported for this group; use '%s' or null", named, written);
}

static qn_status read_group(qn_reader *in, qn_yaml_entry group, const qn_observer *override) {
    group_source source = {.name = group.key, .targets = qn_yaml_get(group.value, "targets")};
    const qn_yaml *weights = qn_yaml_get(group.value, "weights");
    qn_status rc = qn_check_keys(in, group.value, group.key->text, &QN_TABLE(group_keys), 1);
    if (!rc && weights) rc = qn_read_arguments(in, weights, &source.scheme.weights, &source.observer);
    if (!rc) rc = check_format(in, group.value, weights ? "pack-quantized" : "dense");
    if (override) source.observer = override;
    return rc ? rc : add_group(in, &source);
}

static qn_status read_groups(qn_reader *in, const qn_yaml *groups, const qn_observer *override) {
    qn_status rc = qn_expect(in, groups, "config_groups", QN_YAML_MAP);
    for (size_t i = 0; i < groups->count && !rc; i++) rc = read_group(in, groups->entries[i], override);
    return rc;
}

/* The modifier */

/* Those for activations are checked and then have no effect, as in llm-compressor, since no group has any. */
static qn_status read_overrides(qn_reader *in, const qn_yaml *body, const qn_observer **for_weights) {
    const qn_yaml *map = qn_yaml_get(body, "observer");
    const void *rows[ROLE_COUNT] = {0};
    qn_status rc = map ? qn_check_keys(in, map, "observer", &QN_TABLE(role_keys), 1) : QUERN_OK;
    for (size_t i = 0; i < ROLE_COUNT && !rc; i++) {
        const qn_yaml *single = qn_yaml_get(body, single_role_keys[i]);
        if (map && single)
            return qn_fail_at(in, single, QUERN_EINPUT, "'%s' and 'observer' exclude each other; keep one",
                              single_role_keys[i]);
        rc = qn_read_choice(in, map ? map : body, map ? role_keys[i].name : single_role_keys[i], qn_observers(),
                            &rows[i]);
    }
    *for_weights = rows[WEIGHTS];
    return rc;
}

qn_status qn_read_quantization(qn_reader *in, qn_yaml_entry modifier) {
    const qn_yaml *body = modifier.value, *groups = qn_yaml_get(body, "config_groups");
    const char *name = modifier.key->text;
    if (!qn_names_a_scheme(body))
        return qn_fail_at(in, modifier.key, QUERN_EINPUT, "%s quantizes nothing; give it a 'scheme' or 'config_groups'",
                          name);
    if (groups && qn_yaml_get(body, "scheme"))
        return qn_fail_at(in, qn_yaml_get(body, "scheme"), QUERN_EINPUT,
                          "'scheme' and 'config_groups' exclude each other; keep one");
    if (in->quantizer.key)
        return qn_fail_at(
            in, modifier.key, QUERN_EUNSUPPORTED,
            "a second quantizing modifier is not supported; move the groups of this %s into the %s of line %zu", name,
            in->quantizer.key->text, in->quantizer.key->line);
    in->quantizer = modifier;
    const qn_observer *override = NULL;
    qn_status rc = read_overrides(in, body, &override);
    if (!rc) rc = groups ? read_groups(in, groups, override) : read_scheme(in, body, override);
    if (!rc) rc = qn_read_targets(in, qn_yaml_get(body, "ignore"), "ignore", &in->recipe->ignore);
    if (rc || in->recipe->group_count) return rc;
    return qn_fail_at(in, modifier.key, QUERN_EINPUT, "%s quantizes nothing; give it a group that has 'weights'", name);
}
