/* Reading the parts of tokenizer.json, and the ways in which they fail. */
#ifndef QN_DATA_TOKENIZER_FIELDS_H
#define QN_DATA_TOKENIZER_FIELDS_H

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "data/tokenizer/unicode.h"

static inline const char *qn_field_string(const qn_json *object, const char *key, const char *absent) {
    const char *string = qn_json_string(qn_json_get(object, key));
    return string ? string : absent;
}

static inline bool qn_field_is(const qn_json *object, const char *key, const char *value) {
    return !strcmp(qn_field_string(object, key, ""), value);
}

static inline bool qn_field_flag(const qn_json *object, const char *key, bool absent) {
    bool flag;
    return qn_json_bool(qn_json_get(object, key), &flag) ? flag : absent;
}

/* Steps that replace text multiply its length, so the normalizer, the pre-tokenizer and the decoder each have a
 * limit over all their steps. NFKD needs 11 times. */
enum { QN_GROWTH_FACTOR = 32, QN_GROWTH_BYTES = 1024 };
static inline size_t qn_growth_limit(size_t length) {
    return qn_add(qn_mul(length, QN_GROWTH_FACTOR), QN_GROWTH_BYTES);
}

#define qn_fail_growth(err, part)                                                                                      \
    qn_fail(err, QUERN_EUNSUPPORTED,                                                                                   \
            "tokenizer.json: its %s makes a text longer than the limit of %d times its length; fetch the file again, " \
            "or use transformers",                                                                                     \
            part, QN_GROWTH_FACTOR)
#define qn_fail_damaged(err, place, part)                                                                              \
    qn_fail(err, QUERN_EINPUT, "%s: %s is missing or malformed; fetch the file again", place, part)
#define qn_fail_unsupported(err, place, kind, name)                                                                    \
    qn_fail(err, QUERN_EUNSUPPORTED,                                                                                   \
            "%s: the %s '%.100s' is not supported; tokenize with transformers, and give --data rows of input_ids",     \
            place, kind, name)

#endif
