/* probe_samples: for each line {"model": ..., "data": [paths], "sight": [kind, patch, merge, token], ...} of its input,
 * prints a line {"ids": [[...]], "pictures": [[first token, rows, columns, red, green, blue]], "cut": ..., "said":
 * ...}, where the colours are means and "said" has the warnings; or else {"error": ...}. */
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "data/samples.h"
#include "requests.h"

enum { MOST_NAMES = 4 };

static size_t number(const qn_json *value, size_t absent) {
    size_t found;
    return qn_json_size(value, &found) ? found : absent;
}

static size_t take_names(const char *names[MOST_NAMES], const qn_json *list) {
    size_t count = 0;
    for (; count < MOST_NAMES && count < qn_json_length(list); count++)
        names[count] = qn_json_string(qn_json_at(list, count));
    return count;
}

static void print_picture(const qn_sample_picture *p) {
    size_t pixels = p->picture.width * p->picture.height, sums[3] = {0};
    for (size_t i = 0; i < 3 * pixels; i++) sums[i % 3] += p->picture.rgb[i];
    printf("[%zu, %zu, %zu", p->first_token, p->rows, p->cols);
    for (size_t channel = 0; channel < 3; channel++) printf(", %.3f", (double)sums[channel] / (double)pixels);
    printf("]");
}

static void print_samples(const qn_samples *s) {
    printf("\"ids\": [");
    for (size_t i = 0; i < s->count; i++) {
        for (size_t at = s->starts[i]; at < s->starts[i + 1]; at++)
            printf("%s%d", at > s->starts[i] ? ", " : "[", s->ids[at]);
        printf("]%s", i + 1 < s->count ? ", " : "");
    }
    printf("], \"pictures\": [");
    for (size_t i = 0; i < s->picture_count; i++) {
        if (i) printf(", ");
        print_picture(&s->pictures[i]);
    }
    printf("], \"cut\": %zu, ", s->rows_cut);
}

static void print_last_member(const char *key, const char *value) {
    qn_text quoted = {0};
    qn_json_quote(&quoted, value);
    printf("\"%s\": %s}\n", key, quoted.failed ? "null" : quoted.data);
    qn_text_free(&quoted);
}

static void serve(const qn_json *json) {
    const char *files[MOST_NAMES], *columns[MOST_NAMES];
    const qn_json *sight = qn_json_get(json, "sight");
    qn_sample_request request = {.model_folder = qn_json_string(qn_json_get(json, "model")),
                                 .vocab_size = INT32_MAX,
                                 .files = files,
                                 .file_count = take_names(files, qn_json_get(json, "data")),
                                 .use = QN_FOR_EVALUATION,
                                 .samples = number(qn_json_get(json, "samples"), 256),
                                 .seq_len = number(qn_json_get(json, "seq_len"), 512),
                                 .columns = columns,
                                 .column_count = take_names(columns, qn_json_get(json, "columns")),
                                 .threads = 2,
                                 .sight = {(qn_sight_kind)number(qn_json_at(sight, 0), 0),
                                           number(qn_json_at(sight, 1), 0), number(qn_json_at(sight, 2), 0),
                                           number(qn_json_at(sight, 3), 0), NULL},
                                 .most_pixels = number(qn_json_get(json, "max_pixels"), 0)};
    qn_samples samples = {0};
    qn_monitor monitor = {0};
    qn_text said = {0};
    qn_error err;
    qn_status rc = qn_samples_load(&samples, &request, &monitor, &err);
    for (size_t i = 0; i < monitor.warnings.count; i++) qn_text_printf(&said, "%s\n", monitor.warnings.items[i]);
    printf("{");
    if (!rc) print_samples(&samples);
    print_last_member(rc ? "error" : "said", rc ? err.message : said.length ? said.data : "");
    qn_text_free(&said);
    qn_monitor_free(&monitor);
    qn_samples_free(&samples);
}

int main(void) { return answer_requests(NULL, serve); }
