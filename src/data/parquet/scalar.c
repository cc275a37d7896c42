#include "data/parquet/scalar.h"

#include <math.h>
#include <nettle/base16.h>
#include <string.h>

#include "base/utf8.h"

static int64_t integer_of(qn_pq_value value) {
    int32_t narrow;
    int64_t wide;
    if (value.length == sizeof narrow) {
        memcpy(&narrow, value.bytes, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, value.bytes, sizeof wide);
    return wide;
}

static double real_of(qn_pq_value value) {
    float narrow;
    double wide;
    if (value.length == sizeof narrow) {
        memcpy(&narrow, value.bytes, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, value.bytes, sizeof wide);
    return wide;
}

static qn_json *from_decimal(const qn_pq_node *leaf, double unscaled) {
    return json_object_new_double(unscaled / pow(10, (double)leaf->scale));
}

static qn_json *from_integer(const qn_pq_node *leaf, int64_t number) {
    if (leaf->meaning == QN_PQ_DECIMAL) return from_decimal(leaf, (double)number);
    if (leaf->meaning != QN_PQ_UNSIGNED || number >= 0) return json_object_new_int64(number);
    if (leaf->type == QN_PQ_INT32) return json_object_new_int64((uint32_t)number);
    return json_object_new_uint64((uint64_t)number);
}

/* Spark's timestamps: nanoseconds into the day, then a Julian day. Gives nanoseconds since 1970. */
static qn_json *from_int96(qn_pq_value value) {
    const uint64_t julian_1970 = 2440588, day = 86400000000000;
    uint64_t within = (uint64_t)integer_of((qn_pq_value){value.bytes, 8});
    uint64_t days = (uint64_t)integer_of((qn_pq_value){value.bytes + 8, 4}) - julian_1970;
    return json_object_new_int64((int64_t)(days * day + within));
}

static double big_endian(qn_pq_value value) {
    bool negative = value.length && value.bytes[0] >= 0x80;
    double magnitude = 0;
    for (size_t i = 0; i < value.length; i++)
        magnitude = magnitude * 256 + (negative ? 255 - value.bytes[i] : value.bytes[i]);
    return negative ? -magnitude - 1 : magnitude;
}

static double half_of(const uint8_t *bytes) {
    int exponent = bytes[1] >> 2 & 31, fraction = (bytes[1] & 3) << 8 | bytes[0];
    double magnitude = exponent ? ldexp(fraction + 1024, exponent - 25) : ldexp(fraction, -24);
    if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
    return bytes[1] >> 7 ? -magnitude : magnitude;
}

static qn_json *from_uuid(const uint8_t *bytes) {
    char text[36], *at = text;
    for (size_t i = 0; i < 16; i++, at += 2) {
        if (i == 4 || i == 6 || i == 8 || i == 10) *at++ = '-';
        base16_encode_single(at, bytes[i]);
    }
    return json_object_new_string_len(text, sizeof text);
}

static qn_json *from_array(const qn_pq_node *leaf, qn_pq_value value, qn_error *fault) {
    if (leaf->meaning == QN_PQ_DECIMAL) return from_decimal(leaf, big_endian(value));
    if (leaf->meaning == QN_PQ_HALF && value.length == 2) return json_object_new_double(half_of(value.bytes));
    if (leaf->meaning == QN_PQ_UUID && value.length == 16) return from_uuid(value.bytes);
    if (qn_utf8_is_valid((qn_span){(const char *)value.bytes, value.length}))
        return json_object_new_string_len(value.length ? (const char *)value.bytes : "", (int)value.length);
    if (leaf->meaning != QN_PQ_TEXT) return qn_json_new_bytes((qn_span){(const char *)value.bytes, value.length});
    qn_pq_refuse(fault, "the text is not valid UTF-8; mend it, or fetch the file again");
    return NULL;
}

static qn_json *convert(const qn_pq_node *leaf, qn_pq_value value, qn_error *fault) {
    switch (leaf->type) {
    case QN_PQ_BOOLEAN: return json_object_new_boolean(value.bytes[0] != 0);
    case QN_PQ_INT32:
    case QN_PQ_INT64: return from_integer(leaf, integer_of(value));
    case QN_PQ_INT96: return from_int96(value);
    case QN_PQ_FLOAT:
    case QN_PQ_DOUBLE: return json_object_new_double(real_of(value));
    default: return from_array(leaf, value, fault);
    }
}

qn_json *qn_pq_scalar(const qn_pq_node *leaf, qn_pq_value value, qn_error *fault) {
    qn_json *json = fault->status ? NULL : convert(leaf, value, fault);
    if (!json) qn_pq_no_memory(fault);
    return json;
}
