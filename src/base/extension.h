/* What the name of a data file says about its contents, on disk and on the hub alike. */
#ifndef QN_BASE_EXTENSION_H
#define QN_BASE_EXTENSION_H

#include "base/text.h"

typedef enum { QN_FORMAT_UNKNOWN, QN_FORMAT_TEXT, QN_FORMAT_JSON, QN_FORMAT_TABLE, QN_FORMAT_PARQUET } qn_data_format;

/* The extension of a path's last part, under that of a compression, and without its dot. It may be empty. */
qn_span qn_data_extension(const char *path);
qn_data_format qn_format_by_extension(qn_span extension);
qn_data_format qn_format_by_name(const char *path);

#endif
