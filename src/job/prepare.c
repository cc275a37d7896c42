#include "job/prepare.h"

#include "checkpoint/quantization.h"
#include "job/bundle/bundle.h"
#include "job/trial.h"

static qn_status read_recipe(qn_preparation *p, qn_error *err) {
    const quern_options *o = &p->job.options;
    if (o->engine != QUERN_ENGINE_VLLM && o->engine != QUERN_ENGINE_TRANSFORMERS)
        return qn_fail(err, QUERN_EUSAGE, "--engine: unknown engine; choose vllm or transformers");
    if (o->recipe && (o->scheme_count || o->group_size))
        return qn_fail(err, QUERN_EUSAGE, "a recipe fixes the scheme; give --recipe without --scheme and --group-size");
    qn_status rc = qn_mix_begin(&p->mix, o, err);
    if (rc || p->mix.scheme_count) return rc;
    if (o->recipe) return qn_recipe_read(&p->recipe, o->recipe, &p->job.monitor, err);
    if (!o->scheme_count)
        return qn_fail(err, QUERN_EUSAGE, "say how to quantize: give one --scheme, such as W4A16, or a --recipe");
    rc = qn_recipe_from_preset(&p->recipe, o->schemes[0], o->group_size, err);
    if (!rc && o->strict && p->recipe->smoothquant) p->recipe->smoothquant->automatic = false;
    return rc;
}

static qn_status open_model(qn_preparation *p, qn_source_need need, qn_error *err) {
    qn_status rc = qn_model_open_for(&p->model, p->job.options.model, need, &p->job.monitor, err);
    if (!rc && p->job.options.stream) qn_source_stream(p->model->source, NULL);
    if (rc || !qn_config_is_quantized(&p->model->config)) return rc;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: the model is already quantized; start from the original, in BF16, F16 or F32",
                   p->model->config.path.text);
}

static qn_status make_plan(qn_preparation *p, qn_job *job, qn_error *err) {
    qn_status rc = qn_plan_make(&p->plan, p->model, p->recipe, job, err);
    return rc ? rc : qn_description_of_plan(&p->description, &p->plan, err);
}

static qn_status plan_mix(qn_preparation *p, qn_job *job, qn_error *err) {
    qn_status rc = qn_mix_choose(&p->mix, err);
    if (!rc) rc = qn_mix_recipe(&p->recipe, &p->mix, err);
    return rc ? rc : make_plan(p, job, err);
}

/* A run plans again once it has measured, and warns only of that plan. */
static qn_status plan_stand_in(qn_preparation *p, bool runs, qn_error *err) {
    qn_job unheard = {p->job.options, p->job.use, .monitor = {0}};
    qn_status rc = qn_mix_survey(&p->mix, p->model, &p->job, err);
    if (!rc) rc = plan_mix(p, runs ? &unheard : &p->job, err);
    qn_monitor_free(&unheard.monitor);
    p->plan.needs_data = true; /* for measuring, whatever is chosen */
    p->plan.calibrates_tower = p->model->tower.layers && p->job.options.data_count;
    return rc;
}

qn_status qn_prepare(qn_preparation *p, qn_source_need need, qn_error *err) {
    qn_status rc = qn_trial_check_options(&p->job.options, err);
    if (!rc) rc = read_recipe(p, err);
    if (!rc && p->recipe) rc = qn_bundle_check_options(&p->job.options, p->recipe, err);
    if (!rc) rc = qn_job_open_device(&p->device, &p->job, err);
    if (!rc) rc = open_model(p, need, err);
    if (!rc) rc = qn_trial_check_model(&p->job.options, p->model, err);
    if (!rc) rc = p->mix.scheme_count ? plan_stand_in(p, need != QN_NEED_CONFIG, err) : make_plan(p, &p->job, err);
    return rc ? rc : qn_model_bind(p->model, NULL, &p->job.monitor, err);
}

qn_status qn_prepare_mix(qn_preparation *p, const qn_samples *samples, struct qn_resume *resume, qn_error *err) {
    if (!p->mix.scheme_count) return QUERN_OK;
    qn_description_free(&p->description);
    qn_plan_free(&p->plan);
    qn_recipe_free(p->recipe);
    p->recipe = NULL;
    qn_status rc = qn_mix_measure(&p->mix, p->device, samples, &p->job, resume, err);
    if (!rc) rc = plan_mix(p, &p->job, err);
    return rc ? rc : qn_plan_take_samples(&p->plan, samples, &p->job.monitor, err);
}

void qn_preparation_free(qn_preparation *p) {
    qn_mix_free(&p->mix);
    qn_description_free(&p->description);
    qn_plan_free(&p->plan);
    qn_model_close(p->model);
    qn_device_close(p->device);
    qn_recipe_free(p->recipe);
    qn_monitor_free(&p->job.monitor);
}
