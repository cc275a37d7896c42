#include "data/parquet/assemble.h"

static bool charge(qn_pq_assembly *assembly, size_t size) {
    assembly->size = qn_add(assembly->size, size);
    if (assembly->size > QN_PQ_MAX_ROW) qn_pq_long_row(assembly->fault);
    return !assembly->fault->status;
}

static qn_json *checked(const qn_pq_assembly *assembly, qn_json *container) {
    if (!container) qn_pq_no_memory(assembly->fault);
    return container;
}

static void append(const qn_pq_assembly *assembly, qn_json *array, qn_json *value) {
    if (assembly->fault->status)
        qn_json_free(value);
    else
        qn_json_push_nullable(array, value, assembly->fault);
}

/* Throughout, `repetition` is the level that the next entry of every leaf below `node` must have. */
static qn_json *read_field(qn_pq_assembly *assembly, const qn_pq_node *node, uint32_t repetition);

static void add_member(qn_pq_assembly *assembly, const qn_pq_node *node, uint32_t repetition, qn_json *object) {
    if (qn_json_has(object, node->name))
        qn_pq_refuse(assembly->fault, "two fields are called \"%s\"; rename one", node->name);
    qn_json *value = read_field(assembly, node, repetition);
    if (assembly->fault->status)
        qn_json_free(value);
    else
        qn_json_put_nullable(object, node->name, value, assembly->fault);
}

static qn_json *read_struct(qn_pq_assembly *assembly, const qn_pq_node *node, uint32_t repetition) {
    qn_json *object = checked(assembly, json_object_new_object());
    charge(assembly, QN_PQ_STRUCT_SIZE);
    for (const qn_pq_node *child = node + 1; child < node + node->span && !assembly->fault->status;
         child += child->span)
        add_member(assembly, child, repetition, object);
    return object;
}

static qn_json *read_pair(qn_pq_assembly *assembly, const qn_pq_node *node, uint32_t repetition) {
    const qn_pq_node *key = node + 1;
    qn_json *pair = checked(assembly, json_object_new_array_ext(2));
    append(assembly, pair, read_field(assembly, key, repetition));
    append(assembly, pair, read_field(assembly, key + key->span, repetition));
    return pair;
}

static qn_json *read_present(qn_pq_assembly *assembly, const qn_pq_node *node, uint32_t repetition) {
    if (node->type != QN_PQ_GROUP) {
        qn_pq_value value = qn_pq_column_take(assembly->columns[node->first_leaf], repetition, node->definition_level);
        charge(assembly, node->type >= QN_PQ_BYTE_ARRAY ? value.length : 0);
        return qn_pq_scalar(node, value, assembly->fault);
    }
    if (node->meaning == QN_PQ_BARE) return read_struct(assembly, node, repetition);
    if (node->meaning == QN_PQ_PAIR) return read_pair(assembly, node, repetition);
    return read_field(assembly, node + 1, repetition);
}

/* A null or an empty list has one entry in each leaf below it. */
static bool take_absence(qn_pq_assembly *assembly, const qn_pq_node *node, uint32_t repetition) {
    qn_pq_column **columns = assembly->columns + node->first_leaf;
    if (node->repetition == QN_PQ_REQUIRED || qn_pq_column_definition(*columns) >= node->definition_level) return false;
    for (size_t i = 0; i < node->leaves; i++) qn_pq_column_take(columns[i], repetition, node->definition_level - 1);
    return true;
}

static qn_json *read_repeated(qn_pq_assembly *assembly, const qn_pq_node *node, uint32_t repetition) {
    qn_json *array = checked(assembly, json_object_new_array_ext(1));
    for (bool more = !take_absence(assembly, node, repetition); more && charge(assembly, QN_PQ_VALUE_SIZE);) {
        append(assembly, array, read_present(assembly, node, repetition));
        repetition = node->repetition_level;
        more = qn_pq_column_repetition(assembly->columns[node->first_leaf]) == repetition;
    }
    return array;
}

static qn_json *read_field(qn_pq_assembly *assembly, const qn_pq_node *node, uint32_t repetition) {
    if (!charge(assembly, QN_PQ_VALUE_SIZE) || !node->leaves) return NULL; /* a struct without fields stores nothing */
    if (node->repetition == QN_PQ_REPEATED) return read_repeated(assembly, node, repetition);
    return take_absence(assembly, node, repetition) ? NULL : read_present(assembly, node, repetition);
}

void qn_pq_assemble(qn_pq_assembly *assembly, const qn_pq_node *field, qn_json *row) {
    add_member(assembly, field, 0, row);
    for (size_t i = 0; i < field->leaves; i++)
        if (qn_pq_column_repetition(assembly->columns[field->first_leaf + i]))
            qn_pq_damaged(assembly->fault, "its levels do not fit together");
}
