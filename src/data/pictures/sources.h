/* Where a row has a picture: in a file, in a data URI, in bare base64, or as bytes. A source is a JSON string, or the
 * bytes of qn_json_new_bytes. */
#ifndef QN_DATA_PICTURES_SOURCES_H
#define QN_DATA_PICTURES_SOURCES_H

#include "base/json.h"
#include "data/pictures/processor.h"

/* Refuses a URL, without reading anything. Both functions start their messages with "picture `number`". */
qn_status qn_picture_source_check(const qn_json *source, size_t number, qn_error *err);
/* Gives the picture, resized; free it even on failure. A relative path starts beside `data_file`, or else in the
 * working directory. Threads may call this at once. */
qn_status qn_picture_source_load(qn_picture *out, const qn_json *source, size_t number, const char *data_file,
                                 const qn_processor *processor, qn_error *err);

#endif
