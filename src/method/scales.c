#include "method/scales.h"

#include <math.h>

enum { WIDER_STEPS = 4, FLOAT_WIDER_STEPS = 13 };

/* Half, because the diagonal already counts part of the shift, and other text has other means. */
static const float SHIFT_WEIGHT = 0.5f;

/* The fewer the codes, the more it pays to clip. At 4 bits the ranges run from 1.1 to 0.625 times min-max. */
static const float STEP_BY_BITS[QN_MAX_BITS + 1] = {
    [2] = 0.045f, [3] = 0.035f, [4] = 0.025f, [5] = 0.018f, [6] = 0.012f, [7] = 0.008f, [8] = 0.005f};

/* A small float has the same relative precision over most of its range, so what matters is where the few large values
 * fall on its grid: one octave of scales tries every alignment. An MX scale has only its two neighbours. */
static void stretch_floats(qn_scale_search *search, const qn_quant_args *args) {
    bool powers_of_two = args->scale_type == QN_SCALE_E8M0;
    search->steps = powers_of_two ? 3 : QN_SEARCH_STEPS;
    for (int i = 0; i < (int)search->steps; i++) {
        int steps_up = powers_of_two ? (i == 2 ? -1 : i) : i <= FLOAT_WIDER_STEPS ? i : FLOAT_WIDER_STEPS - i;
        search->stretches[i] = exp2f((float)steps_up / (powers_of_two ? 1.0f : 16.0f));
    }
}

/* Min-max comes first, so that it stays where the data never reached a unit's columns. */
qn_scale_search qn_weighted_scales(const qn_input_statistics *input, const qn_quant_args *args) {
    qn_scale_search search = {input->mean_square, input->mean, SHIFT_WEIGHT, .steps = QN_SEARCH_STEPS};
    for (int i = 0; i < QN_SEARCH_STEPS; i++)
        search.stretches[i] = 1 + STEP_BY_BITS[args->bits] * (float)(i <= WIDER_STEPS ? i : WIDER_STEPS - i);
    if (args->type == QN_TYPE_FLOAT) stretch_floats(&search, args);
    return search;
}
