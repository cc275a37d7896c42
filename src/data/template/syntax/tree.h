/* A parsed template. */
#ifndef QN_DATA_TEMPLATE_SYNTAX_TREE_H
#define QN_DATA_TEMPLATE_SYNTAX_TREE_H

#include "data/template/builtins/builtins.h"

/* A name that a scope mentions. Each time the scope is entered it gets the value that it has in the nearest scope
 * around that mentions it too. Without one it gets the variable's, unless the scope's first use is to set it for
 * certain. */
typedef struct qn_symbol {
    qn_value name;
    size_t slot, number; /* in its scope, and among the template's names */
    bool starts_undefined;
    size_t levels_up, outer_slot; /* zero levels if no scope around mentions it */
    struct qn_symbol *next;
} qn_symbol;

/* What a macro is given beside its parameters, if its body mentions the name. */
enum { QN_VARARGS, QN_KWARGS, QN_CALLER, QN_EXTRA_COUNT };

/* The template, a macro, a turn of a loop and the like, but not an `if`. What is set inside is not seen outside. */
typedef struct qn_scope {
    struct qn_scope *outer, *older;
    qn_symbol *symbols;
    size_t count;
    const qn_symbol *extras[QN_EXTRA_COUNT];
    /* Only the parser needs the rest. */
    bool offers[QN_EXTRA_COUNT], in_loop;
    size_t open_ifs;
} qn_scope;

/* Lists are linked by `next`. The letters say which fields hold what. */
typedef enum {
    QN_NODE_CONSTANT,  /* value */
    QN_NODE_NAME,      /* symbol; as a parameter, with the default a */
    QN_NODE_ARRAY,     /* the list a, as the kind `variant` */
    QN_NODE_DICT,      /* the list a, keys and values by turns */
    QN_NODE_ATTRIBUTE, /* a.value */
    QN_NODE_ITEM,      /* a[b] */
    QN_NODE_SLICE,     /* a[b:c:d] */
    QN_NODE_CALL,      /* a(b) */
    QN_NODE_BUILTIN,   /* a | value(b), or with `variant` set, a is value(b); without a, on the text of a block */
    QN_NODE_ARGUMENT,  /* a, of the qn_argument_kind `variant`, with the name `value` */
    QN_NODE_NOT,       /* not a */
    QN_NODE_SIGNED,    /* +a, or with `variant` set, -a */
    QN_NODE_COMPUTE,   /* a and b under the qn_operator `variant` */
    QN_NODE_CONCAT,    /* a ~ b */
    QN_NODE_COMPARE,   /* a, and the list b of QN_NODE_RELATION */
    QN_NODE_RELATION,  /* the qn_relation `variant` to a */
    QN_NODE_LOGIC,     /* a and b, or with `variant` set, a or b */
    QN_NODE_CHOICE,    /* a if b else c */
    QN_NODE_BLOCK,     /* the text of the statements a in `scope`, through the filters b */
    QN_NODE_MACRO,     /* the parameters a and the statements b in `scope`, with the name `value` */
    QN_NODE_OUTPUT,    /* a; with `variant` set it must be a string already */
    QN_NODE_SET,       /* a = b */
    QN_NODE_IF,        /* if a, the statements b, else the statements c */
    QN_NODE_FOR,  /* a is a QN_NODE_BODY to run for each of b that passes the QN_NODE_BODY c, else the QN_NODE_BODY d;
                     `symbol` is `loop`, and `variant` set if it is recursive */
    QN_NODE_BODY, /* in `scope`, set the target a, then run or evaluate b */
    QN_NODE_WITH, /* in `scope`, the list a of QN_NODE_SET with values from outside, then the statements b */
    QN_NODE_BREAK,
    QN_NODE_CONTINUE
} qn_node_kind;

typedef enum { QN_POSITIONAL, QN_KEYWORD, QN_SPREAD_POSITIONAL, QN_SPREAD_KEYWORDS } qn_argument_kind;

typedef struct qn_node {
    qn_node_kind kind;
    int variant;
    size_t line;
    qn_value value;
    struct qn_node *a, *b, *c, *d, *next;
    const qn_symbol *symbol;
    const qn_builtin *builtin; /* NULL if quern has none of that name */
    const qn_scope *scope;
} qn_node;

typedef struct {
    const qn_node *statements;
    const qn_scope *scope;
    qn_value names; /* a dict from each name to its number */
} qn_tree;

qn_tree qn_parse_template(qn_run *run, qn_value source);

#endif
