/* Shows how a recipe is understood.
 *
 *   probe_recipe write FILE             the recipe as quern saves it
 *   probe_recipe preset NAME            the same for a preset
 *   probe_recipe match FILE NAME CLASS ...   for each module, the index of its group, or -1
 *   probe_recipe groups FILE            for each group, the name of its preset and its storage
 *   probe_recipe yaml FILE              the YAML tree as JSON, with each float as {"float": true} */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "recipe/recipe.h"
#include "recipe/yaml_tree.h"

static void show_node(qn_text *out, const qn_yaml *node) {
    switch (node ? node->kind : QN_YAML_NULL) {
    case QN_YAML_NULL: qn_text_printf(out, "null"); return;
    case QN_YAML_BOOL: qn_text_printf(out, "%s", node->integer ? "true" : "false"); return;
    case QN_YAML_INT: qn_text_printf(out, "%" PRId64, node->integer); return;
    case QN_YAML_FLOAT: qn_text_printf(out, "{\"float\": true}"); return;
    case QN_YAML_STRING:
    case QN_YAML_MERGE: qn_json_quote(out, node->text); return;
    default: break;
    }
    bool map = node->kind == QN_YAML_MAP;
    qn_text_printf(out, "%c", map ? '{' : '[');
    for (size_t i = 0; i < node->count; i++) {
        if (i) qn_text_printf(out, ",");
        if (map) {
            qn_json_quote(out, node->entries[i].key->text);
            qn_text_printf(out, ":");
        }
        show_node(out, node->entries[i].value);
    }
    qn_text_printf(out, "%c", map ? '}' : ']');
}

static qn_status show_yaml(qn_text *out, const char *path, qn_error *err) {
    qn_yaml_tree tree = {0};
    qn_status rc = qn_yaml_read(&tree, path, err);
    if (!rc) show_node(out, tree.root);
    qn_yaml_free(&tree);
    return rc;
}

static qn_status show_matches(qn_text *out, const qn_recipe *recipe, char **words, qn_error *err) {
    for (; words[0] && words[1]; words += 2) {
        const qn_group *group;
        qn_status rc = qn_recipe_group_of(recipe, (qn_module_id){words[0], words[1], NULL}, &group, err);
        if (rc) return rc;
        qn_text_printf(out, "%td\n", group ? group - recipe->groups : -1);
    }
    return QUERN_OK;
}

static void show_groups(qn_text *out, const qn_recipe *recipe) {
    for (size_t i = 0; i < recipe->group_count; i++) {
        const qn_scheme *scheme = &recipe->groups[i].scheme;
        const char *name = qn_preset_name(scheme);
        qn_text_printf(out, "%s %s\n", name ? name : "-", qn_storage_names[scheme->storage]);
    }
}

static qn_status show_recipe(qn_text *out, const char *mode, char **words, qn_error *err) {
    qn_recipe *recipe = NULL;
    qn_monitor monitor = {0};
    qn_status rc = !strcmp(mode, "preset") ? qn_recipe_from_preset(&recipe, words[0], 0, err)
                                           : qn_recipe_read(&recipe, words[0], &monitor, err);
    for (size_t i = 0; i < monitor.warnings.count; i++) fprintf(stderr, "%s\n", monitor.warnings.items[i]);
    if (!rc && !strcmp(mode, "groups"))
        show_groups(out, recipe);
    else if (!rc)
        rc = !strcmp(mode, "match") ? show_matches(out, recipe, words + 1, err) : qn_recipe_write(out, recipe, err);
    qn_recipe_free(recipe);
    qn_monitor_free(&monitor);
    return rc;
}

/* The exit status is the quern_status. */
int main(int argc, char **argv) {
    if (argc < 3) return QUERN_EUSAGE;
    qn_text out = {0};
    qn_error err;
    qn_status rc =
        !strcmp(argv[1], "yaml") ? show_yaml(&out, argv[2], &err) : show_recipe(&out, argv[1], argv + 2, &err);
    if (rc)
        fprintf(stderr, "%s\n", err.message);
    else if (out.data)
        fputs(out.data, stdout);
    qn_text_free(&out);
    return (int)rc;
}
