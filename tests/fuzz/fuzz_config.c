/* Parts: config.json, the list of tensors, a preset, and the processor's settings. A quantized model is inspected. Any
 * other is planned, and its config.json gets the block. */
#include "checkpoint/quantization.h"
#include "fixtures.h"
#include "model/model.h"

static qn_status plan(const char *preset, const qn_monitor *monitor, qn_error *err) {
    quern_options options = scratch_options(monitor);
    options.schemes = &preset;
    options.scheme_count = 1;
    quern_forecast *forecast = NULL;
    qn_status rc = quern_plan(&forecast, &options, err);
    quern_forecast_free(forecast);
    return rc;
}

static void add_block(qn_config *config, qn_error *err) {
    qn_json *json = NULL;
    qn_config_set(&config->text, QN_QUANTIZATION_KEY, "{}");
    qn_config_clear(&config->text, "text_config", "tie_word_embeddings");
    REQUIRE(!qn_json_parse(&json, config->text.data, config->text.length, "the copy", 1, err));
    REQUIRE(json_object_is_type(qn_json_get(json, QN_QUANTIZATION_KEY), json_type_object));
    qn_json_free(json);
}

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    put_file(QN_CONFIG_FILE, next_part(&input));
    qn_status rc = put_tensors(QN_WEIGHTS_FILE, next_part(&input), err);
    const char *preset = keep(next_part(&input));
    put_parts(&input, (const char *[]){"preprocessor_config.json", "processor_config.json", NULL});
    qn_model *model = NULL;
    if (rc || (rc = qn_model_open(&model, scratch(), monitor, err))) return rc;
    if (qn_config_is_quantized(&model->config))
        rc = inspect_scratch(monitor, err);
    else if (!(rc = plan(preset, monitor, err)))
        add_block(&model->config, err);
    if (!rc && model->tower.sight.kind)
        rc = qn_processor_read(&(qn_processor){0}, scratch(), model->tower.sight, 0, err);
    qn_model_close(model);
    return rc;
}
