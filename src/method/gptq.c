#include "method/gptq.h"

#include <math.h>

bool qn_gptq_searches(const qn_coding *coding, size_t cols) {
    return coding->unit_rows == 1 && coding->unit <= QN_LONGEST_RUN && cols % coding->unit == 0;
}

static void add(qn_stretches *s, float low, float high) {
    s->low[s->count] = low;
    s->high[s->count++] = high;
}

/* The fewer the codes, the more it pays to clip. */
static const float NARROWEST[QN_MAX_BITS + 1] = {[2] = 0.3f, 0.5f, 0.75f, 0.82f, 0.88f, 0.9f, 0.9f};
static const float WIDEST = 1.2f;

static float stretch_at(size_t index, size_t count, float narrowest, float widest) {
    return narrowest + (widest - narrowest) * (float)index / (float)(count - 1);
}

/* Min-max comes first, so that it wins ties. */
qn_stretches qn_gptq_stretches(const qn_quant_args *args) {
    enum { STEPS = 39, E4M3_STEPS = 16, ENDS = 7 };
    qn_stretches s = {0};
    add(&s, 1, 1);
    if (args->scale_type == QN_SCALE_E8M0) {
        add(&s, 2, 2);
        add(&s, 0.5f, 0.5f);
    } else if (args->type == QN_TYPE_FLOAT) {
        for (int i = -5; i < E4M3_STEPS - 1; i++)
            if (i) add(&s, exp2f((float)i / E4M3_STEPS), exp2f((float)i / E4M3_STEPS));
    } else if (!args->symmetric) {
        for (size_t i = 0; i < (size_t)ENDS * ENDS; i++)
            add(&s, stretch_at(i / ENDS, ENDS, NARROWEST[args->bits] + 0.05f, 1.1f),
                stretch_at(i % ENDS, ENDS, NARROWEST[args->bits] + 0.05f, 1.1f));
    } else {
        for (size_t i = 0; i < STEPS; i++) {
            float stretch = stretch_at(i, STEPS, NARROWEST[args->bits], WIDEST);
            add(&s, stretch, stretch);
        }
    }
    return s;
}

static const float LEAST_DAMPING = 0.002f, MEAN_SHARE = 0.95f, SINK_SHARE = 0.3f;
static const float DAMPING_TOKENS = 4, MEAN_TOKENS = 32; /* the weight of the doubt in the diagonal and in the means */

qn_factoring qn_gptq_factoring(qn_ridge ridge, const qn_hessian *hessian, size_t run) {
    float tokens = (float)qn_max(hessian->tokens, 1);
    float strength = ridge.least + ridge.per_input * (float)hessian->width / tokens;
    return (qn_factoring){.shrinkage = strength / (1 + strength),
                          .damping = LEAST_DAMPING + DAMPING_TOKENS / tokens,
                          .run = run,
                          .ordered = true,
                          .mean_share = MEAN_SHARE * tokens / (tokens + MEAN_TOKENS),
                          .sink_share = SINK_SHARE};
}
