#include "data/tokenizer/added.h"

#include "base/alloc.h"

enum { LONGEST_TOKEN = 1024, MAX_TOKENS = 1 << 20, MAX_BYTES = 8 << 20, ANY_CHARACTER = 0x110000 };

typedef struct qn_added_token {
    int32_t id;
    bool single_word, lstrip, rstrip;
} added_token;

static const added_token *longest_at(const qn_added *added, qn_span text, size_t start, size_t *end) {
    const added_token *longest = NULL;
    int32_t node = 0;
    for (size_t at = start; at < text.length; at++) {
        const qn_pair *edge = qn_pair_map_find(&added->edges, (qn_pair){node, (unsigned char)text.data[at]});
        if (!edge) break;
        node = edge->first;
        if (edge->second < 0) continue;
        longest = &added->tokens[edge->second];
        *end = at + 1;
    }
    return longest;
}

static bool touches_word(qn_span text, size_t start, size_t end) {
    return (start && qn_is_word_character(qn_utf8_previous(text, &start))) ||
           (end < text.length && qn_is_word_character(qn_utf8_next(text, &end)));
}

static size_t skip_spaces_back(qn_span text, size_t from, size_t limit) {
    for (size_t at = from; at > limit && qn_is_space(qn_utf8_previous(text, &at));) from = at;
    return from;
}

static size_t skip_spaces(qn_span text, size_t from) {
    for (size_t at = from; at < text.length && qn_is_space(qn_utf8_next(text, &at));) from = at;
    return from;
}

int32_t qn_added_next(const qn_added *added, qn_added_walk *walk, qn_span *before) {
    qn_span text = walk->text;
    for (size_t start = walk->searched, end; added->count && start < text.length; start = end) {
        end = start + 1;
        if (!added->starts[(unsigned char)text.data[start]]) continue;
        const added_token *token = longest_at(added, text, start, &end);
        if (!token || (token->single_word && touches_word(text, start, end))) continue;
        if (token->lstrip) start = skip_spaces_back(text, start, walk->consumed);
        *before = qn_slice(text, qn_min(walk->consumed, start), start);
        /* As in `tokenizers`, the search goes on inside the white space that a token strips. */
        walk->searched = end;
        walk->consumed = token->rstrip ? skip_spaces(text, qn_max(end, walk->consumed)) : end;
        return token->id;
    }
    *before = qn_slice(text, walk->consumed, text.length);
    return -1;
}

bool qn_added_can_part(const qn_added *added, qn_seam seam) {
    return !qn_pair_map_find(&added->seams, (qn_pair){seam.left, seam.right}) &&
           !qn_pair_map_find(&added->seams, (qn_pair){seam.left, ANY_CHARACTER}) &&
           !qn_pair_map_find(&added->seams, (qn_pair){ANY_CHARACTER, seam.right});
}

/* What follows a token starts a text anew, and a single word looks at what precedes it. */
static bool note_seams(qn_added *added, qn_span spelling, bool single_word) {
    int32_t left = ANY_CHARACTER;
    for (size_t at = 0; at < spelling.length;) {
        bool binds = at || single_word;
        int32_t right = qn_utf8_next(spelling, &at);
        if (binds && !qn_pair_map_set(&added->seams, (qn_pair){left, right}, (qn_pair){0})) return false;
        left = right;
    }
    return qn_pair_map_set(&added->seams, (qn_pair){left, ANY_CHARACTER}, (qn_pair){0});
}

static bool insert(qn_added *added, qn_span spelling, added_token token) {
    if (!note_seams(added, spelling, token.single_word) || !qn_vocab_set(&added->spellings, spelling, token.id))
        return false;
    if (!qn_reserve(&added->tokens, &added->capacity, added->count + 1, sizeof token)) return false;
    added->starts[(unsigned char)*spelling.data] = true;
    qn_pair edge = {0, -1};
    for (size_t at = 0; at < spelling.length; at++) {
        qn_pair key = {edge.first, (unsigned char)spelling.data[at]};
        const qn_pair *known = qn_pair_map_find(&added->edges, key);
        edge = known ? *known : (qn_pair){(int32_t)added->edges.count + 1, -1};
        if (at + 1 == spelling.length && edge.second < 0) edge.second = (int32_t)added->count;
        if (!qn_pair_map_set(&added->edges, key, edge)) return false;
    }
    added->tokens[added->count++] = token;
    return true;
}

static qn_span content_of(const qn_json *entry) {
    return qn_json_span(qn_json_string(entry) ? entry : qn_json_get(entry, "content"));
}

/* `tokenizers` disregards the ids that the file states: a token outside the vocabulary takes the next free one. */
static qn_status number_tokens(qn_vocab *ids, qn_vocab *last_entries, const qn_json *list, const qn_vocab *vocab,
                               const char *place, qn_error *err) {
    if (qn_json_length(list) > MAX_TOKENS) return qn_fail_unsupported(err, place, "length of", "added_tokens");
    int32_t next = (int32_t)vocab->index.count;
    for (size_t i = 0; i < qn_json_length(list); i++) {
        qn_span content = content_of(qn_json_at(list, i));
        if (!content.data) return qn_fail_damaged(err, place, "the content of an added token");
        if (content.length > LONGEST_TOKEN) return qn_fail_unsupported(err, place, "length of the token", content.data);
        if (!content.length) continue;
        int32_t id = qn_vocab_find(ids, content);
        if (id < 0) id = qn_vocab_find(vocab, content);
        if (id < 0) id = next;
        if (id >= next) next = id + 1;
        if (!qn_vocab_set(ids, content, id) || !qn_vocab_set(last_entries, content, (int32_t)i))
            return qn_fail_memory(err);
    }
    return QUERN_OK;
}

qn_status qn_added_load(qn_added *raw, qn_added *normalized, const qn_json *list, const qn_vocab *vocab,
                        qn_normalizer *normalizer, const char *place, qn_error *err) {
    qn_vocab ids = {0}, last_entries = {0};
    qn_status rc = number_tokens(&ids, &last_entries, list, vocab, place, err);
    for (size_t i = 0, bytes = 0; !rc && i < qn_json_length(list); i++) {
        const qn_json *entry = qn_json_at(list, i);
        qn_span content = content_of(entry);
        if (qn_vocab_find(&last_entries, content) != (int32_t)i) continue;
        added_token token = {.id = qn_vocab_find(&ids, content),
                             .single_word = qn_field_flag(entry, "single_word", false),
                             .lstrip = qn_field_flag(entry, "lstrip", false),
                             .rstrip = qn_field_flag(entry, "rstrip", false)};
        bool special = qn_json_string(entry) || qn_field_flag(entry, "special", false);
        qn_added *set = qn_field_flag(entry, "normalized", !special) ? normalized : raw;
        if (set == normalized) rc = qn_normalize(normalizer, &content, false, err);
        if (!rc && (bytes += content.length) > MAX_BYTES) /* each may become a node of the trie */
            rc = qn_fail_unsupported(err, place, "length of", "added_tokens");
        if (!rc && content.length && !insert(set, content, token)) rc = qn_fail_memory(err);
    }
    qn_vocab_free(&ids);
    qn_vocab_free(&last_entries);
    return rc;
}

void qn_added_free(qn_added *added) {
    qn_pair_map_free(&added->edges);
    qn_pair_map_free(&added->seams);
    qn_vocab_free(&added->spellings);
    free(added->tokens);
    *added = (qn_added){0};
}
