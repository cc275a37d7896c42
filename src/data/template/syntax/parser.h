/* What the parts of the parser share. The grammar is Jinja's. */
#ifndef QN_DATA_TEMPLATE_SYNTAX_PARSER_H
#define QN_DATA_TEMPLATE_SYNTAX_PARSER_H

#include "data/template/syntax/lexer.h"
#include "data/template/syntax/tree.h"

typedef struct {
    qn_run *run;
    const qn_lexeme *token;
    qn_scope *scope, *newest_scope;
    /* Jinja minds an unknown filter or test only when it is reached, if it is under a condition, and else at once. */
    const qn_node *unknown_builtin;
} qn_parser;

static inline bool qn_parser_sees(const qn_parser *p, const char *spelling) {
    return (p->token->kind == QN_TOKEN_NAME || p->token->kind == QN_TOKEN_SIGN) &&
           qn_is_text(p->token->value, spelling);
}
qn_value qn_parser_advance(qn_parser *p); /* gives the value of the token that it leaves */
bool qn_parser_take(qn_parser *p, const char *spelling);
void qn_parser_expect(qn_parser *p, const char *spelling);
qn_value qn_parser_expect_kind(qn_parser *p, qn_token_kind kind, const char *what);
_Noreturn void qn_parser_unexpected(qn_parser *p, const char *wanted);
qn_node *qn_parser_node(qn_parser *p, qn_node_kind kind, qn_node *a);

typedef enum { QN_READ_NAME, QN_SET_NAME, QN_BIND_NAME } qn_name_use;

qn_scope *qn_scope_open(qn_parser *p);
void qn_scope_offer_extras(qn_parser *p); /* to a macro, after its parameters */
void qn_scope_close(qn_parser *p);
const qn_symbol *qn_scope_use(qn_parser *p, qn_value name, qn_name_use use);
void qn_scope_withdraw_extra(qn_parser *p, qn_value name); /* since the template sets that name itself */
qn_value qn_scope_link_all(qn_parser *p);                  /* gives the names of qn_tree */

qn_node *qn_parse_expression(qn_parser *p);
qn_node *qn_parse_tuple(qn_parser *p, bool with_choice); /* one expression, or several with commas */
qn_node *qn_parse_unary(qn_parser *p);
qn_node *qn_parse_filter(qn_parser *p, qn_node *input); /* after the bar */

#endif
