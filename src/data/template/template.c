#include "data/template/template.h"

#include "data/template/compare.h"
#include "data/template/evaluate.h"
#include "data/template/strings.h"

#define MIB ((size_t)1 << 20)

struct qn_template {
    char *place;
    qn_run memory; /* the run that parsed it, which owns the tree */
    qn_value source;
    qn_tree tree;
};

typedef struct {
    const qn_template *template;
    const qn_template_input *input;
    size_t values, bytes; /* of the variables */
} rendering;

static const qn_run_limits FOR_PARSING = {.steps = 1 << 26, .memory = 256 * MIB, .output = 64 * MIB};
static const qn_run_limits AT_MOST = {.steps = (size_t)1 << 32, .memory = 4096 * MIB, .output = 1024 * MIB};

/* Limits grow with the input, so that a runaway on a small one is stopped quickly. Real templates look through all the
 * messages for each message, hence the many steps for each value. */
static qn_run_limits limits_for(const rendering *r) {
    return (qn_run_limits){.steps = qn_min(AT_MOST.steps, (1 << 24) + (r->values << 16) + 32 * r->bytes),
                           .memory = qn_min(AT_MOST.memory, 256 * MIB + (r->values << 14) + 32 * r->bytes),
                           .output = qn_min(AT_MOST.output, 64 * MIB + (r->values << 8) + 8 * r->bytes)};
}

static void parse(qn_run *run, void *context) {
    qn_template *template = context;
    if (template->source.length > QN_MAX_TEMPLATE_BYTES)
        qn_run_fail(run, "the chat template is longer than %d MiB", QN_MAX_TEMPLATE_BYTES >> 20);
    template->tree = qn_parse_template(run, template->source);
}

qn_status qn_template_parse(qn_template **out, const char *source, size_t length, const char *place, qn_error *err) {
    qn_template *template = qn_calloc(1, sizeof *template);
    if (!template || !(template->place = qn_strdup(place))) {
        free(template);
        return qn_fail_memory(err);
    }
    qn_text scratch = {0};
    template->source = qn_str(length ? source : "", length);
    template->memory = (qn_run){.place = place, .limits = FOR_PARSING, .parsing = true, .out = &scratch, .err = err};
    qn_status rc = qn_run_try(&template->memory, parse, template);
    qn_text_free(&scratch);
    if (rc)
        qn_template_free(template);
    else
        *out = template;
    return rc;
}

static qn_value import_string(qn_run *run, rendering *r, const char *text, size_t length) {
    qn_value string = qn_str(text, length);
    if (!qn_utf8_is_valid(qn_str_span(string))) qn_run_fail(run, "a string for the chat template is not valid UTF-8");
    r->bytes += length;
    string.lasting = true;
    return string;
}

static qn_value import(qn_run *run, rendering *r, const qn_json *json);

static qn_value import_array(qn_run *run, rendering *r, const qn_json *json) {
    size_t count = qn_json_length(json);
    qn_value *items = qn_run_alloc(run, count, sizeof *items);
    for (size_t i = 0; i < count; i++) items[i] = import(run, r, qn_json_at(json, i));
    return qn_items(QN_LIST, items, count);
}

static qn_value import_object(qn_run *run, rendering *r, const qn_json *json) {
    size_t count = (size_t)json_object_object_length(json), at = 0;
    qn_value *pairs = qn_run_alloc(run, 2 * count, sizeof *pairs);
    struct json_object_iter field;
    json_object_object_foreachC(json, field) {
        pairs[at++] = import_string(run, r, field.key, strlen(field.key));
        pairs[at++] = import(run, r, field.val);
    }
    return qn_items(QN_DICT, pairs, count);
}

#define TOO_WIDE "an integer for the chat template has more than 63 bits"

/* An integer that is too wide was parsed as a real, and only its spelling tells. */
static qn_value convert_real(qn_run *run, const qn_json *json) {
    const char *spelling = json_object_get_userdata((qn_json *)json);
    if (spelling && !strpbrk(spelling, ".eE")) qn_run_fail(run, TOO_WIDE);
    return qn_float(json_object_get_double(json));
}

static qn_value convert(qn_run *run, rendering *r, const qn_json *json) {
    switch (json_object_get_type(json)) {
    case json_type_boolean: return qn_bool(json_object_get_boolean(json));
    case json_type_double: return convert_real(run, json);
    case json_type_string: return import_string(run, r, qn_json_string(json), (size_t)json_object_get_string_len(json));
    case json_type_array: return import_array(run, r, json);
    case json_type_object: return import_object(run, r, json);
    case json_type_int:
        if (json_object_get_uint64(json) > INT64_MAX || json_object_get_int64(json) == INT64_MIN)
            qn_run_fail(run, TOO_WIDE);
        return qn_int(json_object_get_int64(json));
    default: return qn_none();
    }
}

/* Strings stay where json-c has them. */
static qn_value import(qn_run *run, rendering *r, const qn_json *json) {
    qn_descend(run);
    qn_value value = convert(run, r, json);
    qn_ascend(run);
    r->values++;
    value.lasting = true;
    return value;
}

static qn_value import_variables(qn_run *run, rendering *r) {
    qn_value *pairs = qn_run_alloc(run, 2 * r->input->count, sizeof *pairs);
    for (size_t i = 0; i < r->input->count; i++) {
        pairs[2 * i] = qn_cstr(r->input->variables[i].name);
        pairs[2 * i + 1] = import(run, r, r->input->variables[i].value);
    }
    return qn_items(QN_DICT, pairs, r->input->count);
}

static qn_value global(qn_run *run, qn_value variables, qn_value name) {
    const qn_value *given = qn_dict_find(run, variables, name);
    if (given) return *given;
    const qn_builtin *function = qn_builtin_find(qn_global_functions, name);
    return function ? qn_builtin_bind(run, function, (qn_value){0}) : qn_undefined(name, QN_ABSENT);
}

static void render(qn_run *run, void *context) {
    rendering *r = context;
    const qn_tree *tree = &r->template->tree;
    qn_value variables = import_variables(run, r);
    run->limits = limits_for(r);
    qn_value *globals = qn_run_alloc(run, tree->names.length, sizeof *globals);
    for (size_t i = 0; i < tree->names.length; i++) globals[i] = global(run, variables, tree->names.items[2 * i]);
    run->globals = globals;
    qn_run_puts(run, ""); /* so that even an empty result is a C string */
    qn_frame_run(run, qn_frame_enter(run, tree->scope, NULL), tree->statements);
}

qn_status qn_template_render(const qn_template *template, const qn_template_input *input, qn_text *out, qn_error *err) {
    qn_run run = {.place = template->place, .limits = AT_MOST, .out = out, .now = input->now, .err = err};
    qn_status rc = qn_run_try(&run, render, &(rendering){.template = template, .input = input});
    qn_run_free(&run);
    return rc;
}

void qn_template_free(qn_template *template) {
    if (!template) return;
    qn_run_free(&template->memory);
    free(template->place);
    free(template);
}
