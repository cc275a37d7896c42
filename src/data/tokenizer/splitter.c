/* Every pre-tokenizer is a few steps of three kinds. A piece goes through all of them before the next is cut, so no
 * list of words is ever held. */
#include "data/tokenizer/splitter.h"

#include "base/alloc.h"
#include "data/tokenizer/pattern.h"
#include "data/tokenizer/words.h"

enum { MAX_STEPS = 32, STEPS_PER_PART = 3 };

typedef enum { ISOLATED, REMOVED, CONTIGUOUS, MERGED_WITH_PREVIOUS, MERGED_WITH_NEXT } split_behavior;
typedef enum { NEVER, FIRST, ALWAYS } prepend_scheme;
typedef enum { ANYTHING, WORDS, DIGITS, ONE_CHARACTER } pattern_kind;

static const char *const BEHAVIORS[] = {"Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext"};
static const char *const SCHEMES[] = {"never", "first", "always"};

static const char *const WORD_PATTERNS[] = {QN_LLAMA3_WORDS, QN_QWEN2_WORDS, QN_QWEN3_5_WORDS, QN_TEKKEN_WORDS};
/* Digits knows one version of Unicode more than patterns do. */
static const char DIGIT[] = "[\\p{N}\\x{11DE0}-\\x{11DE9}\\x{16FF4}-\\x{16FF6}]";

typedef struct {
    enum { CUT, MARK_SPACES, SPELL_BYTES } kind;
    qn_regex *pattern; /* CUT */
    split_behavior behavior;
    bool invert;
    pattern_kind matches;
    int32_t character;
    char mark[4]; /* MARK_SPACES: the character that stands for a space */
    size_t mark_length;
    prepend_scheme scheme;
    qn_text spelled; /* the piece that this step is passing on */
} split_step;

struct qn_splitter {
    split_step steps[MAX_STEPS];
    size_t count;
    size_t room; /* by how much the steps may yet lengthen the text */
    qn_word_fn *on_word;
    void *context;
};

static qn_status pass_on(qn_splitter *splitter, size_t index, qn_span piece, bool first, qn_error *err);

/* A text is a series of stretches, each a delimiter or not. The one from `start` to `end` may yet grow. */
typedef struct {
    qn_splitter *splitter;
    size_t index;
    qn_span text;
    bool first;
    size_t start, end;
    bool ends_in_delimiter;
} cutter;

static bool joins(split_behavior behavior, bool left_is_delimiter, bool right_is_delimiter) {
    switch (behavior) {
    case CONTIGUOUS: return left_is_delimiter == right_is_delimiter;
    case MERGED_WITH_PREVIOUS: return !left_is_delimiter && right_is_delimiter;
    case MERGED_WITH_NEXT: return left_is_delimiter && !right_is_delimiter;
    default: return false;
    }
}

static qn_status finish_piece(cutter *c, qn_error *err) {
    size_t start = c->start;
    c->start = c->end;
    if (c->ends_in_delimiter && c->splitter->steps[c->index].behavior == REMOVED) return QUERN_OK;
    return pass_on(c->splitter, c->index + 1, qn_slice(c->text, start, c->end), c->first && !start, err);
}

static qn_status add_stretch(cutter *c, size_t end, bool matched, qn_error *err) {
    const split_step *step = &c->splitter->steps[c->index];
    bool delimiter = matched != step->invert;
    qn_status rc = joins(step->behavior, c->ends_in_delimiter, delimiter) ? QUERN_OK : finish_piece(c, err);
    c->end = end;
    c->ends_in_delimiter = delimiter;
    return rc;
}

static qn_status cut(cutter *c, qn_error *err) {
    qn_regex_match match = {0};
    qn_status rc;
    while (!(rc = qn_pattern_next(c->splitter->steps[c->index].pattern, c->text, &match, err)) && match.found) {
        if (match.start > c->end && (rc = add_stretch(c, match.start, false, err))) return rc;
        if ((rc = add_stretch(c, match.end, true, err))) return rc;
    }
    if (!rc && c->end < c->text.length) rc = add_stretch(c, c->text.length, false, err);
    return rc ? rc : finish_piece(c, err);
}

static void mark_spaces(split_step *step, qn_span piece, bool first) {
    bool marked =
        *piece.data == ' ' || (piece.length >= step->mark_length && !memcmp(piece.data, step->mark, step->mark_length));
    if (!marked && (step->scheme == ALWAYS || (step->scheme == FIRST && first)))
        qn_text_append(&step->spelled, step->mark, step->mark_length);
    for (const char *space; (space = memchr(piece.data, ' ', piece.length));) {
        size_t length = (size_t)(space - piece.data);
        qn_text_append(&step->spelled, piece.data, length);
        qn_text_append(&step->spelled, step->mark, step->mark_length);
        piece = qn_slice(piece, length + 1, piece.length);
    }
    qn_text_append(&step->spelled, piece.data, piece.length);
}

static void spell_bytes(qn_text *out, qn_span piece) {
    out->failed = !qn_reserve(&out->data, &out->capacity, qn_mul(piece.length, 2), 1);
    for (size_t i = 0; !out->failed && i < piece.length; i++) {
        unsigned code = qn_character_of_byte((unsigned char)piece.data[i]);
        if (code >= 0x80) out->data[out->length++] = (char)(0xC0 | code >> 6);
        out->data[out->length++] = (char)(code < 0x80 ? code : 0x80 | (code & 0x3F));
    }
}

static qn_status pass_on(qn_splitter *splitter, size_t index, qn_span piece, bool first, qn_error *err) {
    if (!piece.length) return QUERN_OK;
    if (index == splitter->count) return splitter->on_word(splitter->context, piece, err);
    split_step *step = &splitter->steps[index];
    if (step->kind == CUT)
        return cut(&(cutter){.splitter = splitter, .index = index, .text = piece, .first = first}, err);
    step->spelled.length = 0;
    if (step->kind == MARK_SPACES)
        mark_spaces(step, piece, first);
    else
        spell_bytes(&step->spelled, piece);
    if (step->spelled.failed) return qn_fail_memory(err);
    size_t gained = step->spelled.length - piece.length;
    if (gained > splitter->room) return qn_fail_growth(err, "pre-tokenizer");
    splitter->room -= gained;
    return pass_on(splitter, index + 1, qn_span_of(&step->spelled), first, err);
}

qn_status qn_split(qn_splitter *splitter, qn_span text, bool first, qn_word_fn *on_word, void *context, qn_error *err) {
    splitter->on_word = on_word;
    splitter->context = context;
    splitter->room = qn_growth_limit(text.length) - text.length;
    return pass_on(splitter, 0, text, first, err);
}

static qn_seam_fate fate_in_cut(const split_step *step, qn_seam seam) {
    if (step->invert || step->matches == ANYTHING) return QN_SEAM_UNKNOWN;
    if (step->matches == WORDS) return step->behavior == ISOLATED ? QN_SEAM_CUT : QN_SEAM_UNKNOWN;
    if (step->matches == DIGITS) return QN_SEAM_KEPT;
    if (step->character == seam.left) return QN_SEAM_UNKNOWN;
    if (step->character != seam.right) return QN_SEAM_KEPT;
    return step->behavior == MERGED_WITH_PREVIOUS ? QN_SEAM_UNKNOWN : QN_SEAM_CUT;
}

/* A piece that starts with a space or its mark gets no other. */
static qn_seam_fate fate_in_marking(const split_step *step, qn_seam *seam) {
    int32_t mark = qn_utf8_only((qn_span){step->mark, step->mark_length});
    if (seam->right == ' ') seam->right = mark;
    bool harmless = mark >= 0 && qn_ends_word(*seam) && (step->scheme != ALWAYS || seam->right == mark);
    return harmless ? QN_SEAM_KEPT : QN_SEAM_UNKNOWN;
}

qn_seam_fate qn_splitter_fate(const qn_splitter *splitter, qn_seam *seam) {
    qn_seam_fate fate = QN_SEAM_KEPT;
    for (size_t i = 0; fate == QN_SEAM_KEPT && i < splitter->count; i++) {
        const split_step *step = &splitter->steps[i];
        if (step->kind == SPELL_BYTES) return QN_SEAM_UNKNOWN;
        fate = step->kind == CUT ? fate_in_cut(step, *seam) : fate_in_marking(step, seam);
    }
    return fate;
}

static split_step *add_step(qn_splitter *splitter, split_step step) {
    splitter->steps[splitter->count] = step;
    return &splitter->steps[splitter->count++];
}

static qn_regex **add_cut(qn_splitter *splitter, split_step step) {
    step.kind = CUT;
    return &add_step(splitter, step)->pattern;
}

/* Returns `count` if the name is not there. */
static size_t index_of(const char *name, const char *const *names, size_t count) {
    size_t i = 0;
    while (i < count && strcmp(name, names[i]) != 0) i++;
    return i;
}

static qn_status load_split(qn_splitter *splitter, const qn_json *json, const char *place, qn_error *err) {
    const char *name = qn_field_string(json, "behavior", "");
    size_t behavior = index_of(name, BEHAVIORS, QN_COUNT(BEHAVIORS));
    if (behavior == QN_COUNT(BEHAVIORS)) return qn_fail_unsupported(err, place, "Split behavior", name);
    const qn_json *pattern = qn_json_get(json, "pattern");
    split_step step = {.behavior = (split_behavior)behavior,
                       .invert = qn_field_flag(json, "invert", false),
                       .character = qn_pattern_character(pattern)};
    size_t known = index_of(qn_field_string(pattern, "Regex", ""), WORD_PATTERNS, QN_COUNT(WORD_PATTERNS));
    step.matches = step.character >= 0 ? ONE_CHARACTER : known < QN_COUNT(WORD_PATTERNS) ? WORDS : ANYTHING;
    return qn_pattern_load(add_cut(splitter, step), pattern, place, err);
}

static qn_status load_byte_level(qn_splitter *splitter, const qn_json *json, const char *place, qn_error *err) {
    if (qn_field_flag(json, "add_prefix_space", true))
        add_step(splitter, (split_step){.kind = MARK_SPACES, .mark = " ", .mark_length = 1, .scheme = ALWAYS});
    qn_status rc = QUERN_OK;
    if (qn_field_flag(json, "use_regex", true))
        rc = qn_pattern_regex(add_cut(splitter, (split_step){.behavior = ISOLATED, .matches = WORDS}), QN_GPT2_WORDS,
                              place, err);
    add_step(splitter, (split_step){.kind = SPELL_BYTES});
    return rc;
}

static qn_status load_metaspace(qn_splitter *splitter, const qn_json *json, const char *place, qn_error *err) {
    const char *name = qn_field_string(json, "prepend_scheme", "always");
    size_t scheme = qn_field_flag(json, "add_prefix_space", true) ? index_of(name, SCHEMES, QN_COUNT(SCHEMES)) : NEVER;
    if (scheme == QN_COUNT(SCHEMES)) return qn_fail_unsupported(err, place, "prepend_scheme", name);
    qn_span mark = qn_json_span(qn_json_get(json, "replacement"));
    split_step step = {.kind = MARK_SPACES, .mark_length = mark.length, .scheme = (prepend_scheme)scheme};
    if (!mark.length || mark.length > sizeof step.mark) return qn_fail_damaged(err, place, "Metaspace's replacement");
    memcpy(step.mark, mark.data, mark.length);
    add_step(splitter, step);
    if (!qn_field_flag(json, "split", true)) return QUERN_OK;
    step = (split_step){.behavior = MERGED_WITH_NEXT, .matches = ONE_CHARACTER, .character = qn_utf8_only(mark)};
    return qn_pattern_literal(add_cut(splitter, step), mark, place, err);
}

static qn_status load_steps(qn_splitter *splitter, const qn_json *json, const char *place, qn_error *err) {
    if (splitter->count + STEPS_PER_PART > MAX_STEPS)
        return qn_fail_unsupported(err, place, "length of the", "pre_tokenizer");
    const char *type = qn_field_string(json, "type", "");
    if (!strcmp(type, "Split")) return load_split(splitter, json, place, err);
    if (!strcmp(type, "ByteLevel")) return load_byte_level(splitter, json, place, err);
    if (!strcmp(type, "Metaspace")) return load_metaspace(splitter, json, place, err);
    if (!strcmp(type, "Digits")) {
        split_behavior behavior = qn_field_flag(json, "individual_digits", false) ? ISOLATED : CONTIGUOUS;
        return qn_pattern_regex(add_cut(splitter, (split_step){.behavior = behavior, .matches = DIGITS}), DIGIT, place,
                                err);
    }
    if (strcmp(type, "Sequence") != 0) return qn_fail_unsupported(err, place, "pre-tokenizer", type);
    const qn_json *parts = qn_json_get(json, "pretokenizers");
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < qn_json_length(parts); i++)
        rc = load_steps(splitter, qn_json_at(parts, i), place, err);
    return rc;
}

qn_status qn_splitter_load(qn_splitter **out, const qn_json *json, const char *place, qn_error *err) {
    qn_splitter *splitter = qn_calloc(1, sizeof *splitter);
    if (!splitter) return qn_fail_memory(err);
    qn_status rc = json ? load_steps(splitter, json, place, err) : QUERN_OK;
    if (rc)
        qn_splitter_free(splitter);
    else
        *out = splitter;
    return rc;
}

void qn_splitter_free(qn_splitter *splitter) {
    if (!splitter) return;
    for (size_t i = 0; i < splitter->count; i++) {
        qn_regex_free(splitter->steps[i].pattern);
        qn_text_free(&splitter->steps[i].spelled);
    }
    free(splitter);
}
