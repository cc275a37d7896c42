/* A template's source as tokens. White space control, comments and raw blocks end here. */
#ifndef QN_DATA_TEMPLATE_SYNTAX_LEXER_H
#define QN_DATA_TEMPLATE_SYNTAX_LEXER_H

#include "data/template/value.h"

typedef enum {
    QN_TOKEN_END,
    QN_TOKEN_TEXT,
    QN_TOKEN_OPEN_TAG,
    QN_TOKEN_CLOSE_TAG,
    QN_TOKEN_OPEN_OUTPUT,
    QN_TOKEN_CLOSE_OUTPUT,
    QN_TOKEN_NAME,
    QN_TOKEN_SIGN,
    QN_TOKEN_LITERAL
} qn_token_kind;

typedef struct qn_lexeme {
    qn_token_kind kind;
    size_t line;
    qn_value value;               /* its spelling, or what a literal stands for */
    const struct qn_lexeme *next; /* the last token, QN_TOKEN_END, follows itself */
} qn_lexeme;

const qn_lexeme *qn_lex_template(qn_run *run, qn_value source);

/* These read the literal that starts at `*at`, and step past it. */
qn_value qn_lex_string(qn_run *run, qn_value source, size_t *at);
qn_value qn_lex_number(qn_run *run, qn_value source, size_t *at);

#endif
