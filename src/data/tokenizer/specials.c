#include "data/tokenizer/specials.h"

#include "base/alloc.h"
#include "data/tokenizer/names.h"
#include "data/tokenizer/tables.h"

/* A JSON array under construction, and the contents of its entries. A failed allocation sets `failed`. */
typedef struct {
    qn_json *entries;
    qn_vocab contents;
    bool failed;
} token_list;

static bool holds(const token_list *list, qn_span content) {
    return content.data && qn_vocab_find(&list->contents, content) >= 0;
}

/* Takes over `entry`, which is NULL if it could not be made. */
static void push(token_list *list, qn_json *entry) {
    if (!list->entries || !entry || json_object_array_add(list->entries, entry)) {
        qn_json_free(entry);
        list->failed = true;
        return;
    }
    qn_span content = qn_json_span(qn_token_content(entry));
    if (content.data && !qn_vocab_set(&list->contents, content, 0)) list->failed = true;
}

static void push_if_token(token_list *list, qn_json *entry) {
    if (qn_json_string(qn_token_content(entry))) push(list, json_object_get(entry));
}

static void push_each(token_list *list, qn_json *entries) {
    for (size_t i = 0; i < qn_json_length(entries); i++) push_if_token(list, qn_json_at(entries, i));
}

/* Pushes the values of an object whose keys end in `suffix`. */
static void push_values(token_list *list, qn_json *object, const char *suffix) {
    if (!json_object_is_type(object, json_type_object)) return;
    struct json_object_iter field;
    json_object_object_foreachC(object, field) {
        if (!qn_is_role(field.key) && qn_ends_with(field.key, suffix)) push_if_token(list, field.val);
    }
}

static void push_named(token_list *list, qn_json *file) {
    push_values(list, file, "_token");
    push_values(list, qn_json_get(file, "extra_special_tokens"), "");
}

/* The tokens with a role come first, then those with a name of the model's own, then the nameless. */
static void list_specials(token_list *list, const qn_tokenizer_files *files, const qn_tokenizer_class *class) {
    for (size_t role = 0; role < QN_ROLE_COUNT; role++) {
        const qn_json *source =
            qn_json_has(files->special_tokens, qn_role_names[role]) ? files->special_tokens : files->config;
        if (qn_json_has(source, qn_role_names[role]))
            push_if_token(list, qn_json_get(source, qn_role_names[role]));
        else if (class->default_tokens[role])
            push(list, json_object_new_string(class->default_tokens[role]));
    }
    size_t roles = qn_json_length(list->entries);
    push_named(list, files->config);
    if (qn_json_length(list->entries) == roles) /* a saved tokenizer lists them a second time */
        push_values(list, qn_json_get(files->config, "model_specific_special_tokens"), "");
    push_named(list, files->special_tokens);
    qn_json *nameless = qn_json_get(files->config, "extra_special_tokens");
    if (!qn_json_length(nameless)) nameless = qn_json_get(files->config, "additional_special_tokens");
    qn_json *more = qn_json_get(files->special_tokens, "extra_special_tokens");
    if (!nameless && !more) more = qn_json_get(files->special_tokens, "additional_special_tokens");
    push_each(list, nameless);
    push_each(list, more);
}

/* Tokens by the ids that the files state. Of two with the same id the later counts. */
typedef struct {
    size_t id, order;
    qn_json *entry;
} numbered_token;

typedef struct {
    numbered_token *items;
    size_t count, capacity;
    bool failed;
} numbered_tokens;

/* Takes over `entry`, like push. */
static void add_numbered(numbered_tokens *tokens, size_t id, qn_json *entry) {
    if (entry && qn_reserve(&tokens->items, &tokens->capacity, tokens->count + 1, sizeof *tokens->items)) {
        tokens->items[tokens->count] = (numbered_token){id, tokens->count, entry};
        tokens->count++;
        return;
    }
    qn_json_free(entry);
    tokens->failed = true;
}

static int compare_numbered(const void *a, const void *b) {
    const numbered_token *x = a, *y = b;
    return x->id != y->id ? (x->id > y->id) - (x->id < y->id) : (x->order > y->order) - (x->order < y->order);
}

/* added_tokens.json gives no options, so an ordinary token there has the defaults of an object. */
static qn_json *bare_entry(const char *content, bool special) {
    qn_json *string = json_object_new_string(content);
    if (special || !string) return string;
    qn_json *entry = json_object_new_object();
    if (entry && !qn_json_add(entry, "content", string)) return entry;
    qn_json_free(string);
    qn_json_free(entry);
    return NULL;
}

static void collect_numbered(numbered_tokens *tokens, const qn_tokenizer_files *files, const token_list *specials) {
    struct json_object_iter field;
    qn_json *decoder = qn_json_get(files->config, "added_tokens_decoder");
    if (json_object_is_type(decoder, json_type_object)) {
        json_object_object_foreachC(decoder, field) {
            if (field.val) add_numbered(tokens, strtoull(field.key, NULL, 10), json_object_get(field.val));
        }
        return;
    }
    size_t id;
    if (files->added_tokens) {
        json_object_object_foreachC(files->added_tokens, field) {
            bool special = holds(specials, (qn_span){field.key, strlen(field.key)});
            if (qn_json_size(field.val, &id)) add_numbered(tokens, id, bare_entry(field.key, special));
        }
    }
    const qn_json *own = qn_json_get(files->tokenizer, "added_tokens");
    for (size_t i = 0; i < qn_json_length(own); i++)
        if (qn_json_size(qn_json_get(qn_json_at(own, i), "id"), &id))
            add_numbered(tokens, id, json_object_get(qn_json_at(own, i)));
}

static void push_numbered(token_list *list, const qn_tokenizer_files *files, const token_list *specials) {
    numbered_tokens tokens = {0};
    collect_numbered(&tokens, files, specials);
    if (tokens.count) qsort(tokens.items, tokens.count, sizeof *tokens.items, compare_numbered);
    for (size_t i = 0; i < tokens.count; i++) {
        if (i + 1 < tokens.count && tokens.items[i + 1].id == tokens.items[i].id)
            qn_json_free(tokens.items[i].entry);
        else
            push(list, tokens.items[i].entry);
    }
    list->failed |= tokens.failed;
    free(tokens.items);
}

qn_status qn_gather_added_tokens(qn_tokenizer_files *files, const qn_tokenizer_class *class, qn_error *err) {
    token_list all = {.entries = json_object_new_array()}, specials = {.entries = json_object_new_array()};
    list_specials(&specials, files, class);
    if (!class->describe) push_each(&all, qn_json_get(files->tokenizer, "added_tokens"));
    push_numbered(&all, files, &specials);
    for (size_t i = 0; i < qn_json_length(specials.entries); i++) {
        qn_json *entry = qn_json_at(specials.entries, i), *content = qn_token_content(entry);
        if (class->resets_special_tokens)
            push_if_token(&all, content);
        else if (!holds(&all, qn_json_span(content)))
            push_if_token(&all, entry);
    }
    bool failed =
        all.failed || specials.failed || !all.entries || qn_json_add(files->tokenizer, "added_tokens", all.entries);
    if (failed) qn_json_free(all.entries);
    qn_json_free(specials.entries);
    qn_vocab_free(&all.contents);
    qn_vocab_free(&specials.contents);
    return failed ? qn_fail_memory(err) : QUERN_OK;
}
