#include "data/template/builtins/builtins.h"

#include "data/template/access.h"
#include "data/template/compare.h"
#include "data/template/letters.h"

enum { CALL_STEPS = 4 };

const qn_builtin *qn_builtin_find(const qn_builtin *table, qn_value name) {
    for (; name.kind == QN_STR && name.length && table->name; table++)
        if (table->name[0] == name.text[0] && qn_is_text(name, table->name)) return table;
    return NULL;
}

const qn_builtin *qn_builtin_filter(qn_value name) {
    const qn_builtin *const tables[] = {qn_value_filters, qn_text_filters, qn_sequence_filters, qn_lazy_filters};
    const qn_builtin *found = NULL;
    for (size_t i = 0; !found && i < QN_COUNT(tables); i++) found = qn_builtin_find(tables[i], name);
    return found;
}

const qn_builtin *qn_builtin_method(qn_kind kind, qn_value name) {
    if (kind == QN_STR) return qn_builtin_find(qn_string_methods, name);
    if (kind == QN_DICT) return qn_builtin_find(qn_dict_methods, name);
    if (kind == QN_LIST || (kind == QN_TUPLE && !qn_is_text(name, "copy")))
        return qn_builtin_find(qn_list_methods, name);
    return NULL;
}

qn_value qn_builtin_bind(qn_run *run, const qn_builtin *builtin, qn_value self) {
    qn_function *function = qn_run_alloc(run, 1, sizeof *function);
    *function = (qn_function){builtin, self};
    return (qn_value){.kind = QN_FUNCTION, .function = function};
}

static bool fits_signature(qn_call *call, const char *signature) {
    qn_value positional = call->given.positional, keywords = call->given.keywords;
    bool by_name = *signature != '/';
    size_t used = 0;
    signature += !by_name;
    for (size_t i = 0; *signature; i++) {
        qn_value name = qn_str(signature, strcspn(signature, "? "));
        const qn_value *argument = NULL;
        if (i < positional.length)
            argument = &positional.items[i];
        else if (by_name && keywords.length)
            argument = qn_dict_find(call->run, keywords, name);
        signature += name.length;
        if (!argument && *signature != '?') return false;
        if (argument) call->arg[i] = *argument;
        used += argument != NULL;
        signature += strspn(signature, "? ");
    }
    return used == positional.length + keywords.length;
}

qn_value qn_builtin_call(qn_run *run, const qn_builtin *builtin, qn_value self, qn_call_arguments given) {
    qn_call call = {.run = run, .self = self, .given = given, .variant = builtin->variant};
    qn_spend(run, CALL_STEPS);
    if (*builtin->signature != '*' && !fits_signature(&call, builtin->signature))
        qn_run_fail(run, "the chat template gives '%s' the wrong arguments", builtin->name);
    qn_descend(run);
    qn_value result = builtin->function(&call);
    qn_ascend(run);
    return result;
}

qn_value qn_builtin_key(qn_run *run, qn_value item, qn_value path, qn_value case_sensitive) {
    qn_value key = qn_value_follow(run, item, path, qn_none());
    return key.kind == QN_STR && !qn_value_true(case_sensitive) ? qn_str_recase(run, key, QN_LOWER) : key;
}
