/* Tags, and the text between them. */
#include "data/template/syntax/parser.h"

static qn_node *parse_statements(qn_parser *p, const char *enders);

/* The rest of a tag, and the statements up to one of `enders`, whose name comes next. */
static qn_node *parse_body(qn_parser *p, const char *enders) {
    size_t line = p->token->line;
    qn_parser_take(p, ":");
    qn_parser_expect_kind(p, QN_TOKEN_CLOSE_TAG, "'%}'");
    qn_node *body = parse_statements(p, enders);
    if (p->token->kind != QN_TOKEN_END) return body;
    p->run->line = line;
    qn_run_fail(p->run, "'%s' is missing", strstr(enders, "end"));
}

/* The same, for a tag that has a scope of its own and nothing before its end. */
static qn_node *parse_scoped_body(qn_parser *p, const char *ender) {
    qn_node *body = parse_body(p, ender);
    qn_parser_advance(p);
    qn_scope_close(p);
    return body;
}

static qn_node *open_scoped(qn_parser *p, qn_node_kind kind) {
    qn_node *node = qn_parser_node(p, kind, NULL);
    node->scope = qn_scope_open(p);
    return node;
}

/* A name that is to be set. It has no symbol until declare() is called. */
static qn_node *parse_new_name(qn_parser *p) {
    qn_node *node = qn_parser_node(p, QN_NODE_NAME, NULL);
    node->value = qn_parser_expect_kind(p, QN_TOKEN_NAME, "a name");
    if (qn_value_is_one_of(node->value, "true True false False none None"))
        qn_run_fail(p->run, "'%.*s' cannot be set", QN_SHOWN(node->value));
    if (qn_is_text(node->value, "loop")) qn_run_refuse(p->run, "a variable of its own named 'loop'");
    if (!qn_parser_sees(p, ".")) qn_scope_withdraw_extra(p, node->value);
    return node;
}

static qn_node *parse_target(qn_parser *p, bool with_namespace);

static qn_node *parse_one_target(qn_parser *p, bool with_namespace) {
    if (qn_parser_take(p, "(")) {
        qn_descend(p->run);
        qn_node *inside = parse_target(p, false);
        qn_ascend(p->run);
        qn_parser_expect(p, ")");
        return inside;
    }
    qn_node *node = parse_new_name(p);
    if (!with_namespace || !qn_parser_take(p, ".")) return node;
    node = qn_parser_node(p, QN_NODE_ATTRIBUTE, node);
    node->value = qn_parser_expect_kind(p, QN_TOKEN_NAME, "a name");
    return node;
}

static qn_node *parse_target(qn_parser *p, bool with_namespace) {
    qn_node *first = parse_one_target(p, with_namespace);
    if (!qn_parser_sees(p, ",")) return first;
    for (qn_node *last = first; qn_parser_take(p, ",") && !qn_parser_sees(p, ")"); last = last->next)
        last->next = parse_one_target(p, with_namespace);
    qn_node *tuple = qn_parser_node(p, QN_NODE_ARRAY, first);
    tuple->variant = QN_TUPLE;
    return tuple;
}

static qn_node *declare(qn_parser *p, qn_node *target, qn_name_use use) {
    if (target->kind == QN_NODE_NAME) target->symbol = qn_scope_use(p, target->value, use);
    if (target->kind == QN_NODE_ATTRIBUTE) declare(p, target->a, QN_READ_NAME);
    for (qn_node *part = target->kind == QN_NODE_ARRAY ? target->a : NULL; part; part = part->next)
        declare(p, part, use);
    return target;
}

static qn_node *parse_block(qn_parser *p, bool is_filter) {
    qn_node *block = open_scoped(p, QN_NODE_BLOCK);
    if (is_filter) block->b = qn_parse_filter(p, NULL);
    while (qn_parser_take(p, "|")) block->b = qn_parse_filter(p, block->b);
    const qn_symbol *in_filters = block->scope->symbols;
    /* Jinja looks for no names there, and fails on those that it has not met elsewhere. */
    if (in_filters && !is_filter) qn_run_refuse(p->run, "a variable in the filter of a block 'set'");
    block->a = parse_scoped_body(p, is_filter ? "endfilter" : "endset");
    for (; in_filters; in_filters = in_filters->next) qn_scope_use(p, in_filters->name, QN_READ_NAME);
    return block;
}

static qn_node *parse_set(qn_parser *p) {
    qn_node *node = qn_parser_node(p, QN_NODE_SET, parse_target(p, true));
    node->b = qn_parser_take(p, "=") ? qn_parse_tuple(p, true) : parse_block(p, false);
    declare(p, node->a, QN_SET_NAME);
    return node;
}

static qn_node *parse_if(qn_parser *p) {
    qn_node *first = NULL, **otherwise = &first;
    p->scope->open_ifs++;
    do {
        qn_node *node = *otherwise = qn_parser_node(p, QN_NODE_IF, qn_parse_tuple(p, false));
        node->b = parse_body(p, "elif else endif");
        otherwise = &node->c;
    } while (qn_parser_take(p, "elif"));
    if (qn_parser_take(p, "else")) *otherwise = parse_body(p, "endif");
    qn_parser_advance(p);
    p->scope->open_ifs--;
    return first;
}

/* Opens a scope with the loop's target, which starts at `target`. The body and the condition each need one. */
static qn_node *open_turn(qn_parser *p, const qn_lexeme *target) {
    const qn_lexeme *resume = p->token;
    qn_node *turn = open_scoped(p, QN_NODE_BODY);
    p->token = target;
    turn->a = declare(p, parse_target(p, false), QN_BIND_NAME);
    p->token = resume;
    return turn;
}

static qn_node *parse_for(qn_parser *p) {
    qn_node *node = qn_parser_node(p, QN_NODE_FOR, NULL);
    const qn_lexeme *target = p->token;
    parse_target(p, false);
    qn_parser_expect(p, "in");
    node->b = qn_parse_tuple(p, false);
    if (qn_parser_take(p, "if")) {
        node->c = open_turn(p, target);
        node->c->b = qn_parse_expression(p);
        qn_scope_close(p);
    }
    node->variant = qn_parser_take(p, "recursive");
    node->a = open_turn(p, target);
    node->symbol = qn_scope_use(p, qn_cstr("loop"), QN_BIND_NAME);
    p->scope->in_loop = true;
    node->a->b = parse_body(p, "else endfor");
    qn_scope_close(p);
    if (qn_is_text(qn_parser_advance(p), "else")) {
        node->d = open_scoped(p, QN_NODE_BODY);
        p->scope->in_loop &= !node->variant;
        node->d->b = parse_scoped_body(p, "endfor");
    }
    return node;
}

static qn_node *parse_with(qn_parser *p) {
    qn_node *sets = NULL;
    for (qn_node **end = &sets; p->token->kind != QN_TOKEN_CLOSE_TAG; end = &(*end)->next) {
        if (sets) qn_parser_expect(p, ",");
        *end = qn_parser_node(p, QN_NODE_SET, parse_target(p, false));
        qn_parser_expect(p, "=");
        (*end)->b = qn_parse_expression(p);
    }
    qn_node *node = open_scoped(p, QN_NODE_WITH);
    for (node->a = sets; sets; sets = sets->next) declare(p, sets->a, QN_BIND_NAME);
    node->b = parse_scoped_body(p, "endwith");
    return node;
}

/* Opens a macro's scope, and reads its parameters if there is a parenthesis. */
static qn_node *open_macro(qn_parser *p, qn_value name, bool with_parameters) {
    qn_node *node = open_scoped(p, QN_NODE_MACRO), *last = NULL;
    node->value = name;
    p->scope->in_loop = false;
    if (with_parameters) qn_parser_expect(p, "(");
    while (with_parameters && !qn_parser_take(p, ")")) {
        if (last) qn_parser_expect(p, ",");
        qn_node *parameter = declare(p, parse_new_name(p), QN_BIND_NAME);
        if (qn_is_text(parameter->value, "caller")) qn_run_refuse(p->run, "a parameter named 'caller'");
        if (qn_parser_take(p, "=")) parameter->a = qn_parse_expression(p);
        for (const qn_node *other = node->a; other; other = other->next) {
            qn_spend(p->run, 1);
            if (other->symbol == parameter->symbol || (other->a && !parameter->a))
                qn_run_fail(p->run, "the parameter '%.*s' is out of order, or named twice", QN_SHOWN(parameter->value));
        }
        last = *(last ? &last->next : &node->a) = parameter;
    }
    qn_scope_offer_extras(p);
    return node;
}

static qn_node *parse_macro(qn_parser *p) {
    qn_node *node = qn_parser_node(p, QN_NODE_SET, declare(p, parse_new_name(p), QN_SET_NAME));
    node->b = open_macro(p, node->a->value, true);
    node->b->b = parse_scoped_body(p, "endmacro");
    return node;
}

static qn_node *output_of_string(qn_parser *p, qn_node *expression) {
    qn_node *node = qn_parser_node(p, QN_NODE_OUTPUT, expression);
    node->variant = true;
    return node;
}

/* The body becomes a macro, which is passed as `caller`. */
static qn_node *parse_call(qn_parser *p) {
    qn_node *macro = open_macro(p, qn_cstr("caller"), qn_parser_sees(p, "("));
    qn_scope *inside = p->scope;
    qn_scope_close(p);
    qn_node *call = qn_parse_expression(p), *argument = qn_parser_node(p, QN_NODE_ARGUMENT, macro);
    if (call->kind != QN_NODE_CALL) qn_parser_unexpected(p, "a call");
    argument->variant = QN_KEYWORD;
    argument->value = macro->value;
    argument->next = call->b;
    call->b = argument;
    p->scope = inside;
    macro->b = parse_scoped_body(p, "endcall");
    return output_of_string(p, call);
}

/* transformers marks the assistant's text with this tag, and runs the body as a macro. */
static qn_node *parse_generation(qn_parser *p) {
    qn_node *macro = open_macro(p, qn_cstr("generation"), false);
    macro->b = parse_scoped_body(p, "endgeneration");
    return output_of_string(p, qn_parser_node(p, QN_NODE_CALL, macro));
}

static qn_node *parse_tag(qn_parser *p) {
    if (qn_parser_take(p, "if")) return parse_if(p);
    if (qn_parser_take(p, "for")) return parse_for(p);
    if (qn_parser_take(p, "set")) return parse_set(p);
    if (qn_parser_take(p, "macro")) return parse_macro(p);
    if (qn_parser_take(p, "call")) return parse_call(p);
    if (qn_parser_take(p, "with")) return parse_with(p);
    if (qn_parser_take(p, "filter")) return output_of_string(p, parse_block(p, true));
    if (qn_parser_take(p, "generation")) return parse_generation(p);
    qn_value name = qn_parser_expect_kind(p, QN_TOKEN_NAME, "a tag's name");
    bool leaves_turn = qn_value_is_one_of(name, "break continue");
    if (leaves_turn && p->scope->in_loop)
        return qn_parser_node(p, qn_is_text(name, "break") ? QN_NODE_BREAK : QN_NODE_CONTINUE, NULL);
    if (leaves_turn || qn_value_is_one_of(name, "elif else") || (name.length > 3 && !memcmp(name.text, "end", 3)))
        qn_run_fail(p->run, "'%.*s' is out of place", QN_SHOWN(name));
    qn_run_refuse(p->run, "the tag '%.*s'", QN_SHOWN(name));
}

/* NULL at a tag that is one of `enders`. */
static qn_node *parse_statement(qn_parser *p, const char *enders) {
    qn_token_kind kind = p->token->kind;
    qn_node *node = qn_parser_node(p, QN_NODE_OUTPUT, NULL);
    qn_value text = qn_parser_advance(p);
    if (kind == QN_TOKEN_TEXT) {
        node->a = qn_parser_node(p, QN_NODE_CONSTANT, NULL);
        node->a->value = text;
    } else if (kind == QN_TOKEN_OPEN_OUTPUT) {
        node->a = qn_parse_tuple(p, true);
        qn_parser_expect_kind(p, QN_TOKEN_CLOSE_OUTPUT, "'}}'");
    } else {
        if (p->token->kind == QN_TOKEN_NAME && qn_value_is_one_of(p->token->value, enders)) return NULL;
        node = parse_tag(p);
        qn_parser_expect_kind(p, QN_TOKEN_CLOSE_TAG, "'%}'");
    }
    return node;
}

static qn_node *parse_statements(qn_parser *p, const char *enders) {
    qn_node *first = NULL, **end = &first;
    qn_descend(p->run);
    while (p->token->kind != QN_TOKEN_END && (*end = parse_statement(p, enders))) end = &(*end)->next;
    qn_ascend(p->run);
    return first;
}

qn_tree qn_parse_template(qn_run *run, qn_value source) {
    qn_parser p = {.run = run, .token = qn_lex_template(run, source)};
    run->line = 1;
    qn_tree tree = {.scope = qn_scope_open(&p)};
    tree.statements = parse_statements(&p, "");
    const qn_node *unknown = p.unknown_builtin;
    if (unknown) {
        run->line = unknown->line;
        qn_run_refuse(run, "the %s '%.*s'", unknown->variant ? "test" : "filter", QN_SHOWN(unknown->value));
    }
    tree.names = qn_scope_link_all(&p);
    return tree;
}
