/* Filters, tests, methods and global functions. Each file here has a table of its own, which ends with a row of zeros.
 */
#ifndef QN_DATA_TEMPLATE_BUILTINS_BUILTINS_H
#define QN_DATA_TEMPLATE_BUILTINS_BUILTINS_H

#include "data/template/value.h"

enum { QN_MAX_PARAMETERS = 4 };

typedef struct {
    qn_value positional, keywords; /* a tuple and a dict */
} qn_call_arguments;

typedef struct {
    qn_run *run;
    qn_value self;                   /* what is filtered or tested, or whose method this is */
    qn_value arg[QN_MAX_PARAMETERS]; /* by the signature; QN_ABSENT where left out */
    qn_call_arguments given;
    int variant;
} qn_call;

typedef struct {
    const char *name;
    qn_value (*function)(const qn_call *call);
    /* The parameters' names, the optional ones with a '?' after them. A '/' in front means that they can't be given by
     * name, and "*" alone that the function sorts out call->given itself. */
    const char *signature;
    int variant; /* tells apart the builtins that share a function */
} qn_builtin;

typedef struct qn_function {
    const qn_builtin *builtin;
    qn_value self; /* QN_ABSENT for a global function */
} qn_function;

extern const qn_builtin qn_value_filters[], qn_text_filters[], qn_sequence_filters[], qn_lazy_filters[], qn_tests[],
    qn_string_methods[], qn_list_methods[], qn_dict_methods[], qn_global_functions[];

/* These give NULL for an unknown name. */
const qn_builtin *qn_builtin_find(const qn_builtin *table, qn_value name);
const qn_builtin *qn_builtin_filter(qn_value name);
const qn_builtin *qn_builtin_method(qn_kind kind, qn_value name);

qn_value qn_builtin_bind(qn_run *run, const qn_builtin *builtin, qn_value self);
qn_value qn_builtin_call(qn_run *run, const qn_builtin *builtin, qn_value self, qn_call_arguments given);

/* What filters that compare go by: the item at `path`, in lower case unless `case_sensitive` is true. */
qn_value qn_builtin_key(qn_run *run, qn_value item, qn_value path, qn_value case_sensitive);

#endif
