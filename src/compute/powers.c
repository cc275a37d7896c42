#include "compute/powers.h"

const float *qn_powers_for(qn_power_table *table, qn_dtype dtype, const qn_error_measure *measure) {
    if (table->values && table->dtype == dtype && table->result == measure->dtype && table->norm == measure->norm)
        return table->values;
    if (!table->values && !(table->values = qn_calloc(QN_HALF_SIZES, sizeof(float)))) return NULL;
    *table = (qn_power_table){table->values, dtype, measure->dtype, measure->norm};
    for (size_t i = 0; i < QN_HALF_SIZES; i++)
        table->values[i] = qn_dtype_round(
            powf((dtype == QN_BF16 ? qn_from_bf16 : qn_from_f16)((uint16_t)i), measure->norm), measure->dtype);
    return table->values;
}
