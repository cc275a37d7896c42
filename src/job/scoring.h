/* From the head's input to perplexity and KL. The head is taken a slice of the vocabulary at a time, so neither it
 * nor the logits are ever held whole. */
#ifndef QN_JOB_SCORING_H
#define QN_JOB_SCORING_H

#include "job/stream.h"

enum { QN_SCORED_IDS = 2048 }; /* rows of the head that are taken at once */

/* `streams` have run to the end on the same samples: the source, and after it a checkpoint if `compared`. */
qn_status qn_score(quern_scores *scores, const qn_stream *streams, bool compared, qn_monitor *monitor, qn_error *err);
/* What a comparison holds while it scores, with what is left of so many finished streams. */
qn_needs qn_score_needs(const qn_model *model, qn_rows tokens, const qn_room *room, size_t streams);

#endif
