/* Stand-ins for the library's commands, which log their status: the program's exit status tells less. */
#include "inject.h"
#include "quern.h"

#define WRAP(name, type)                                                                                               \
    quern_status real_##name(__typeof__(type) **, const quern_options *, quern_error *) __asm__("__real_" #name);      \
    quern_status logged_##name(__typeof__(type) **, const quern_options *, quern_error *) __asm__("__wrap_" #name);    \
    quern_status logged_##name(__typeof__(type) **out, const quern_options *options, quern_error *err) {               \
        quern_status status = real_##name(out, options, err);                                                          \
        fault_log_status((int)status);                                                                                 \
        return status;                                                                                                 \
    }

WRAP(quern_quantize, quern_summary)
WRAP(quern_plan, quern_forecast)
WRAP(quern_eval, quern_scores)
WRAP(quern_inspect, quern_findings)
WRAP(quern_tokenize, quern_samples)
