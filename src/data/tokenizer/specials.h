/* Which tokens transformers adds to a tokenizer, and in what order, which decides their ids. */
#ifndef QN_DATA_TOKENIZER_SPECIALS_H
#define QN_DATA_TOKENIZER_SPECIALS_H

#include "data/tokenizer/classes.h"

/* Replaces the "added_tokens" of files->tokenizer by those of all the files and of the class. */
qn_status qn_gather_added_tokens(qn_tokenizer_files *files, const qn_tokenizer_class *class, qn_error *err);

#endif
