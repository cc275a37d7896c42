#include "data/parquet/parquet.h"

#include "data/parquet/assemble.h"

/* A top-level column. */
typedef struct {
    const qn_pq_node *node;
    bool chosen;
    const qn_pq_group *group; /* the one that its leaves are in, if any */
    size_t next_row;          /* the one that they stand at */
} top_field;

struct qn_parquet {
    const qn_file *file;
    qn_pq_footer footer;
    top_field *fields;
    qn_pq_column **columns; /* for each leaf; NULL until it is read */
    qn_error fault;
};

static const qn_pq_node *root_of(const qn_parquet *parquet) { return parquet->footer.schema.nodes; }

static void list_fields(qn_parquet *parquet) {
    const qn_pq_node *root = root_of(parquet), *node = root + 1;
    parquet->fields = qn_calloc(root->children, sizeof *parquet->fields);
    parquet->columns = qn_calloc(root->leaves, sizeof *parquet->columns);
    if (!parquet->fields || !parquet->columns) {
        qn_pq_no_memory(&parquet->fault);
        return;
    }
    for (size_t i = 0; i < root->children; i++, node += node->span) parquet->fields[i].node = node;
}

/* Failures of the system come with their place, or need none. */
static qn_status report(const qn_parquet *parquet, const top_field *field, size_t row, qn_error *err) {
    const qn_error *fault = &parquet->fault;
    const char *path = parquet->file->path;
    if (fault->status != QUERN_EINPUT) return qn_fail(err, fault->status, "%s", fault->message);
    if (!field) return qn_fail(err, QUERN_EINPUT, "%s: %s", path, fault->message);
    return qn_fail(err, QUERN_EINPUT, "%s: row %zu, column \"%.200s\": %s", path, row + 1, field->node->name,
                   fault->message);
}

qn_status qn_parquet_open(qn_parquet **out, const qn_file *file, qn_error *err) {
    qn_parquet *parquet = qn_calloc(1, sizeof *parquet);
    if (!parquet) return qn_fail_memory(err);
    parquet->file = file;
    qn_pq_footer_read(&parquet->footer, file, &parquet->fault);
    if (!parquet->fault.status) list_fields(parquet);
    if (!parquet->fault.status) {
        *out = parquet;
        return QUERN_OK;
    }
    qn_status rc = report(parquet, NULL, 0, err);
    qn_parquet_close(parquet);
    return rc;
}

static void free_columns(qn_parquet *parquet, const qn_pq_node *node) {
    for (size_t i = node->first_leaf; i < node->first_leaf + node->leaves; i++) {
        qn_pq_column_free(parquet->columns[i]);
        parquet->columns[i] = NULL;
    }
}

void qn_parquet_close(qn_parquet *parquet) {
    if (!parquet) return;
    if (parquet->columns) free_columns(parquet, root_of(parquet));
    free(parquet->columns);
    free(parquet->fields);
    qn_pq_footer_free(&parquet->footer);
    free(parquet);
}

size_t qn_parquet_rows(const qn_parquet *parquet) { return parquet->footer.rows; }

size_t qn_parquet_columns(const qn_parquet *parquet) { return root_of(parquet)->children; }

const char *qn_parquet_column_name(const qn_parquet *parquet, size_t column) {
    return parquet->fields[column].node->name;
}

qn_parquet_kind qn_parquet_column_kind(const qn_parquet *parquet, size_t column) {
    const qn_pq_node *node = parquet->fields[column].node;
    bool bare = node->meaning == QN_PQ_BARE;
    if (node->repetition == QN_PQ_REPEATED) return QN_PARQUET_LIST;
    switch (node->type) {
    case QN_PQ_GROUP:
        return bare ? QN_PARQUET_STRUCT : node->meaning == QN_PQ_LIST ? QN_PARQUET_LIST : QN_PARQUET_OTHER;
    case QN_PQ_BOOLEAN:
    case QN_PQ_INT96: return QN_PARQUET_OTHER;
    case QN_PQ_BYTE_ARRAY:
    case QN_PQ_FIXED_ARRAY:
        if (node->meaning == QN_PQ_HALF) return QN_PARQUET_NUMBER;
        return bare ? QN_PARQUET_BINARY : node->meaning == QN_PQ_TEXT ? QN_PARQUET_TEXT : QN_PARQUET_OTHER;
    default: return bare || node->meaning == QN_PQ_UNSIGNED ? QN_PARQUET_NUMBER : QN_PARQUET_OTHER;
    }
}

static void release(qn_parquet *parquet, top_field *field) {
    free_columns(parquet, field->node);
    field->group = NULL;
}

void qn_parquet_choose(qn_parquet *parquet, size_t column, bool wanted) {
    parquet->fields[column].chosen = wanted;
    if (!wanted) release(parquet, &parquet->fields[column]);
}

static bool start_group(qn_parquet *parquet, top_field *field, const qn_pq_group *group) {
    for (const qn_pq_node *node = field->node; node < field->node + field->node->span; node++) {
        if (node->type != QN_PQ_GROUP) {
            qn_pq_column **column = &parquet->columns[node->first_leaf];
            if (!*column && !(*column = qn_pq_column_new(node, parquet->file, &parquet->fault))) return false;
            qn_pq_column_start(*column, &parquet->footer.chunks[group->first_chunk + node->first_leaf], group->rows);
        }
    }
    field->group = group;
    field->next_row = group->first_row;
    return true;
}

static void read_field(qn_parquet *parquet, top_field *field, size_t row, qn_pq_assembly *assembly, qn_json *object) {
    const qn_pq_group *group = qn_pq_group_of(&parquet->footer, row);
    if ((field->group != group || field->next_row > row) && !start_group(parquet, field, group)) return;
    qn_pq_column **columns = parquet->columns + field->node->first_leaf;
    size_t leaves = field->node->leaves;
    for (size_t i = 0; i < leaves && row > field->next_row; i++)
        qn_pq_column_skip_rows(columns[i], row - field->next_row);
    qn_pq_assemble(assembly, field->node, object);
    field->next_row = row + 1;
    for (size_t i = 0; i < leaves && field->next_row == group->first_row + group->rows; i++)
        if (qn_pq_column_has_entry(columns[i])) qn_pq_damaged(&parquet->fault, "a column has too many rows");
}

qn_status qn_parquet_read(qn_parquet *parquet, size_t row, qn_json **out, qn_error *err) {
    if (row >= parquet->footer.rows)
        return qn_fail(err, QUERN_EINTERNAL, "%s: there is no row %zu; please report this", parquet->file->path,
                       row + 1);
    qn_json *object = json_object_new_object();
    if (!object) return qn_fail_memory(err);
    parquet->fault.status = QUERN_OK;
    qn_pq_assembly assembly = {.columns = parquet->columns, .fault = &parquet->fault};
    for (top_field *field = parquet->fields; field < parquet->fields + qn_parquet_columns(parquet); field++) {
        if (field->chosen) read_field(parquet, field, row, &assembly, object);
        if (!parquet->fault.status) continue;
        release(parquet, field); /* so that a later read starts afresh */
        qn_json_free(object);
        return report(parquet, field, row, err);
    }
    *out = object;
    return QUERN_OK;
}
