/* probe_dataset NAME [INDEX...]: lists a split of a data set on the hub, and fetches those of its files. Prints a JSON
 * object. */
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "checkpoint/hub/dataset.h"

static void add_item(qn_text *out, size_t index, const char *text) {
    if (index) qn_text_printf(out, ", ");
    qn_json_quote(out, text);
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    qn_monitor monitor = {0};
    qn_error err;
    qn_dataset *dataset = NULL;
    qn_status rc = qn_dataset_open(&dataset, argv[1], &monitor, &err);
    size_t count = 0;
    const qn_dataset_file *files = rc ? NULL : qn_dataset_files(dataset, &count);
    qn_text out = {0};
    qn_text_printf(&out, "{\"files\": {");
    for (size_t i = 0; i < count; i++) {
        add_item(&out, i, files[i].path);
        qn_text_printf(&out, ": %zu", files[i].size);
    }
    qn_text_printf(&out, "}, \"fetched\": [");
    for (int i = 2; !rc && i < argc; i++) {
        qn_path local;
        if (!(rc = qn_dataset_fetch(dataset, strtoull(argv[i], NULL, 10), &local, &err)))
            add_item(&out, (size_t)i - 2, local.text);
    }
    qn_text_printf(&out, "], \"warnings\": [");
    for (size_t i = 0; i < monitor.warnings.count; i++) add_item(&out, i, monitor.warnings.items[i]);
    qn_text_printf(&out, "], \"status\": %d, \"message\": ", (int)rc);
    qn_json_quote(&out, rc ? err.message : "");
    printf("%s}\n", out.data);
    qn_text_free(&out);
    qn_dataset_close(dataset);
    qn_monitor_free(&monitor);
    return 0;
}
