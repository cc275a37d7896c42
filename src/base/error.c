#include "base/error.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

void qn_error_set(qn_error *err, qn_status status, const char *format, ...) {
    char message[sizeof err->message];
    va_list args;
    va_start(args, format);
    qn_format_printable(message, sizeof message, format, args);
    va_end(args);
    memcpy(err->message, message, strlen(message) + 1);
    err->status = status;
}
