/* What surrounds a parser in a real run: a model for a recipe, tensors for a config, a tokenizer for data. */
#ifndef QN_FUZZ_FIXTURES_H
#define QN_FUZZ_FIXTURES_H

#include "harness.h"

/* Writes a safetensors file of zeros from a list such as {"norm.weight": ["BF16", 64]}, which stays sound under far
 * more mutations than a header does. */
qn_status put_tensors(const char *name, qn_span list, qn_error *err);
/* As `quern inspect` does, with the scratch folder. */
qn_status inspect_scratch(const qn_monitor *monitor, qn_error *err);
/* As `quern plan` does, with a small Llama in the scratch folder. */
qn_status plan_recipe(const char *path, const qn_monitor *monitor, qn_error *err);
/* As `quern tokenize` does, with a file of this name. `column` may be empty. */
qn_status load_data(const char *name, qn_span bytes, qn_span column, qn_monitor *monitor, qn_error *err);

#endif
