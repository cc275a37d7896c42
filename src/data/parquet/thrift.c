#include "data/parquet/thrift.h"

#include <string.h>

enum { STOP, YES, NO, I8, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID };
enum { MAX_DEPTH = 32, LONG_LIST = 15 };

static bool malformed(const qn_pq_bytes *in) { return qn_pq_damaged(in->fault, "its metadata is malformed"); }

/* Each element takes a byte at least. */
static size_t bounded(const qn_pq_bytes *in, size_t count) {
    return count <= qn_pq_left(in) || malformed(in) ? count : 0;
}

static size_t list_header(qn_pq_bytes *in, int *type) {
    uint8_t header = qn_pq_byte(in);
    *type = header & 15;
    return bounded(in, header >> 4 == LONG_LIST ? qn_pq_varint(in) : (size_t)(header >> 4));
}

static bool field_header(qn_pq_field *field) {
    uint8_t header = qn_pq_byte(field->in);
    if (header == STOP) return false;
    int64_t id = header >> 4 ? field->id + (header >> 4) : qn_pq_zigzag(field->in);
    if (id < INT16_MIN || id > INT16_MAX) return malformed(field->in);
    field->id = (int)id;
    field->type = header & 15;
    field->unread = field->type != YES && field->type != NO; /* a flag is all in its header */
    return !field->in->fault->status;
}

static void skip(qn_pq_bytes *in, int type, int depth);

static void skip_list(qn_pq_bytes *in, int depth) {
    int type;
    for (size_t left = list_header(in, &type); left && !in->fault->status; left--) skip(in, type, depth);
}

static void skip_map(qn_pq_bytes *in, int depth) {
    size_t left = bounded(in, qn_pq_varint(in));
    for (int types = left ? qn_pq_byte(in) : 0; left && !in->fault->status; left--) {
        skip(in, types >> 4, depth);
        skip(in, types & 15, depth);
    }
}

static void skip_struct(qn_pq_bytes *in, int depth) {
    for (qn_pq_field field = qn_pq_fields(in); field_header(&field);)
        if (field.unread) skip(in, field.type, depth);
}

static void skip(qn_pq_bytes *in, int type, int depth) {
    switch (depth < MAX_DEPTH ? type : STOP) {
    case YES:
    case NO:
    case I8: qn_pq_skip(in, 1); break;
    case I16:
    case I32:
    case I64: qn_pq_varint(in); break;
    case DOUBLE: qn_pq_skip(in, 8); break;
    case UUID: qn_pq_skip(in, 16); break;
    case BINARY: qn_pq_skip(in, qn_pq_varint(in)); break;
    case LIST:
    case SET: skip_list(in, depth + 1); break;
    case MAP: skip_map(in, depth + 1); break;
    case STRUCT: skip_struct(in, depth + 1); break;
    default: malformed(in);
    }
}

bool qn_pq_next_field(qn_pq_field *field) {
    if (field->unread) skip(field->in, field->type, 0);
    return !field->in->fault->status && field_header(field);
}

static bool expect(qn_pq_field *field, int first_type, int last_type) {
    field->unread = false;
    return (field->type >= first_type && field->type <= last_type) || malformed(field->in);
}

bool qn_pq_field_flag(qn_pq_field *field) { return expect(field, YES, NO) && field->type == YES; }

int64_t qn_pq_field_integer(qn_pq_field *field) { return expect(field, I16, I64) ? qn_pq_zigzag(field->in) : 0; }

size_t qn_pq_field_count(qn_pq_field *field) {
    int64_t value = qn_pq_field_integer(field);
    bool fits = value >= 0 && (field->type == I64 || value <= INT32_MAX);
    return fits || qn_pq_damaged(field->in->fault, "a size or count is out of range") ? (size_t)value : 0;
}

char *qn_pq_field_name(qn_pq_field *field) {
    size_t length = expect(field, BINARY, BINARY) ? bounded(field->in, qn_pq_varint(field->in)) : 0;
    if (length > QN_PQ_MAX_NAME)
        qn_pq_refuse(field->in->fault, "a column's name is longer than the limit of %d bytes; rename it",
                     QN_PQ_MAX_NAME);
    const char *bytes = (const char *)qn_pq_take(field->in, length);
    if (!bytes || (memchr(bytes, 0, length) && !malformed(field->in))) return NULL;
    char *name = qn_strndup(bytes, length);
    if (!name) qn_pq_no_memory(field->in->fault);
    return name;
}

qn_pq_field qn_pq_field_struct(qn_pq_field *field) {
    expect(field, STRUCT, STRUCT);
    return qn_pq_fields(field->in);
}

size_t qn_pq_field_structs(qn_pq_field *field) {
    int type = STRUCT;
    size_t count = expect(field, LIST, LIST) ? list_header(field->in, &type) : 0;
    return !count || type == STRUCT || malformed(field->in) ? count : 0;
}
