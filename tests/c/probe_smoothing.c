/* probe_smoothing MODEL RECIPE DATA FOLDER: runs the recipe, but writes the smoothed weights without rounding them. */
#include <stdio.h>

#include "job/layers.h"

static qn_status write_smoothed(qn_job *job, qn_plan *plan, const char *folder, qn_error *err) {
    const qn_model *model = plan->model;
    qn_device *device = NULL;
    qn_samples samples = {0};
    qn_export out = {0};
    const qn_scheme **no_schemes = qn_calloc(model->module_count, sizeof *no_schemes);
    qn_status rc = no_schemes ? qn_job_open_device(&device, job, err) : qn_fail_memory(err);
    if (!rc) rc = qn_job_load_samples(&samples, job, job->options.model, model->dims.vocab, model->tower.sight, err);
    if (!rc) rc = qn_plan_take_samples(plan, &samples, &job->monitor, err);
    if (!rc) rc = qn_export_declare(&out, device, model, no_schemes, err);
    if (!rc) rc = qn_export_begin(&out, folder, err);
    if (!rc) rc = qn_layers_quantize(&out, plan, &samples, job, &(qn_resume){0}, err);
    if (!rc) rc = qn_writer_finish(&out.writer, err);
    qn_export_close(&out);
    qn_samples_free(&samples);
    qn_device_close(device);
    free(no_schemes);
    return rc;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    const char *data = argv[3];
    quern_options options = {
        .size = sizeof options, .model = argv[1], .recipe = argv[2], .data = &data, .data_count = 1};
    qn_error err;
    qn_job job;
    qn_model *model = NULL;
    qn_recipe *recipe = NULL;
    qn_plan plan = {0};
    qn_status rc = qn_job_begin(&job, &options, QN_FOR_CALIBRATION, &err);
    if (!rc) rc = qn_recipe_read(&recipe, options.recipe, &job.monitor, &err);
    if (!rc) rc = qn_model_open(&model, options.model, &job.monitor, &err);
    if (!rc) rc = qn_model_bind(model, NULL, &job.monitor, &err);
    if (!rc) rc = qn_model_fetch(model, &job.monitor, &err);
    if (!rc) rc = qn_plan_make(&plan, model, recipe, &job, &err);
    if (!rc) rc = write_smoothed(&job, &plan, argv[4], &err);
    if (rc) fprintf(stderr, "%s\n", err.message);
    qn_plan_free(&plan);
    qn_model_close(model);
    qn_recipe_free(recipe);
    qn_monitor_free(&job.monitor);
    return rc != QUERN_OK;
}
