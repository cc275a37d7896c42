/* The kernels of a forward pass that work along rows. */
#ifndef QN_COMPUTE_CUDA_KERNELS_FORWARD_H
#define QN_COMPUTE_CUDA_KERNELS_FORWARD_H

#include "compute/cuda/kernels/threads.h"

QN_KERNEL(normalize) {
    FOR_TEAMS (row, job.rows, job.team) {
        const float *x = job.x.data + row * job.x.stride;
        float mean = 0, squares = 0;
        if (job.norm.centered) {
            FOR_LANES (j, 0, job.width, job.team) mean += x[j];
            mean = team_sum(mean, job.team) / (float)job.width;
        }
        FOR_LANES (j, 0, job.width, job.team) squares = fmaf(x[j] - mean, x[j] - mean, squares);
        float inverse = 1 / sqrtf(team_sum(squares, job.team) / (float)job.width + job.norm.epsilon);
        FOR_LANES (j, 0, job.width, job.team) {
            float value = (x[j] - mean) * inverse;
            if (job.norm.gain) value *= job.norm.offset + job.norm.gain[j];
            job.y[row * job.width + j] = job.norm.bias ? value + job.norm.bias[j] : value;
        }
    }
}

QN_KERNEL(rope) {
    size_t pairs = job.rotation.pairs, parts = job.rotation.parts, part_dim = job.head_dim / parts;
    FOR_EACH (i, job.tokens * job.heads * parts * pairs) {
        size_t pair = i % pairs, part = i / pairs % parts, head = i / pairs / parts, token = head / job.heads;
        size_t row = job.positions ? job.positions[token] : token;
        const float *angle = job.rotation.angles + (row * parts + part) * 2 * pairs + pair;
        float *x = job.x + head * job.head_dim + part * part_dim + pair;
        float a = x[0], b = x[pairs], cosine = angle[0], sine = angle[pairs];
        x[0] = a * cosine - b * sine;
        x[pairs] = b * cosine + a * sine;
    }
}

QN_KERNEL(convolve) {
    size_t channels = job.convolution.channels, width = job.convolution.width;
    FOR_EACH (i, job.tokens * channels) {
        size_t channel = i % channels;
        const float *own_tap = job.convolution.taps + (channel + 1) * width - 1;
        float sum = job.convolution.bias ? job.convolution.bias[channel] : 0;
        for (size_t back = qn_min(width, job.positions[i / channels] + 1); back--;)
            sum += *(own_tap - back) * job.x[i - back * channels];
        job.y[i] = qn_activate(sum, job.convolution.activation);
    }
}

QN_KERNEL(softmax) {
    FOR_TEAMS (row, job.heads * job.queries, job.team) {
        qn_key_span seen = job.seen[row % job.queries];
        size_t keys = job.keys.end - job.keys.first, from = seen.first - job.keys.first, to = seen.end - job.keys.first;
        float *scores = job.scores + row * job.stride, peak = -INFINITY, sum = 0;
        FOR_LANES (j, from, to, job.team) peak = fmaxf(peak, scores[j]);
        peak = team_highest(peak, job.team);
        FOR_LANES (j, from, to, job.team) sum += scores[j] = expf(scores[j] - peak);
        float inverse = 1 / team_sum(sum, job.team);
        FOR_LANES (j, from, to, job.team) scores[j] *= inverse;
        FOR_LANES (j, 0, from, job.team) scores[j] = 0;
        FOR_LANES (j, to, keys, job.team) scores[j] = 0;
    }
}

DEVICE size_t qkv_width(const qn_delta_rule *rule) {
    return 2 * rule->key_heads * rule->key_dim + rule->value_heads * rule->value_dim;
}

QN_KERNEL(delta_prepare) {
    const qn_delta_rule rule = job.rule;
    FOR_TEAMS (i, job.tokens * 2 * rule.key_heads, job.team) {
        size_t head = i % (2 * rule.key_heads);
        const float *x = rule.qkv + i / (2 * rule.key_heads) * qkv_width(&rule) + head * rule.key_dim;
        float squares = 0;
        FOR_LANES (j, 0, rule.key_dim, job.team) squares = fmaf(x[j], x[j], squares);
        float length = sqrtf(team_sum(squares, job.team) + 1e-6f);
        if (head < rule.key_heads) length *= sqrtf((float)rule.key_dim);
        if (!lane_in(job.team)) job.inverse_lengths[i] = 1 / length;
    }
    FOR_EACH (i, job.tokens * rule.value_heads) {
        size_t head = i % rule.value_heads;
        double pace = qn_softplus((double)rule.a[i] + rule.bias[head]);
        job.decays[i] = qn_unless_faded(exp(-exp((double)rule.log_rate[head]) * pace));
        job.rates[i] = qn_unless_faded(1 / (1 + exp(-(double)rule.b[i])));
    }
}

/* The columns of a state do not depend on each other. A team holds one, and takes it through its sample. */
QN_KERNEL(delta_scan) {
    const qn_delta_rule rule = job.rule;
    size_t channels = rule.value_heads * rule.value_dim, keys = rule.key_heads * rule.key_dim;
    FOR_TEAMS (item, job.samples * channels, job.team) {
        size_t sample = item / channels, channel = item % channels, head = channel / rule.value_dim;
        size_t key_head = head / (rule.value_heads / rule.key_heads);
        float state[QN_STATE_PER_THREAD] = {0}, k[QN_STATE_PER_THREAD];
        for (size_t t = job.starts[sample] - job.starts[0]; t < job.starts[sample + 1] - job.starts[0]; t++) {
            const float *row = rule.qkv + t * qkv_width(&rule), *q = row + key_head * rule.key_dim;
            const float *inverse = job.inverse_lengths + t * 2 * rule.key_heads + key_head;
            float decay = job.decays[t * rule.value_heads + head], recalled = 0, read = 0;
            UNROLLED for (size_t r = 0; r < QN_STATE_PER_THREAD; r++) {
                size_t j = r * job.team + lane_in(job.team);
                k[r] = j < rule.key_dim ? q[keys + j] * inverse[rule.key_heads] : 0;
                state[r] = fabsf(state[r] * decay) < QN_FADED ? 0 : state[r] * decay;
                recalled = fmaf(k[r], state[r], recalled);
            }
            float change =
                (row[2 * keys + channel] - team_sum(recalled, job.team)) * job.rates[t * rule.value_heads + head];
            UNROLLED for (size_t r = 0; r < QN_STATE_PER_THREAD; r++) {
                size_t j = r * job.team + lane_in(job.team);
                state[r] = fmaf(k[r], change, state[r]);
                if (j < rule.key_dim) read = fmaf(q[j], state[r], read);
            }
            read = team_sum(read, job.team);
            if (!lane_in(job.team)) job.y[t * channels + channel] = read * inverse[0];
        }
    }
}

DEVICE float score_of(float logit, bool sigmoid, float peak, float inverse_sum) {
    return sigmoid ? qn_activate(logit, QN_SIGMOID) : expf(logit - peak) * inverse_sum;
}

/* Each round takes the best expert that ranks below the last one taken. */
QN_KERNEL(choose_experts) {
    const qn_routing routing = job.routing;
    FOR_TEAMS (t, job.tokens, job.team) {
        const float *logits = job.logits + t * routing.experts;
        qn_route *routes = job.routes + t * routing.chosen;
        float peak = -INFINITY, sum = 0, taken = 0;
        FOR_LANES (e, 0, routing.experts, job.team) peak = fmaxf(peak, logits[e]);
        peak = team_highest(peak, job.team);
        FOR_LANES (e, 0, routing.experts, job.team) sum += expf(logits[e] - peak);
        float inverse = 1 / team_sum(sum, job.team);
        unsigned long long last = ~0ull;
        for (size_t i = 0; i < routing.chosen; i++) {
            unsigned long long best = 0;
            FOR_LANES (e, 0, routing.experts, job.team) {
                float merit =
                    score_of(logits[e], routing.sigmoid, peak, inverse) + (routing.bias ? routing.bias[e] : 0);
                unsigned long long rank = rank_of(isnan(merit) ? INFINITY : merit, e);
                if (rank < last && rank > best) best = rank;
            }
            last = team_top(best, job.team);
            if (lane_in(job.team)) continue;
            routes[i].expert = (uint32_t)index_of(last);
            taken += routes[i].weight = score_of(logits[index_of(last)], routing.sigmoid, peak, inverse);
        }
        float divisor = routing.normalized ? taken + routing.epsilon : 1;
        for (size_t i = 0; !lane_in(job.team) && i < routing.chosen; i++)
            routes[i].weight =
                routes[i].weight / divisor * routing.scale * (routing.gains ? routing.gains[routes[i].expert] : 1);
    }
}

#endif
