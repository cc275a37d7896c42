#include "data/template/letters.h"

#include <utf8proc.h>

#include "data/template/strings.h"

enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2, CAPITAL_SHARP_S = 0x1E9E };

/* Characters that have a case, though their category says nothing of it. */
static const int32_t OTHER_LOWER[][2] = {
    {0xAA, 0xAA},     {0xBA, 0xBA},     {0x2B0, 0x2B8},     {0x2C0, 0x2C1},     {0x2E0, 0x2E4},     {0x345, 0x345},
    {0x37A, 0x37A},   {0x1D2C, 0x1D6A}, {0x1D78, 0x1D78},   {0x1D9B, 0x1DBF},   {0x2071, 0x2071},   {0x207F, 0x207F},
    {0x2090, 0x209C}, {0x2170, 0x217F}, {0x24D0, 0x24E9},   {0x2C7C, 0x2C7D},   {0xA69C, 0xA69D},   {0xA770, 0xA770},
    {0xA7F8, 0xA7F9}, {0xAB5C, 0xAB5F}, {0x10780, 0x10780}, {0x10783, 0x10785}, {0x10787, 0x107B0}, {0x107B2, 0x107BA}};
static const int32_t OTHER_UPPER[][2] = {
    {0x2160, 0x216F}, {0x24B6, 0x24CF}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}};
/* Punctuation that may stand inside a word. */
static const int32_t INSIDE_WORDS[] = {'\'',   '.',    ':',    0xB7,   0x387,  0x55F,  0x5F4,  0x2018, 0x2019,
                                       0x2024, 0x2027, 0xFE13, 0xFE52, 0xFE55, 0xFF07, 0xFF0E, 0xFF1A};

static bool in_ranges(int32_t code, const int32_t ranges[][2], size_t count) {
    for (size_t i = 0; i < count && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1]) return true;
    return false;
}

static bool in_categories(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

static bool is_lower(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LL || in_ranges(code, OTHER_LOWER, QN_COUNT(OTHER_LOWER));
}

static bool is_upper(int32_t code) {
    return utf8proc_category(code) == UTF8PROC_CATEGORY_LU || in_ranges(code, OTHER_UPPER, QN_COUNT(OTHER_UPPER));
}

static bool is_cased(int32_t code) {
    return is_lower(code) || is_upper(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_LT;
}

static bool is_ignored_by_case(int32_t code) {
    for (size_t i = 0; i < QN_COUNT(INSIDE_WORDS); i++)
        if (code == INSIDE_WORDS[i]) return true;
    utf8proc_category_t category = utf8proc_category(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_LM || category == UTF8PROC_CATEGORY_SK;
}

static bool word_goes_on(qn_run *run, qn_value string, size_t at, qn_sides side) {
    while (side == QN_LEFT ? at > 0 : at < string.length) {
        qn_spend(run, 1);
        int32_t code = side == QN_LEFT ? qn_str_previous(string, &at) : qn_str_next(string, &at);
        if (!is_ignored_by_case(code)) return is_cased(code);
    }
    return false;
}

/* `code` ends at `end`. */
static void write_lower(qn_run *run, int32_t code, qn_value string, size_t end) {
    bool final =
        code == SIGMA && word_goes_on(run, string, end - 2, QN_LEFT) && !word_goes_on(run, string, end, QN_RIGHT);
    qn_str_write_code(run, final ? FINAL_SIGMA : utf8proc_tolower(code));
    if (code == DOTTED_I) qn_str_write_code(run, DOT_ABOVE);
}

/* A letter such as a ligature, which has no capital of its own, becomes the capitals of the letters that it folds to.
 */
static void write_capital(qn_run *run, int32_t code, bool title) {
    int32_t parts[4];
    utf8proc_ssize_t count = 1;
    if (code >= 0x80 && code != DOTTED_I && code != CAPITAL_SHARP_S)
        count = utf8proc_decompose_char(code, parts, QN_COUNT(parts), UTF8PROC_CASEFOLD, NULL);
    if (count < 2) {
        qn_str_write_code(run, title ? utf8proc_totitle(code) : utf8proc_toupper(code));
        return;
    }
    bool has_iota_below = code >= 0x1F80 && code <= 0x1FFC && parts[count - 1] == 0x3B9;
    if (title && (has_iota_below || !is_cased(parts[0]) || parts[0] == 0x2BC))
        qn_run_refuse(run, "the title case of U+%04X", (unsigned)code);
    for (utf8proc_ssize_t i = 0; i < count; i++)
        qn_str_write_code(run, title && i ? parts[i] : utf8proc_toupper(parts[i]));
}

qn_value qn_str_recase(qn_run *run, qn_value string, qn_casing casing) {
    size_t start = run->out->length;
    bool capital = casing != QN_LOWER;
    for (size_t at = 0; at < string.length;) {
        int32_t code = qn_str_next(string, &at);
        if (capital)
            write_capital(run, code, casing != QN_UPPER);
        else
            write_lower(run, code, string, at);
        capital = casing == QN_UPPER || (casing == QN_TITLE && !is_cased(code));
    }
    qn_value result = qn_value_capture(run, start);
    result.markup = string.markup;
    return result;
}

bool qn_str_in_case(qn_run *run, qn_value string, qn_casing casing) {
    bool seen = false;
    for (size_t at = 0; at < string.length;) {
        qn_spend(run, 1);
        int32_t code = qn_str_next(string, &at);
        if (casing == QN_LOWER ? is_lower(code) : is_upper(code))
            seen = true;
        else if (is_cased(code))
            return false;
    }
    return seen;
}

static bool in_class(qn_run *run, int32_t code, qn_character_class class) {
    if (class == QN_SPACE) return qn_code_is_space(code);
    if (class == QN_ASCII) return code < 0x80;
    if (class == QN_DIGIT && utf8proc_category(code) == UTF8PROC_CATEGORY_NO)
        qn_run_refuse(run, "isdigit on U+%04X", (unsigned)code);
    if (class == QN_DIGIT || class == QN_DECIMAL) return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
    return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO) ||
           (class == QN_ALNUM && in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO));
}

bool qn_str_in_class(qn_run *run, qn_value string, qn_character_class class) {
    for (size_t at = 0; at < string.length;) {
        qn_spend(run, 1);
        if (!in_class(run, qn_str_next(string, &at), class)) return false;
    }
    return string.length || class == QN_ASCII;
}

bool qn_code_is_printable(int32_t code) {
    return code < 0x80 ? code >= ' ' && code < 0x7F : in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}
