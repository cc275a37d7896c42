/* The `configs` of a data set's card: the YAML at the top of its README.md, or a file of YAML alone. */
#ifndef QN_CHECKPOINT_HUB_CARD_H
#define QN_CHECKPOINT_HUB_CARD_H

#include "checkpoint/hub/splits.h"

enum { QN_MAX_CARD_BYTES = 16 << 20 };

/* Start from {0}, and free both parts after a failure too. */
typedef struct {
    qn_strings subsets; /* the names of all of them */
    bool found;         /* whether the one that was asked for is there; if so, `splits` has what the card says of it */
    qn_splits splits;
} qn_card;

/* An empty `subset` asks for the default one. `place` names the file in messages. */
qn_status qn_card_read(qn_card *card, const char *path, const char *subset, const char *place, qn_monitor *monitor,
                       qn_error *err);

#endif
