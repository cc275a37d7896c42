/* The ranges of units, and what rounding within them does: for observers, and to simulate quantized activations. */
#include <math.h>

#include "compute/cpu/cpu.h"

/* The calling thread's room for one row. */
typedef struct {
    qn_grids grids;
    float *values;
    void *stored; /* codes, or the values in a narrower dtype */
} row_room;

static bool reserve_rows(qn_cpu *cpu, size_t cols) { return qn_cpu_reserve(cpu, 4 * cols); }

static row_room room_of(const qn_cpu *cpu, size_t cols) {
    float *scratch = qn_cpu_scratch(cpu, omp_get_thread_num());
    return (row_room){{scratch, scratch + cols}, scratch + 2 * cols, scratch + 3 * cols};
}

/* Threads find each row's ranges, and taller units are merged from those afterwards. */
static qn_status widen_ranges(qn_device *device, qn_ranges ranges, const float *x, size_t rows, size_t cols,
                              const qn_coding *coding, bool sizes_only, qn_error *err) {
    QN_TALLY(device->tallies, QN_TALLY_STATISTICS, rows * cols * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    size_t units = qn_coding_units(coding, cols);
    float *room = qn_alloc_aligned(qn_mul(rows, 2 * units), sizeof *room);
    if (!room) return qn_fail_memory(err);
    qn_ranges by_row = {room, room + rows * units};
#pragma omp parallel for num_threads(qn_cpu_team(cpu, rows *cols))
    for (size_t r = 0; r < rows; r++)
        cpu->kernels->find_ranges(qn_ranges_from(by_row, r * units), x + r * cols, cols, coding->unit, sizes_only);
    for (size_t r = 0; r < rows; r++) {
        qn_ranges to = qn_ranges_from(ranges, qn_coding_first_unit(coding, cols, r)),
                  from = qn_ranges_from(by_row, r * units);
        for (size_t u = 0; u < units; u++) {
            to.low[u] = from.low[u] < to.low[u] ? from.low[u] : to.low[u];
            to.high[u] = from.high[u] > to.high[u] ? from.high[u] : to.high[u];
        }
    }
    free(room);
    return qn_cpu_status(cpu, err);
}

/* Leaves |error| ^ norm in room->values. */
static void find_terms(const qn_kernels *kernels, const row_room *room, const float *row, size_t cols,
                       const qn_coding *coding, const float *powers, float norm) {
    kernels->encode(room->stored, row, room->grids, cols, coding);
    kernels->decode(room->values, room->stored, room->grids, cols, coding);
    kernels->narrow(room->stored, coding->dtype, room->values, cols);
    kernels->widen(room->values, room->stored, coding->dtype, cols);
    kernels->subtract(room->values, row, cols);
    kernels->narrow(room->stored, coding->dtype, room->values, cols);
    for (size_t j = 0; j < cols; j++)
        room->values[j] =
            powers ? powers[((const uint16_t *)room->stored)[j] % QN_HALF_SIZES] : powf(fabsf(room->values[j]), norm);
}

static void sum_units(double *sums, const float *terms, const float *row, size_t cols, size_t unit,
                      const float *largest) {
    for (size_t u = 0, first = 0; first < cols; u++, first += unit) {
        double sum = 0;
        for (size_t j = first; j < qn_min(first + unit, cols); j++)
            sum += largest ? terms[j] * sqrtf(row[j] * row[j] + largest[u] * largest[u]) : terms[j];
        sums[u] = sum;
    }
}

static qn_status add_range_errors(qn_device *device, double *errors, const float *x, size_t rows, size_t cols,
                                  const qn_coding *coding, qn_ranges ranges, const qn_error_measure *measure,
                                  qn_error *err) {
    QN_TALLY(device->tallies, QN_TALLY_SEARCHES, rows * cols * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    size_t units = qn_coding_units(coding, cols);
    const float *powers = coding->dtype == QN_F32 ? NULL : qn_powers_for(&cpu->powers, coding->dtype, measure);
    if ((coding->dtype != QN_F32 && !powers) || !reserve_rows(cpu, cols)) return qn_fail_memory(err);
    double *by_row = qn_alloc_aligned(qn_mul(rows, units), sizeof *by_row);
    if (!by_row) return qn_fail_memory(err);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, 8 * rows * cols))
    for (size_t r = 0; r < rows; r++) {
        row_room room = room_of(cpu, cols);
        size_t at = qn_coding_first_unit(coding, cols, r);
        cpu->kernels->fit(room.grids, qn_ranges_from(ranges, at), units, coding);
        find_terms(cpu->kernels, &room, x + r * cols, cols, coding, powers, measure->norm);
        if (measure->importance) cpu->kernels->multiply(room.values, measure->importance, cols);
        sum_units(by_row + r * units, room.values, x + r * cols, cols, coding->unit,
                  measure->largest ? measure->largest + at : NULL);
    }
    for (size_t r = 0; r < rows; r++) {
        double *to = errors + qn_coding_first_unit(coding, cols, r);
        for (size_t u = 0; u < units; u++) to[u] += by_row[r * units + u];
    }
    free(by_row);
    return QUERN_OK;
}

static void simulate_rows(const qn_cpu *cpu, float *y, const float *x, size_t rows, size_t cols,
                          const qn_coding *coding, const qn_grids *fixed) {
#pragma omp parallel for num_threads(qn_cpu_team(cpu, 4 * rows * cols))
    for (size_t r = 0; r < rows; r++) {
        row_room room = room_of(cpu, cols);
        qn_ranges ranges = {room.grids.zeros, room.grids.scales};
        if (!fixed) {
            cpu->kernels->find_ranges(ranges, x + r * cols, cols, coding->unit, coding->symmetric);
            cpu->kernels->fit(room.grids, ranges, qn_coding_units(coding, cols), coding);
        }
        cpu->kernels->encode(room.stored, x + r * cols, fixed ? *fixed : room.grids, cols, coding);
        cpu->kernels->decode(y + r * cols, room.stored, fixed ? *fixed : room.grids, cols, coding);
    }
}

static void simulate(qn_device *device, float *y, const float *x, qn_batch batch, size_t cols, const qn_coding *coding,
                     const qn_grids *fixed) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 2 * qn_batch_tokens(batch) * cols * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    if (!reserve_rows(cpu, cols)) return;
    if (fixed || coding->unit_rows == 1) {
        simulate_rows(cpu, y, x, qn_batch_tokens(batch), cols, coding, fixed);
        return;
    }
    for (size_t s = 0; s < batch.count; s++) {
        size_t at = (batch.starts[s] - batch.starts[0]) * cols, rows = batch.starts[s + 1] - batch.starts[s];
        float low, high;
        cpu->kernels->find_ranges((qn_ranges){&low, &high}, x + at, rows * cols, rows * cols, false);
        qn_grid grid = qn_fit(low, high, coding);
        simulate_rows(cpu, y + at, x + at, rows, cols, coding, &(qn_grids){&grid.scale, &grid.zero});
    }
}

void qn_cpu_fill_ranges(qn_device *device) {
    device->widen_ranges = widen_ranges;
    device->add_range_errors = add_range_errors;
    device->simulate = simulate;
}
