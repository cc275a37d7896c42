/* The source's side files, on their way into the output. */
#include <string.h>
#include <sys/stat.h>

#include "checkpoint/files.h"
#include "checkpoint/links.h"
#include "checkpoint/output.h"

static qn_status add_side_file(size_t *bytes, const char *path, qn_error *err) {
    struct stat info;
    bool found = false;
    qn_status rc = qn_is_side_file(strrchr(path, '/') + 1) ? qn_find(&found, &info, path, err) : QUERN_OK;
    if (found && S_ISREG(info.st_mode) && info.st_size <= QN_MAX_SIDE_FILE_BYTES) *bytes += (size_t)info.st_size;
    return rc;
}

qn_status qn_output_measure_side_files(size_t *bytes, const char *source_folder, qn_error *err) {
    return qn_folder_add_up(bytes, source_folder, add_side_file, err);
}

static qn_status warn_of_link(const char *path, qn_monitor *monitor, qn_error *err) {
    return qn_warn(
        monitor, err,
        "%s is left out, as it is a link to something hidden or outside the model; copy it by hand if it is needed",
        path);
}

static qn_status copy_side_file(const qn_output *output, const char *source_folder, const char *name,
                                qn_monitor *monitor, qn_error *err) {
    qn_path from, to;
    struct stat info;
    qn_status rc = qn_path_format(&from, err, "%s/%s", source_folder, name);
    bool found;
    if (rc || !qn_is_side_file(name) || (rc = qn_find(&found, &info, from.text, err))) return rc;
    if (found && S_ISDIR(info.st_mode)) return QUERN_OK;
    if (qn_leaves_model(from.text, source_folder)) return warn_of_link(from.text, monitor, err);
    if (!strcmp(name, QN_MANIFEST_FILE))
        return qn_warn(monitor, err,
                       "%s is left out, as it tells of another quantization; to follow it, pass it as --recipe",
                       from.text);
    if (!strcmp(name, "adapter_config.json"))
        return qn_warn(monitor, err,
                       "%s is left out, or loaders would take the checkpoint for an adapter; quern quantizes the "
                       "folder's own weights, so merge the adapter into them first",
                       from.text);
    if (!found || !S_ISREG(info.st_mode) || info.st_size > QN_MAX_SIDE_FILE_BYTES)
        return qn_warn(
            monitor, err,
            "%s is left out, as it is no regular file or has more than %d MiB; copy it by hand if it is needed",
            from.text, QN_MAX_SIDE_FILE_BYTES >> 20);
    if ((rc = qn_output_spare(output, from.text, "source model", err)) ||
        (rc = qn_path_format(&to, err, "%s/%s", output->staging.text, name)))
        return rc;
    return qn_copy_file(from.text, to.text, err);
}

/* `prefix` is empty, or a subfolder with its slash. */
static qn_status copy_side_folder(const qn_output *output, const char *source_folder, const char *prefix,
                                  qn_monitor *monitor, qn_error *err) {
    qn_path from, to, name;
    qn_status rc = qn_path_format(&from, err, "%s/%s", source_folder, prefix);
    bool found;
    if (rc || (rc = qn_find_folder(&found, from.text, err)) || !found) return rc;
    if (qn_leaves_model(from.text, source_folder)) return warn_of_link(from.text, monitor, err);
    if ((rc = qn_path_format(&to, err, "%s/%s", output->staging.text, prefix)) || (rc = qn_folder_make(to.text, err)))
        return rc;
    qn_strings names = {0};
    rc = qn_folder_list(&names, from.text, err);
    for (size_t i = 0; !rc && i < names.count; i++)
        if (!(rc = qn_path_format(&name, err, "%s%s", prefix, names.items[i])))
            rc = copy_side_file(output, source_folder, name.text, monitor, err);
    qn_strings_free(&names);
    return rc ? rc : qn_folder_sync(to.text, err);
}

qn_status qn_output_copy_side_files(const qn_output *output, const char *source_folder, qn_monitor *monitor,
                                    qn_error *err) {
    qn_status rc = copy_side_folder(output, source_folder, "", monitor, err);
    return rc ? rc : copy_side_folder(output, source_folder, QN_TEMPLATES_FOLDER "/", monitor, err);
}
