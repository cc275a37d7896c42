#include "method/scales.h"

enum { WIDER_STEPS = 4 };

/* Half, because the diagonal already counts part of the shift, and other text has other means. */
static const float SHIFT_WEIGHT = 0.5f;

/* The fewer the codes, the more it pays to clip. At 4 bits the ranges run from 1.1 to 0.625 times min-max. */
static const float STEP_BY_BITS[QN_MAX_BITS + 1] = {
    [2] = 0.045f, [3] = 0.035f, [4] = 0.025f, [5] = 0.018f, [6] = 0.012f, [7] = 0.008f, [8] = 0.005f};

qn_scale_search qn_weighted_scales(const qn_input_statistics *input, const qn_quant_args *args) {
    qn_scale_search search = {.importance = input->mean_square, .mean = input->mean, .shift_weight = SHIFT_WEIGHT};
    /* Min-max comes first, so that it stays where the data never reached a unit's columns. */
    for (int i = 0; i < QN_SEARCH_STEPS; i++)
        search.stretches[i] = 1 + STEP_BY_BITS[args->bits] * (float)(i <= WIDER_STEPS ? i : WIDER_STEPS - i);
    return search;
}
