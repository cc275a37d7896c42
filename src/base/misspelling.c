#include "base/misspelling.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"

enum { LONGEST_NAME = 64 };

static size_t edit_distance(const char *a, const char *b) {
    size_t row[LONGEST_NAME + 1], length = strlen(b);
    if (length > LONGEST_NAME || strlen(a) > LONGEST_NAME) return SIZE_MAX;
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replace = diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = qn_min(replace, qn_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *qn_nearest(const char *word, const char *const *names, size_t count) {
    const char *nearest = NULL;
    size_t bound = qn_max(2, strlen(word) / 3) + 1;
    for (size_t i = 0; i < count; i++) {
        size_t distance = edit_distance(word, names[i]);
        if (distance >= bound) continue;
        nearest = names[i];
        bound = distance;
    }
    return nearest;
}
