/* The operations of a forward pass that work along rows: norms, rotations and convolutions. */
#include "compute/cpu/cpu.h"

static void normalize(qn_device *device, float *y, qn_view x, size_t rows, size_t width, qn_norm norm) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 2 * rows * width * sizeof(float));
    const qn_cpu *cpu = qn_cpu_of(device);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, rows *width))
    for (size_t r = 0; r < rows; r++) cpu->kernels->normalize(y + r * width, x.data + r * x.stride, norm, width);
}

/* A token's position in its sample. `sample` is that of an earlier token, and is moved on. */
static size_t position_of(qn_batch batch, size_t token, size_t *sample) {
    while (batch.starts[*sample + 1] <= batch.starts[0] + token) ++*sample;
    return batch.starts[0] + token - batch.starts[*sample];
}

static void rope(qn_device *device, float *x, qn_batch batch, size_t heads, size_t head_dim, qn_rotation rotation) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 2 * qn_batch_tokens(batch) * heads * head_dim * sizeof(float));
    const qn_cpu *cpu = qn_cpu_of(device);
    size_t tokens = qn_batch_tokens(batch), sample = 0;
    size_t pairs = rotation.pairs, parts = qn_max(1, rotation.parts), part_dim = head_dim / parts;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, tokens *heads *head_dim)) schedule(static) firstprivate(sample)
    for (size_t t = 0; t < tokens; t++) {
        size_t row = rotation.per_token ? t : position_of(batch, t, &sample);
        const float *angles = rotation.angles + row * parts * 2 * pairs;
        for (size_t h = 0; h < heads; h++)
            for (size_t p = 0; p < parts; p++)
                cpu->kernels->rotate(x + (t * heads + h) * head_dim + p * part_dim, angles + p * 2 * pairs, pairs);
    }
}

static void convolve(qn_device *device, float *y, const float *x, qn_batch batch, const qn_convolution *convolution) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 2 * qn_batch_tokens(batch) * convolution->channels * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    size_t channels = convolution->channels, width = convolution->width, tokens = qn_batch_tokens(batch), sample = 0;
    if (!qn_cpu_reserve(cpu, qn_mul(width, channels))) return;
    float *taps = qn_cpu_scratch(cpu, 0); /* [width, channels], for all threads */
    for (size_t c = 0; c < channels; c++)
        for (size_t j = 0; j < width; j++) taps[j * channels + c] = convolution->taps[c * width + j];
#pragma omp parallel for num_threads(qn_cpu_team(cpu, tokens *channels *width)) schedule(static) firstprivate(sample)
    for (size_t t = 0; t < tokens; t++) {
        size_t seen = qn_min(width, position_of(batch, t, &sample) + 1);
        float *row = y + t * channels;
        cpu->kernels->convolve(row, x + (t + 1 - seen) * channels, taps + (width - seen) * channels, convolution->bias,
                               seen, channels);
        if (convolution->activation != QN_IDENTITY)
            cpu->kernels->gate(row, convolution->activation, row, NULL, channels);
    }
}

void qn_cpu_fill_forward(qn_device *device) {
    device->normalize = normalize;
    device->rope = rope;
    device->convolve = convolve;
}
