#include "checkpoint/links.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/folder.h"
#include "checkpoint/files.h"

static bool resolve(qn_path *out, const char *folder, const char *name) {
    qn_path path;
    qn_error ignored; /* no file has a path that is too long */
    return !qn_path_format(&path, &ignored, "%s/%s", folder, name) && realpath(path.text, out->text);
}

/* The rest of `target` from the slash after `place`, or NULL if that is elsewhere or hidden. */
static const char *within(const qn_path *target, const qn_path *place) {
    if (!qn_starts_with(target->text, place->text)) return NULL;
    const char *rest = target->text + strlen(place->text);
    return *rest == '/' && !strstr(rest, "/.") ? rest : NULL;
}

static bool is_side_file_in(const qn_path *target, const qn_path *place) {
    const char *rest = within(target, place);
    return rest && qn_is_side_file(rest + 1);
}

static bool is_beside(const qn_path *target, const char *folder, const char *name) {
    qn_path place;
    if (!resolve(&place, folder, name)) return false;
    *strrchr(place.text, '/') = '\0';
    return is_side_file_in(target, &place);
}

/* Only the file that a store opens counts. It must be what its name says, which a link to a secret is not. */
static bool is_beside_weights(const qn_path *target, const char *folder) {
    qn_path path;
    for (const qn_weight_names *names = qn_namings; names < qn_namings + QN_NAMINGS; names++) {
        if (resolve(&path, folder, names->file) && qn_is_file(path.text)) return is_beside(target, folder, names->file);
        if (resolve(&path, folder, names->index) && qn_is_file(path.text))
            return is_beside(target, folder, names->index);
    }
    return false;
}

static bool is_own_blob(const qn_path *target, const char *folder) {
    qn_path place;
    qn_error ignored;
    return resolve(&place, folder, "..") && qn_ends_with(place.text, "/snapshots") &&
           resolve(&place, folder, "../..") && !qn_path_format(&place, &ignored, "%s/blobs", place.text) &&
           is_side_file_in(target, &place);
}

bool qn_leaves_model(const char *path, const char *folder) {
    qn_path target, own;
    /* The kernel follows some links that realpath cannot, such as those through very long paths. */
    if (!realpath(path, target.text)) return !access(path, F_OK);
    if (qn_ends_with(target.text, "/" QN_TEMPLATES_FOLDER) && qn_is_folder(target.text)) return false;
    if (realpath(folder, own.text) && (!strcmp(target.text, own.text) || within(&target, &own))) return false;
    return !is_own_blob(&target, folder) && !is_beside(&target, folder, QN_CONFIG_FILE) &&
           !is_beside_weights(&target, folder);
}
