/* What Qwen's families share. */
#ifndef QN_MODEL_FAMILIES_QWEN_H
#define QN_MODEL_FAMILIES_QWEN_H

#include "model/family.h"

/* Windows, if they are switched on, start at the layer `max_window_layers`, or else at `usual_first`. */
void qn_qwen_read_window(qn_dims *dims, qn_settings *config, size_t layer, size_t usual_first);

#endif
