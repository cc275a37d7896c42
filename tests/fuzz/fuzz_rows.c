/* Parts: rows of JSON, and up to two names for --column. Its strings may hold Python literals. */
#include "fixtures.h"

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    qn_span rows = next_part(&input);
    return load_data("data.jsonl", rows, input, monitor, err);
}
