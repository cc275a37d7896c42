#include "data/parquet/schema.h"

#include <string.h>

#include "base/utf8.h"

static bool malformed(qn_error *fault) { return qn_pq_damaged(fault, "its schema is malformed"); }

/* Old writers give only this annotation, the ConvertedType. */
static qn_pq_meaning converted_meaning(size_t code) {
    enum { UTF8, MAP, MAP_KEY_VALUE, LIST, ENUM, DECIMAL, UINT_8 = 11, UINT_64 = 14, INT_64 = 18, JSON };
    if (code == UTF8 || code == ENUM || code == JSON) return QN_PQ_TEXT;
    if (code == MAP || code == MAP_KEY_VALUE) return QN_PQ_MAP;
    if (code == LIST) return QN_PQ_LIST;
    if (code == DECIMAL) return QN_PQ_DECIMAL;
    if (code >= UINT_8 && code <= INT_64) return code <= UINT_64 ? QN_PQ_UNSIGNED : QN_PQ_BARE;
    return QN_PQ_OPAQUE;
}

static void read_logical_type(qn_pq_node *node, qn_pq_field kind) {
    enum { STRING = 1, MAP, LIST, ENUM, DECIMAL, INTEGER = 10, JSON = 12, UUID = 14, FLOAT16 };
    enum { DECIMAL_SCALE = 1, INTEGER_IS_SIGNED = 2 };
    while (qn_pq_next_field(&kind)) {
        switch (kind.id) {
        case STRING:
        case ENUM:
        case JSON: node->meaning = QN_PQ_TEXT; break;
        case MAP: node->meaning = QN_PQ_MAP; break;
        case LIST: node->meaning = QN_PQ_LIST; break;
        case UUID: node->meaning = QN_PQ_UUID; break;
        case FLOAT16: node->meaning = QN_PQ_HALF; break;
        case DECIMAL:
            node->meaning = QN_PQ_DECIMAL;
            for (qn_pq_field field = qn_pq_field_struct(&kind); qn_pq_next_field(&field);)
                if (field.id == DECIMAL_SCALE) node->scale = qn_pq_field_integer(&field);
            break;
        case INTEGER:
            for (qn_pq_field field = qn_pq_field_struct(&kind); qn_pq_next_field(&field);)
                if (field.id == INTEGER_IS_SIGNED)
                    node->meaning = qn_pq_field_flag(&field) ? QN_PQ_BARE : QN_PQ_UNSIGNED;
            break;
        default: node->meaning = QN_PQ_OPAQUE;
        }
    }
}

static size_t read_choice(qn_pq_field *field, size_t last) {
    size_t choice = qn_pq_field_count(field);
    return choice <= last || malformed(field->in->fault) ? choice : 0;
}

static void read_node(qn_pq_node *node, qn_pq_bytes *in) {
    enum { TYPE = 1, TYPE_LENGTH, REPETITION, NAME, CHILDREN, CONVERTED_TYPE, SCALE, LOGICAL_TYPE = 10 };
    static const size_t widths[QN_PQ_GROUP + 1] = {1, 4, 8, 12, 4, 8};
    int64_t length = 0;
    node->type = QN_PQ_GROUP;
    for (qn_pq_field field = qn_pq_fields(in); qn_pq_next_field(&field);) {
        if (field.id == TYPE) node->type = (qn_pq_type)read_choice(&field, QN_PQ_FIXED_ARRAY);
        if (field.id == TYPE_LENGTH) length = qn_pq_field_integer(&field);
        if (field.id == REPETITION) node->repetition = (qn_pq_repetition)read_choice(&field, QN_PQ_REPEATED);
        if (field.id == NAME && !node->name) node->name = qn_pq_field_name(&field);
        if (field.id == CHILDREN) node->children = qn_pq_field_count(&field);
        if (field.id == CONVERTED_TYPE) node->meaning = converted_meaning(qn_pq_field_count(&field));
        if (field.id == SCALE) node->scale = qn_pq_field_integer(&field);
        if (field.id == LOGICAL_TYPE) read_logical_type(node, qn_pq_field_struct(&field));
    }
    if (node->children) node->type = QN_PQ_GROUP;
    bool fixed = node->type == QN_PQ_FIXED_ARRAY;
    node->width = fixed ? (size_t)length : widths[node->type];
    if (!node->name || !qn_utf8_is_valid((qn_span){node->name, strlen(node->name)}) ||
        (fixed && (length < 1 || length > INT32_MAX)))
        malformed(in->fault);
}

/* In the legacy forms of a list the repeated field is the element; in today's it only wraps the element. */
static bool wraps_element(const qn_pq_node *list, const qn_pq_node *repeated) {
    if (repeated->children != 1 || repeated[1].repetition == QN_PQ_REPEATED) return false;
    bool is_tuple =
        qn_starts_with(repeated->name, list->name) && !strcmp(repeated->name + strlen(list->name), "_tuple");
    return !is_tuple && strcmp(repeated->name, "array") != 0;
}

/* A group that is not shaped like the list or map that it claims to be is read as a struct. */
static void settle_group(qn_pq_node *group) {
    qn_pq_node *child = group + 1;
    bool repeats = group->children == 1 && child->repetition == QN_PQ_REPEATED;
    if (repeats && group->meaning == QN_PQ_LIST) {
        if (wraps_element(group, child)) child->meaning = QN_PQ_ITEM;
    } else if (repeats && group->meaning == QN_PQ_MAP && (child->children == 1 || child->children == 2)) {
        child->meaning = child->children == 2 ? QN_PQ_PAIR : QN_PQ_ITEM;
    } else {
        group->meaning = QN_PQ_BARE;
    }
}

/* Works out the levels and extents of all that lies below `node`. */
static bool link_children(const qn_pq_schema *schema, qn_pq_node *node, int depth, qn_error *fault) {
    if (depth > QN_PQ_MAX_DEPTH)
        return qn_pq_refuse(fault, "the schema is nested deeper than the limit of %d levels; flatten it",
                            QN_PQ_MAX_DEPTH);
    node->span = 1;
    node->leaves = node->type != QN_PQ_GROUP;
    for (size_t i = 0; i < node->children; i++) {
        qn_pq_node *child = node + node->span;
        if (child == schema->nodes + schema->count) return malformed(fault);
        child->definition_level = node->definition_level + (child->repetition != QN_PQ_REQUIRED);
        child->repetition_level = node->repetition_level + (child->repetition == QN_PQ_REPEATED);
        child->first_leaf = node->first_leaf + node->leaves;
        if (!link_children(schema, child, depth + 1, fault)) return false;
        node->span += child->span;
        node->leaves += child->leaves;
    }
    if (depth && node->type == QN_PQ_GROUP) settle_group(node);
    return true;
}

static bool allocate(qn_pq_schema *schema, size_t count, qn_error *fault) {
    if (!count || schema->nodes) return malformed(fault);
    if (count > QN_PQ_MAX_FIELDS)
        return qn_pq_refuse(fault, "the schema has more than the limit of %d fields; write a file with fewer columns",
                            QN_PQ_MAX_FIELDS);
    schema->nodes = qn_calloc(count, sizeof *schema->nodes);
    if (!schema->nodes) return qn_pq_no_memory(fault);
    schema->count = count;
    return true;
}

void qn_pq_schema_read(qn_pq_schema *schema, qn_pq_field *list) {
    qn_error *fault = list->in->fault;
    if (!allocate(schema, qn_pq_field_structs(list), fault)) return;
    for (size_t i = 0; i < schema->count && !fault->status; i++) read_node(&schema->nodes[i], list->in);
    if (fault->status) return;
    schema->nodes->type = QN_PQ_GROUP;
    if (link_children(schema, schema->nodes, 0, fault) && schema->nodes->span != schema->count) malformed(fault);
}

void qn_pq_schema_free(qn_pq_schema *schema) {
    for (size_t i = 0; i < schema->count; i++) free(schema->nodes[i].name);
    free(schema->nodes);
    *schema = (qn_pq_schema){0};
}
