/* Choosing each token's experts, and moving tokens to them and back. */
#include <math.h>
#include <string.h>

#include "compute/cpu/cpu.h"

static void find_scores(const qn_kernels *kernels, float *scores, const float *logits, const qn_routing *routing) {
    size_t experts = routing->experts;
    if (routing->sigmoid) {
        kernels->gate(scores, QN_SIGMOID, logits, NULL, experts);
        return;
    }
    float sum = kernels->exp_sum(scores, logits, kernels->largest(logits, experts), experts);
    kernels->scale(scores, scores, 1 / sum, experts);
}

/* Keeps the best so far in order, with score + bias for their weights. Most experts cost one comparison. */
static void choose(qn_route *best, const float *scores, const qn_routing *routing) {
    size_t chosen = routing->chosen;
    for (size_t e = 0; e < routing->experts; e++) {
        float merit = routing->bias ? scores[e] + routing->bias[e] : scores[e];
        if (e >= chosen && merit <= best[chosen - 1].weight) continue;
        if (isnan(merit)) merit = INFINITY; /* so that a broken score reaches the result and is noticed */
        size_t place = qn_min(e, chosen);
        for (; place && best[place - 1].weight < merit; place--)
            if (place < chosen) best[place] = best[place - 1];
        if (place < chosen) best[place] = (qn_route){(uint32_t)e, merit};
    }
}

static void weigh(qn_route *routes, const float *scores, const qn_routing *routing) {
    float sum = 0;
    for (size_t i = 0; i < routing->chosen; i++) sum += scores[routes[i].expert];
    float divisor = routing->normalized ? sum + routing->epsilon : 1;
    for (size_t i = 0; i < routing->chosen; i++) {
        uint32_t e = routes[i].expert;
        routes[i].weight = scores[e] / divisor * routing->scale * (routing->gains ? routing->gains[e] : 1);
    }
}

static void route(qn_device *device, qn_route *routes, const float *logits, size_t tokens, const qn_routing *routing) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, tokens * routing->experts * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, routing->experts)) return;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, 8 * tokens * routing->experts))
    for (size_t t = 0; t < tokens; t++) {
        float *scores = qn_cpu_scratch(cpu, omp_get_thread_num());
        find_scores(cpu->kernels, scores, logits + t * routing->experts, routing);
        choose(routes + t * routing->chosen, scores, routing);
        weigh(routes + t * routing->chosen, scores, routing);
    }
}

static void gather(qn_device *device, float *y, const float *x, const size_t *rows, size_t count, size_t width) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 2 * count * width * sizeof(float));
#pragma omp parallel for num_threads(qn_cpu_team(qn_cpu_of(device), count *width))
    for (size_t i = 0; i < count; i++) memcpy(y + i * width, x + rows[i] * width, width * sizeof *y);
}

static void scatter(qn_device *device, float *y, const float *x, const size_t *rows, const float *weights, size_t count,
                    size_t width) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 3 * count * width * sizeof(float));
    const qn_cpu *cpu = qn_cpu_of(device);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, count *width))
    for (size_t i = 0; i < count; i++) cpu->kernels->blend(y + rows[i] * width, 1, x + i * width, weights[i], width);
}

void qn_cpu_fill_experts(qn_device *device) {
    device->route = route;
    device->gather = gather;
    device->scatter = scatter;
}
