#include "job/prepare.h"

#include "checkpoint/quantization.h"
#include "job/bundle.h"
#include "job/trial.h"

static qn_status read_recipe(qn_preparation *p, qn_error *err) {
    const quern_options *o = &p->job.options;
    if (o->engine != QUERN_ENGINE_VLLM && o->engine != QUERN_ENGINE_TRANSFORMERS)
        return qn_fail(err, QUERN_EUSAGE, "--engine: unknown engine; choose vllm or transformers");
    if (o->recipe && (o->scheme_count || o->group_size))
        return qn_fail(err, QUERN_EUSAGE, "a recipe fixes the scheme; give --recipe without --scheme and --group-size");
    if (o->recipe) return qn_recipe_read(&p->recipe, o->recipe, &p->job.monitor, err);
    if (o->scheme_count > 1)
        return qn_fail(err, QUERN_EUSAGE,
                       "--scheme: only one is taken; to mix schemes, write a recipe with a group for each");
    if (!o->scheme_count)
        return qn_fail(err, QUERN_EUSAGE, "say how to quantize: give one --scheme, such as W4A16, or a --recipe");
    return qn_recipe_from_preset(&p->recipe, o->schemes[0], o->group_size, err);
}

static qn_status open_model(qn_preparation *p, qn_source_need need, qn_error *err) {
    qn_status rc = qn_model_open_for(&p->model, p->job.options.model, need, &p->job.monitor, err);
    if (rc || !qn_config_is_quantized(&p->model->config)) return rc;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: the model is already quantized; start from the original, in BF16, F16 or F32",
                   p->model->config.path.text);
}

qn_status qn_prepare(qn_preparation *p, qn_source_need need, qn_error *err) {
    qn_status rc = qn_trial_check_options(&p->job.options, err);
    if (!rc) rc = read_recipe(p, err);
    if (!rc) rc = qn_bundle_check_options(&p->job.options, p->recipe, err);
    if (!rc) rc = qn_job_open_device(&p->device, &p->job, err);
    if (!rc) rc = open_model(p, need, err);
    if (!rc) rc = qn_trial_check_model(&p->job.options, p->model, err);
    if (!rc) rc = qn_plan_make(&p->plan, p->model, p->recipe, &p->job, err);
    if (!rc) rc = qn_description_of_plan(&p->description, &p->plan, err);
    return rc ? rc : qn_model_bind(p->model, NULL, &p->job.monitor, err);
}

void qn_preparation_free(qn_preparation *p) {
    qn_description_free(&p->description);
    qn_plan_free(&p->plan);
    qn_model_close(p->model);
    qn_device_close(p->device);
    qn_recipe_free(p->recipe);
    qn_monitor_free(&p->job.monitor);
}
