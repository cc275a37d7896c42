#include "recipe/yaml_tree.h"

#include <search.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/file.h"
#include "recipe/yaml_map.h"
#include "recipe/yaml_scalar.h"

#define CORE_TAG "tag:yaml.org,2002:"
#define NEW_TAG CORE_TAG "python/object/new:"
#define CALL_TAG CORE_TAG "python/object/apply:"
#define ENUM_TAG CALL_TAG "compressed_tensors.quantization.quant_args."

typedef struct {
    const char *name;
    qn_yaml_kind kind;
} known_tag;

/* A list under a CALL_TAG holds the arguments of a Python constructor, and stands for its element if it has just one.
 */
static const known_tag tags[] = {
    {YAML_NULL_TAG, QN_YAML_NULL},
    {YAML_BOOL_TAG, QN_YAML_BOOL},
    {YAML_INT_TAG, QN_YAML_INT},
    {YAML_FLOAT_TAG, QN_YAML_FLOAT},
    {YAML_STR_TAG, QN_YAML_STRING},
    {YAML_SEQ_TAG, QN_YAML_LIST},
    {YAML_MAP_TAG, QN_YAML_MAP},
    {CORE_TAG "python/tuple", QN_YAML_LIST},
    {NEW_TAG "llmcompressor.modifiers.smoothquant.utils.LayerMap", QN_YAML_LIST},
    {NEW_TAG "llmcompressor.modifiers.transform.smoothquant.utils.LayerMap", QN_YAML_LIST},
    {CALL_TAG "torch.device", QN_YAML_LIST},
    {CALL_TAG "llmcompressor.sentinel.Sentinel", QN_YAML_LIST},
    {ENUM_TAG "ActivationOrdering", QN_YAML_LIST},
    {ENUM_TAG "QuantizationType", QN_YAML_LIST},
    {ENUM_TAG "QuantizationStrategy", QN_YAML_LIST},
};

typedef struct {
    const char *path;
    qn_span source;
    yaml_parser_t parser;
    yaml_event_t event; /* the latest */
    qn_yaml_tree *tree;
    void *anchors;        /* a search tree */
    size_t values, bytes; /* so far, with aliases written out */
    qn_error *err;
} loader;

#define fail_line(in, line, ...) qn_fail_line((in)->err, QUERN_EINPUT, (in)->path, line, __VA_ARGS__)
#define fail_here(in, ...) fail_line(in, (in)->event.start_mark.line + 1, __VA_ARGS__)

static qn_status fail_syntax(loader *in) {
    const yaml_parser_t *parser = &in->parser;
    if (parser->error == YAML_MEMORY_ERROR) return qn_fail_memory(in->err);
    if (parser->error == YAML_READER_ERROR) {
        size_t line = 1;
        for (size_t i = 0; i < qn_min(parser->problem_offset, in->source.length); i++)
            line += in->source.data[i] == '\n';
        return fail_line(in, line, "%s; save the recipe as UTF-8 text", parser->problem);
    }
    size_t line = parser->problem_mark.line + 1;
    const char *remedy = "mend the YAML: indent with spaces, and put patterns in single quotes";
    if (!parser->context) return fail_line(in, line, "%s; %s", parser->problem, remedy);
    return fail_line(in, line, "%s %s that starts on line %zu; %s", parser->problem, parser->context,
                     parser->context_mark.line + 1, remedy);
}

static qn_status advance(loader *in) {
    yaml_event_delete(&in->event);
    return yaml_parser_parse(&in->parser, &in->event) ? QUERN_OK : fail_syntax(in);
}

static qn_yaml *new_node(loader *in, qn_yaml_kind kind) {
    qn_yaml *node = qn_calloc(1, sizeof *node);
    if (!node) return NULL;
    *node = (qn_yaml){.kind = kind, .line = in->event.start_mark.line + 1, .values = 1, .older = in->tree->newest};
    return in->tree->newest = node;
}

static qn_status check_limits(loader *in, const qn_yaml *node, size_t depth) {
    in->values += node->values;
    in->bytes += node->bytes;
    if (depth + node->depth > QN_YAML_MAX_DEPTH)
        return fail_here(in, "nested deeper than the limit of %d levels; check that this is a recipe",
                         QN_YAML_MAX_DEPTH);
    if (in->values > QN_YAML_MAX_VALUES || in->bytes > QN_YAML_MAX_BYTES)
        return fail_here(in,
                         "past the limit of %d values or %d bytes, aliases written out; use patterns for long lists",
                         QN_YAML_MAX_VALUES, QN_YAML_MAX_BYTES);
    return QUERN_OK;
}

/* Anchors */

typedef struct {
    char *name;
    qn_yaml *node; /* NULL until it is complete */
} anchor;

static int compare_anchors(const void *a, const void *b) {
    return strcmp(((const anchor *)a)->name, ((const anchor *)b)->name);
}

static void free_anchor(void *item) {
    free(((anchor *)item)->name);
    free(item);
}

static qn_status add_anchor(anchor **out, loader *in, const char *name) {
    anchor *item = qn_calloc(1, sizeof *item);
    if (!item) return qn_fail_memory(in->err);
    item->name = qn_strdup(name);
    anchor **slot = item->name ? tsearch(item, &in->anchors, compare_anchors) : NULL;
    if (slot && *slot == item) {
        *out = item;
        return QUERN_OK;
    }
    free_anchor(item);
    return slot ? fail_here(in, "the anchor &%.100s is defined twice; rename one", name) : qn_fail_memory(in->err);
}

static qn_status load_alias(qn_yaml **out, loader *in, size_t depth) {
    anchor wanted = {.name = (char *)in->event.data.alias.anchor};
    anchor **slot = tfind(&wanted, &in->anchors, compare_anchors);
    if (!slot || !(*slot)->node)
        return fail_here(in, "the alias *%.100s refers to no finished value; define its anchor earlier", wanted.name);
    *out = (*slot)->node;
    (*out)->aliased = true;
    return check_limits(in, *out, depth);
}

/* Values */

static qn_status load(qn_yaml **out, loader *in, size_t depth);

static qn_status load_scalar(qn_yaml *node, loader *in, const known_tag *tag) {
    const char *text = (const char *)in->event.data.scalar.value;
    node->bytes = in->event.data.scalar.length;
    if (strlen(text) != node->bytes) return fail_here(in, "'%.100s' goes on with a NUL character; remove it", text);
    if (!(node->text = qn_strdup(text))) return qn_fail_memory(in->err);
    if (tag ? tag->kind != QN_YAML_STRING : in->event.data.scalar.plain_implicit)
        node->kind = qn_yaml_resolve(text, &node->integer);
    if (tag && tag->kind == QN_YAML_FLOAT && node->kind == QN_YAML_INT) node->kind = QN_YAML_FLOAT;
    return QUERN_OK;
}

static const qn_yaml *count_in(qn_yaml *parent, const qn_yaml *child) {
    parent->values += child->values;
    parent->bytes += child->bytes;
    parent->depth = qn_max(parent->depth, child->depth + 1);
    return child;
}

static qn_status load_entry(qn_yaml *parent, loader *in, size_t depth) {
    qn_yaml_entry entry = {0};
    qn_yaml *child;
    qn_status rc;
    if (parent->kind == QN_YAML_MAP) {
        if ((rc = load(&child, in, depth))) return rc;
        if (!child->text) return fail_line(in, child->line, "a key is a list or a map; write a name there");
        entry.key = count_in(parent, child);
        if ((rc = advance(in))) return rc;
    }
    entry.alias = in->event.type == YAML_ALIAS_EVENT;
    if ((rc = load(&child, in, depth))) return rc;
    entry.value = count_in(parent, child);
    if (!qn_reserve(&parent->entries, &parent->capacity, parent->count + 1, sizeof entry))
        return qn_fail_memory(in->err);
    parent->entries[parent->count++] = entry;
    return QUERN_OK;
}

static qn_status load_entries(qn_yaml *node, loader *in, size_t depth) {
    qn_status rc;
    while (!(rc = advance(in)) && in->event.type != YAML_SEQUENCE_END_EVENT && in->event.type != YAML_MAPPING_END_EVENT)
        if ((rc = load_entry(node, in, depth + 1))) break;
    return rc || node->kind == QN_YAML_LIST ? rc : qn_yaml_settle_keys(node, in->path, in->err);
}

static qn_status find_tag(const known_tag **out, loader *in, const char *name) {
    *out = NULL;
    if (!name || !strcmp(name, "!")) return QUERN_OK;
    for (size_t i = 0; i < QN_COUNT(tags); i++)
        if (!strcmp(name, tags[i].name)) *out = &tags[i];
    return *out ? QUERN_OK : fail_here(in, "unknown tag '%.200s'; write the plain value", name);
}

/* What the event that starts a value says about it. Scalars begin as strings. */
typedef struct {
    qn_yaml_kind kind;
    const yaml_char_t *anchor, *tag;
} value_start;

static value_start start_of(const yaml_event_t *event) {
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return (value_start){QN_YAML_LIST, event->data.sequence_start.anchor, event->data.sequence_start.tag};
    if (event->type == YAML_MAPPING_START_EVENT)
        return (value_start){QN_YAML_MAP, event->data.mapping_start.anchor, event->data.mapping_start.tag};
    return (value_start){QN_YAML_STRING, event->data.scalar.anchor, event->data.scalar.tag};
}

/* Loads the value that starts at the latest event, and stops at its last. */
static qn_status load(qn_yaml **out, loader *in, size_t depth) {
    if (in->event.type == YAML_ALIAS_EVENT) return load_alias(out, in, depth);
    value_start start = start_of(&in->event);
    const known_tag *tag;
    anchor *name = NULL;
    qn_yaml *node = new_node(in, start.kind);
    if (!node) return qn_fail_memory(in->err);
    qn_status rc = find_tag(&tag, in, (const char *)start.tag);
    if (!rc && start.anchor) rc = add_anchor(&name, in, (const char *)start.anchor);
    if (!rc && start.kind == QN_YAML_STRING) rc = load_scalar(node, in, tag);
    if (!rc) rc = check_limits(in, node, depth);
    if (!rc && start.kind != QN_YAML_STRING) rc = load_entries(node, in, depth);
    if (rc) return rc;
    if (tag && tag->kind != node->kind)
        return fail_line(in, node->line, "the tag '%s' does not suit its value; remove it", tag->name);
    if (tag && qn_starts_with(tag->name, CALL_TAG) && node->count == 1) node = (qn_yaml *)node->entries[0].value;
    if (name) name->node = node;
    *out = node;
    return QUERN_OK;
}

/* Files */

static bool is_markdown(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && !strcasecmp(extension, ".md");
}

static qn_status load_document(loader *in) {
    qn_status rc = advance(in); /* the start of the stream */
    if (rc || (rc = advance(in))) return rc;
    bool empty = in->event.type == YAML_STREAM_END_EVENT, markdown = is_markdown(in->path);
    if (markdown && (empty || in->event.data.document_start.implicit))
        return fail_line(in, 1, "no front matter; put the recipe at the top, between two lines of ---");
    if (empty) return QUERN_OK;
    qn_yaml *root;
    if ((rc = advance(in)) || (rc = load(&root, in, 0)) || (rc = advance(in))) return rc;
    in->tree->root = root;
    /* To libyaml the line that closes the front matter starts another document, which is never asked for. */
    if (markdown || (rc = advance(in)) || in->event.type == YAML_STREAM_END_EVENT) return rc;
    return fail_here(in, "a second document starts here; remove the line of ---");
}

qn_status qn_yaml_parse(qn_yaml_tree *tree, qn_span text, const char *path, qn_error *err) {
    loader in = {.path = path, .source = text, .tree = tree, .err = err};
    if (text.length > QN_YAML_MAX_BYTES)
        return qn_fail(err, QUERN_EINPUT, "%s: larger than the limit of %d bytes; check that it is the right file",
                       path, QN_YAML_MAX_BYTES);
    if (!yaml_parser_initialize(&in.parser)) return qn_fail_memory(err);
    yaml_parser_set_input_string(&in.parser, (const unsigned char *)(text.data ? text.data : ""), text.length);
    qn_status rc = load_document(&in);
    yaml_event_delete(&in.event);
    yaml_parser_delete(&in.parser);
    tdestroy(in.anchors, free_anchor);
    return rc;
}

qn_status qn_yaml_read(qn_yaml_tree *tree, const char *path, qn_error *err) {
    qn_text text = {0};
    qn_status rc = qn_read_whole(&text, path, QN_YAML_MAX_BYTES, err);
    if (!rc) rc = qn_yaml_parse(tree, qn_span_of(&text), path, err);
    qn_text_free(&text);
    return rc;
}

void qn_yaml_free(qn_yaml_tree *tree) {
    for (qn_yaml *node = tree->newest, *older; node; node = older) {
        older = node->older;
        free(node->text);
        free(node->entries);
        free(node);
    }
    *tree = (qn_yaml_tree){0};
}

const qn_yaml *qn_yaml_get(const qn_yaml *map, const char *key) {
    for (size_t i = 0; map && map->kind == QN_YAML_MAP && i < map->count; i++)
        if (!strcmp(map->entries[i].key->text, key))
            return map->entries[i].value->kind == QN_YAML_NULL ? NULL : map->entries[i].value;
    return NULL;
}
