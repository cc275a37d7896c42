/* The tokenizer classes of transformers 5: which one a model gets, and what that class overrules. */
#ifndef QN_DATA_TOKENIZER_CLASSES_H
#define QN_DATA_TOKENIZER_CLASSES_H

#include "data/tokenizer/files.h"

enum { QN_BOS, QN_EOS, QN_UNK, QN_SEP, QN_PAD, QN_CLS, QN_MASK, QN_ROLE_COUNT };

typedef struct {
    const char *name;
    /* Writes the parts of tokenizer.json that the class replaces. NULL if it takes the file as it is. */
    void (*describe)(qn_text *out, const qn_json *config);
    const char *default_tokens[QN_ROLE_COUNT];
    bool resets_special_tokens; /* they lose options such as lstrip */
} qn_tokenizer_class;

/* NULL if quern does not know it. This looks only at `config` and `model_config`. */
const qn_tokenizer_class *qn_named_class(const qn_tokenizer_files *files);
/* Chooses the class, and changes files->tokenizer as it would. */
qn_status qn_apply_class(const qn_tokenizer_class **out, qn_tokenizer_files *files, qn_error *err);

#endif
