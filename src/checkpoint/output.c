#include "checkpoint/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "checkpoint/files.h"
#include "checkpoint/quantization.h"

/* Like realpath, but the last parts of the path need not exist. */
qn_status qn_output_locate(qn_output *output, const char *path, qn_error *err) {
    qn_path *final = &output->final, parent, name;
    if (realpath(path, final->text)) {
        output->existing = strlen(final->text);
        return QUERN_OK;
    }
    if (errno != ENOENT || !strcmp(path, ".")) return qn_fail_errno(err, path, "find it");
    qn_status rc = qn_path_format(&parent, err, "%s", path);
    if (rc) return rc;
    name = parent;
    const char *last = basename(name.text);
    if (!qn_path_stays_inside(last)) return qn_fail_errno(err, path, "find it");
    if ((rc = qn_output_locate(output, dirname(parent.text), err))) return rc;
    return qn_path_format(final, err, "%s/%s", final->text, last);
}

static bool is_mount_point(const char *path) {
    struct statx info;
    return !statx(AT_FDCWD, path, 0, 0, &info) && (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static bool is_quantized_checkpoint(const char *folder) {
    qn_config config = {0};
    qn_error ignored;
    bool quantized = !qn_config_read(&config, folder, &ignored) && qn_config_is_quantized(&config);
    qn_config_free(&config);
    return quantized;
}

/* A guard against slips such as `-o ~/models --force`: even that deletes no tree of folders and no original weights. */
static qn_status refuse_valuables(const char *folder, const qn_strings *names, qn_error *err) {
    bool quantized = is_quantized_checkpoint(folder);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        qn_path path;
        qn_status rc = qn_path_format(&path, err, "%s/%s", folder, name);
        if (rc) return rc;
        bool expected = quantized && (!strcmp(name, QN_TEMPLATES_FOLDER) || !strcmp(name, ".cache"));
        if (qn_is_folder(path.text) ? !expected : !quantized && qn_is_weight_file(name))
            return qn_fail(err, QUERN_EINPUT,
                           "%s: it holds %s, which is no part of a quantized checkpoint, so it is not replaced; name a "
                           "new folder",
                           folder, name);
    }
    return QUERN_OK;
}

static qn_status examine_existing(qn_output *output, bool force, qn_error *err) {
    const char *path = output->final.text;
    if (!qn_is_folder(path))
        return qn_fail(err, QUERN_EINPUT, "%s: this exists and is not a folder; choose another output", path);
    if (is_mount_point(path))
        return qn_fail(err, QUERN_EINPUT, "%s: a mount point cannot be replaced whole; name a folder inside it", path);
    qn_strings names = {0};
    qn_status rc = qn_folder_list(&names, path, err);
    if (!rc) rc = refuse_valuables(path, &names, err);
    output->replacing = names.count > 0;
    if (!rc) rc = qn_output_spare(output, ".", "working directory", err);
    if (!rc && output->replacing && !force)
        rc = qn_fail(err, QUERN_EINPUT,
                     "%s: the output folder exists and is %s; choose another, or delete all its files (%zu, such as "
                     "%s) with --force",
                     path, is_quantized_checkpoint(path) ? "a checkpoint" : "NOT a checkpoint", names.count,
                     names.items[names.count - 1]);
    qn_strings_free(&names);
    return rc;
}

static qn_status make_sibling(qn_path *out, const qn_output *output, const char *kind, qn_error *err) {
    for (unsigned number = (unsigned)getpid();; number++) {
        qn_path path;
        qn_status rc = qn_path_format(&path, err, "%s.%s-%u", output->final.text, kind, number);
        if (rc) return rc;
        if (!mkdir(path.text, 0777)) {
            *out = path;
            return QUERN_OK;
        }
        if (errno != EEXIST) return qn_fail_errno(err, path.text, "make this folder");
    }
}

qn_status qn_output_open(qn_output *output, bool force, qn_error *err) {
    struct stat info;
    qn_path parent = output->final;
    qn_status rc = lstat(output->final.text, &info) ? qn_folder_make(dirname(parent.text), err)
                                                    : examine_existing(output, force, err);
    return rc ? rc : make_sibling(&output->staging, output, "partial", err);
}

qn_status qn_output_spare(const qn_output *output, const char *path, const char *role, qn_error *err) {
    /* Folders are compared by identity, since bind mounts and letter case give one folder several paths. */
    qn_path resolved;
    struct stat final, info;
    if (stat(output->final.text, &final) || !realpath(path, resolved.text)) return QUERN_OK;
    for (char *end = resolved.text + strlen(resolved.text); end; end = strrchr(resolved.text, '/')) {
        *end = '\0';
        if (!stat(resolved.text, &info) && info.st_dev == final.st_dev && info.st_ino == final.st_ino)
            return qn_fail(err, QUERN_EINPUT, "%s: the output would replace the %s (%s); choose another folder",
                           output->final.text, role, path);
    }
    return QUERN_OK;
}

static qn_status copy_side_file(const qn_output *output, const char *source_folder, const char *name,
                                qn_monitor *monitor, qn_error *err) {
    qn_path from, to;
    struct stat info;
    qn_status rc = qn_path_format(&from, err, "%s/%s", source_folder, name);
    if (rc || !qn_is_side_file(name) || qn_is_folder(from.text)) return rc;
    if (!strcmp(name, QN_MANIFEST_FILE))
        return qn_warn(monitor, err,
                       "%s is left out, as it tells of another quantization; to follow it, pass it as --recipe",
                       from.text);
    if (!strcmp(name, "adapter_config.json"))
        return qn_warn(monitor, err,
                       "%s is left out, or loaders would take the checkpoint for an adapter; quern quantizes the "
                       "folder's own weights, so merge the adapter into them first",
                       from.text);
    if (!qn_is_file(from.text) || stat(from.text, &info) || info.st_size > QN_MAX_SIDE_FILE_BYTES)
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
    if (rc || !qn_is_folder(from.text)) return rc;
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

/* Puts the staging folder in the place of the old one, and says in `old` where that went. */
static qn_status exchange(const qn_output *output, qn_path *old, qn_error *err) {
    const char *final = output->final.text;
    *old = output->staging;
    if (!renameat2(AT_FDCWD, output->staging.text, AT_FDCWD, final, RENAME_EXCHANGE)) return QUERN_OK;
    /* Network file systems need two steps. */
    qn_status rc = make_sibling(old, output, "replaced", err);
    if (rc) return rc;
    if (rename(final, old->text) && errno != ENOENT) {
        rc = qn_fail_errno(err, final, "replace it");
        rmdir(old->text);
    } else if (rename(output->staging.text, final)) {
        rc = qn_fail_errno(err, final, "replace it");
        rename(old->text, final);
    }
    return rc;
}

qn_status qn_output_commit(qn_output *output, qn_monitor *monitor, qn_error *err) {
    qn_path old, parent = output->final;
    qn_status rc = qn_folder_sync(output->staging.text, err);
    if (rc) return rc;
    if (output->replacing) {
        /* Hours may have passed since it was examined. */
        if (!qn_is_folder(output->final.text) || !(rc = examine_existing(output, true, err)))
            rc = exchange(output, &old, err);
        output->replacing = true;
    } else if (rename(output->staging.text, output->final.text))
        rc = qn_fail_errno(err, output->final.text, "put the checkpoint there");
    if (rc) qn_error_set(err, rc, "%s; the finished checkpoint is kept in %s", err->message, output->staging.text);
    output->staging.text[0] = '\0';
    if (rc) return rc;
    /* The checkpoint is in place, so what goes wrong from here on is only worth a warning. */
    if (qn_folder_sync(dirname(parent.text), err) || (output->replacing && qn_folder_remove(old.text, err)))
        return qn_warn(monitor, err, "%s", err->message);
    return QUERN_OK;
}

void qn_output_set_aside(qn_output *output, qn_error *err) {
    qn_path kept;
    qn_error ignored; /* it can always stay where it is */
    if (make_sibling(&kept, output, "rejected", &ignored)) {
        kept = output->staging;
    } else if (rename(output->staging.text, kept.text)) {
        rmdir(kept.text);
        kept = output->staging;
    }
    qn_error_set(err, err->status, "%s; the output folder is untouched, and this checkpoint is kept in %s",
                 err->message, kept.text);
    output->staging.text[0] = '\0';
}

void qn_output_close(qn_output *output) {
    qn_error ignored;
    if (!output->staging.text[0]) return;
    qn_folder_remove(output->staging.text, &ignored);
    /* Then the parents that were made for it. */
    for (char *slash;
         (slash = strrchr(output->staging.text, '/')) && slash > output->staging.text + output->existing;) {
        *slash = '\0';
        rmdir(output->staging.text);
    }
    output->staging.text[0] = '\0';
}
