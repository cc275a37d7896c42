/* What an open tokenizer holds. Encoding changes none of it but the encoders, of which each thread has its own. */
#ifndef QN_DATA_TOKENIZER_RULES_H
#define QN_DATA_TOKENIZER_RULES_H

#include "base/folder.h"
#include "data/tokenizer/added.h"
#include "data/tokenizer/bpe.h"

enum { QN_MAX_ENCODERS = 64 };

struct qn_tokenizer {
    qn_path place;
    qn_json *json; /* of its description */
    qn_added raw_tokens, normalized_tokens;
    qn_bpe bpe;
    bool has_template;
    qn_ids before, after;                         /* what the template puts around a text */
    struct qn_encoder *encoders[QN_MAX_ENCODERS]; /* the first is made on opening, the others when they are needed */
    struct qn_detokenizer *decoder;               /* made when it is needed */
};

#endif
