/* A value in JSON or in Python's spelling. What is sound as the first must mean the same as the second. */
#include "base/literal.h"
#include "base/utf8.h"
#include "harness.h"

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    (void)monitor;
    if (!qn_utf8_is_valid(input)) return qn_fail(err, QUERN_EINPUT, "not UTF-8");
    qn_json *strict = NULL, *lenient = NULL;
    qn_literal_fault fault = {0};
    bool is_json = !qn_literal_parse_copy(&strict, input.data, input.length, QN_SPELLING_JSON, &fault);
    qn_status rc = qn_literal_parse_copy(&lenient, input.data, input.length, QN_SPELLING_PYTHON, &fault);
    REQUIRE(!is_json || (!rc && !strcmp(json_object_to_json_string(strict), json_object_to_json_string(lenient))));
    qn_json_free(strict);
    qn_json_free(lenient);
    return rc ? qn_fail(err, rc, "%s", fault.cause) : rc;
}
