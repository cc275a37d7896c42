#include "data/tokenizer/unicode.h"

#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"

enum { SPACE_MARK = 0x2581 };

typedef struct {
    int32_t first, last;
} code_range;

/* The patterns of `tokenizers` know Unicode 16, and PCRE2 10.42 knows Unicode 14. These came in between. */
static const struct {
    int32_t first, last;
    char category[3];
} RECENT[] = {{0x897, 0x897, "M"},      {0xCF3, 0xCF3, "M"},      {0xECE, 0xECE, "M"},      {0x1B4E, 0x1B4F, "P"},
              {0x1B7F, 0x1B7F, "P"},    {0x1C89, 0x1C89, "Lu"},   {0x1C8A, 0x1C8A, "Ll"},   {0x2427, 0x2429, "S"},
              {0x2FFC, 0x2FFF, "S"},    {0x31E4, 0x31E5, "S"},    {0x31EF, 0x31EF, "S"},    {0xA7CB, 0xA7CC, "Lu"},
              {0xA7CD, 0xA7CD, "Ll"},   {0xA7DA, 0xA7DA, "Lu"},   {0xA7DB, 0xA7DB, "Ll"},   {0xA7DC, 0xA7DC, "Lu"},
              {0x105C0, 0x105F3, "Lo"}, {0x10D40, 0x10D49, "Nd"}, {0x10D4A, 0x10D4D, "Lo"}, {0x10D4E, 0x10D4E, "Lm"},
              {0x10D4F, 0x10D4F, "Lo"}, {0x10D50, 0x10D65, "Lu"}, {0x10D69, 0x10D6D, "M"},  {0x10D6E, 0x10D6E, "P"},
              {0x10D6F, 0x10D6F, "Lm"}, {0x10D70, 0x10D85, "Ll"}, {0x10D8E, 0x10D8F, "S"},  {0x10EC2, 0x10EC4, "Lo"},
              {0x10EFC, 0x10EFF, "M"},  {0x1123F, 0x11240, "Lo"}, {0x11241, 0x11241, "M"},  {0x11380, 0x11389, "Lo"},
              {0x1138B, 0x1138B, "Lo"}, {0x1138E, 0x1138E, "Lo"}, {0x11390, 0x113B5, "Lo"}, {0x113B7, 0x113B7, "Lo"},
              {0x113B8, 0x113C0, "M"},  {0x113C2, 0x113C2, "M"},  {0x113C5, 0x113C5, "M"},  {0x113C7, 0x113CA, "M"},
              {0x113CC, 0x113D0, "M"},  {0x113D1, 0x113D1, "Lo"}, {0x113D2, 0x113D2, "M"},  {0x113D3, 0x113D3, "Lo"},
              {0x113D4, 0x113D5, "P"},  {0x113D7, 0x113D8, "P"},  {0x113E1, 0x113E2, "M"},  {0x116D0, 0x116E3, "Nd"},
              {0x11B00, 0x11B09, "P"},  {0x11BC0, 0x11BE0, "Lo"}, {0x11BE1, 0x11BE1, "P"},  {0x11BF0, 0x11BF9, "Nd"},
              {0x11F00, 0x11F01, "M"},  {0x11F02, 0x11F02, "Lo"}, {0x11F03, 0x11F03, "M"},  {0x11F04, 0x11F10, "Lo"},
              {0x11F12, 0x11F33, "Lo"}, {0x11F34, 0x11F3A, "M"},  {0x11F3E, 0x11F42, "M"},  {0x11F43, 0x11F4F, "P"},
              {0x11F50, 0x11F59, "Nd"}, {0x11F5A, 0x11F5A, "M"},  {0x1342F, 0x1342F, "Lo"}, {0x13440, 0x13440, "M"},
              {0x13441, 0x13446, "Lo"}, {0x13447, 0x13455, "M"},  {0x13460, 0x143FA, "Lo"}, {0x16100, 0x1611D, "Lo"},
              {0x1611E, 0x1612F, "M"},  {0x16130, 0x16139, "Nd"}, {0x16D40, 0x16D42, "Lm"}, {0x16D43, 0x16D6A, "Lo"},
              {0x16D6B, 0x16D6C, "Lm"}, {0x16D6D, 0x16D6F, "P"},  {0x16D70, 0x16D79, "Nd"}, {0x18CFF, 0x18CFF, "Lo"},
              {0x1B132, 0x1B132, "Lo"}, {0x1B155, 0x1B155, "Lo"}, {0x1CC00, 0x1CCEF, "S"},  {0x1CCF0, 0x1CCF9, "Nd"},
              {0x1CD00, 0x1CEB3, "S"},  {0x1D2C0, 0x1D2D3, "No"}, {0x1DF25, 0x1DF2A, "Ll"}, {0x1E030, 0x1E06D, "Lm"},
              {0x1E08F, 0x1E08F, "M"},  {0x1E4D0, 0x1E4EA, "Lo"}, {0x1E4EB, 0x1E4EB, "Lm"}, {0x1E4EC, 0x1E4EF, "M"},
              {0x1E4F0, 0x1E4F9, "Nd"}, {0x1E5D0, 0x1E5ED, "Lo"}, {0x1E5EE, 0x1E5EF, "M"},  {0x1E5F0, 0x1E5F0, "Lo"},
              {0x1E5F1, 0x1E5FA, "Nd"}, {0x1E5FF, 0x1E5FF, "P"},  {0x1F6DC, 0x1F6DC, "S"},  {0x1F774, 0x1F776, "S"},
              {0x1F77B, 0x1F77F, "S"},  {0x1F7D9, 0x1F7D9, "S"},  {0x1F8B2, 0x1F8BB, "S"},  {0x1F8C0, 0x1F8C1, "S"},
              {0x1FA75, 0x1FA77, "S"},  {0x1FA87, 0x1FA89, "S"},  {0x1FA8F, 0x1FA8F, "S"},  {0x1FAAD, 0x1FAAF, "S"},
              {0x1FABB, 0x1FABF, "S"},  {0x1FAC6, 0x1FAC6, "S"},  {0x1FACE, 0x1FACF, "S"},  {0x1FADA, 0x1FADC, "S"},
              {0x1FADF, 0x1FADF, "S"},  {0x1FAE8, 0x1FAE9, "S"},  {0x1FAF7, 0x1FAF8, "S"},  {0x1FBCB, 0x1FBEF, "S"},
              {0x2B739, 0x2B739, "Lo"}, {0x2EBF0, 0x2EE5D, "Lo"}, {0x31350, 0x323AF, "Lo"}};

/* The normalizers of `tokenizers` know Unicode 9. These ranges cover the later characters, up to Unicode 18, that
 * combine or decompose, and no earlier one. U+11A7 is here because utf8proc 2.8 loses it after a Hangul syllable. */
static const code_range INERT[] = {
    {0x558, 0x558},     {0x58B, 0x58C},     {0x5C8, 0x5C9},     {0x7FD, 0x7FD},     {0x897, 0x8D3},
    {0x9FE, 0x9FE},     {0xC3C, 0xC3C},     {0xD3B, 0xD3C},     {0xEBA, 0xEBA},     {0x11A7, 0x11A7},
    {0x1715, 0x1715},   {0x1ABF, 0x1AF0},   {0x1DF6, 0x1DFA},   {0x209D, 0x209F},   {0x32FF, 0x32FF},
    {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xAB69, 0xAB69},   {0x105C9, 0x107BF}, {0x10D24, 0x10F85},
    {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x11382, 0x113D0}, {0x1145E, 0x1145E}, {0x11839, 0x11A99},
    {0x11D42, 0x1612F}, {0x16D63, 0x1B126}, {0x1CCD6, 0x1D128}, {0x1D250, 0x1D281}, {0x1D6A6, 0x1D6A6},
    {0x1DF95, 0x1DFFF}, {0x1E030, 0x1E6F5}, {0x1F16C, 0x1F16C}, {0x1FBF0, 0x1FBF9}};

/* The joiners and the enclosed letters, which belong to words although their categories do not. */
static const code_range ALSO_IN_WORDS[] = {
    {0x200C, 0x200D}, {0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}};

static int compare_with_range(const void *key, const void *item) {
    int32_t code = *(const int32_t *)key;
    const code_range *range = item;
    return (code > range->last) - (code < range->first);
}

qn_seam qn_seam_at(qn_span text, size_t at) {
    size_t start = at;
    return (qn_seam){qn_utf8_previous(text, &start), qn_utf8_next(text, &at)};
}

/* Only the basic plane counts, where these categories are settled. Hangul's jamo join the letters before them. */
bool qn_ends_word(qn_seam seam) {
    if (seam.left > 0xFFFF || seam.right > 0xFFFF || (seam.left >= 0x1100 && seam.left <= 0x11FF)) return false;
    const char *left = utf8proc_category_string(seam.left), *right = utf8proc_category_string(seam.right);
    return (*left == 'L' || !strcmp(left, "Nd")) &&
           (*right == 'P' || seam.right == SPACE_MARK || qn_is_space(seam.right));
}

int qn_byte_of_character(int32_t code) {
    int byte = code < 0x100 ? code : code <= 0x120 ? code - 0x100 : code < 0x143 ? code - 0x121 + 0x7F : 0xAD;
    return qn_character_of_byte((unsigned char)byte) == (unsigned)code ? byte : -1;
}

bool qn_is_space(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool qn_is_word_character(int32_t code) {
    const char *category = utf8proc_category_string(code);
    for (size_t i = 0; i < QN_COUNT(RECENT); i++)
        if (code >= RECENT[i].first && code <= RECENT[i].last) category = RECENT[i].category;
    return *category == 'L' || *category == 'M' || !strcmp(category, "Nd") || !strcmp(category, "Nl") ||
           !strcmp(category, "Pc") ||
           bsearch(&code, ALSO_IN_WORDS, QN_COUNT(ALSO_IN_WORDS), sizeof *ALSO_IN_WORDS, compare_with_range);
}

bool qn_is_inert(int32_t code) { return bsearch(&code, INERT, QN_COUNT(INERT), sizeof *INERT, compare_with_range); }

void qn_append_recent_characters(qn_text *out, const char *category) {
    for (size_t i = 0; i < QN_COUNT(RECENT); i++)
        if (qn_starts_with(RECENT[i].category, category))
            qn_text_printf(out, "\\x{%X}-\\x{%X}", (unsigned)RECENT[i].first, (unsigned)RECENT[i].last);
}
