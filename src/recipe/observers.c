#include "recipe/observers.h"

typedef struct {
    const char *name;
    qn_observer_kind kind;
    qn_observer_memory memory;
    bool expanded; /* its search starts beyond the range */
} observer_class;

static const observer_class classes[] = {
    {"memoryless_minmax", QN_OBSERVE_MINMAX, QN_KEEP_LAST, false},
    {"static_minmax", QN_OBSERVE_MINMAX, QN_KEEP_EXTREMES, false},
    {"minmax", QN_OBSERVE_MINMAX, QN_KEEP_AVERAGE, false},
    {"memoryless_mse", QN_OBSERVE_MSE, QN_KEEP_LAST, false},
    {"mse", QN_OBSERVE_MSE, QN_KEEP_AVERAGE, false},
    {"nvfp4_expanded_mse", QN_OBSERVE_MSE, QN_KEEP_LAST, true},
    {"fouroversix", QN_OBSERVE_MSE, QN_KEEP_LAST, true},
    {"imatrix_mse", QN_OBSERVE_IMATRIX, QN_KEEP_LAST, false},
    {"nvfp4_expanded_imatrix", QN_OBSERVE_IMATRIX, QN_KEEP_LAST, true},
};

qn_table qn_observer_names(void) { return QN_TABLE(classes); }

static qn_observer search_of(const observer_class *class, bool mx) {
    if (class->expanded && mx)
        return (qn_observer){.maxshrink = 1 - 1.0 / 64, .grid = 200, .norm = 2.4, .expand = 1, .patience = 1000};
    if (class->expanded)
        return (qn_observer){.maxshrink = 1 - 0.8 / 1.8, .grid = 200, .norm = 2.4, .expand = 1.8, .patience = 1000};
    if (class->kind == QN_OBSERVE_IMATRIX)
        return (qn_observer){.maxshrink = 0.95, .grid = 20, .norm = 3, .expand = 1, .patience = 5};
    return (qn_observer){.maxshrink = 0.2, .grid = 100, .norm = 2.4, .expand = 1, .patience = 5};
}

qn_observer qn_observer_named(const char *name, const qn_quant_args *args, qn_role role) {
    if (!args->bits || args->timing == QN_DYNAMIC) return (qn_observer){0};
    if (!name) name = role == QN_ROLE_WEIGHTS ? "memoryless_minmax" : "minmax";
    const observer_class *class = qn_table_find(QN_TABLE(classes), name);
    const bool mx = args->scale_type == QN_SCALE_E8M0;
    qn_observer observer = search_of(class, mx);
    observer.name = class->name;
    observer.kind = class->kind;
    observer.memory = class->memory;
    observer.averaging_constant = 0.01;
    observer.exponential = mx;
    return observer;
}
