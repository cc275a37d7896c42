/* What the files of this folder share. Writers append to a text, and mark it as failed if memory runs out. */
#ifndef QN_JOB_REPORT_PARTS_H
#define QN_JOB_REPORT_PARTS_H

#include "job/report/report.h"

/* A run, with its names as they may be published. */
typedef struct {
    qn_run_record run;
    const quern_options *options;
    const qn_plan *plan;
    const qn_model *model;
    quern_contents *contents;
    size_t *scheme_of; /* for each module with a rounded weight: its place among contents->schemes */

    const char *hub_id, *commit; /* NULL for a folder */
    char *source, *recipe;       /* the second is NULL for presets */
    qn_strings data, eval_data, warnings;
    qn_text recipe_text;
    bool is_bundle;
} qn_report;

static inline const qn_outcome *qn_outcome_of(const qn_report *r, size_t module) {
    return &r->run.journal->outcomes[module];
}
static inline const char *qn_scheme_name_of(const qn_report *r, size_t module) {
    return r->contents->schemes[r->scheme_of[module]]->name;
}
static inline double qn_bits_per_weight(const quern_scheme_use *use) {
    return use->weights ? 8 * (double)use->bytes / (double)use->weights : 0;
}

/* privacy.c. Each gives a printable string that the caller frees, or NULL. */
char *qn_public_name(const char *path); /* its last part */
char *qn_public_model_name(const char *folder);
char *qn_public_message(const qn_report *r, const char *message);

/* facts.c: the run in words, for the page and the card. `show` gets each fact as plain text. */
typedef void qn_show_fact(qn_text *out, const char *label, const char *value);
void qn_show_settings(qn_text *out, const qn_report *r, qn_show_fact *show);
void qn_show_scores(qn_text *out, const qn_report *r, qn_show_fact *show); /* if there are any */
void qn_say_bytes(qn_text *out, size_t bytes);

void qn_report_json(qn_text *out, const qn_report *r);
void qn_report_page(qn_text *out, const qn_report *r);
qn_status qn_report_card(const char *folder, const qn_report *r, qn_error *err);

/* Parts of the page. */
void qn_html_text(qn_text *out, const char *text);
void qn_html_key(qn_text *out, const char *class_name, const char *label); /* an entry of a legend */
enum { QN_SCHEME_COLOURS = 8 };
size_t qn_axis_step(size_t count); /* between labels */
void qn_page_errors(qn_text *out, const qn_report *r);
void qn_page_largest_errors(qn_text *out, const qn_report *r);
void qn_page_experts(qn_text *out, const qn_report *r);

#endif
