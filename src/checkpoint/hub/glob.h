/* The patterns by which a data set names its files: a shell's, with ** for any number of folders. */
#ifndef QN_CHECKPOINT_HUB_GLOB_H
#define QN_CHECKPOINT_HUB_GLOB_H

#include <stdbool.h>
#include <stddef.h>

/* As in `datasets`, hidden files, folders named like __this and files such as README.md match only if the pattern
 * asks for them. */
bool qn_glob_matches(const char *pattern, const char *path);
size_t qn_glob_fixed_length(const char *pattern); /* of the part before the first wildcard */

#endif
