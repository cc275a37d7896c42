#include "job/brief.h"

#include <string.h>

#include "base/alloc.h"

enum { LONGEST_BRIEF = 1500, LONGEST_NUMBER = 9 };

/* A name, cut around its first number. */
typedef struct {
    char *head;       /* owns both; the whole name if it has no number */
    const char *tail; /* NULL if it has no number */
    size_t number;
} cut_name;

/* The length of the dotted part that starts here if it is a number, or else zero. */
static size_t number_length(const char *part) {
    size_t length = strspn(part, "0123456789");
    return length <= LONGEST_NUMBER && (!part[length] || part[length] == '.') ? length : 0;
}

static bool cut(cut_name *out, const char *name) {
    if (!(out->head = qn_strdup(name))) return false;
    qn_make_printable(out->head);
    for (char *dot = strchr(out->head, '.'); dot; dot = strchr(dot + 1, '.')) {
        size_t length = number_length(dot + 1);
        if (length && out->tail) {
            dot[1] = '*';
            memmove(dot + 2, dot + 1 + length, strlen(dot + 1 + length) + 1);
        } else if (length) {
            out->number = strtoul(dot + 1, NULL, 10);
            out->tail = dot + 1 + length + (dot[1 + length] == '.');
            *dot = '\0';
        }
    }
    return true;
}

static int compare_words(const cut_name *a, const cut_name *b) {
    int order = strcmp(a->head, b->head);
    if (order) return order;
    return a->tail && b->tail ? strcmp(a->tail, b->tail) : !b->tail - !a->tail;
}

static int compare_names(const void *first, const void *second) {
    const cut_name *a = first, *b = second;
    int order = compare_words(a, b);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

void qn_numbers_in_brief(qn_text *text, const size_t *numbers, size_t count) {
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && numbers[last + 1] <= numbers[last] + 1) last++;
        qn_text_printf(text, "%s%zu", first ? "," : "", numbers[first]);
        if (numbers[last] > numbers[first]) qn_text_printf(text, "-%zu", numbers[last]);
    }
}

static void append_ranges(qn_text *text, const cut_name *names, size_t count) {
    size_t *numbers = qn_calloc(count, sizeof *numbers);
    text->failed |= !numbers;
    if (!numbers) return;
    for (size_t i = 0; i < count; i++) numbers[i] = names[i].number;
    qn_text_printf(text, ".");
    qn_numbers_in_brief(text, numbers, count);
    free(numbers);
}

/* One line for names that differ only in their numbers: the head and the ranges, then a tab and the tail. */
static bool add_line(qn_strings *lines, const cut_name *names, size_t count) {
    qn_text line = {0};
    qn_text_printf(&line, "%s", names->head);
    if (names->tail) append_ranges(&line, names, count);
    if (names->tail && *names->tail) qn_text_printf(&line, "\t%s", names->tail);
    bool added = !line.failed && qn_strings_add(lines, line.data);
    qn_text_free(&line);
    return added;
}

static char *join(const qn_strings *lines) {
    qn_text text = {0};
    qn_text_printf(&text, "%s", "");
    for (size_t i = 0; i < lines->count && text.length <= LONGEST_BRIEF; i++) {
        const char *line = lines->items[i];
        size_t head = strcspn(line, "\t");
        bool continues = i && line[head] && !strncmp(line, lines->items[i - 1], head + 1);
        if (!continues) qn_text_printf(&text, "%s%.*s", i ? "; " : "", (int)qn_min(head, LONGEST_BRIEF), line);
        if (line[head]) qn_text_printf(&text, "%c %.*s", continues ? ',' : ':', LONGEST_BRIEF, line + head + 1);
        if (text.length > LONGEST_BRIEF && i + 1 < lines->count) qn_text_printf(&text, " and more");
    }
    if (text.failed) qn_text_free(&text);
    if (text.data) qn_make_printable(text.data); /* a cut may have split a character */
    return text.data;
}

char *qn_names_in_brief(const char *const *names, size_t count) {
    cut_name *cuts = qn_calloc(count, sizeof *cuts);
    if (!cuts) return NULL;
    qn_strings lines = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) ok = cut(&cuts[i], names[i]);
    if (ok) qsort(cuts, count, sizeof *cuts, compare_names);
    for (size_t first = 0, end = 0; ok && first < count; first = end) {
        while (end < count && !compare_words(&cuts[first], &cuts[end])) end++;
        ok = add_line(&lines, cuts + first, end - first);
    }
    qn_strings_sort(&lines);
    char *brief = ok ? join(&lines) : NULL;
    qn_strings_free(&lines);
    for (size_t i = 0; i < count; i++) free(cuts[i].head);
    free(cuts);
    return brief;
}
