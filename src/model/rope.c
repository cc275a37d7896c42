#include "model/rope.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"

static const char PARTIAL[] = "partial_rotary_factor";
static const double USUAL_THETA = 10000;

/* The settings of a RoPE type, with what the top level of config.json supplies. */
typedef struct {
    qn_settings settings;
    double theta, share;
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

/* Its pairs span the whole head, as do their frequencies, but only the first turn. */
static void scale_proportional(qn_rope *rope, scaling *s) {
    double factor = qn_setting_number(&s->settings, "factor", 1);
    for (size_t i = 0; i < rope->pairs; i++)
        rope->frequencies[i] =
            (double)(i + 1) <= s->share * (double)rope->pairs ? rope->frequencies[i] / (float)factor : 0;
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

static const struct rope_type {
    const char *name;
    void (*apply)(qn_rope *rope, scaling *s);
} TYPES[] = {{"default", NULL},        {"linear", scale_linear}, {"dynamic", scale_dynamic},
             {"llama3", scale_llama3}, {"yarn", scale_yarn},     {"proportional", scale_proportional}};

static const struct rope_type *find_type(qn_settings *keys, const qn_rope_settings *settings) {
    const char *key = qn_json_has(keys->object, "rope_type") ? "rope_type" : "type";
    const char *name = qn_setting_string(keys, key, settings->type ? settings->type : "default");
    if (settings->axes == QN_AXES_IN_RUNS && !strcmp(name, "mrope")) return TYPES;
    if (settings->axes >= QN_AXES_IN_HALVES) {
        qn_setting_expect(keys, key, "\"default\" or \"axial\"");
        return TYPES;
    }
    for (size_t i = 0; i < QN_COUNT(TYPES); i++)
        if (!strcmp(name, TYPES[i].name)) return &TYPES[i];
    qn_setting_refuse(keys, QUERN_EUNSUPPORTED, key,
                      "a RoPE that quern lacks; it has default, linear, dynamic, llama3, yarn and proportional");
    return TYPES;
}

static void refuse_partial(qn_settings *settings) {
    if (qn_setting_number(settings, PARTIAL, 1) != 1)
        qn_setting_refuse(settings, QUERN_EUNSUPPORTED, PARTIAL, "but in this family quern turns whole heads only");
}

static bool is_by_kind(const qn_json *parameters) {
    return qn_json_has(parameters, "full_attention") || qn_json_has(parameters, "sliding_attention");
}

/* The older `rope_scaling` wins over `rope_parameters`, as in transformers. */
void qn_rope_find(qn_rope_settings *settings, qn_settings *config) {
    static const char *const keys[] = {"rope_scaling", "rope_parameters"};
    for (size_t i = 0; !settings->parameters && i < QN_COUNT(keys); i++) {
        const qn_json *found = qn_json_get(config->object, keys[i]);
        if (!found) continue;
        if (!json_object_is_type(found, json_type_object) || is_by_kind(found))
            qn_setting_refuse(config, QUERN_EUNSUPPORTED, keys[i], "but must be one object for all layers; mend it");
        else if (json_object_object_length(found))
            settings->parameters = found;
    }
    settings->theta = qn_setting_number(config, "rope_theta", settings->theta > 0 ? settings->theta : USUAL_THETA);
    if (settings->share > 0)
        settings->share = qn_setting_number(config, PARTIAL, settings->share);
    else
        refuse_partial(config);
}

void qn_rope_find_by_kind(qn_rope_settings *settings, qn_settings *config, bool slides) {
    const qn_json *kinds = qn_json_get(config->object, "rope_parameters");
    qn_settings own = *config;
    own.object = settings->parameters = qn_json_get(kinds, slides ? "sliding_attention" : "full_attention");
    settings->theta = qn_setting_number(&own, "rope_theta", settings->theta > 0 ? settings->theta : USUAL_THETA);
    config->status = own.status;
    if (kinds && !(own.object && json_object_is_type(own.object, json_type_object)))
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "rope_parameters",
                          "but must have an object for full_attention and one for sliding_attention; mend it");
    refuse_partial(config);
}

static size_t count_pairs(scaling *s, const struct rope_type *type, bool may_be_partial, size_t head_dim) {
    if (type->apply == scale_proportional) return head_dim / 2;
    if (!may_be_partial) refuse_partial(&s->settings);
    size_t width = (size_t)((double)head_dim * fmin(s->share, 1));
    if (s->share > 1 || !width || width % 2)
        qn_setting_refuse(&s->settings, QUERN_EINPUT, PARTIAL, "but must leave whole pairs within a head; mend it");
    return width / 2;
}

static void share_pairs(qn_rope *rope, const qn_rope_settings *settings, qn_settings *keys) {
    static const char key[] = "mrope_section";
    const qn_json *list = qn_json_get(keys->object, key);
    size_t sections[QN_AXES], sum = 0;
    bool sound = !list || qn_json_length(list) == QN_AXES;
    for (size_t a = 0; a < QN_AXES; a++) {
        sections[a] = settings->sections[a];
        sound = sound && (!list || qn_json_size(qn_json_at(list, a), &sections[a]));
        sum = qn_add(sum, sections[a]);
    }
    if (!sound || (settings->axes == QN_AXES_IN_RUNS && sum != rope->pairs))
        qn_setting_refuse(keys, QUERN_EUNSUPPORTED, key, "but must share a head's pairs among three axes; mend it");
    for (size_t i = 0; i < rope->pairs; i++) {
        if (settings->axes == QN_AXES_IN_TURNS)
            rope->axes[i] = i / QN_AXES < sections[i % QN_AXES] ? (qn_axis)(i % QN_AXES) : QN_TIME;
        else if (i >= sections[QN_TIME])
            rope->axes[i] = i - sections[QN_TIME] < sections[QN_HEIGHT] ? QN_HEIGHT : QN_WIDTH;
    }
}

/* Each half gets every second frequency. */
static void halve_pairs(qn_rope *rope, qn_axes axes) {
    size_t half = rope->pairs / 2;
    rope->parts = axes == QN_AXES_IN_PARTS ? 2 : 1;
    for (size_t i = 0; i < rope->pairs; i++) {
        rope->frequencies[i] = rope->frequencies[i < half ? 2 * i : i - half];
        rope->axes[i] = (i < half) == (axes == QN_AXES_IN_HALVES) ? QN_HEIGHT : QN_WIDTH;
    }
}

void qn_rope_make(qn_rope *rope, const qn_rope_settings *settings, qn_settings *config, size_t head_dim,
                  size_t positions) {
    static const char original[] = "original_max_position_embeddings";
    size_t stated = qn_json_get(config->object, original) ? qn_setting_size(config, original, QN_REQUIRED) : 0;
    scaling s = {.settings = *config, .positions = positions};
    s.settings.object = settings->parameters;
    s.theta = qn_setting_number(&s.settings, "rope_theta", settings->theta);
    s.share = qn_setting_number(&s.settings, PARTIAL, settings->share > 0 ? settings->share : 1);
    s.original_positions = stated ? stated : qn_setting_size(&s.settings, original, positions);
    const struct rope_type *type = find_type(&s.settings, settings);
    *rope = (qn_rope){count_pairs(&s, type, settings->share > 0, head_dim), .parts = 1, .amplitude = 1,
                      .longest = SIZE_MAX};
    if ((config->status = s.settings.status)) return;
    rope->axes = qn_calloc(rope->pairs, sizeof *rope->axes);
    if (!(rope->frequencies = qn_calloc(rope->pairs, sizeof *rope->frequencies)) || !rope->axes) {
        config->status = qn_fail_memory(config->err);
        return;
    }
    for (size_t i = 0; i < rope->pairs; i++)
        rope->frequencies[i] = 1 / powf((float)s.theta, (float)i / (float)rope->pairs);
    if (type->apply) type->apply(rope, &s);
    if (settings->axes >= QN_AXES_IN_HALVES)
        halve_pairs(rope, settings->axes);
    else if (settings->axes)
        share_pairs(rope, settings, &s.settings);
    config->status = s.settings.status;
}

bool qn_rope_equal(const qn_rope *a, const qn_rope *b) {
    bool equal = a->pairs == b->pairs && a->parts == b->parts && a->amplitude == b->amplitude;
    for (size_t i = 0; equal && i < a->pairs; i++)
        equal = a->frequencies[i] == b->frequencies[i] && a->axes[i] == b->axes[i];
    return equal;
}

void qn_rope_free(qn_rope *rope) {
    free(rope->frequencies);
    free(rope->axes);
    *rope = (qn_rope){0};
}

void qn_rope_angles(float *row, const qn_rope *rope, qn_position position) {
    size_t each = rope->pairs / rope->parts;
    for (size_t i = 0; i < rope->pairs; i++) {
        /* In float32, as the model was trained. */
        float angle = (float)position.along[rope->axes[i]] * rope->frequencies[i];
        float *cosine = row + i / each * each + i;
        cosine[0] = cosf(angle) * rope->amplitude;
        cosine[each] = sinf(angle) * rope->amplitude;
    }
}
