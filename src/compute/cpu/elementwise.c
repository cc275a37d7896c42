/* Gates, sums and caps, element by element. */
#include <string.h>

#include "compute/cpu/cpu.h"

enum { MOST_ROWS = 256 };

static qn_view view_from(qn_view view, size_t row, size_t col) {
    if (view.data) view.data += row * view.stride + (view.per_row ? 0 : col);
    return view;
}

static void gate_tile(const qn_kernels *kernels, float *y, size_t y_stride, qn_activation activation, qn_view gates,
                      qn_view values, size_t rows, size_t cols) {
    if (!gates.per_row) {
        for (size_t r = 0; r < rows; r++)
            kernels->gate(y + r * y_stride, activation, gates.data + r * gates.stride, view_from(values, r, 0).data,
                          cols);
        return;
    }
    float openings[MOST_ROWS] = {0};
    for (size_t r = 0; r < rows; r++) openings[r] = gates.data[r * gates.stride];
    kernels->gate(openings, activation, openings, NULL, rows);
    for (size_t r = 0; r < rows; r++) {
        if (values.data)
            kernels->scale(y + r * y_stride, values.data + r * values.stride, openings[r], cols);
        else
            for (size_t i = 0; i < cols; i++) y[r * y_stride + i] = openings[r];
    }
}

/* A tile is a piece of one long row, or many short rows. */
static void gate(qn_device *device, float *y, qn_activation activation, qn_view gates, qn_view values, size_t rows,
                 size_t cols) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE,
             (values.data && !gates.per_row ? 3 : 2) * rows * cols * sizeof(float));
    const qn_cpu *cpu = qn_cpu_of(device);
    if (!rows || !cols) return;
    if (!gates.per_row && gates.stride == cols && (!values.data || values.stride == cols)) {
        cols *= rows;
        rows = 1;
    }
    size_t height = qn_min(MOST_ROWS, qn_ceil_div(QN_CPU_GRAIN, cols)), across = qn_ceil_div(cols, QN_CPU_GRAIN);
    size_t tiles = qn_ceil_div(rows, height) * across;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, rows *cols))
    for (size_t tile = 0; tile < tiles; tile++) {
        size_t row = tile / across * height, col = tile % across * QN_CPU_GRAIN;
        gate_tile(cpu->kernels, y + row * cols + col, cols, activation, view_from(gates, row, col),
                  view_from(values, row, col), qn_min(height, rows - row), qn_min(QN_CPU_GRAIN, cols - col));
    }
}

static void blend(qn_device *device, float *y, float keep, const float *x, float gain, size_t count) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, (x ? 3 : 2) * count * sizeof(float));
    const qn_cpu *cpu = qn_cpu_of(device);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, count))
    for (size_t at = 0; at < count; at += QN_CPU_GRAIN) {
        size_t n = qn_min(QN_CPU_GRAIN, count - at);
        if (!x && keep == 0)
            memset(y + at, 0, n * sizeof *y);
        else if (x)
            cpu->kernels->blend(y + at, keep, x + at, gain, n);
        else
            cpu->kernels->scale(y + at, y + at, keep, n);
    }
}

static void soft_cap(qn_device *device, float *x, float cap, size_t count) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 2 * count * sizeof(float));
    const qn_cpu *cpu = qn_cpu_of(device);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, count))
    for (size_t at = 0; at < count; at += QN_CPU_GRAIN)
        cpu->kernels->soft_cap(x + at, cap, qn_min(QN_CPU_GRAIN, count - at));
}

static void clamp(qn_device *device, float *y, const float *x, float low, float high, size_t count) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 2 * count * sizeof(float));
    const qn_cpu *cpu = qn_cpu_of(device);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, count))
    for (size_t at = 0; at < count; at += QN_CPU_GRAIN)
        cpu->kernels->clamp(y + at, x + at, low, high, qn_min(QN_CPU_GRAIN, count - at));
}

void qn_cpu_fill_elementwise(qn_device *device) {
    device->gate = gate;
    device->blend = blend;
    device->soft_cap = soft_cap;
    device->clamp = clamp;
}
