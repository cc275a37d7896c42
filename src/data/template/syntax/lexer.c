#include "data/template/syntax/lexer.h"

#include <ctype.h>

#include "data/template/strings.h"

typedef struct {
    qn_run *run;
    qn_value source;
    size_t at, counted; /* run->line is the line of `counted` */
    qn_lexeme *last;
} lexer;

static void count_lines(lexer *l) {
    for (; l->counted < l->at; l->counted++) l->run->line += l->source.text[l->counted] == '\n';
}

static void emit(lexer *l, qn_token_kind kind, qn_value value) {
    qn_lexeme *token = qn_run_alloc(l->run, 1, sizeof *token);
    value.lasting = true;
    *token = (qn_lexeme){kind, l->run->line, value, token};
    l->last->next = token;
    l->last = token;
}

static int peek(const lexer *l) { return l->at < l->source.length ? (uint8_t)l->source.text[l->at] : 0; }

static bool take(lexer *l, const char *text) {
    if (!qn_str_has_at(l->run, l->source, qn_cstr(text), l->at)) return false;
    l->at += strlen(text);
    return true;
}

static void skip_space(lexer *l) {
    qn_value rest = qn_str_strip(l->run, qn_substr(l->source, l->at, l->source.length), qn_none(), QN_LEFT);
    l->at = l->source.length - rest.length;
}

static int take_sign(lexer *l) { return take(l, "-") ? '-' : take(l, "+") ? '+' : 0; }

/* Takes `closer` and the white space that goes with it. All but an output's eat one newline, as by trim_blocks. */
static bool take_closer(lexer *l, const char *closer) {
    size_t start = l->at;
    bool is_output = *closer == '}';
    int sign = take_sign(l);
    if ((is_output && sign == '+') || !take(l, closer)) {
        l->at = start;
        return false;
    }
    if (sign == '-') skip_space(l);
    if (!sign && !is_output) take(l, "\n");
    return true;
}

/* Emits the text before an opener, less what its sign or lstrip_blocks removes. */
static void emit_text(lexer *l, size_t start, size_t end, int sign) {
    qn_value text = qn_substr(l->source, start, end), bare = qn_str_strip(l->run, text, qn_none(), QN_RIGHT);
    if (sign == '-') text = bare;
    if (!sign) {
        const char *newline = memrchr(text.text + bare.length, '\n', text.length - bare.length);
        if (newline)
            text.length = (size_t)(newline + 1 - text.text);
        else if (!bare.length && (!start || text.text[-1] == '\n'))
            text.length = 0;
    }
    if (text.length) emit(l, QN_TOKEN_TEXT, text);
}

static void lex_sign(lexer *l, size_t *brackets) {
    size_t start = l->at;
    int first = peek(l);
    if (!take(l, "//") && !take(l, "**") && !take(l, "==") && !take(l, "!=") && !take(l, "<=") && !take(l, ">=")) {
        int32_t code = qn_str_next(l->source, &l->at);
        if (code >= 0x80) qn_run_refuse(l->run, "U+%04X outside a string", (unsigned)code);
        if (!code || !strchr("+-*/%~<>=.:|,;()[]{}", code)) qn_run_fail(l->run, "unexpected '%c'", code ? code : '?');
    }
    if (strchr("([{", first)) ++*brackets;
    if (strchr(")]}", first) && *brackets) --*brackets;
    emit(l, QN_TOKEN_SIGN, qn_substr(l->source, start, l->at));
}

static void lex_code(lexer *l, bool is_output) {
    const char *closer = is_output ? "}}" : "%}";
    size_t brackets = 0, first_line = l->run->line;
    emit(l, is_output ? QN_TOKEN_OPEN_OUTPUT : QN_TOKEN_OPEN_TAG, qn_cstr(is_output ? "{{" : "{%"));
    for (skip_space(l), count_lines(l); brackets || !take_closer(l, closer); skip_space(l), count_lines(l)) {
        size_t start = l->at;
        if (start == l->source.length) {
            l->run->line = first_line;
            qn_run_fail(l->run, "'%s' or a bracket is missing", closer);
        } else if (isdigit(peek(l))) {
            emit(l, QN_TOKEN_LITERAL, qn_lex_number(l->run, l->source, &l->at));
        } else if (peek(l) == '"' || peek(l) == '\'') {
            emit(l, QN_TOKEN_LITERAL, qn_lex_string(l->run, l->source, &l->at));
        } else if (isalpha(peek(l)) || peek(l) == '_') {
            while (isalnum(peek(l)) || peek(l) == '_') l->at++;
            emit(l, QN_TOKEN_NAME, qn_substr(l->source, start, l->at));
        } else {
            lex_sign(l, &brackets);
        }
    }
    emit(l, is_output ? QN_TOKEN_CLOSE_OUTPUT : QN_TOKEN_CLOSE_TAG, qn_cstr(closer));
}

static void skip_comment(lexer *l) {
    size_t end = qn_str_find(l->run, l->source, qn_cstr("#}"), l->at);
    if (end == SIZE_MAX) qn_run_fail(l->run, "a comment has no end");
    l->at = end > l->at ? end - 1 : end;
    while (!take_closer(l, "#}")) l->at++;
}

static bool take_word(lexer *l, const char *word) {
    skip_space(l);
    if (!take(l, word)) return false;
    skip_space(l);
    return true;
}

/* After the opening tag of a raw block, trim_blocks does not apply. */
static bool take_raw_opener(lexer *l) {
    size_t start = l->at;
    if (take_word(l, "raw") && (take(l, "%}") || (peek(l) == '-' && take_closer(l, "%}")))) return true;
    l->at = start;
    return false;
}

static void lex_raw(lexer *l) {
    for (size_t start = l->at;;) {
        size_t end = qn_str_find(l->run, l->source, qn_cstr("{%"), l->at);
        if (end == SIZE_MAX) qn_run_fail(l->run, "a raw block has no end");
        l->at = end + 2;
        int sign = take_sign(l);
        if (take_word(l, "endraw") && take_closer(l, "%}")) {
            emit_text(l, start, end, sign);
            return;
        }
    }
}

/* Steps past the next opener, and gives its second character, or zero at the end. */
static int take_opener(lexer *l) {
    while (l->at < l->source.length)
        if (l->source.text[l->at++] == '{' && peek(l) && strchr("{%#", peek(l))) return l->source.text[l->at++];
    return 0;
}

/* Every kind of line break becomes \n, and a last one is dropped. */
static qn_value normalize(qn_run *run, qn_value source) {
    size_t start = run->out->length;
    source = qn_str_replace(run, source, qn_cstr("\r\n"), qn_cstr("\n"), -1);
    source = qn_str_replace(run, source, qn_cstr("\r"), qn_cstr("\n"), -1);
    qn_run_write(run, source.text, source.length - (source.length && source.text[source.length - 1] == '\n'));
    return qn_value_capture(run, start);
}

const qn_lexeme *qn_lex_template(qn_run *run, qn_value source) {
    qn_lexeme head = {0};
    lexer l = {.run = run, .source = source, .at = qn_utf8_valid_length(qn_str_span(source)), .last = &head};
    if (l.at < source.length) {
        count_lines(&l);
        qn_run_fail(run, "not valid UTF-8");
    }
    l.source = normalize(run, source);
    for (l.at = 0; l.at < l.source.length; count_lines(&l)) {
        size_t start = l.at;
        int opener = take_opener(&l);
        size_t end = opener ? l.at - 2 : l.at;
        int sign = take_sign(&l);
        emit_text(&l, start, end, sign || opener == '%' || opener == '#' ? sign : '+');
        count_lines(&l);
        if (opener == '#' || (opener == '%' && take_raw_opener(&l))) {
            if (l.at < l.source.length) (opener == '#' ? skip_comment : lex_raw)(&l); /* Jinja asks no end of nothing */
        } else if (opener) {
            lex_code(&l, opener == '{');
        }
    }
    emit(&l, QN_TOKEN_END, qn_cstr("the end"));
    return head.next;
}
