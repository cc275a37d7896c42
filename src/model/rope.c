#include "model/rope.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"

/* The settings of a RoPE type, with what the top level of config.json supplies. */
typedef struct {
    qn_settings settings;
    double theta;
    size_t positions;          /* after scaling */
    size_t original_positions; /* before it */
} scaling;

/* Slows pair i by `factor`, in proportion to `share`. */
static void slow_down(qn_rope *rope, size_t i, double factor, double share) {
    share = fmin(fmax(share, 0), 1);
    rope->frequencies[i] = (float)(rope->frequencies[i] * (share / factor + 1 - share));
}

static void scale_linear(qn_rope *rope, scaling *s) {
    double factor = qn_setting_number(&s->settings, "factor", QN_REQUIRED);
    for (size_t i = 0; i < rope->pairs; i++) slow_down(rope, i, factor, 1);
}

/* It changes nothing until a sample is longer than the model's positions. */
static void scale_dynamic(qn_rope *rope, scaling *s) { rope->longest = s->positions; }

/* Pairs that turn often within the original context stay, those that turn rarely slow down, and the rest blend. */
static void scale_llama3(qn_rope *rope, scaling *s) {
    double factor = qn_setting_number(&s->settings, "factor", QN_REQUIRED);
    double low = qn_setting_number(&s->settings, "low_freq_factor", QN_REQUIRED);
    double high = qn_setting_number(&s->settings, "high_freq_factor", QN_REQUIRED);
    if (high < low) qn_setting_refuse(&s->settings, QUERN_EINPUT, "high_freq_factor", "below low_freq_factor; mend it");
    for (size_t i = 0; i < rope->pairs; i++) {
        double turns = (double)s->original_positions * rope->frequencies[i] / (2 * M_PI);
        slow_down(rope, i, factor, (high - turns) / (high - low));
    }
}

static double yarn_amplitude(double factor, double weight) { return factor > 1 ? 1 + 0.1 * weight * log(factor) : 1; }

/* The pair that makes this many turns within the original context. */
static double pair_turning(const qn_rope *rope, const scaling *s, double turns) {
    return (double)rope->pairs * log((double)s->original_positions / (2 * M_PI * turns)) / log(s->theta);
}

static void scale_yarn(qn_rope *rope, scaling *s) {
    qn_settings *keys = &s->settings;
    double factor = qn_setting_number(keys, "factor", (double)s->positions / (double)s->original_positions);
    double first = pair_turning(rope, s, qn_setting_number(keys, "beta_fast", 32));
    double last = pair_turning(rope, s, qn_setting_number(keys, "beta_slow", 1));
    bool whole = qn_setting_bool(keys, "truncate", true);
    first = fmax(whole ? floor(first) : first, 0);
    last = fmin(whole ? ceil(last) : last, 2 * (double)rope->pairs - 1);
    for (size_t i = 0; i < rope->pairs; i++)
        slow_down(rope, i, factor, ((double)i - first) / (last == first ? 0.001 : last - first));

    double above = 0, below = 0, amplitude = yarn_amplitude(factor, 1);
    qn_json_number(qn_json_get(keys->object, "mscale"), &above);
    qn_json_number(qn_json_get(keys->object, "mscale_all_dim"), &below);
    if (above != 0 && below != 0) amplitude = yarn_amplitude(factor, above) / yarn_amplitude(factor, below);
    rope->amplitude = (float)qn_setting_number(keys, "attention_factor", amplitude);
}

static const struct {
    const char *name;
    void (*apply)(qn_rope *rope, scaling *s);
} TYPES[] = {{"default", NULL},
             {"linear", scale_linear},
             {"dynamic", scale_dynamic},
             {"llama3", scale_llama3},
             {"yarn", scale_yarn}};

static void apply_type(qn_rope *rope, scaling *s) {
    const char *key = qn_json_has(s->settings.object, "rope_type") ? "rope_type" : "type";
    const char *name = qn_setting_string(&s->settings, key, "default");
    for (size_t i = 0; i < QN_COUNT(TYPES); i++) {
        if (strcmp(name, TYPES[i].name) != 0) continue;
        if (TYPES[i].apply) TYPES[i].apply(rope, s);
        return;
    }
    qn_setting_refuse(&s->settings, QUERN_EUNSUPPORTED, key,
                      "a RoPE that quern lacks; it has default, linear, dynamic, llama3 and yarn");
}

static void refuse_partial(qn_settings *settings) {
    if (qn_setting_number(settings, "partial_rotary_factor", 1) != 1)
        qn_setting_refuse(settings, QUERN_EUNSUPPORTED, "partial_rotary_factor", "but quern turns whole heads only");
}

/* The older `rope_scaling` wins over `rope_parameters`, as in transformers. */
static const qn_json *find_parameters(qn_settings *top) {
    static const char *const keys[] = {"rope_scaling", "rope_parameters"};
    for (size_t i = 0; i < QN_COUNT(keys); i++) {
        const qn_json *found = qn_json_get(top->object, keys[i]);
        if (!found) continue;
        if (!json_object_is_type(found, json_type_object) || qn_json_has(found, "full_attention") ||
            qn_json_has(found, "sliding_attention"))
            qn_setting_refuse(top, QUERN_EUNSUPPORTED, keys[i], "but must be one object for all layers; mend it");
        else if (json_object_object_length(found))
            return found;
    }
    return NULL;
}

qn_status qn_rope_read(qn_rope *rope, const qn_config *config, const qn_dims *dims, qn_error *err) {
    static const char original[] = "original_max_position_embeddings";
    qn_settings top = {config->path.text, config->json, err, QUERN_OK};
    scaling s = {.settings = top, .positions = dims->positions};
    s.settings.object = find_parameters(&top);
    s.theta = qn_setting_number(&s.settings, "rope_theta", qn_setting_number(&top, "rope_theta", 10000));
    s.original_positions = qn_setting_size(&top, original, qn_setting_size(&s.settings, original, dims->positions));
    refuse_partial(&top);
    if (top.status) return top.status;
    refuse_partial(&s.settings);

    *rope = (qn_rope){.pairs = dims->head_dim / 2, .amplitude = 1, .longest = SIZE_MAX};
    if (!(rope->frequencies = qn_calloc(rope->pairs, sizeof *rope->frequencies))) return qn_fail_memory(err);
    for (size_t i = 0; i < rope->pairs; i++)
        rope->frequencies[i] = 1 / powf((float)s.theta, (float)i / (float)rope->pairs);
    apply_type(rope, &s);
    return s.settings.status;
}

void qn_rope_free(qn_rope *rope) {
    free(rope->frequencies);
    *rope = (qn_rope){0};
}

void qn_rope_angles(float *row, const qn_rope *rope, size_t position) {
    for (size_t i = 0; i < rope->pairs; i++) {
        float angle = (float)position * rope->frequencies[i]; /* in float32, as the model was trained */
        row[i] = cosf(angle) * rope->amplitude;
        row[rope->pairs + i] = sinf(angle) * rope->amplitude;
    }
}
