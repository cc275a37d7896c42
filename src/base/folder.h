/* Paths and folders. */
#ifndef QN_BASE_FOLDER_H
#define QN_BASE_FOLDER_H

#include <limits.h>
#include <sys/stat.h>

#include "base/text.h"

typedef struct {
    char text[PATH_MAX];
} qn_path;

/* Fails if the path is too long for the system. The arguments may point into `out`. */
qn_status qn_path_format(qn_path *out, qn_error *err, const char *format, ...) QN_PRINTF(3);
/* Whether a name taken from a file is relative and has no empty, "." or ".." part, and so stays in its folder. */
bool qn_path_stays_inside(const char *name);

/* These follow symbolic links. Where a wrong "no" would change a result, use the first three: they fail if the file
 * system cannot tell. */
qn_status qn_find(bool *found, struct stat *info, const char *path, qn_error *err);
qn_status qn_find_file(bool *found, const char *path, qn_error *err);
qn_status qn_find_folder(bool *found, const char *path, qn_error *err);
bool qn_is_file(const char *path);
bool qn_is_folder(const char *path);
bool qn_same_file_system(const char *path, const char *other);
/* These do not. The first fails where it cannot tell. */
qn_status qn_path_exists(bool *exists, const char *path, qn_error *err);
size_t qn_bytes_on_disk(const char *path); /* that a file takes; zero if there is none */

qn_status qn_folder_make(const char *path, qn_error *err);                    /* with its parents; it may exist */
qn_status qn_folder_list(qn_strings *names, const char *path, qn_error *err); /* sorted; the caller frees `names` */
/* Adds to `bytes` those of each of its entries. */
typedef qn_status qn_entry_adder(size_t *bytes, const char *path, qn_error *err);
qn_status qn_folder_add_up(size_t *bytes, const char *folder, qn_entry_adder *add, qn_error *err);
qn_status qn_folder_sync(const char *path, qn_error *err);
qn_status qn_folder_remove(const char *path, qn_error *err); /* with its contents; follows no link */

/* Writes a new file, or reports that memory ran out while the text was built. */
qn_status qn_write_text_in(const char *folder, const char *name, const qn_text *text, qn_error *err);

#endif
