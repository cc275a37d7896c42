/* Reading the JSON files that describe a tokenizer. */
#ifndef QN_DATA_TOKENIZER_FILES_H
#define QN_DATA_TOKENIZER_FILES_H

#include "data/tokenizer/fields.h"

/* The files of a model's folder. Any may be NULL. */
typedef struct {
    const char *folder;
    qn_json *tokenizer, *config, *model_config, *special_tokens, *added_tokens;
    qn_span vocab; /* the text of model.vocab */
} qn_tokenizer_files;

qn_status qn_read_utf8_file(qn_text *out, const char *path, qn_error *err);
qn_status qn_parse_object(qn_json **out, const qn_text *text, const char *path, qn_error *err);
/* Leaves `out` NULL if the folder has no such file. Free it after a failure too. */
qn_status qn_read_side_file(qn_json **out, const char *folder, const char *name, qn_error *err);

/* All of `files` but the tokenizer, from files->folder. Free them after a failure too. */
qn_status qn_read_side_files(qn_tokenizer_files *files, qn_error *err);
void qn_free_side_files(qn_tokenizer_files *files);

#endif
