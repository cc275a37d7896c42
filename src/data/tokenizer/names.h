/* The special tokens that have names, such as bos_token, and which token transformers gives each name. */
#ifndef QN_DATA_TOKENIZER_NAMES_H
#define QN_DATA_TOKENIZER_NAMES_H

#include "data/tokenizer/classes.h"

/* The names that every tokenizer has. A model may add others. */
extern const char *const qn_role_names[QN_ROLE_COUNT];
bool qn_is_role(const char *name);

/* A token is a string, or an object that has it as its content. */
qn_json *qn_token_content(qn_json *token);

/* Gives an object of names and strings, and needs no tokenizer.json. Free it after a failure too. */
qn_status qn_read_named_tokens(qn_json **out, const char *folder, qn_error *err);

#endif
