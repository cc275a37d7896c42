/* Parts: a table, and up to two names for --column. One in four has no extension, and must be known by its content. */
#include "fixtures.h"

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    qn_span table = next_part(&input);
    return load_data(table.length % 4 ? "data.csv" : "data", table, input, monitor, err);
}
