/* Parts: a template, and a JSON object of its variables. */
#include "base/utf8.h"
#include "data/template/template.h"
#include "harness.h"

enum { MOST_VARIABLES = 16 };

static qn_status render(const qn_template *template, const qn_json *json, qn_error *err) {
    qn_template_variable variables[MOST_VARIABLES];
    qn_template_input input = {.variables = variables};
    if (json_object_is_type(json, json_type_object)) {
        json_object_object_foreach(json, name, value) {
            if (input.count < MOST_VARIABLES) variables[input.count++] = (qn_template_variable){name, value};
        }
    }
    qn_text text = {0};
    qn_status rc = qn_template_render(template, &input, &text, err);
    REQUIRE(rc ? !text.length : qn_utf8_is_valid(qn_span_of(&text)));
    qn_text_free(&text);
    return rc;
}

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    (void)monitor;
    qn_span part = next_part(&input);
    char *source = qn_calloc(part.length, 1); /* with nothing after it that could be read unnoticed */
    REQUIRE(source);
    memcpy(source, part.data, part.length);
    qn_template *template = NULL;
    qn_json *json = NULL;
    qn_status rc = qn_template_parse(&template, source, part.length, "template", err);
    if (!rc && input.length) rc = qn_json_parse(&json, input.data, input.length, "variables", 1, err);
    if (!rc) rc = render(template, json, err);
    qn_json_free(json);
    qn_template_free(template);
    free(source);
    return rc;
}
