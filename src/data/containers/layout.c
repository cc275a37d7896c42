/* Tries each dialect on the first records, and keeps the one that makes the most sense of them. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "data/containers/records.h"

enum { LOOK_AHEAD = 1 << 20, RECORDS = 48, MOST_ABOVE = 16, LONGEST_NAME = 64, MOST_WORDS = 4 };

/* What matters of a record that is not blank. */
typedef struct {
    size_t start, count, width;
    bool known, named, terse, broken;
    bool familiar; /* all its names are known ones, or labels */
} outline;

typedef struct {
    qn_reader *reader;
    qn_column_choice choice;
    qn_record record;
    outline outlines[RECORDS];
    size_t count;
} survey;

/* SIZE_MAX for what can be no name. */
static size_t words_in_name(qn_span text) {
    while (text.length && text.data[text.length - 1] == ' ') text.length--;
    if (!text.length) return 0;
    if (text.length > LONGEST_NAME || memchr(text.data, '\n', text.length) ||
        strchr(".?!]}", text.data[text.length - 1]))
        return SIZE_MAX;
    size_t words = 0;
    for (size_t i = 0; i < text.length; i++) words += text.data[i] != ' ' && (!i || text.data[i - 1] == ' ');
    return words;
}

static bool is_familiar(qn_span text) {
    char name[LONGEST_NAME + 1] = {0};
    memcpy(name, text.data, qn_min(text.length, LONGEST_NAME));
    return qn_column_named(text)->kind || qn_column_is_label(name);
}

static outline draw_outline(const survey *s, size_t start) {
    const qn_record *record = &s->record;
    outline o = {start,         record->count, qn_record_width(record, s->reader),
                 .named = true, .terse = true, .familiar = true};
    o.broken = record->fault != NULL;
    for (size_t i = 0; i < record->count; i++) {
        qn_span text = qn_cell_text(s->reader, record->cells[i]);
        bool known = qn_holds_sample(qn_column_named(text)->kind) || qn_column_is_chosen(s->choice, text);
        size_t words = known ? 1 : words_in_name(text);
        o.known |= known;
        o.familiar &= known || is_familiar(text);
        o.named &= words <= MOST_WORDS;
        o.terse &= words <= 1;
    }
    return o;
}

static void draw_outlines(survey *s, size_t at, qn_dialect dialect) {
    for (s->count = 0; s->count < RECORDS && qn_record_scan(&s->record, s->reader, at, dialect); at = s->record.end) {
        if (s->record.end >= s->reader->horizon) break; /* it is cut off */
        outline o = draw_outline(s, at);
        if (o.width) s->outlines[s->count++] = o;
        if (o.broken) s->record.end = qn_reader_find(s->reader, at, "\n"); /* a title may have any quotes */
    }
}

static size_t usual_width(const survey *s) {
    size_t usual = 0, most = 0;
    for (size_t i = 0; i < s->count; i++) {
        size_t times = 0, width = s->outlines[i].width;
        for (size_t j = 0; j < s->count; j++) times += s->outlines[j].width == width;
        if (times < most || (times == most && width < usual)) continue;
        most = times;
        usual = width;
    }
    return usual;
}

/* The first record with a known name; failing that, the first that is as wide as the data, which a title is not. Below
 * one that will do, a single known name is just a cell such as "user". */
static size_t find_header(const survey *s) {
    size_t count = qn_min(s->count, MOST_ABOVE + 1), usual = usual_width(s);
    bool passed_one = false;
    for (size_t i = 0; i < count; i++) {
        const outline *o = &s->outlines[i];
        if (o->known && !o->broken && (o->named || !i) && (o->familiar || !passed_one) &&
            (o->width >= usual || o->count > 1 || s->count == i + 1))
            return i;
        passed_one |= o->named && !o->broken && o->width >= usual;
    }
    for (size_t i = 0; i < count; i++)
        if (s->outlines[i].width >= usual) return i;
    return 0;
}

static qn_table_layout try_dialect(survey *s, size_t start, qn_dialect dialect) {
    qn_table_layout layout = {.dialect = dialect, .header = start};
    draw_outlines(s, start, dialect);
    if (!s->count) return layout;
    const outline *header = &s->outlines[layout.above = find_header(s)];
    layout.header = header->start;
    layout.width = header->count;
    layout.known = header->known && !header->broken;
    layout.named = header->named;
    layout.terse = header->terse;
    for (const outline *o = header + 1; o < s->outlines + s->count; o++) {
        bool fits = !o->broken && !header->broken && o->count >= header->width && o->width <= header->count;
        layout.fitting += fits;
        layout.unfitting += !fits;
    }
    return layout;
}

/* Between equals, the dialect that was tried first stays. */
static bool is_better(const qn_table_layout *a, const qn_table_layout *b) {
    if (a->width <= 1) return false;
    /* As a single column, any line within a quoted cell might pass for a header. */
    if (b->width == 1 && a->header < b->header && a->named && a->fitting > 1 && !a->unfitting) return true;
    if (a->known != b->known) return a->known;
    if (a->known && a->header != b->header) return a->header < b->header;
    if (!a->known && (!a->named || a->fitting < a->unfitting)) return false;
    return b->width <= 1 || a->unfitting < b->unfitting || (a->unfitting == b->unfitting && a->width > b->width);
}

/* Blanks on both sides of the names say nothing of the cells, whose leading spaces may be text. */
static bool has_spaced_header(survey *s, const qn_table_layout *layout) {
    if (!qn_record_scan(&s->record, s->reader, layout->header, layout->dialect) || s->record.fault) return false;
    qn_span first = qn_cell_text(s->reader, s->record.cells[0]);
    return s->record.count > 1 &&
           qn_reader_byte(s->reader, s->record.cells[1].start - s->record.cells[1].quoted - 1) == ' ' &&
           (!first.length || (first.data[0] != ' ' && first.data[first.length - 1] != ' '));
}

static qn_table_layout try_separator(survey *s, size_t start, char separator) {
    qn_table_layout plain = try_dialect(s, start, (qn_dialect){separator, false});
    if (separator == '\t') return plain;
    qn_table_layout spaced = try_dialect(s, start, (qn_dialect){separator, true});
    return spaced.known >= plain.known && !spaced.unfitting && has_spaced_header(s, &spaced) ? spaced : plain;
}

/* Excel's first line "sep=;", which it may quote or pad. Gives NUL if there is none. */
static char declared_separator(qn_reader *r, size_t *start) {
    size_t end = qn_reader_find(r, 0, "\n"), at = qn_reader_byte(r, 0) == '"';
    const char *line = qn_reader_data(r);
    if (end < at + 5 || strncasecmp(line + at, "sep=", 4) != 0) return '\0';
    char separator = line[at + 4];
    if ((!ispunct((unsigned char)separator) && separator != '\t') || separator == '"') return '\0';
    if (qn_reader_skip(r, at + 5, (const char[]){'"', ' ', separator, '\0'}) < end) return '\0';
    *start = end;
    return separator;
}

qn_table_layout qn_table_find_layout(qn_reader *reader, qn_column_choice choice) {
    size_t horizon = reader->horizon, start = 0;
    reader->horizon = LOOK_AHEAD;
    survey s = {.reader = reader, .choice = choice};
    char declared = declared_separator(reader, &start);
    qn_table_layout best = declared ? try_separator(&s, start, declared) : try_dialect(&s, 0, (qn_dialect){0});
    for (const char *separator = ",;\t|"; !declared && *separator; separator++) {
        qn_table_layout layout = try_separator(&s, 0, *separator);
        if (is_better(&layout, &best)) best = layout;
    }
    best.declared = declared;
    free(s.record.cells);
    reader->horizon = horizon;
    return best;
}
