#include "data/parquet/values.h"

static bool uses_dictionary(size_t encoding) {
    return encoding == QN_PQ_PLAIN_DICTIONARY || encoding == QN_PQ_RLE_DICTIONARY;
}

static qn_pq_value missing(const qn_pq_values *values, const char *cause) {
    qn_pq_damaged(values->in->fault, cause);
    return (qn_pq_value){0};
}

static bool add_length(qn_pq_lengths *lengths, uint32_t length, qn_error *fault) {
    if (!qn_reserve(&lengths->items, &lengths->capacity, lengths->count + 1, sizeof length))
        return qn_pq_no_memory(fault);
    lengths->items[lengths->count++] = length;
    return true;
}

static void read_lengths(qn_pq_values *values, qn_pq_lengths *lengths, size_t entries) {
    qn_pq_deltas *deltas = &values->deltas;
    qn_error *fault = values->in->fault;
    qn_pq_deltas_start(deltas, values->in);
    if (deltas->left > entries) qn_pq_damaged(fault, "a page has more lengths than values");
    if (deltas->left > QN_PQ_MAX_LENGTHS)
        qn_pq_refuse(fault, "a page has more than the limit of %d strings; write the file with smaller row groups",
                     QN_PQ_MAX_LENGTHS);
    lengths->count = 0;
    while (deltas->left && !fault->status) add_length(lengths, (uint32_t)qn_pq_deltas_next(deltas), fault);
    qn_pq_deltas_finish(deltas);
}

static bool suits(size_t encoding, qn_pq_type type) {
    switch (encoding) {
    case QN_PQ_PLAIN: return true;
    case QN_PQ_RLE: return type == QN_PQ_BOOLEAN;
    case QN_PQ_DELTA_BINARY_PACKED: return type == QN_PQ_INT32 || type == QN_PQ_INT64;
    case QN_PQ_DELTA_LENGTH_BYTE_ARRAY: return type == QN_PQ_BYTE_ARRAY;
    case QN_PQ_DELTA_BYTE_ARRAY: return type == QN_PQ_BYTE_ARRAY || type == QN_PQ_FIXED_ARRAY;
    case QN_PQ_BYTE_STREAM_SPLIT: return type != QN_PQ_BOOLEAN && type != QN_PQ_BYTE_ARRAY;
    default: return uses_dictionary(encoding) && type != QN_PQ_BOOLEAN;
    }
}

static void start_streams(qn_pq_values *values) {
    size_t size = qn_pq_left(values->in), width = values->leaf->width;
    if (size % width) qn_pq_damaged(values->in->fault, "a page ends within a value");
    values->stream_length = size / width;
    values->streams = qn_pq_take(values->in, size);
}

void qn_pq_values_start(qn_pq_values *values, qn_pq_bytes *in, size_t encoding, size_t entries) {
    values->in = in;
    values->encoding = encoding;
    values->index = values->joined.length = 0;
    values->booleans = (qn_pq_bits){.in = in};
    if (!suits(encoding, values->leaf->type)) {
        qn_pq_refuse(in->fault,
                     "encoding number %zu is not supported for this type; write the file again with the "
                     "default encodings",
                     encoding);
    } else if (uses_dictionary(encoding)) {
        qn_pq_runs_start(&values->runs, in, qn_pq_byte(in));
    } else if (encoding == QN_PQ_RLE) {
        qn_pq_skip(in, QN_PQ_LENGTH_BYTES);
        qn_pq_runs_start(&values->runs, in, 1);
    } else if (encoding == QN_PQ_DELTA_BINARY_PACKED) {
        qn_pq_deltas_start(&values->deltas, in);
    } else if (encoding == QN_PQ_BYTE_STREAM_SPLIT) {
        start_streams(values);
    } else if (encoding != QN_PQ_PLAIN) {
        if (encoding == QN_PQ_DELTA_BYTE_ARRAY) read_lengths(values, &values->prefixes, entries);
        read_lengths(values, &values->suffixes, entries);
    }
}

static qn_pq_value from_number(qn_pq_values *values, uint64_t number) {
    values->number = number;
    return (qn_pq_value){(const uint8_t *)&values->number, values->leaf->width};
}

static qn_pq_value from_joined(qn_pq_values *values) {
    if (values->joined.failed) qn_pq_no_memory(values->in->fault);
    if (values->joined.length > QN_PQ_MAX_ROW) qn_pq_long_row(values->in->fault);
    return (qn_pq_value){(const uint8_t *)values->joined.data, values->joined.length};
}

/* How many bytes the page has for the next value, in the encodings that keep them side by side. */
static size_t next_length(qn_pq_values *values) {
    if (values->encoding == QN_PQ_PLAIN) return qn_pq_plain_length(values->in, values->leaf->width);
    if (values->index < values->suffixes.count) return values->suffixes.items[values->index++];
    return missing(values, "a page has too few values").length;
}

static qn_pq_value extend_prefix(qn_pq_values *values) {
    if (values->index >= values->prefixes.count) return missing(values, "a page has too few values");
    size_t prefix = values->prefixes.items[values->index], width = values->leaf->width;
    qn_pq_value suffix = qn_pq_take_value(values->in, next_length(values));
    if (!suffix.bytes || prefix > values->joined.length || (width && prefix + suffix.length != width))
        return missing(values, "a prefix has the wrong length");
    values->joined.length = prefix;
    qn_text_append(&values->joined, suffix.bytes, suffix.length);
    return from_joined(values);
}

static qn_pq_value join_streams(qn_pq_values *values) {
    if (values->index >= values->stream_length) return missing(values, "a page has too few values");
    values->joined.length = 0;
    for (size_t i = 0; i < values->leaf->width; i++)
        qn_text_append(&values->joined, &values->streams[i * values->stream_length + values->index], 1);
    values->index++;
    return from_joined(values);
}

qn_pq_value qn_pq_values_next(qn_pq_values *values) {
    switch (values->encoding) {
    case QN_PQ_PLAIN_DICTIONARY:
    case QN_PQ_RLE_DICTIONARY: return qn_pq_dictionary_get(values->dictionary, qn_pq_runs_next(&values->runs));
    case QN_PQ_RLE: return from_number(values, qn_pq_runs_next(&values->runs));
    case QN_PQ_DELTA_BINARY_PACKED: return from_number(values, qn_pq_deltas_next(&values->deltas));
    case QN_PQ_DELTA_BYTE_ARRAY: return extend_prefix(values);
    case QN_PQ_BYTE_STREAM_SPLIT: return join_streams(values);
    default:
        if (values->leaf->type == QN_PQ_BOOLEAN) return from_number(values, qn_pq_bits_read(&values->booleans, 1));
        return qn_pq_take_value(values->in, next_length(values));
    }
}

void qn_pq_values_free(qn_pq_values *values) {
    free(values->prefixes.items);
    free(values->suffixes.items);
    qn_text_free(&values->joined);
    *values = (qn_pq_values){0};
}
