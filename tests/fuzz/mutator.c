/* Mutations that leave JSON sound, and YAML's flow style too, since changes of single bytes seldom get past the syntax.
 * Keys and words come from the file that -dict names. */
#include "base/file.h"
#include "harness.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
int LLVMFuzzerInitialize(int *argc, char ***argv);

static const char *const VALUES[] = {
    "null",   "true",   "false",       "[]",          "{}",         "\"\"",       "[0]",        "[[]]",
    "[null]", "0",      "1",           "2",           "3",          "4",          "8",          "32",
    "-1",     "0.5",    "4096",        "65536",       "16777216",   "2147483647", "4294967296", "4611686018427387904",
    "1e308",  "1e-320", "\"\\u0000\"", "\"\\ud800\"", "\"\\u001b\""};

static qn_text dictionary;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    qn_error err;
    for (int i = 1; i < *argc; i++)
        if (qn_starts_with((*argv)[i], "-dict="))
            REQUIRE(!qn_read_whole(&dictionary, strchr((*argv)[i], '=') + 1, SIZE_MAX, &err));
    return 0;
}

static size_t below(unsigned *seed, size_t end) { return (size_t)rand_r(seed) % end; }

/* With its quotes. */
static qn_span any_word(unsigned *seed) {
    if (!dictionary.length) return span("\"a\"");
    size_t start = below(seed, dictionary.length);
    while (start && dictionary.data[start - 1] != '\n') start--;
    return (qn_span){dictionary.data + start, strcspn(dictionary.data + start, "\n")};
}

static bool is_among(char c, const char *set) { return c && strchr(set, c); }

static size_t end_of_value(qn_span text, size_t at) {
    bool quoted = false;
    for (size_t depth = 0; at < text.length; at++) {
        char c = text.data[at];
        quoted ^= c == '"';
        if (quoted && c == '\\') at++;
        if (quoted) continue;
        if (!depth && is_among(c, ",]}\n")) return at;
        depth = depth + is_among(c, "[{") - is_among(c, "]}");
    }
    return text.length;
}

/* What follows one of the `marks`, up to the end of a value. */
static qn_span any_after(qn_span text, const char *marks, unsigned *seed) {
    size_t at = below(seed, text.length + 1);
    while (at < text.length && !is_among(text.data[at++], marks)) continue;
    return qn_slice(text, at, end_of_value(text, at));
}

static void append(qn_text *out, qn_span text) { qn_text_append(out, text.data, text.length); }

static void append_value(qn_text *out, qn_span text, unsigned *seed) {
    size_t kind = below(seed, 4);
    qn_text_printf(out, " ");
    append(out, !kind       ? any_word(seed)
                : kind == 1 ? any_after(text, ":[", seed)
                            : span(VALUES[below(seed, QN_COUNT(VALUES))]));
}

/* Gives the piece of `text` that `out` is to replace. */
static qn_span change(qn_text *out, qn_span text, unsigned *seed) {
    enum { DROP, COPY, ADD, KINDS = 6 };
    size_t kind = below(seed, KINDS);
    qn_span piece = any_after(text, kind > ADD ? ":[" : kind == ADD ? "{," : "{[,", seed);
    if (kind > ADD) {
        append_value(out, text, seed);
        return piece;
    }
    if (kind == DROP)
        return (qn_span){piece.data, piece.length + (piece.data + piece.length < text.data + text.length)};
    append(out, kind == ADD ? any_word(seed) : below(seed, 2) ? piece : any_after(text, "{[,", seed));
    if (kind == ADD) {
        qn_text_printf(out, ":");
        append_value(out, text, seed);
    }
    qn_text_printf(out, ",");
    return (qn_span){piece.data, 0};
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    if (!below(&seed, 3)) return LLVMFuzzerMutate(data, size, capacity);
    qn_span whole = {(const char *)data, size}, rest = whole;
    qn_text replacement = {0};
    /* The first part is what a target is about. */
    qn_span piece = change(&replacement, below(&seed, 2) ? next_part(&rest) : whole, &seed);
    size_t start = (size_t)(piece.data - whole.data), changed = size - piece.length + replacement.length;
    bool fits = changed && changed <= capacity;
    if (fits) memmove(data + start + replacement.length, piece.data + piece.length, size - start - piece.length);
    if (fits && replacement.length) memcpy(data + start, replacement.data, replacement.length);
    qn_text_free(&replacement);
    return fits ? changed : LLVMFuzzerMutate(data, size, capacity);
}
