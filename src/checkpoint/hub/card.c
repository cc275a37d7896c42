#include "checkpoint/hub/card.h"

#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/file.h"

enum { MAX_DEPTH = 128, STRING_SIZE = 64 /* what a copy takes beyond its bytes */ };

#define REMEDY "try another revision, or download the files and give them to --data"

typedef struct {
    yaml_document_t document;
    const char *place;
    qn_error *err;
    size_t spent; /* bytes copied and keys looked at, of which aliases can make any number */
} reader;

static const char *text_of(const yaml_node_t *node) {
    return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static bool is_plain(const yaml_node_t *node, const char *word) {
    return node && node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           !strcasecmp((const char *)node->data.scalar.value, word);
}

/* NULL if the key is absent or null. Of two the later counts. */
static yaml_node_t *get(reader *r, const yaml_node_t *map, const char *key) {
    if (!map || map->type != YAML_MAPPING_NODE) return NULL;
    yaml_node_t *value = NULL;
    for (yaml_node_pair_t *pair = map->data.mapping.pairs.start; pair < map->data.mapping.pairs.top; pair++) {
        const char *name = text_of(yaml_document_get_node(&r->document, pair->key));
        r->spent++;
        if (name && !strcmp(name, key)) value = yaml_document_get_node(&r->document, pair->value);
    }
    return is_plain(value, "") || is_plain(value, "~") || is_plain(value, "null") ? NULL : value;
}

/* Anything but a list is a list of itself. NULL past the end. */
static yaml_node_t *item(reader *r, yaml_node_t *list, size_t index) {
    if (!list || list->type != YAML_SEQUENCE_NODE) return index ? NULL : list;
    yaml_node_item_t *items = list->data.sequence.items.start;
    bool inside = index < (size_t)(list->data.sequence.items.top - items);
    return inside ? yaml_document_get_node(&r->document, items[index]) : NULL;
}

static qn_status fail_at(const reader *r, const yaml_node_t *node, const char *fault) {
    return qn_fail(r->err, QUERN_EINPUT, "%s:%zu: %s; " REMEDY, r->place, node->start_mark.line + 1, fault);
}

static qn_status spend_on(reader *r, const char *copied) {
    r->spent += strlen(copied) + STRING_SIZE;
    if (r->spent <= QN_MAX_CARD_BYTES) return QUERN_OK;
    return qn_fail(r->err, QUERN_EINPUT, "%s: its names and paths come to more than the limit of %d MiB; " REMEDY,
                   r->place, QN_MAX_CARD_BYTES >> 20);
}

static qn_status add_paths(reader *r, qn_splits *splits, const char *split, yaml_node_t *paths) {
    qn_status rc = spend_on(r, split);
    yaml_node_t *path;
    for (size_t i = 0; !rc && (path = item(r, paths, i)); i++) {
        if (!text_of(path)) return fail_at(r, path, "a path is not a string");
        r->spent += strlen(split) + splits->names.count / 16; /* for finding the split among the others */
        if (!(rc = spend_on(r, text_of(path)))) rc = qn_splits_add(splits, split, text_of(path), r->place, r->err);
    }
    return rc;
}

static qn_status read_data_files(reader *r, qn_splits *splits, yaml_node_t *list) {
    qn_status rc = QUERN_OK;
    yaml_node_t *entry;
    for (size_t i = 0; !rc && (entry = item(r, list, i)); i++) {
        const char *split = text_of(entry) ? "train" : text_of(get(r, entry, "split"));
        yaml_node_t *paths = text_of(entry) ? entry : get(r, entry, "path");
        rc = split && paths ? add_paths(r, splits, split, paths)
                            : fail_at(r, entry, "an entry of data_files lacks its split or path");
    }
    return rc;
}

static qn_status read_folder(qn_splits *splits, const char *folder, qn_error *err) {
    while (qn_starts_with(folder, "./")) folder += 2;
    size_t length = strlen(folder);
    while (length && folder[length - 1] == '/') length--;
    if (!length || !strcmp(folder, ".")) return QUERN_OK;
    return (splits->folder = qn_strndup(folder, length)) ? QUERN_OK : qn_fail_memory(err);
}

/* Such as sep or field, which tell `datasets` how to read the files. */
static qn_status warn_of_options(reader *r, const yaml_node_t *config, qn_monitor *monitor) {
    static const char *const HARMLESS[] = {"config_name", "data_files", "data_dir", "default",
                                           "description", "version",    "features"};
    for (yaml_node_pair_t *pair = config->data.mapping.pairs.start; pair < config->data.mapping.pairs.top; pair++) {
        const char *key = text_of(yaml_document_get_node(&r->document, pair->key));
        size_t i = 0;
        while (key && i < QN_COUNT(HARMLESS) && strcmp(key, HARMLESS[i]) != 0) i++;
        if (i == QN_COUNT(HARMLESS))
            return qn_warn(
                monitor, r->err,
                "%s: options such as '%.100s' are not applied; check the samples with `quern tokenize --show`",
                r->place, key);
    }
    return QUERN_OK;
}

static bool is_default(reader *r, const yaml_node_t *config, const char *name) {
    const yaml_node_t *flag = get(r, config, "default");
    return !strcmp(name, "default") || is_plain(flag, "true") || is_plain(flag, "yes") || is_plain(flag, "on");
}

static qn_status read_configs(reader *r, qn_card *card, const char *subset, qn_monitor *monitor) {
    yaml_node_t *configs = get(r, yaml_document_get_root_node(&r->document), "configs"), *config, *chosen = NULL;
    size_t fitting = 0;
    for (size_t i = 0; (config = item(r, configs, i)); i++) {
        const char *name = text_of(get(r, config, "config_name"));
        if (!name) return fail_at(r, config, "an entry of configs has no config_name");
        if (spend_on(r, name)) return r->err->status;
        if (!qn_strings_add(&card->subsets, name)) return qn_fail_memory(r->err);
        if (*subset ? strcmp(name, subset) != 0 : item(r, configs, 1) && !is_default(r, config, name)) continue;
        chosen = config;
        fitting++;
    }
    if (!chosen || (fitting > 1 && !*subset)) return QUERN_OK;
    card->found = true;
    const char *folder = text_of(get(r, chosen, "data_dir"));
    qn_status rc = read_folder(&card->splits, folder ? folder : "", r->err);
    if (!rc) rc = read_data_files(r, &card->splits, get(r, chosen, "data_files"));
    return rc ? rc : warn_of_options(r, chosen, monitor);
}

static qn_status fail_syntax(const reader *r, const yaml_parser_t *parser) {
    if (parser->error == YAML_MEMORY_ERROR) return qn_fail_memory(r->err);
    return qn_fail(r->err, QUERN_EINPUT, "%s:%zu: not valid YAML (%s); " REMEDY, r->place,
                   parser->problem_mark.line + 1, parser->problem);
}

/* libyaml takes quadratic time in the depth, so that is checked while it streams. */
static qn_status check_depth(reader *r, yaml_parser_t *parser) {
    for (int depth = 0; depth <= MAX_DEPTH;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event)) return fail_syntax(r, parser);
        yaml_event_type_t type = event.type;
        yaml_event_delete(&event);
        if (type == YAML_DOCUMENT_END_EVENT || type == YAML_STREAM_END_EVENT) return QUERN_OK;
        depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
    }
    return qn_fail(r->err, QUERN_EINPUT, "%s: nested deeper than the limit of %d levels; " REMEDY, r->place, MAX_DEPTH);
}

static qn_status load(reader *r, yaml_parser_t *parser) {
    return yaml_parser_load(parser, &r->document) ? QUERN_OK : fail_syntax(r, parser);
}

static qn_status with_parser(qn_status (*use)(reader *, yaml_parser_t *), reader *r, const char *text, size_t length) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) return qn_fail_memory(r->err);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
    qn_status rc = use(r, &parser);
    yaml_parser_delete(&parser);
    return rc;
}

/* The length of the text up to the line that closes the front matter, or zero. */
static size_t front_matter_length(const char *text) {
    const char *start = text + strspn(text, " \t\r\n");
    if (!qn_starts_with(start, "---\n") && !qn_starts_with(start, "---\r")) return 0;
    for (const char *end = start; (end = strstr(end + 1, "\n---"));)
        if (strchr("\r\n", end[4 + strspn(end + 4, " \t")])) return (size_t)(end - text) + 1;
    return 0;
}

qn_status qn_card_read(qn_card *card, const char *path, const char *subset, const char *place, qn_monitor *monitor,
                       qn_error *err) {
    qn_text file = {0};
    qn_status rc = qn_read_whole(&file, path, QN_MAX_CARD_BYTES, err);
    size_t length = rc || !file.length ? 0 : qn_ends_with(path, ".md") ? front_matter_length(file.data) : file.length;
    reader r = {.place = place, .err = err};
    if (length && !(rc = with_parser(check_depth, &r, file.data, length)) &&
        !(rc = with_parser(load, &r, file.data, length))) {
        rc = read_configs(&r, card, subset, monitor);
        yaml_document_delete(&r.document);
    }
    qn_text_free(&file);
    return rc;
}
