/* What no family describes: a whole model, or what stands beside a known decoder. Its modules are assumed from the
 * names and shapes of its tensors, which is enough to round weights but not to run them. */
#ifndef QN_MODEL_ASSUMED_H
#define QN_MODEL_ASSUMED_H

#include "model/model.h"

enum { QN_MAX_MODULE_NAME = 200 };
#define QN_USUAL_WRAPPERS "model language_model"

/* Lists the tensors, fills in the modules, and warns of what was assumed. `model->why_unknown` must be set. */
qn_status qn_model_assume(qn_model *model, qn_monitor *monitor, qn_error *err);

/* Finishes the assumed modules of a model that has a family, and the spellings of all. False if memory runs out. */
bool qn_assume_annexes(qn_model *model);

/* Steps of those. */
/* Appends the modules that have tensors, with their names, shapes and dtypes; with a family, only those of its annexes.
 * Leaves room for one more. */
qn_status qn_assume_shapes(qn_model *model, qn_error *err);
/* Gives each assumed module its kind, class and duty. */
void qn_assume_duties(qn_model *model);
/* Fills in the aliases, and the wrappers if there are none; false if memory runs out. */
bool qn_assume_spellings(qn_model *model);

/* Whether the module has tensors that only quantizing makes. */
bool qn_module_looks_quantized(const qn_model *model, const qn_module *module);
/* A setting of the language model, which a multimodal config.json nests. */
const qn_json *qn_text_setting(const qn_model *model, const char *key);
const char *qn_model_type(const qn_model *model); /* empty if config.json names none */

/* Names are dotted lists of words. Lists of choices are separated by blanks. */
typedef struct {
    const char *text;
    size_t length;
} qn_word;

qn_word qn_word_at(const char *text);
bool qn_word_next(qn_word *word); /* false if it is the last */
qn_word qn_last_word(const char *name);
bool qn_word_is_number(qn_word word);
bool qn_word_among(qn_word word, const char *choices);

/* The name without the leading words that loaders add and drop. */
const char *qn_core_name(const qn_model *model, const char *name);
const char *qn_name_after(const char *name, const char *words); /* without any of `words` in front */
/* The name in today's transformers, which the caller frees; NULL if memory runs out. */
char *qn_loaded_name(const qn_model *model, const qn_module *module);
/* What loaders may call this word of the module's name instead, or NULL. */
const char *qn_word_respelt(const qn_module *module, qn_word word);
/* For an expert's Linear, the length of the start of its name that all experts of its layer share. Otherwise zero. */
size_t qn_experts_prefix(const char *name);

#endif
