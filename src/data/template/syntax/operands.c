/* What stands between operators: a name or a literal, with the subscripts, calls, filters and tests that follow it. */
#include "data/template/compare.h"
#include "data/template/syntax/parser.h"

static qn_node *constant(qn_parser *p, qn_value value) {
    qn_node *node = qn_parser_node(p, QN_NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

static bool sees_literal(const qn_parser *p, qn_kind kind) {
    return p->token->kind == QN_TOKEN_LITERAL && p->token->value.kind == kind;
}

static qn_node *parse_literal(qn_parser *p) {
    qn_value value = qn_parser_advance(p);
    while (value.kind == QN_STR && sees_literal(p, QN_STR))
        value = qn_value_extend(p->run, value, qn_parser_advance(p));
    value.growable = false; /* runs share the template, and must not write into it */
    return constant(p, value);
}

static qn_node *parse_name(qn_parser *p) {
    qn_node *node = qn_parser_node(p, QN_NODE_NAME, NULL);
    qn_value name = qn_parser_advance(p);
    if (qn_value_is_one_of(name, "true True")) return constant(p, qn_bool(true));
    if (qn_value_is_one_of(name, "false False")) return constant(p, qn_bool(false));
    if (qn_value_is_one_of(name, "none None")) return constant(p, qn_none());
    node->symbol = qn_scope_use(p, name, QN_READ_NAME);
    return node;
}

/* Takes what comes between the items of a list in brackets, or its end. */
static bool has_another(qn_parser *p, bool is_first, const char *closer) {
    if ((is_first || qn_parser_take(p, ",")) && !qn_parser_sees(p, closer)) return true;
    qn_parser_expect(p, closer);
    return false;
}

static qn_node *parse_collection(qn_parser *p, qn_node_kind kind, const char *closer) {
    qn_node *node = qn_parser_node(p, kind, NULL);
    node->variant = *closer == ')' ? QN_TUPLE : QN_LIST;
    bool is_first = true;
    for (qn_node **end = &node->a; has_another(p, is_first, closer); is_first = false) {
        *end = qn_parse_expression(p);
        end = &(*end)->next;
        if (kind != QN_NODE_DICT) continue;
        qn_parser_expect(p, ":");
        *end = qn_parse_expression(p);
        end = &(*end)->next;
    }
    return node;
}

static qn_node *parse_primary(qn_parser *p) {
    if (p->token->kind == QN_TOKEN_NAME) return parse_name(p);
    if (p->token->kind == QN_TOKEN_LITERAL) return parse_literal(p);
    if (qn_parser_take(p, "[")) return parse_collection(p, QN_NODE_ARRAY, "]");
    if (qn_parser_take(p, "{")) return parse_collection(p, QN_NODE_DICT, "}");
    if (!qn_parser_take(p, "(")) qn_parser_unexpected(p, "an expression");
    if (qn_parser_sees(p, ")")) return parse_collection(p, QN_NODE_ARRAY, ")");
    qn_node *inside = qn_parse_tuple(p, true);
    qn_parser_expect(p, ")");
    return inside;
}

static qn_node *parse_argument(qn_parser *p) {
    qn_node *node = qn_parser_node(p, QN_NODE_ARGUMENT, NULL);
    const qn_lexeme *after = p->token->next;
    if (qn_parser_take(p, "*")) {
        node->variant = QN_SPREAD_POSITIONAL;
    } else if (qn_parser_take(p, "**")) {
        node->variant = QN_SPREAD_KEYWORDS;
    } else if (p->token->kind == QN_TOKEN_NAME && after->kind == QN_TOKEN_SIGN && qn_is_text(after->value, "=")) {
        node->variant = QN_KEYWORD;
        node->value = qn_parser_advance(p);
        qn_parser_advance(p);
    }
    node->a = qn_parse_expression(p);
    return node;
}

/* After the opening parenthesis. */
static qn_node *parse_arguments(qn_parser *p) {
    qn_node *first = NULL;
    qn_value names = qn_value_empty(QN_DICT);
    int seen = 0; /* a bit for each qn_argument_kind */
    for (qn_node **end = &first; has_another(p, !first, ")"); end = &(*end)->next) {
        *end = parse_argument(p);
        int kind = (*end)->variant;
        if (seen >> QN_SPREAD_KEYWORDS || (kind == QN_POSITIONAL && seen >> QN_KEYWORD) ||
            (kind == QN_SPREAD_POSITIONAL && seen >> QN_SPREAD_POSITIONAL) ||
            (kind == QN_KEYWORD && qn_dict_find(p->run, names, (*end)->value)))
            qn_run_fail(p->run, "an argument is out of order, or given twice");
        if (kind == QN_KEYWORD) qn_dict_put(p->run, &names, (*end)->value, qn_none());
        seen |= 1 << kind;
    }
    return first;
}

static qn_node *parse_call(qn_parser *p, qn_node *callee) {
    qn_node *node = qn_parser_node(p, QN_NODE_CALL, callee);
    node->b = parse_arguments(p);
    return node;
}

static qn_node *parse_bound(qn_parser *p) {
    return qn_parser_sees(p, ":") || qn_parser_sees(p, "]") ? NULL : qn_parse_expression(p);
}

static qn_node *parse_subscript(qn_parser *p, qn_node *object) {
    qn_node *node = qn_parser_node(p, QN_NODE_ITEM, object);
    node->b = parse_bound(p);
    if (qn_parser_take(p, ":")) {
        node->kind = QN_NODE_SLICE;
        node->c = parse_bound(p);
        if (qn_parser_take(p, ":")) node->d = parse_bound(p);
    }
    if (qn_parser_sees(p, ",") || (node->kind == QN_NODE_ITEM && !node->b))
        qn_run_refuse(p->run, "a subscript with other than one index");
    qn_parser_expect(p, "]");
    return node;
}

static qn_node *parse_dotted(qn_parser *p, qn_node *object) {
    qn_node *node = qn_parser_node(p, sees_literal(p, QN_INT) ? QN_NODE_ITEM : QN_NODE_ATTRIBUTE, object);
    if (node->kind == QN_NODE_ITEM)
        node->b = parse_literal(p);
    else
        node->value = qn_parser_expect_kind(p, QN_TOKEN_NAME, "a name");
    return node;
}

static qn_node *parse_postfix(qn_parser *p, qn_node *node) {
    for (;;) {
        if (qn_parser_take(p, "."))
            node = parse_dotted(p, node);
        else if (qn_parser_take(p, "["))
            node = parse_subscript(p, node);
        else if (qn_parser_take(p, "("))
            node = parse_call(p, node);
        else
            return node;
    }
}

static qn_node *parse_builtin_name(qn_parser *p, qn_node *input, bool is_test) {
    qn_node *node = qn_parser_node(p, QN_NODE_BUILTIN, input);
    node->variant = is_test;
    node->value = qn_parser_expect_kind(p, QN_TOKEN_NAME, is_test ? "a test" : "a filter");
    if (qn_parser_sees(p, ".")) qn_run_refuse(p->run, "a dot after '%.*s'", QN_SHOWN(node->value));
    node->builtin = is_test ? qn_builtin_find(qn_tests, node->value) : qn_builtin_filter(node->value);
    if (!node->builtin && !p->scope->open_ifs && !p->unknown_builtin) p->unknown_builtin = node;
    return node;
}

qn_node *qn_parse_filter(qn_parser *p, qn_node *input) {
    qn_node *node = parse_builtin_name(p, input, false);
    if (qn_parser_take(p, "(")) node->b = parse_arguments(p);
    return node;
}

static bool sees_argument_of_test(const qn_parser *p) {
    if (p->token->kind == QN_TOKEN_NAME) return !qn_value_is_one_of(p->token->value, "else or and");
    return p->token->kind == QN_TOKEN_LITERAL || qn_parser_sees(p, "[") || qn_parser_sees(p, "{");
}

static qn_node *parse_test(qn_parser *p, qn_node *input) {
    bool negated = qn_parser_take(p, "not");
    qn_node *node = parse_builtin_name(p, input, true);
    if (qn_parser_sees(p, "is")) qn_parser_unexpected(p, "an operator");
    if (qn_parser_take(p, "("))
        node->b = parse_arguments(p);
    else if (sees_argument_of_test(p))
        node->b = qn_parser_node(p, QN_NODE_ARGUMENT, parse_postfix(p, parse_primary(p)));
    return negated ? qn_parser_node(p, QN_NODE_NOT, node) : node;
}

static qn_node *parse_signed(qn_parser *p) {
    bool negated = qn_parser_take(p, "-");
    if (!negated && !qn_parser_take(p, "+")) return parse_postfix(p, parse_primary(p));
    qn_descend(p->run);
    qn_node *node = qn_parser_node(p, QN_NODE_SIGNED, parse_signed(p));
    node->variant = negated;
    qn_ascend(p->run);
    return node;
}

qn_node *qn_parse_unary(qn_parser *p) {
    for (qn_node *node = parse_signed(p);;) {
        if (qn_parser_take(p, "|"))
            node = qn_parse_filter(p, node);
        else if (qn_parser_take(p, "is"))
            node = parse_test(p, node);
        else if (qn_parser_take(p, "("))
            node = parse_call(p, node);
        else
            return node;
    }
}
