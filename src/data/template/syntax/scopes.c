/* Which variable each name means. Jinja settles that from the text of a template, and not while it runs. */
#include "data/template/compare.h"
#include "data/template/syntax/parser.h"

static const char *const EXTRAS[QN_EXTRA_COUNT] = {"varargs", "kwargs", "caller"};

qn_scope *qn_scope_open(qn_parser *p) {
    qn_scope *scope = qn_run_alloc(p->run, 1, sizeof *scope);
    *scope = (qn_scope){.outer = p->scope, .older = p->newest_scope, .in_loop = p->scope && p->scope->in_loop};
    return p->scope = p->newest_scope = scope;
}

void qn_scope_close(qn_parser *p) { p->scope = p->scope->outer; }

static qn_symbol *find(qn_run *run, const qn_scope *scope, qn_value name) {
    qn_symbol *symbol = scope->symbols;
    qn_spend(run, 1);
    while (symbol && !qn_value_equal(run, symbol->name, name)) symbol = symbol->next;
    return symbol;
}

static const qn_symbol *mention(qn_run *run, qn_scope *scope, qn_value name, qn_name_use use) {
    qn_symbol *symbol = find(run, scope, name);
    if (symbol) return symbol;
    symbol = qn_run_alloc(run, 1, sizeof *symbol);
    *symbol = (qn_symbol){.name = name,
                          .slot = scope->count++,
                          .starts_undefined = use != QN_READ_NAME && !scope->open_ifs,
                          .next = scope->symbols};
    return scope->symbols = symbol;
}

void qn_scope_offer_extras(qn_parser *p) {
    for (size_t i = 0; i < QN_EXTRA_COUNT; i++) p->scope->offers[i] = !find(p->run, p->scope, qn_cstr(EXTRAS[i]));
}

/* Every macro around takes note, not only the nearest. */
static void note_extra(qn_parser *p, qn_value name, bool is_read) {
    for (size_t i = 0; i < QN_EXTRA_COUNT; i++) {
        for (qn_scope *scope = p->scope; scope && qn_is_text(name, EXTRAS[i]); scope = scope->outer) {
            qn_spend(p->run, 1);
            if (is_read && scope->offers[i]) scope->extras[i] = mention(p->run, scope, name, QN_BIND_NAME);
            scope->offers[i] = false;
        }
    }
}

void qn_scope_withdraw_extra(qn_parser *p, qn_value name) { note_extra(p, name, false); }

const qn_symbol *qn_scope_use(qn_parser *p, qn_value name, qn_name_use use) {
    if (qn_is_text(name, "self")) qn_run_refuse(p->run, "the name 'self'");
    note_extra(p, name, use == QN_READ_NAME);
    return mention(p->run, p->scope, name, use);
}

static void link_outwards(qn_run *run, const qn_scope *scope, qn_symbol *symbol) {
    for (size_t levels = 1; (scope = scope->outer); levels++) {
        const qn_symbol *outer = find(run, scope, symbol->name);
        if (!outer) continue;
        symbol->levels_up = levels;
        symbol->outer_slot = outer->slot;
        return;
    }
}

qn_value qn_scope_link_all(qn_parser *p) {
    qn_value names = qn_value_empty(QN_DICT);
    for (const qn_scope *scope = p->newest_scope; scope; scope = scope->older) {
        for (qn_symbol *symbol = scope->symbols; symbol; symbol = symbol->next) {
            const qn_value *known = qn_dict_find(p->run, names, symbol->name);
            symbol->number = known ? (size_t)known->integer : names.length;
            if (!known) qn_dict_put(p->run, &names, symbol->name, qn_int((int64_t)symbol->number));
            link_outwards(p->run, scope, symbol);
        }
    }
    return names;
}
