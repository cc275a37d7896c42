/* A bundle's converted Linears, and the manifest that lists them. */
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "base/decimal.h"
#include "job/bundle/bundle.h"
#include "method/balance.h"
#include "model/assumed.h"

/* The weight streams from the source whether or not it is loaded, so that layers, experts and the head go one way. */
qn_status qn_bundle_round(const qn_rounding *r, const qn_module *module, qn_error *err) {
    qn_coding coding = qn_packed_of(r->out->schemes[module->index], module->rows, module->cols, QN_F32).coding;
    qn_matrix weight = qn_matrix_of_module(r->out->device, module, &coding);
    const qn_input_statistics *input = qn_statistics_of(r->statistics, module);
    float largest = 0, *factors = qn_calloc(2 * module->cols, sizeof *factors);
    if (!factors) return qn_fail_memory(err);
    float *mean_square = factors + module->cols; /* a copy, since other Linears may share the input */
    qn_status rc = qn_balance(factors, &largest, &weight, input, r->plan->alphas[module->index], err);
    for (size_t j = 0; !rc && j < module->cols; j++) mean_square[j] = input->mean_square[j] / factors[j] / factors[j];
    weight.factors = factors;
    if (!rc) rc = qn_export_quantized(r->out, module, &weight, 1, &(qn_scale_source){0}, mean_square, err);
    if (!rc) rc = qn_export_smoothing(r->out, module, factors, largest / coding.number.highest, err);
    qn_journal_method(r->out->journal, module, "min-max");
    qn_matrix_close(&weight);
    free(factors);
    return rc;
}

/* A name on the hub stays whole. Of a path only the last part is told, as the rest is the user's own affair. */
static void append_id(qn_text *id, const char *given) {
    const char *name = given;
    qn_path path, real;
    qn_error ignored;
    if (!strcmp(name, "-"))
        name = "standard input";
    else if (!access(name, F_OK) && !qn_path_format(&path, &ignored, "%s", name))
        name = basename(path.text);
    else if (qn_starts_with(name, "hf:"))
        name += strlen("hf:");
    if ((!strcmp(name, ".") || !strcmp(name, "..")) && realpath(given, real.text)) name = basename(real.text);
    qn_text_printf(id, "%s%s", id->length ? ", " : "", name);
}

static void put_id(qn_text *out, const char *key, const char *const *names, size_t count) {
    qn_text id = {0};
    for (size_t i = 0; i < count; i++) append_id(&id, names[i]);
    if (id.data) qn_make_printable(id.data);
    qn_text_printf(out, "  \"%s\": ", key);
    qn_json_quote(out, id.data ? id.data : "quern's built-in text");
    qn_text_printf(out, ",\n");
    out->failed |= id.failed;
    qn_text_free(&id);
}

static void put_head(qn_text *out, const qn_plan *plan, const quern_options *options) {
    size_t linears = 0;
    for (size_t i = 0; i < plan->model->module_count; i++) linears += plan->model->modules[i].kind == QN_LINEAR;
    qn_text_printf(out, "{\n");
    put_id(out, "model_id", &options->model, 1);
    put_id(out, "base_model_id", &options->model, 1);
    put_id(out, "processor_id", &options->model, 1);
    put_id(out, "dataset_id", options->data, options->data_count);
    qn_text_printf(out,
                   "  \"method\": \"" QN_MANIFEST_METHOD "\",\n  \"format_version\": %d,\n"
                   "  \"quant_module_class\": \"" QN_MANIFEST_CLASS "\",\n  \"smoothquant_alpha\": %s,\n"
                   "  \"converted_layers\": %zu,\n  \"skipped_layers\": %zu,\n  \"quant_meta\": {",
                   QN_MANIFEST_VERSION, qn_decimal_of(plan->recipe->bundle->alpha).text, plan->quantized_count,
                   linears - plan->quantized_count);
}

/* The scale is read back from the tensors, so the two cannot disagree. */
static qn_status put_entry(qn_text *out, const qn_plan *plan, const qn_module *module, const qn_store *written,
                           qn_error *err) {
    qn_layout layout = qn_module_layout(module, plan->schemes[module->index]);
    const qn_tensor *parts[QN_PARTS];
    float scale;
    qn_status rc = qn_layout_find(parts, written, &layout, err);
    if (rc || (rc = qn_layout_read_floats(&scale, parts[QN_PART_INPUT_SCALES], err))) return rc;
    char *name = qn_loaded_name(plan->model, module);
    if (!name) return qn_fail_memory(err);
    qn_json_quote(out, name);
    free(name);
    qn_text_printf(out,
                   ": {\n      \"in_features\": %zu,\n      \"out_features\": %zu,\n      \"act_scale\": %s,\n"
                   "      \"smoothquant_alpha\": %s\n    }",
                   module->cols, module->rows, qn_decimal_of(scale).text,
                   qn_decimal_of(plan->alphas[module->index]).text);
    return QUERN_OK;
}

static qn_status put_entries(qn_text *out, const qn_plan *plan, const qn_store *written, qn_error *err) {
    const qn_module **converted = qn_calloc(plan->quantized_count, sizeof *converted);
    if (!converted) return qn_fail_memory(err);
    size_t count = 0;
    for (size_t i = 0; i < plan->model->module_count; i++)
        if (plan->schemes[i]) converted[count++] = &plan->model->modules[i];
    qn_bundle_sort(converted, count);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < count; i++) {
        qn_text_printf(out, "%s\n    ", i ? "," : "");
        rc = put_entry(out, plan, converted[i], written, err);
    }
    free(converted);
    return rc;
}

qn_status qn_bundle_write_manifest(const char *folder, const qn_plan *plan, const quern_options *options,
                                   qn_error *err) {
    qn_store *written = NULL;
    qn_text text = {0};
    put_head(&text, plan, options);
    qn_status rc = qn_store_open(&written, folder, err);
    if (!rc) rc = put_entries(&text, plan, written, err);
    qn_text_printf(&text, "\n  },\n  \"self_contained_bundle\": true,\n  \"requires_base_model_download\": false\n}\n");
    if (!rc) rc = qn_write_text_in(folder, QN_MANIFEST_FILE, &text, err);
    qn_text_free(&text);
    qn_store_close(written);
    return rc;
}
