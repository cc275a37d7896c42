/* Expressions with an operator between their parts, from the tightest to the loosest. */
#include "data/template/arithmetic.h"
#include "data/template/compare.h"
#include "data/template/syntax/parser.h"

enum { POWER, PRODUCT, CONCAT, SUM, COMPARISON, NOT, AND, OR };

static const struct {
    const char *spelling;
    int level;
    qn_node_kind kind;
    int variant;
} OPERATORS[] = {
    {"**", POWER, QN_NODE_COMPUTE, QN_POWER},    {"*", PRODUCT, QN_NODE_COMPUTE, QN_TIMES},
    {"/", PRODUCT, QN_NODE_COMPUTE, QN_DIVIDE},  {"//", PRODUCT, QN_NODE_COMPUTE, QN_FLOOR_DIVIDE},
    {"%", PRODUCT, QN_NODE_COMPUTE, QN_MODULO},  {"~", CONCAT, QN_NODE_CONCAT, 0},
    {"+", SUM, QN_NODE_COMPUTE, QN_PLUS},        {"-", SUM, QN_NODE_COMPUTE, QN_MINUS},
    {"==", COMPARISON, QN_NODE_RELATION, QN_EQ}, {"!=", COMPARISON, QN_NODE_RELATION, QN_NE},
    {"<", COMPARISON, QN_NODE_RELATION, QN_LT},  {"<=", COMPARISON, QN_NODE_RELATION, QN_LE},
    {">", COMPARISON, QN_NODE_RELATION, QN_GT},  {">=", COMPARISON, QN_NODE_RELATION, QN_GE},
    {"in", COMPARISON, QN_NODE_RELATION, QN_IN}, {"not", COMPARISON, QN_NODE_RELATION, QN_NOT_IN},
    {"and", AND, QN_NODE_LOGIC, false},          {"or", OR, QN_NODE_LOGIC, true},
};

static qn_node *take_operator(qn_parser *p, int level) {
    for (size_t i = 0; i < QN_COUNT(OPERATORS); i++) {
        if (OPERATORS[i].level != level || !qn_parser_sees(p, OPERATORS[i].spelling)) continue;
        qn_node *node = qn_parser_node(p, OPERATORS[i].kind, NULL);
        node->variant = OPERATORS[i].variant;
        if (qn_is_text(qn_parser_advance(p), "not")) qn_parser_expect(p, "in");
        return node;
    }
    return NULL;
}

static qn_node *parse_level(qn_parser *p, int level);

static qn_node *parse_comparison(qn_parser *p) {
    qn_node *first = parse_level(p, SUM), *relations = NULL;
    for (qn_node **end = &relations; (*end = take_operator(p, COMPARISON)); end = &(*end)->next)
        (*end)->a = parse_level(p, SUM);
    if (!relations) return first;
    qn_node *node = qn_parser_node(p, QN_NODE_COMPARE, first);
    node->b = relations;
    return node;
}

static qn_node *parse_level(qn_parser *p, int level) {
    qn_descend(p->run);
    qn_node *node;
    if (level < POWER) {
        node = qn_parse_unary(p);
    } else if (level == COMPARISON) {
        node = parse_comparison(p);
    } else if (level == NOT && qn_parser_take(p, "not")) {
        node = qn_parser_node(p, QN_NODE_NOT, parse_level(p, NOT));
    } else {
        node = parse_level(p, level - 1);
        for (qn_node *next; (next = take_operator(p, level)); node = next) {
            next->a = node;
            next->b = parse_level(p, level - 1);
        }
    }
    qn_ascend(p->run);
    return node;
}

qn_node *qn_parse_expression(qn_parser *p) {
    const qn_node *unknown_before = p->unknown_builtin;
    qn_descend(p->run);
    qn_node *node = parse_level(p, OR);
    while (qn_parser_take(p, "if")) {
        node = qn_parser_node(p, QN_NODE_CHOICE, node);
        node->b = parse_level(p, OR);
        if (qn_parser_take(p, "else")) node->c = qn_parse_expression(p);
        p->unknown_builtin = unknown_before;
    }
    qn_ascend(p->run);
    return node;
}

static bool at_end_of_tuple(const qn_parser *p) {
    return p->token->kind == QN_TOKEN_CLOSE_TAG || p->token->kind == QN_TOKEN_CLOSE_OUTPUT || qn_parser_sees(p, ")");
}

qn_node *qn_parse_tuple(qn_parser *p, bool with_choice) {
    qn_node *first = with_choice ? qn_parse_expression(p) : parse_level(p, OR);
    if (!qn_parser_sees(p, ",")) return first;
    for (qn_node *last = first; qn_parser_take(p, ",") && !at_end_of_tuple(p); last = last->next)
        last->next = with_choice ? qn_parse_expression(p) : parse_level(p, OR);
    qn_node *tuple = qn_parser_node(p, QN_NODE_ARRAY, first);
    tuple->variant = QN_TUPLE;
    return tuple;
}
