/* What a model's folder says about conversations: its templates, and the special tokens that they may name. */
#ifndef QN_DATA_CHAT_FILES_H
#define QN_DATA_CHAT_FILES_H

#include "base/folder.h"
#include "base/json.h"

enum { QN_CHAT_DEFAULT, QN_CHAT_TOOL_USE, QN_CHAT_USES };

typedef struct {
    qn_text text;
    qn_path place; /* empty if the model has no template for this use */
} qn_chat_source;

/* Start from {0}, and free it even after a failure. */
typedef struct {
    bool found; /* some template, though perhaps only under a name that is never chosen */
    qn_chat_source sources[QN_CHAT_USES];
    qn_json *tokens; /* an object of strings, such as bos_token */
} qn_chat_files;

qn_status qn_chat_files_read(qn_chat_files *files, const char *folder, bool as_processor, qn_error *err);
void qn_chat_files_free(qn_chat_files *files);

#endif
