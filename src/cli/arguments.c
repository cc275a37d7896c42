#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "grammar.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define COMMAND_NAMES "quantize, plan, inspect, eval or tokenize"

/* `plan` takes all that `quantize` does, so that either verb can stand in one command line. */
enum {
    PLANS = CLI_QUANTIZE | CLI_PLAN,
    RUNS = PLANS | CLI_EVAL,
    SAMPLERS = RUNS | CLI_TOKENIZE,
    ALL = SAMPLERS | CLI_INSPECT
};

static const command COMMANDS[] = {
    {CLI_QUANTIZE, "quantize", "MODEL (--scheme NAME | --recipe FILE) -o DIR",
     "Write a checkpoint for vLLM and transformers, or a bundle. If stopped, the same command goes on."},
    {CLI_PLAN, "plan", "MODEL (--scheme NAME | --recipe FILE)",
     "Show what quantize would do or refuse, and its memory and disk, without reading weights."},
    {CLI_INSPECT, "inspect", "CHECKPOINT", "List a checkpoint's or a bundle's schemes, sizes and faults."},
    {CLI_EVAL, "eval", "MODEL [CHECKPOINT]", "Measure perplexity, and with a checkpoint its distance from the model."},
    {CLI_TOKENIZE, "tokenize", "MODEL", "Print the calibration samples, as {\"input_ids\": [...]} lines."},
};

enum {
    OUTPUT,
    SCHEME,
    GROUP_SIZE,
    BITS,
    RECIPE,
    ENGINE,
    STRICT,
    REFINE,
    KEEP_TOWERS,
    FORCE,
    NO_SYNC,
    STREAM,
    DATA,
    COLUMN,
    SAMPLES,
    SEQ_LEN,
    MAX_PIXELS,
    NO_PICTURES,
    SEED,
    EVAL,
    EVAL_COLUMN,
    EVAL_SAMPLES,
    MAX_KL,
    DEVICE,
    THREADS,
    MEMORY,
    JSON,
    SHOW,
    QUIET,
    HELP
};

static const flag FLAGS[] = {
    [OUTPUT] = {"--output", "-o", "DIR", PLANS, "the folder to write"},
    [SCHEME] = {"--scheme", NULL, "NAME", PLANS, "a preset (see below), on the Linears of the decoder"},
    [GROUP_SIZE] = {"--group-size", NULL, "N", PLANS, "weights that share a scale, in place of the preset's"},
    [BITS] = {"--bits", NULL, "B", PLANS, "mix several --scheme to this mean width, where each does least harm"},
    [RECIPE] = {"--recipe", NULL, "FILE", PLANS, "an llm-compressor recipe, or a bundle's quant_manifest.json"},
    [ENGINE] = {"--engine", NULL, "NAME", PLANS | CLI_INSPECT, "vllm (default), or transformers, which asks for less"},
    [STRICT] = {"--strict", NULL, NULL, PLANS, "keep to llm-compressor's choices: no search for scales"},
    [REFINE] = {"--refine", NULL, NULL, PLANS, "round as well as quern can, in several times the time"},
    [KEEP_TOWERS] = {"--keep-towers", NULL, NULL, PLANS, "in a bundle, leave a vision tower as it is"},
    [FORCE] = {"--force", NULL, NULL, PLANS, "replace the output folder, and an unfinished run that differs"},
    [NO_SYNC] = {"--no-sync", NULL, NULL, PLANS, "do not wait until the checkpoint is on disk"},
    [STREAM] = {"--stream", NULL, NULL, RUNS, "fetch a hub model's tensors as they are needed, and keep none"},
    [DATA] = {"--data", NULL, "FILE", SAMPLERS, "samples (see below); may be repeated (default: a built-in text)"},
    [COLUMN] = {"--column", NULL, "NAME", SAMPLERS, "the column with the sample; twice, a question's and its answer's"},
    [SAMPLES] = {"--samples", NULL, "N", SAMPLERS, "the most samples to use (default 256; for eval 16)"},
    [SEQ_LEN] = {"--seq-len", NULL, "N", SAMPLERS, "the most tokens of text in a sample (default 512)"},
    [MAX_PIXELS] = {"--max-pixels", NULL, "N", SAMPLERS, "the most pixels in a resized picture (default: the model's)"},
    [NO_PICTURES] = {"--no-pictures", NULL, NULL, SAMPLERS, "leave the pictures in the data out"},
    [SEED] = {"--seed", NULL, "N", SAMPLERS, "picks the samples where there are more (default 0)"},
    [EVAL] = {"--eval", NULL, "FILE", PLANS, "evaluate the checkpoint on this data, or on builtin; may be repeated"},
    [EVAL_COLUMN] = {"--eval-column", NULL, "NAME", PLANS, "as --column, for that data"},
    [EVAL_SAMPLES] = {"--eval-samples", NULL, "N", PLANS, "the most samples to evaluate on (default 16)"},
    [MAX_KL] = {"--max-kl", NULL, "X", PLANS, "fail, and set the checkpoint aside, if its KL is above X"},
    [DEVICE] = {"--device", NULL, "NAME", RUNS, "auto (default), cpu or cuda"},
    [THREADS] = {"--threads", NULL, "N", SAMPLERS, "threads to use (default: one per processor)"},
    [MEMORY] = {"--memory", NULL, "SIZE", RUNS, "the most to take, such as 500M or 8G (default: 90% of what is free)"},
    [JSON] = {"--json", NULL, NULL, RUNS | CLI_INSPECT, "print the result as JSON"},
    [SHOW] = {"--show", NULL, NULL, CLI_TOKENIZE, "print the samples as text, as the model will see them"},
    [QUIET] = {"--quiet", "-q", NULL, ALL, "print no progress"},
    [HELP] = {"--help", "-h", NULL, ALL, "print this help"},
};

static const char PRESETS[] = "\nPresets:\n"
                              "  integer weights     W2A16 to W8A16, W4A16_ASYM\n"
                              "  and activations     W8A8 (or INT8), W2A8 to W7A8, W2A4 to W4A4, W4AFP8\n"
                              "  FP8                 FP8, FP8_DYNAMIC, FP8_BLOCK\n"
                              "  NVFP4               NVFP4, NVFP4A16\n"
                              "  MX                  MXFP4, MXFP4A16, MXFP4xFP8, MXFP6A16, MXFP6A8, MXFP8, MXFP8A16\n"
                              "  a bundle            W8A8_SMOOTH (every Linear; not compressed-tensors)\n";

static const char DATA_FORMS[] = "\nData:\n"
                                 "  from                a file, a folder, - (standard input), hf:org/name[:split]\n"
                                 "  as                  text, JSON, JSON Lines, CSV, TSV, Parquet; gzip or zstd too\n"
                                 "  with rows of        text, input_ids, messages, or questions and answers\n"
                                 "  and pictures        JPEG or PNG, in content parts or a column image or images\n";

static const char *const ENGINES[] = {"vllm", "transformers", NULL}, *const DEVICES[] = {"auto", "cpu", "cuda", NULL};

const cli_grammar CLI_GRAMMAR = {COMMANDS, FLAGS, COUNT(COMMANDS), COUNT(FLAGS), PRESETS, DATA_FORMS};

const char *const *cli_choices(const flag *f) {
    return f == &FLAGS[ENGINE] ? ENGINES : f == &FLAGS[DEVICE] ? DEVICES : NULL;
}

__attribute__((format(printf, 2, 3))) static quern_status refuse(quern_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    for (char *c = err->message; *c; c++)
        if (iscntrl((unsigned char)*c)) *c = '?';
    return err->status = QUERN_EUSAGE;
}

static quern_status parse_number(uint64_t *out, const flag *f, const char *text, uint64_t least, quern_error *err) {
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    if (isdigit((unsigned char)*text) && !*end && !errno && *out >= least) return QUERN_OK;
    return refuse(err, "%s: expected a whole number of %d or more, not '%s'", f->name, (int)least, text);
}

static quern_status parse_count(size_t *out, const flag *f, const char *text, quern_error *err) {
    uint64_t number;
    quern_status rc = parse_number(&number, f, text, 1, err);
    *out = number;
    return rc;
}

static quern_status parse_limit(double *out, const flag *f, const char *text, quern_error *err) {
    char *end;
    *out = strtod(text, &end);
    if (!*end && *out > 0 && isfinite(*out)) return QUERN_OK;
    return refuse(err, "%s: expected a number above 0, such as 0.1, not '%s'", f->name, text);
}

static quern_status parse_width(double *out, const flag *f, const char *text, quern_error *err) {
    char *end;
    *out = strtod(text, &end);
    if (!text[strspn(text, "0123456789.")] && !*end && *out > 0) return QUERN_OK;
    return refuse(err, "%s: expected a positive number, such as 6.5, not '%s'", f->name, text);
}

/* K, M, G and T count in 1024s, with "i" or "iB" too. With a bare "B" they count in 1000s. */
static quern_status parse_size(uint64_t *out, const flag *f, const char *text, quern_error *err) {
    static const char PREFIXES[] = "KMGT";
    char *end;
    double bytes = strtod(text, &end);
    bool plain = end == text + strspn(text, "0123456789.");
    end += *end == ' ';
    const char *prefix = *end ? strchr(PREFIXES, toupper((unsigned char)*end)) : NULL, *rest = end + (prefix != NULL);
    bool decimal = !strcasecmp(rest, "B"),
         binary = !*rest || (prefix && (!strcasecmp(rest, "i") || !strcasecmp(rest, "iB")));
    for (const char *p = PREFIXES; prefix && p <= prefix; p++) bytes *= decimal ? 1000 : 1024;
    if (!plain || !(decimal || binary) || !(bytes >= 1 && bytes < 0x1p63))
        return refuse(err, "%s: expected a size, such as 500M or 1.5G, not '%s'", f->name, text);
    *out = (uint64_t)bytes;
    return QUERN_OK;
}

/* `names` are in the order of their enum. */
static quern_status parse_choice(int *out, const flag *f, const char *text, const char *const *names,
                                 quern_error *err) {
    for (*out = 0; names[*out]; ++*out)
        if (!strcasecmp(text, names[*out])) return QUERN_OK;
    if (!names[2]) return refuse(err, "%s: expected %s or %s, not '%s'", f->name, names[0], names[1], text);
    return refuse(err, "%s: expected %s, %s or %s, not '%s'", f->name, names[0], names[1], names[2], text);
}

static quern_status apply(cli_arguments *a, const flag *f, const char *value, quern_error *err) {
    quern_options *o = &a->options;
    quern_status rc = QUERN_OK;
    int choice;
    switch (f - FLAGS) {
    case OUTPUT: o->output = value; break;
    case SCHEME: a->schemes[o->scheme_count++] = value; break;
    case GROUP_SIZE: return parse_count(&o->group_size, f, value, err);
    case BITS: return parse_width(&o->bits, f, value, err);
    case RECIPE: o->recipe = value; break;
    case ENGINE:
        rc = parse_choice(&choice, f, value, ENGINES, err);
        o->engine = (quern_engine)choice;
        o->engine_named = true;
        break;
    case DEVICE:
        rc = parse_choice(&choice, f, value, DEVICES, err);
        o->device = (quern_device)choice;
        break;
    case STRICT: o->strict = true; break;
    case NO_PICTURES: o->no_pictures = true; break;
    case REFINE: o->refine = true; break;
    case KEEP_TOWERS: o->keep_towers = true; break;
    case FORCE: o->force = true; break;
    case NO_SYNC: o->no_sync = true; break;
    case STREAM: o->stream = true; break;
    case DATA: a->data[o->data_count++] = value; break;
    case COLUMN: a->columns[o->column_count++] = value; break;
    case SAMPLES: return parse_count(&o->samples, f, value, err);
    case SEQ_LEN: return parse_count(&o->seq_len, f, value, err);
    case MAX_PIXELS: return parse_count(&o->max_pixels, f, value, err);
    case SEED: return parse_number(&o->seed, f, value, 0, err);
    case EVAL: a->eval_data[o->eval_data_count++] = value; break;
    case EVAL_COLUMN: a->eval_columns[o->eval_column_count++] = value; break;
    case EVAL_SAMPLES: return parse_count(&o->eval_samples, f, value, err);
    case MAX_KL: return parse_limit(&o->max_kl, f, value, err);
    case THREADS: return parse_count(&o->threads, f, value, err);
    case MEMORY: return parse_size(&o->memory, f, value, err);
    case JSON: a->json = true; break;
    case SHOW: o->decode = true; break;
    case QUIET: a->quiet = true; break;
    default: a->help = true;
    }
    return rc;
}

static bool spells(const char *name, const char *word, size_t length) {
    return name && strlen(name) == length && !strncmp(name, word, length);
}

/* Takes "--flag value" or "--flag=value" from `*words`, and leaves that at the last word used. */
static quern_status take_flag(cli_arguments *a, const command *c, char ***words, quern_error *err) {
    const char *word = **words;
    size_t length = strcspn(word, "=");
    const flag *f = FLAGS;
    while (f < FLAGS + COUNT(FLAGS) && !spells(f->name, word, length) && !spells(f->alias, word, length)) f++;
    if (f == FLAGS + COUNT(FLAGS) || !(f->commands & c->command))
        return refuse(err, "%s has no option %.*s", c->name, (int)length, word);
    if (word[length]) return f->value ? apply(a, f, word + length + 1, err) : refuse(err, "%s takes no value", f->name);
    if (!f->value) return apply(a, f, "", err);
    const char *value = *++*words;
    if (!value || !strncmp(value, "--", 2)) return refuse(err, "%s needs a value: %s %s", word, word, f->value);
    return apply(a, f, value, err);
}

static quern_status take_operand(cli_arguments *a, const command *c, const char *word, quern_error *err) {
    if (!a->options.model)
        a->options.model = word;
    else if (c->command == CLI_EVAL && !a->options.checkpoint)
        a->options.checkpoint = word;
    else if (a->options.eval_data_count)
        return refuse(err, "unexpected argument '%s'; if it is more data, repeat --data or --eval before it", word);
    else if (a->options.data_count)
        return refuse(err, "unexpected argument '%s'; if it is more data, repeat --data before it", word);
    else
        return refuse(err, "unexpected argument '%s'; the usage is: quern %s %s", word, c->name, c->usage);
    return QUERN_OK;
}

static quern_status parse_command(cli_arguments *a, const command *c, char **words, quern_error *err) {
    quern_status rc = QUERN_OK;
    a->command = c->command;
    for (bool flags = true; !rc && *words; words++) {
        if (flags && !strcmp(*words, "--"))
            flags = false;
        else
            rc = flags && **words == '-' ? take_flag(a, c, &words, err) : take_operand(a, c, *words, err);
    }
    return rc;
}

quern_status cli_parse(cli_arguments *a, int argc, char **argv, quern_error *err) {
    *a = (cli_arguments){.options = QUERN_OPTIONS_INIT};
    if (argc < 2) return refuse(err, "no command; choose " COMMAND_NAMES);
    a->options.data = a->data = calloc((size_t)argc, sizeof *a->data);
    a->options.schemes = a->schemes = calloc((size_t)argc, sizeof *a->schemes);
    a->options.columns = a->columns = calloc((size_t)argc, sizeof *a->columns);
    a->options.eval_data = a->eval_data = calloc((size_t)argc, sizeof *a->eval_data);
    a->options.eval_columns = a->eval_columns = calloc((size_t)argc, sizeof *a->eval_columns);
    if (!a->data || !a->schemes || !a->columns || !a->eval_data || !a->eval_columns) {
        *err = (quern_error){QUERN_ENOMEM, "out of memory"};
        return QUERN_ENOMEM;
    }
    a->help = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
    if (!strcmp(argv[1], "--version")) a->command = CLI_VERSION;
    int at = a->help ? 2 : 1;
    for (size_t i = 0; at < argc && i < COUNT(COMMANDS); i++)
        if (!strcmp(argv[at], COMMANDS[i].name)) return parse_command(a, &COMMANDS[i], argv + at + 1, err);
    if (a->help || a->command) return QUERN_OK;
    return refuse(err, "unknown command '%s'; choose " COMMAND_NAMES, argv[1]);
}

void cli_arguments_free(cli_arguments *arguments) {
    free(arguments->data);
    free(arguments->schemes);
    free(arguments->columns);
    free(arguments->eval_data);
    free(arguments->eval_columns);
}

static void print_flags(FILE *to, cli_command wanted) {
    enum { HELP_COLUMN = 22 };
    for (const flag *f = FLAGS; f < FLAGS + COUNT(FLAGS); f++) {
        if (!(f->commands & wanted)) continue;
        int used = fprintf(to, "  %s%s%s %s", f->alias ? f->alias : "", f->alias ? ", " : "", f->name,
                           f->value ? f->value : "");
        fprintf(to, "%*s%s\n", HELP_COLUMN - used, "", f->help);
    }
    if (wanted & SAMPLERS) fputs(DATA_FORMS, to);
    if (wanted & PLANS) fputs(PRESETS, to);
}

void cli_print_help(FILE *to, cli_command wanted) {
    if (!wanted) fputs("quern quantizes Hugging Face language models.\n\n", to);
    for (const command *c = COMMANDS; c < COMMANDS + COUNT(COMMANDS); c++)
        if (!wanted || wanted == c->command)
            fprintf(to, "quern %s %s [OPTIONS]\n    %s\n", c->name, c->usage, c->purpose);
    fputs("\nA MODEL or CHECKPOINT is a folder, or a name on the hub: org/name[@revision].\n\n", to);
    if (wanted)
        print_flags(to, wanted);
    else
        fputs("Example:\n  quern quantize HuggingFaceTB/SmolLM2-135M-Instruct --scheme W4A16 --group-size 32 -o "
              "smol-w4\n\n"
              "`quern COMMAND --help` lists a command's options, and `quern --version` prints the version.\n",
              to);
}
