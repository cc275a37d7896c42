/* quern: post-training quantization of Hugging Face checkpoints.
 *
 * Every call returns a status and, on failure, leaves a message in `err`. The library never prints or exits.
 * Run one call at a time in a process: each sets the thread count of the BLAS library. */
#ifndef QUERN_H
#define QUERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define QUERN_VERSION "0.4.0"

/* The version of the library that is linked, which may be newer than this header. */
const char *quern_version(void);

/* Errors */

typedef enum {
    QUERN_OK = 0,
    QUERN_EUSAGE = 1,       /* the options are wrong, whatever the files hold */
    QUERN_EINPUT = 2,       /* a model, recipe or data file is missing, damaged or unsuitable */
    QUERN_EUNSUPPORTED = 3, /* valid input that this release cannot handle */
    QUERN_EIO = 4,
    QUERN_ENETWORK = 5,
    QUERN_ENOMEM = 6,
    QUERN_ECANCELLED = 7,
    QUERN_EINTERNAL = 8,  /* a fault in quern itself */
    QUERN_EINACCURATE = 9 /* the checkpoint's KL is above options->max_kl */
} quern_status;

typedef struct {
    quern_status status;
    char message[2048]; /* one line: place, cause and remedy, free of control characters */
} quern_error;

/* Options */

typedef enum { QUERN_UNIT_BYTES, QUERN_UNIT_LAYERS, QUERN_UNIT_TOKENS, QUERN_UNIT_PICTURES } quern_unit;

typedef struct {
    const char *task; /* such as "quantizing"; a new task starts again from zero */
    quern_unit unit;
    /* `done` may hold part of a unit, and equals `total` when the task ends. A total of zero is no news, only a
     * chance to cancel. */
    double done, total;
} quern_progress;

/* Called often, on the calling thread. Returning false ends the call with QUERN_ECANCELLED. */
typedef bool quern_progress_fn(void *context, const quern_progress *progress);
/* Called for each fallback and warning as it arises. */
typedef void quern_warning_fn(void *context, const char *message);

typedef enum { QUERN_ENGINE_VLLM, QUERN_ENGINE_TRANSFORMERS } quern_engine;

/* AUTO takes a GPU if there is one that passes a check, and a model has to be run. Where CUDA cannot be had, asking for
 * it fails with QUERN_EUNSUPPORTED. quern_plan describes a run on the CPU. */
typedef enum { QUERN_DEVICE_AUTO, QUERN_DEVICE_CPU, QUERN_DEVICE_CUDA } quern_device;

#define QUERN_BUILT_IN_TEXT "builtin"

/* Start from QUERN_OPTIONS_INIT. Zero selects the default, and a call ignores the fields that it has no use for.
 * Later releases only append fields, and none in the padding at the end, which an older caller need not have cleared.
 */
typedef struct {
    size_t size;       /* sizeof(quern_options), so that a newer library knows where this struct ends */
    const char *model; /* a folder, or a hub name: org/name[@revision] */

    const char *const *data; /* files, folders, "-" or hf:org/name[:split]; without any, a built-in text serves */
    size_t data_count;
    size_t samples; /* default 256, or 16 for quern_eval */
    size_t seq_len; /* default 512 */
    uint64_t seed;

    const char *recipe;         /* a recipe file, or else... */
    const char *const *schemes; /* ...the name of a preset, such as "W4A16"; or of several, with `bits` */
    size_t scheme_count;
    size_t group_size;   /* replaces the preset's */
    quern_engine engine; /* what must be able to load the checkpoint; vLLM asks for more than transformers */
    bool strict;         /* keep to the recipe's observers and to llm-compressor's choices */
    const char *output;  /* the folder to write */
    bool force;          /* replace a checkpoint that is there */
    bool no_sync;        /* return before the tensors are on disk, so that a power cut soon after can damage them */

    const char *checkpoint; /* quern_eval: what to compare with `model`; a folder or a hub name */

    quern_device device;
    size_t threads; /* default: the processors that this process may use */
    quern_progress_fn *on_progress;
    quern_warning_fn *on_warning;
    void *context; /* passed to both */

    const char *const *columns; /* the one that holds the sample, or a question's and its answer's */
    size_t column_count;
    bool decode; /* quern_tokenize: give the samples as text too */

    /* quern_quantize: what to evaluate the checkpoint on, named as in `data`, or else QUERN_BUILT_IN_TEXT alone. */
    const char *const *eval_data;
    size_t eval_data_count;
    const char *const *eval_columns;
    size_t eval_column_count;
    size_t eval_samples; /* default 16 */
    double max_kl;       /* fail above this KL; without `eval_data` it is measured on the built-in text */

    bool keep_towers;  /* a bundle leaves vision towers as they are, as the other presets always do */
    bool engine_named; /* `engine` is the caller's choice and not the default, so vLLM rules out a bundle */

    double bits;       /* with several schemes: the most that their mix may take for a weight, scales not counted */
    size_t max_pixels; /* lowers the processor's bound on a resized picture, whose tokens come on top of seq_len */
    bool refine;       /* round as well as quern can, which takes several times as long */
    bool no_pictures;  /* leave the pictures in the data out, unread */

    /* The most resident bytes that the call may take, the program's own share included. The default follows what is
     * free. A call that cannot keep to it fails with QUERN_ENOMEM before it reads a weight. */
    uint64_t memory;
    quern_warning_fn *on_notice; /* hears how the run goes, such as that it resumes; that is no part of its result */
    bool stream;                 /* fetch a hub model's tensors as the call needs them, and keep none */
} quern_options;

#ifdef __cplusplus
#define QUERN_OPTIONS_INIT                                                                                             \
    { sizeof(quern_options) }
#else
#define QUERN_OPTIONS_INIT                                                                                             \
    { .size = sizeof(quern_options) }
#endif

/* Results. The library allocates them, sets `*out` only on success, and may append fields in later releases. */

/* The cases in which a method had to do with less in one way. The report beside the checkpoint has each of them. */
typedef struct {
    const char *kind;    /* such as "more damping" */
    size_t count;        /* of modules */
    double least, most;  /* of the number that each case has, such as its damping */
    const char *unit;    /* of those two, or empty */
    const char *modules; /* which they are: a few with their numbers, and many in brief */
} quern_fallback;

/* The time that one kind of work took. Names may come and go between releases. */
typedef struct {
    const char *name; /* such as "linears" */
    double seconds;
    double flops,
        bytes; /* of products, the operations that they need; of the others, the least that they read and write */
} quern_phase;

typedef struct {
    uint64_t bytes_in, bytes_out; /* of the safetensors files */
    size_t quantized_modules;
    size_t smoothed_inputs; /* distinct Linear inputs at which AWQ or SmoothQuant ran */
    size_t samples, tokens; /* zero if the recipe needs no data */
    double seconds;
    const char *device; /* kernels, BLAS and threads, in words */
    const char *const *warnings;
    size_t warning_count;
    size_t rows_read, rows_used, rows_cut; /* the last are longer than seq_len; windows of plain text are no rows */
    const quern_fallback *const *fallbacks;
    size_t fallback_count;
    const struct quern_scores *scores; /* NULL unless the checkpoint was evaluated */
    double bits, expected_kl; /* of a mix: its mean width, and the sum of its measured costs. Zero without one. */
    size_t pictures;          /* in the samples; `tokens` includes theirs */
    size_t resumed_layers;    /* that an earlier run had finished */
    const quern_phase *const *phases; /* none on a GPU. The rest of `seconds` belongs to no phase. */
    size_t phase_count;
} quern_summary;

/* Writes a compressed-tensors checkpoint, or a bundle, to options->output, which appears whole or not at all. One that
 * fails its evaluation is kept beside that place, under a name that the message gives. A call that was stopped, or
 * failed for want of memory, disk or network, leaves its finished layers there too, and the same call goes on from
 * them. */
quern_status quern_quantize(quern_summary **out, const quern_options *options, quern_error *err);
void quern_summary_free(quern_summary *summary);

/* The modules that share a scheme. */
typedef struct {
    const char *name;    /* a preset's, or else in words; "unquantized" for the Linears that stay as they are */
    const char *format;  /* as compressed-tensors calls it, or "quern-bundle" */
    const char *modules; /* which they are, in brief */
    const char *gpus;    /* that serve it natively in vLLM */
    size_t module_count;
    uint64_t weights, bytes; /* the bytes include scales and zero points */
} quern_scheme_use;

typedef struct {
    const char *name;
    const quern_scheme_use *scheme;
} quern_module;

/* What a checkpoint holds, or would hold. */
typedef struct {
    const quern_scheme_use *const *schemes;
    size_t scheme_count;
    const quern_module *const *quantized;
    size_t quantized_count;
    const char *kv_cache; /* its scheme in words, or NULL */
    uint64_t bytes;       /* of the safetensors files */
} quern_contents;

typedef struct {
    const quern_contents *contents;
    uint64_t bytes_in;
    uint64_t peak_memory; /* an estimate of the resident bytes */
    bool needs_data;
    size_t smoothed_inputs;
    const char *const *warnings;
    size_t warning_count;
    /* Zero, or the mean width of a mix. That is chosen at run time, so `contents` has a stand-in within the budget. */
    double provisional_bits;
    /* The bytes on the output's disk at the peak, with what a resumed run starts from; and those for the hub's cache.
     */
    uint64_t disk, download;
    uint64_t spilled;    /* the part of `disk` that holds hidden states, to keep to options->memory */
    size_t tokens;       /* of the samples that these figures are for */
    bool tokens_counted; /* otherwise the data was not at hand, and all samples are taken to be full */
} quern_forecast;

/* What quern_quantize would do, and what it would refuse, from config.json and the tensors' headers. It reads no
 * weight. To count the tokens it reads data that lies in files, and downloads nothing for that. */
quern_status quern_plan(quern_forecast **out, const quern_options *options, quern_error *err);
void quern_forecast_free(quern_forecast *forecast);

typedef struct {
    const quern_contents *contents;
    size_t fault_count;        /* zero if the checkpoint is sound */
    const char *const *faults; /* the first `listed_faults` of them */
    size_t listed_faults;
    const char *const *warnings;
    size_t warning_count;
} quern_findings;

/* Examines the compressed-tensors checkpoint or bundle options->model. Finding faults is a success of the call. */
quern_status quern_inspect(quern_findings **out, const quern_options *options, quern_error *err);
void quern_findings_free(quern_findings *findings);

/* Means over every position that has a next token. */
typedef struct quern_scores {
    size_t tokens;
    double perplexity; /* of the checkpoint if there is one, else of the model */
    bool compared;     /* whether there is one, and so whether the fields below are set */
    double source_perplexity;
    double kl;   /* KL(model || checkpoint), in nats */
    double top1; /* the share of positions at which both rank the same token first */
    /* Standard errors, which take the samples as the independent units. With one sample they are NaN. */
    size_t samples;
    double perplexity_stderr, source_perplexity_stderr, kl_stderr, top1_stderr;
    double perplexity_ratio, perplexity_ratio_stderr; /* checkpoint over model, which is known better than either */
} quern_scores;

quern_status quern_eval(quern_scores **out, const quern_options *options, quern_error *err);
void quern_scores_free(quern_scores *scores);

/* Sample i is ids[starts[i]] up to, but without, ids[starts[i + 1]]. */
typedef struct {
    size_t count;
    const size_t *starts;
    const int32_t *ids;
    size_t rows_read, rows_used, rows_cut; /* as in quern_summary */
    /* With options->decode, UTF-8 that `text_starts` divides in the same way. It may hold any character, NUL too. */
    const char *text;
    const size_t *text_starts;
    size_t pictures; /* how many the samples have */
} quern_samples;

/* The samples that quern_quantize would calibrate on. */
quern_status quern_tokenize(quern_samples **out, const quern_options *options, quern_error *err);
void quern_samples_free(quern_samples *samples);

#ifdef __cplusplus
}
#endif

#endif
