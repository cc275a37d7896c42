/* A recipe is read, saved, read again, and planned for a model. */
#include "fixtures.h"
#include "recipe/recipe.h"

static qn_status save(qn_text *out, const char *path, qn_monitor *monitor, qn_error *err) {
    qn_recipe *recipe = NULL;
    qn_status rc = qn_recipe_read(&recipe, path, monitor, err);
    if (!rc && !recipe->bundle) REQUIRE(!qn_recipe_write(out, recipe, err));
    qn_recipe_free(recipe);
    return rc;
}

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    qn_path path = put_file("recipe.yaml", input);
    qn_text saved = {0}, again = {0};
    qn_status rc = save(&saved, path.text, monitor, err);
    if (saved.length) {
        REQUIRE(!save(&again, put_file("saved.yaml", qn_span_of(&saved)).text, monitor, err));
        REQUIRE(again.length && !strcmp(saved.data, again.data));
    }
    qn_text_free(&saved);
    qn_text_free(&again);
    return rc ? rc : plan_recipe(path.text, monitor, err);
}
