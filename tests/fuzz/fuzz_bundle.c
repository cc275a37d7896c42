/* Parts: a manifest, and its bundle's config.json and list of tensors. Alone, a manifest is a recipe. */
#include "checkpoint/files.h"
#include "fixtures.h"

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    qn_span manifest = next_part(&input);
    if (!input.length) return plan_recipe(put_file("recipe.json", manifest).text, monitor, err);
    put_file(QN_MANIFEST_FILE, manifest);
    put_file(QN_CONFIG_FILE, next_part(&input));
    qn_status rc = put_tensors(qn_namings[QN_BUNDLE_NAMES].file, input, err);
    return rc ? rc : inspect_scratch(monitor, err);
}
