#include "data/template/syntax/parser.h"

qn_value qn_parser_advance(qn_parser *p) {
    qn_value value = p->token->value;
    qn_spend(p->run, 1);
    p->token = p->token->next;
    p->run->line = p->token->line;
    return value;
}

bool qn_parser_take(qn_parser *p, const char *spelling) {
    if (!qn_parser_sees(p, spelling)) return false;
    qn_parser_advance(p);
    return true;
}

void qn_parser_unexpected(qn_parser *p, const char *wanted) {
    qn_token_kind kind = p->token->kind;
    if (kind == QN_TOKEN_LITERAL || kind == QN_TOKEN_END)
        qn_run_fail(p->run, "expected %s before %s", wanted, kind ? qn_kind_name(p->token->value.kind) : "the end");
    qn_run_fail(p->run, "expected %s before '%.*s'", wanted, QN_SHOWN(p->token->value));
}

void qn_parser_expect(qn_parser *p, const char *spelling) {
    if (qn_parser_take(p, spelling)) return;
    qn_value quoted = qn_value_extend(p->run, qn_cstr("'"), qn_cstr(spelling));
    qn_parser_unexpected(p, qn_value_extend(p->run, quoted, qn_str("'", 2)).text);
}

qn_value qn_parser_expect_kind(qn_parser *p, qn_token_kind kind, const char *what) {
    if (p->token->kind != kind) qn_parser_unexpected(p, what);
    return qn_parser_advance(p);
}

qn_node *qn_parser_node(qn_parser *p, qn_node_kind kind, qn_node *a) {
    qn_node *node = qn_run_alloc(p->run, 1, sizeof *node);
    *node = (qn_node){.kind = kind, .line = p->token->line, .a = a};
    return node;
}
