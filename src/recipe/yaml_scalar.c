#include "recipe/yaml_scalar.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"

#define DIGITS "0123456789"

static const struct {
    const char *spellings[5];
    qn_yaml_kind kind;
    int64_t integer;
} words[] = {
    {{"", "~", "null", "Null", "NULL"}, QN_YAML_NULL, 0},
    {{"true", "True", "TRUE"}, QN_YAML_BOOL, 1},
    {{"yes", "Yes", "YES"}, QN_YAML_BOOL, 1},
    {{"on", "On", "ON"}, QN_YAML_BOOL, 1},
    {{"false", "False", "FALSE"}, QN_YAML_BOOL, 0},
    {{"no", "No", "NO"}, QN_YAML_BOOL, 0},
    {{"off", "Off", "OFF"}, QN_YAML_BOOL, 0},
    {{".nan", ".NaN", ".NAN"}, QN_YAML_FLOAT, 0},
    {{"<<"}, QN_YAML_MERGE, 0},
};

static bool is_sign(char c) { return c == '-' || c == '+'; }

static size_t digit_value(char c) {
    if (!isxdigit((unsigned char)c)) return SIZE_MAX;
    return (size_t)(c <= '9' ? c - '0' : tolower((unsigned char)c) - 'a' + 10);
}

/* Returns the end of a run of digits and underscores. */
static const char *scan_digits(const char *text, size_t base, size_t *value) {
    for (*value = 0; *text == '_' || digit_value(*text) < base; text++)
        if (*text != '_') *value = qn_add(qn_mul(*value, base), digit_value(*text));
    return text;
}

/* Returns the end of the parts after the first in a number such as 1:30:00. */
static const char *scan_sixties(const char *text, size_t *value) {
    while (*text == ':') {
        size_t length = strspn(text + 1, DIGITS);
        if (length != 1 && (length != 2 || text[1] > '5')) break;
        *value = qn_add(qn_mul(*value, 60), strtoul(text + 1, NULL, 10));
        text += 1 + length;
    }
    return text;
}

static bool is_unsigned_int(const char *text, size_t *value) {
    if (!isdigit((unsigned char)*text)) return false;
    if (*text != '0') return !*scan_sixties(scan_digits(text, 10, value), value);
    if (text[1] == 'b' || text[1] == 'x') return text[2] && !*scan_digits(text + 2, text[1] == 'b' ? 2 : 16, value);
    return !*scan_digits(text, 8, value);
}

/* A float needs its point, and its exponent a sign: 1e3 is a string. */
static bool is_float(const char *text) {
    const char *number = text + is_sign(*text);
    if (!strcmp(number, ".inf") || !strcmp(number, ".Inf") || !strcmp(number, ".INF")) return true;
    if (!isdigit((unsigned char)*number) && !(*text == '.' && isdigit((unsigned char)text[1]))) return false;
    size_t value;
    const char *whole_end = scan_digits(number, 10, &value), *point = scan_sixties(whole_end, &value);
    if (*point != '.') return false;
    const char *end = scan_digits(point + 1, 10, &value);
    if (point == whole_end && (*end == 'e' || *end == 'E') && is_sign(end[1]) && end[2])
        end += 2 + strspn(end + 2, DIGITS);
    return !*end;
}

qn_yaml_kind qn_yaml_resolve(const char *text, int64_t *integer) {
    for (size_t i = 0; i < QN_COUNT(words); i++) {
        for (size_t j = 0; j < QN_COUNT(words[i].spellings) && words[i].spellings[j]; j++) {
            if (strcmp(text, words[i].spellings[j]) != 0) continue;
            *integer = words[i].integer;
            return words[i].kind;
        }
    }
    size_t magnitude;
    if (!is_unsigned_int(text + is_sign(*text), &magnitude)) return is_float(text) ? QN_YAML_FLOAT : QN_YAML_STRING;
    *integer = (int64_t)qn_min(magnitude, INT64_MAX) * (*text == '-' ? -1 : 1);
    return QN_YAML_INT;
}
