#include "data/parquet/parquet.h"

#include "data/parquet/assemble.h"

/* A top-level column. */
typedef struct {
    const qn_pq_node *node;
    bool chosen;
} top_field;

struct qn_parquet {
    const qn_file *file;
    qn_pq_footer footer;
    top_field *fields;
    qn_pq_column **columns; /* for each leaf; NULL until it is read */
    size_t rows_read, next_group, left_in_group;
    size_t allowance; /* what the remaining rows may come to, beyond the least that each one counts */
    size_t memory;    /* that the columns hold */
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
static qn_status report(const qn_parquet *parquet, const top_field *field, qn_error *err) {
    const qn_error *fault = &parquet->fault;
    const char *path = parquet->file->path;
    if (fault->status != QUERN_EINPUT) return qn_fail(err, fault->status, "%s", fault->message);
    if (!field) return qn_fail(err, QUERN_EINPUT, "%s: %s", path, fault->message);
    return qn_fail(err, QUERN_EINPUT, "%s: row %zu, column \"%.200s\": %s", path, parquet->rows_read + 1,
                   field->node->name, fault->message);
}

static void spend(qn_parquet *parquet, size_t size) {
    if (size <= parquet->allowance)
        parquet->allowance -= size;
    else
        qn_pq_refuse(&parquet->fault,
                     "the rows come to more than the limit of %d GiB plus %d times the file's size; if that is right, "
                     "pipe them into --data - as JSON Lines",
                     QN_FREE_GIB, QN_LARGEST_RATIO);
}

qn_status qn_parquet_open(qn_parquet **out, const qn_file *file, size_t stored_size, qn_error *err) {
    qn_parquet *parquet = qn_calloc(1, sizeof *parquet);
    if (!parquet) return qn_fail_memory(err);
    parquet->file = file;
    qn_pq_footer_read(&parquet->footer, file, &parquet->fault);
    parquet->allowance = qn_unpacked_limit(stored_size);
    spend(parquet, qn_mul(parquet->footer.rows, QN_PQ_STRUCT_SIZE));
    if (!parquet->fault.status) list_fields(parquet);
    if (!parquet->fault.status) {
        *out = parquet;
        return QUERN_OK;
    }
    qn_status rc = report(parquet, NULL, err);
    qn_parquet_close(parquet);
    return rc;
}

void qn_parquet_close(qn_parquet *parquet) {
    if (!parquet) return;
    for (size_t i = 0; parquet->columns && i < root_of(parquet)->leaves; i++) qn_pq_column_free(parquet->columns[i]);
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

bool qn_parquet_column_has_bytes(const qn_parquet *parquet, size_t column) {
    const qn_pq_node *field = parquet->fields[column].node;
    for (const qn_pq_node *node = field; node < field + field->span; node++)
        if (node->type == QN_PQ_BYTE_ARRAY && node->meaning == QN_PQ_BARE) return true;
    return false;
}

void qn_parquet_choose(qn_parquet *parquet, size_t column, bool wanted) { parquet->fields[column].chosen = wanted; }

static bool start_group(qn_parquet *parquet, const qn_pq_node *field, const qn_pq_group *group) {
    for (const qn_pq_node *node = field; node < field + field->span; node++) {
        if (node->type != QN_PQ_GROUP) {
            qn_pq_column **column = &parquet->columns[node->first_leaf];
            if (!*column && !(*column = qn_pq_column_new(node, parquet->file, &parquet->memory, &parquet->fault)))
                return false;
            qn_pq_column_start(*column, &parquet->footer.chunks[group->first_chunk + node->first_leaf], group->rows);
        }
    }
    return true;
}

static void read_field(qn_parquet *parquet, const qn_pq_node *field, qn_pq_assembly *assembly, qn_json *row) {
    const qn_pq_group *group = &parquet->footer.groups[parquet->next_group - 1];
    if (parquet->left_in_group == group->rows && !start_group(parquet, field, group)) return;
    size_t before = assembly->size;
    qn_pq_assemble(assembly, field, row);
    spend(parquet, assembly->size - before);
    for (size_t i = 0; parquet->left_in_group == 1 && i < field->leaves; i++)
        if (qn_pq_column_has_entry(parquet->columns[field->first_leaf + i]))
            qn_pq_damaged(&parquet->fault, "a column has too many rows");
}

qn_status qn_parquet_next(qn_parquet *parquet, qn_json **out, qn_error *err) {
    *out = NULL;
    if (parquet->rows_read == parquet->footer.rows) return QUERN_OK;
    if (!parquet->left_in_group) parquet->left_in_group = parquet->footer.groups[parquet->next_group++].rows;
    qn_json *row = json_object_new_object();
    if (!row) return qn_fail_memory(err);
    qn_pq_assembly assembly = {.columns = parquet->columns, .fault = &parquet->fault};
    for (top_field *field = parquet->fields; field < parquet->fields + qn_parquet_columns(parquet); field++) {
        if (field->chosen) read_field(parquet, field->node, &assembly, row);
        if (!parquet->fault.status) continue;
        qn_json_free(row);
        return report(parquet, field, err);
    }
    parquet->rows_read++;
    parquet->left_in_group--;
    *out = row;
    return QUERN_OK;
}
