/* probe_tokenize MODEL_FOLDER VOCAB_SIZE SAMPLES SEQ_LEN FILE: prints each sample's ids on a line. It needs no model
 * that quern can run, only the tokenizer's files. */
#include <stdio.h>
#include <stdlib.h>

#include "data/samples.h"

int main(int argc, char **argv) {
    if (argc != 6) return 2;
    qn_sample_request request = {.model_folder = argv[1],
                                 .vocab_size = strtoull(argv[2], NULL, 10),
                                 .samples = strtoull(argv[3], NULL, 10),
                                 .seq_len = strtoull(argv[4], NULL, 10),
                                 .files = (const char *const *)&argv[5],
                                 .file_count = 1};
    qn_samples samples = {0};
    qn_monitor monitor = {0};
    qn_error err;
    qn_status rc = qn_samples_load(&samples, &request, &monitor, &err);
    if (rc) fprintf(stderr, "%s\n", err.message);
    for (size_t i = 0; i < samples.count; i++)
        for (size_t at = samples.starts[i]; at < samples.starts[i + 1]; at++)
            printf("%d%c", samples.ids[at], at + 1 < samples.starts[i + 1] ? ' ' : '\n');
    qn_samples_free(&samples);
    qn_monitor_free(&monitor);
    return rc != QUERN_OK;
}
