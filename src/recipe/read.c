/* The outline of a recipe: stages, which hold groups of modifiers, which hold modifiers. */
#include <string.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "recipe/modifiers.h"

enum { MAX_KEY_TABLES = 2 };

typedef struct {
    const char *name;
    qn_status (*read)(qn_reader *in, qn_yaml_entry modifier); /* NULL if it is not supported */
    qn_table (*keys[MAX_KEY_TABLES])(void);                   /* beside the common ones */
} modifier_class;

static const modifier_class classes[] = {
    {"QuantizationModifier", qn_read_quantization, {qn_quantization_keys}},
    {"AWQModifier", qn_read_awq, {qn_awq_keys, qn_quantization_keys}},
    {"IMatrixGatherer", qn_read_gatherer, {qn_gatherer_keys}},
    {"GPTQModifier", qn_read_gptq, {qn_gptq_keys, qn_quantization_keys}},
    {"AutoRoundModifier", qn_read_autoround, {qn_autoround_keys, qn_quantization_keys}},
    {"SmoothQuantModifier", qn_read_smoothquant, {qn_smoothquant_keys}},
    {"LogarithmicEqualizationModifier", qn_read_smoothquant, {qn_smoothquant_keys}},
    {.name = "SpinQuantModifier"},
    {.name = "QuIPModifier"},
    {.name = "QADModifier"},
    {.name = "REAPPruningModifier"},
    {.name = "MoNePruningModifier"},
    {.name = "SparseGPTModifier"},
    {.name = "WandaPruningModifier"},
    {.name = "MagnitudePruningModifier"},
    {.name = "ConstantPruningModifier"},
    {.name = "OutputDistillationModifier"},
};

static const qn_key common_keys[] = {
    {"index", QN_KEY_NO_EFFECT}, {"group", QN_KEY_NO_EFFECT},  {"start", QN_KEY_NO_EFFECT},
    {"end", QN_KEY_NO_EFFECT},   {"update", QN_KEY_NO_EFFECT}, {"requires_calibration_data", QN_KEY_NO_EFFECT},
};

/* Free-form notes, in which a modifier's name is no mistake. */
static const char *const note_keys[] = {"args", "metadata"};

/* Modifiers */

static bool is_modifier_key(const char *name) {
    for (size_t c = 0; c < QN_COUNT(classes); c++)
        for (size_t i = 0; i < MAX_KEY_TABLES && classes[c].keys[i]; i++)
            if (qn_table_find(classes[c].keys[i](), name)) return true;
    return false;
}

qn_status qn_read_modifier(qn_reader *in, qn_yaml_entry modifier) {
    const char *name = modifier.key->text;
    const modifier_class *class = qn_table_find(QN_TABLE(classes), name);
    if (!class && is_modifier_key(name))
        return qn_fail_at(in, modifier.key, QUERN_EINPUT, "'%s' is not a modifier; indent it under one", name);
    if (!class) {
        qn_table_explain(in->err, QUERN_EINPUT, "modifier", name, &QN_TABLE(classes), 1);
        return qn_blame(in, modifier.key, QUERN_EINPUT);
    }
    if (!class->read)
        return qn_fail_at(in, modifier.key, QUERN_EUNSUPPORTED,
                          "%s is not supported; use AWQModifier, GPTQModifier or QuantizationModifier", name);
    qn_table tables[MAX_KEY_TABLES + 1];
    size_t count = 0;
    for (; count < MAX_KEY_TABLES && class->keys[count]; count++) tables[count] = class->keys[count]();
    tables[count++] = QN_TABLE(common_keys);
    qn_status rc =
        modifier.value->kind == QN_YAML_NULL ? QUERN_OK : qn_check_keys(in, modifier.value, name, tables, count);
    return rc ? rc : class->read(in, modifier);
}

/* Keys that llm-compressor passes over */

static bool is_modifier_name(const char *name) {
    return qn_ends_with(name, "Modifier") || qn_table_find(QN_TABLE(classes), name);
}

/* It is read where its aliases stand. */
static bool defines_template(qn_yaml_entry entry) { return entry.value->aliased && !entry.alias; }

/* The key of a modifier in or under an entry. */
static const qn_yaml *find_modifier(qn_yaml_entry entry) {
    if (defines_template(entry)) return NULL;
    if (entry.key && is_modifier_name(entry.key->text)) return entry.key;
    const qn_yaml *found = NULL;
    for (size_t i = 0; i < entry.value->count && !found; i++) found = find_modifier(entry.value->entries[i]);
    return found;
}

static qn_status check_stray(qn_reader *in, qn_yaml_entry entry, const char *suffix) {
    const char *name = entry.key->text;
    if (qn_table_find(QN_TABLE(note_keys), name)) return QUERN_OK;
    const qn_yaml *lost = find_modifier(entry);
    if (lost == entry.key)
        return qn_fail_at(in, lost, QUERN_EINPUT,
                          "%.100s is in no group of modifiers; put it under 'default_stage:' and 'default_modifiers:'",
                          name);
    if (lost)
        return qn_fail_at(in, entry.key, QUERN_EINPUT,
                          "'%.100s' does not end in '%s', so the %.100s under it would be skipped; rename it", name,
                          suffix, lost->text);
    bool misplaced = is_modifier_key(name);
    if (!misplaced || defines_template(entry) || in->warned_of_indentation) return QUERN_OK;
    in->warned_of_indentation = true;
    return qn_warn(in->monitor, in->err, "%s:%zu: '%s' has no effect outside a modifier; indent it under one",
                   in->recipe->place, entry.key->line, name);
}

/* Stages */

static qn_status read_each(qn_reader *in, qn_yaml_entry parent, qn_status read(qn_reader *, qn_yaml_entry)) {
    if (parent.value->kind == QN_YAML_NULL) return QUERN_OK;
    qn_status rc = qn_expect(in, parent.value, parent.key->text, QN_YAML_MAP);
    for (size_t i = 0; i < parent.value->count && !rc; i++) rc = read(in, parent.value->entries[i]);
    return rc;
}

static bool is_group_name(const char *name) { return qn_ends_with(name, "_modifiers"); }

/* It ends in _stage, or in _stage_ and a number. */
static bool is_stage_name(const char *name) {
    const char *last = strrchr(name, '_');
    if (!last) return false;
    bool numbered = last[1] && !last[1 + strspn(last + 1, "0123456789")];
    size_t length = numbered ? (size_t)(last - name) : strlen(name), tail = strlen("_stage");
    return length >= tail && qn_starts_with(name + length - tail, "_stage");
}

static qn_status read_in_stage(qn_reader *in, qn_yaml_entry entry) {
    return is_group_name(entry.key->text) ? read_each(in, entry, qn_read_modifier)
                                          : check_stray(in, entry, "_modifiers");
}

static qn_status read_stage(qn_reader *in, qn_yaml_entry stage) { return read_each(in, stage, read_in_stage); }

static qn_status read_at_top(qn_reader *in, qn_yaml_entry entry) {
    const char *name = entry.key->text;
    if (is_stage_name(name)) return read_stage(in, entry);
    /* llm-compressor 0.4 also took these two. */
    if (is_group_name(name)) return read_each(in, entry, qn_read_modifier);
    if (!strcmp(name, "stages")) return read_each(in, entry, read_stage);
    bool holds_modifiers =
        entry.value->kind == QN_YAML_MAP && entry.value->count && is_modifier_name(entry.value->entries[0].key->text);
    return check_stray(in, entry, holds_modifiers ? "_modifiers" : "_stage");
}

static qn_status read_root(qn_reader *in, const qn_yaml *root) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; root && root->kind == QN_YAML_MAP && i < root->count && !rc; i++)
        rc = read_at_top(in, root->entries[i]);
    if (!rc && in->waiting_gatherer)
        return qn_fail_at(in, in->waiting_gatherer, QUERN_EINPUT,
                          "IMatrixGatherer only gathers statistics; put a QuantizationModifier after it");
    if (!rc) rc = qn_check_followed(in, in->smoothquant);
    if (rc || in->awq.key) return rc ? rc : qn_check_awq(in);
    if (in->quantizer.key) return QUERN_OK;
    return qn_fail_line(
        in->err, QUERN_EINPUT, in->recipe->place, root ? root->line : 1,
        "the recipe has no modifier; nest one such as 'QuantizationModifier:' under 'default_stage:' and "
        "'default_modifiers:'");
}

static qn_status read_yaml(qn_recipe **out, qn_span text, const char *path, qn_monitor *monitor, qn_error *err) {
    qn_yaml_tree tree = {0};
    qn_reader in = {.recipe = qn_calloc(1, sizeof *in.recipe), .monitor = monitor, .err = err};
    bool allocated = in.recipe && (in.recipe->place = qn_strdup(path));
    qn_status rc = allocated ? qn_yaml_parse(&tree, text, path, err) : qn_fail_memory(err);
    if (!rc) rc = read_root(&in, tree.root);
    if (!rc) qn_recipe_limit_work(in.recipe);
    qn_yaml_free(&tree);
    if (rc)
        qn_recipe_free(in.recipe);
    else
        *out = in.recipe;
    return rc;
}

static bool was_saved_with_refine(const char *text) {
    const char *mark = text && qn_starts_with(text, QN_RECIPE_SIGNATURE) ? strstr(text, QN_RECIPE_REFINED) : NULL;
    return mark && mark < text + strcspn(text, "\n");
}

/* The file is read once, as it may be a pipe. */
qn_status qn_recipe_read(qn_recipe **out, const char *path, qn_monitor *monitor, qn_error *err) {
    qn_text bytes = {0}, manifest = {0};
    qn_status rc = qn_read_whole(&bytes, path, QN_MANIFEST_MAX_BYTES, err);
    if (rc) return rc;
    if (!(rc = qn_manifest_recognize(&manifest, qn_span_of(&bytes), err)))
        rc = manifest.data ? qn_recipe_from_manifest(out, qn_span_of(&manifest), path, monitor, err)
                           : read_yaml(out, qn_span_of(&bytes), path, monitor, err);
    if (!rc) (*out)->saved_with_refine = was_saved_with_refine(bytes.data);
    if (!rc) (*out)->digest = qn_digest(bytes.data, bytes.length, 0);
    qn_text_free(&manifest);
    qn_text_free(&bytes);
    return rc;
}
