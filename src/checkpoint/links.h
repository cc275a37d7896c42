/* Which symbolic links of a model's folder may be copied. A checkpoint gets published, so a link must not bring some
 * other file of the user's into it. */
#ifndef QN_CHECKPOINT_LINKS_H
#define QN_CHECKPOINT_LINKS_H

#include <stdbool.h>

/* Whether `path`, with its links followed, is hidden or lies outside the places that hold the model in `folder`: that
 * folder, the blobs of its repository in the hub's cache, and where its config or its weights really are. False if it
 * leads nowhere, and for any folder of templates, whose files must be asked about each. */
bool qn_leaves_model(const char *path, const char *folder);

#endif
