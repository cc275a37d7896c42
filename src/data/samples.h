/* Samples: data files, or a built-in text, as sequences of token ids. */
#ifndef QN_DATA_SAMPLES_H
#define QN_DATA_SAMPLES_H

#include "base/monitor.h"
#include "data/pictures/processor.h"

enum { QN_LONGEST_SAMPLE = 1 << 20 }; /* in tokens */

/* A resized picture. Its tokens stand together in one sample, row by row, each with the id `sight.token`. */
typedef struct {
    qn_picture picture;
    size_t first_token; /* among those of all samples */
    size_t rows, cols;  /* in tokens */
} qn_sample_picture;

/* Sample i is ids[starts[i]] up to, but without, ids[starts[i + 1]]. There is at least one, and none is empty. */
typedef struct {
    size_t count;
    size_t *starts;
    int32_t *ids;
    size_t rows_read, rows_used, rows_cut; /* windows of plain text are no rows */
    char *text;                            /* on request: the samples decoded, and divided as the ids are */
    size_t *text_starts;
    qn_sample_picture *pictures; /* in the order of their tokens */
    size_t picture_count;
    qn_levels levels; /* of those */
} qn_samples;

typedef enum { QN_FOR_CALIBRATION, QN_FOR_EVALUATION } qn_sample_use;

typedef struct {
    const char *model_folder; /* its tokenizer is read only if there is text to encode */
    size_t vocab_size;        /* every id must be smaller */
    const char *const *files; /* or folders, "-", or data sets on the hub */
    size_t file_count;
    qn_sample_use use;       /* picks the built-in text, which serves with a warning if there are no files */
    bool wants_built_in;     /* then there is no such warning */
    size_t samples, seq_len; /* the tokens of pictures come on top */
    uint64_t seed;
    const char *const *columns; /* none, a sample's, or a question's and its answer's */
    size_t column_count;
    size_t threads; /* zero for one per processor */
    bool decode;
    qn_sight sight;     /* without any, pictures are left out with a warning */
    size_t most_pixels; /* zero for the processor's own bound */
} qn_sample_request;

/* Fills `out` only on success. */
qn_status qn_samples_load(qn_samples *out, const qn_sample_request *request, qn_monitor *monitor, qn_error *err);
void qn_samples_free(qn_samples *samples);

static inline size_t qn_samples_tokens(const qn_samples *samples) { return samples->starts[samples->count]; }

#endif
