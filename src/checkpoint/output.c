#include "checkpoint/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/lock.h"
#include "checkpoint/files.h"
#include "checkpoint/quantization.h"

#define WORK_SUFFIX ".partial"
static const char LOCK_FILE[] = "quern.lock";

/* Like realpath, but the last parts of the path need not exist. */
static qn_status resolve(qn_output *output, const char *path, qn_error *err) {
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
    if ((rc = resolve(output, dirname(parent.text), err))) return rc;
    return qn_path_format(final, err, "%s/%s", final->text, last);
}

qn_status qn_output_locate(qn_output *output, const char *path, qn_error *err) {
    qn_status rc = resolve(output, path, err);
    return rc ? rc : qn_path_format(&output->staging, err, "%s" WORK_SUFFIX "/checkpoint", output->final.text);
}

static bool is_mount_point(const char *path) {
    struct statx info;
    return !statx(AT_FDCWD, path, 0, 0, &info) && (info.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static qn_status find_quantized_checkpoint(bool *found, const char *folder, qn_error *err) {
    qn_config config = {0};
    qn_status rc = qn_config_read(&config, folder, err);
    *found = !rc && qn_config_is_quantized(&config);
    qn_config_free(&config);
    return rc == QUERN_EINPUT ? QUERN_OK : rc;
}

/* A guard against slips such as `-o ~/models --force`: even that deletes no tree of folders and no original weights. */
static qn_status refuse_valuables(const char *folder, const qn_strings *names, bool quantized, qn_error *err) {
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        qn_path path;
        qn_status rc = qn_path_format(&path, err, "%s/%s", folder, name);
        bool is_folder;
        if (rc || (rc = qn_find_folder(&is_folder, path.text, err))) return rc;
        bool expected = quantized && (!strcmp(name, QN_TEMPLATES_FOLDER) || !strcmp(name, ".cache"));
        if (is_folder ? !expected : !quantized && qn_is_weight_file(name))
            return qn_fail(err, QUERN_EINPUT,
                           "%s: it holds %s, which is no part of a quantized checkpoint, so it is not replaced; name a "
                           "new folder",
                           folder, name);
    }
    return QUERN_OK;
}

static qn_status refuse_without_force(const qn_output *output, const qn_strings *names, bool quantized, qn_error *err) {
    qn_path record;
    bool has_run = !qn_path_format(&record, err, "%s/" QN_RECORD_FILE, output->work.text) && qn_is_file(record.text) &&
                   qn_is_folder(output->staging.text);
    return qn_fail(err, QUERN_EINPUT,
                   "%s: the output folder exists and is %s; choose another, or delete all its files (%zu, such as %s) "
                   "with --force%s",
                   output->final.text, quantized ? "a checkpoint" : "NOT a checkpoint", names->count,
                   names->items[names->count - 1],
                   has_run ? ", which also goes on with the unfinished run beside it" : "");
}

static qn_status examine_existing(qn_output *output, bool force, qn_error *err) {
    const char *path = output->final.text;
    bool is_folder, quantized;
    qn_status rc = qn_find_folder(&is_folder, path, err);
    if (rc) return rc;
    if (!is_folder)
        return qn_fail(err, QUERN_EINPUT, "%s: this exists and is not a folder; choose another output", path);
    if (is_mount_point(path))
        return qn_fail(err, QUERN_EINPUT, "%s: a mount point cannot be replaced whole; name a folder inside it", path);
    if ((rc = find_quantized_checkpoint(&quantized, path, err))) return rc;
    qn_strings names = {0};
    rc = qn_folder_list(&names, path, err);
    if (!rc) rc = refuse_valuables(path, &names, quantized, err);
    output->replacing = names.count > 0;
    if (!rc) rc = qn_output_spare(output, ".", "working directory", err);
    if (!rc && output->replacing && !force) rc = refuse_without_force(output, &names, quantized, err);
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

/* A folder of that name is a run's if it has the lock's file, or was killed before it got one. */
static qn_status make_work_folder(const qn_output *output, qn_error *err) {
    const char *path = output->work.text;
    struct stat info;
    if (!mkdir(path, 0777)) return QUERN_OK;
    if (errno != EEXIST) return qn_fail_errno(err, path, "make this folder");
    if (lstat(path, &info)) return errno == ENOENT ? QUERN_OK : qn_fail_errno(err, path, "examine it");
    qn_strings names = {0};
    qn_status rc = S_ISDIR(info.st_mode) ? qn_folder_list(&names, path, err) : QUERN_OK;
    if (!rc && (!S_ISDIR(info.st_mode) || (names.count && !qn_strings_contain(&names, LOCK_FILE))))
        rc =
            qn_fail(err, QUERN_EINPUT,
                    "%s: quern keeps its unfinished work under this name, and this is none of that; move it, or choose "
                    "another output",
                    path);
    qn_strings_free(&names);
    return rc;
}

static qn_status take_work_folder(qn_output *output, qn_monitor *monitor, qn_error *err) {
    enum { TRIES = 8 };
    qn_path path;
    qn_lock_outcome outcome = QN_LOCK_GONE;
    qn_status rc = qn_path_format(&path, err, "%s/%s", output->work.text, LOCK_FILE);
    for (int i = 0; !rc && outcome == QN_LOCK_GONE && i < TRIES; i++)
        if (!(rc = make_work_folder(output, err))) rc = qn_lock_try(&outcome, &output->lock, path.text, err);
    if (!rc && outcome == QN_LOCK_UNSUPPORTED)
        qn_notify(monitor, "%s: this file system has no locks, so take care that no other run has the same output",
                  output->work.text);
    if (rc || output->lock.path) return rc;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: another run is writing this; wait for it or stop it, or choose another output",
                   output->final.text);
}

static qn_status examine_place(qn_output *output, bool force, qn_error *err) {
    bool exists;
    qn_path parent = output->final;
    qn_status rc = qn_path_exists(&exists, output->final.text, err);
    return rc ? rc : exists ? examine_existing(output, force, err) : qn_folder_make(dirname(parent.text), err);
}

/* A run that was killed just after it had delivered its checkpoint leaves a lock and a record, and nothing to go on
 * with. */
static void sweep_up(qn_output *output) {
    qn_path path;
    qn_error ignored;
    qn_lock_outcome outcome;
    bool has_work = true;
    if (qn_path_format(&path, &ignored, "%s/%s", output->work.text, LOCK_FILE) || !qn_is_file(path.text)) return;
    if (!qn_lock_try(&outcome, &output->lock, path.text, &ignored) && outcome == QN_LOCK_HELD)
        output->kept = qn_path_exists(&has_work, output->staging.text, &ignored);
    if ((output->kept |= has_work)) qn_file_close(&output->lock);
    if (!output->kept && !qn_path_format(&path, &ignored, "%s/" QN_RECORD_FILE, output->work.text)) unlink(path.text);
}

qn_status qn_output_open(qn_output *output, bool force, qn_monitor *monitor, qn_error *err) {
    qn_status rc = qn_path_format(&output->work, err, "%s" WORK_SUFFIX, output->final.text);
    if (!rc && (rc = examine_place(output, force, err)) == QUERN_EINPUT) {
        sweep_up(output);
        return rc;
    }
    if (!rc) rc = take_work_folder(output, monitor, err);
    if (!rc) rc = examine_place(output, force, err); /* the lock's last holder may just have finished */
    if (!rc && mkdir(output->staging.text, 0777) && errno != EEXIST)
        rc = qn_fail_errno(err, output->staging.text, "make this folder");
    qn_error ignored;
    if (rc && qn_find_folder(&output->kept, output->staging.text, &ignored)) output->kept = true; /* it may hold work */
    return rc;
}

qn_status qn_output_clear(const qn_output *output, bool spares_tensors, qn_error *err) {
    struct stat info;
    if (!lstat(output->staging.text, &info) && !S_ISDIR(info.st_mode))
        return qn_fail(err, QUERN_EINPUT, "%s: this is no folder of quern's; delete it", output->staging.text);
    qn_strings names = {0};
    qn_path path;
    qn_status rc = qn_config_remove(output->staging.text, err);
    if (!rc) rc = qn_folder_list(&names, output->staging.text, err);
    for (size_t i = 0; !rc && i < names.count; i++)
        if (!(spares_tensors && qn_ends_with(names.items[i], ".safetensors")) &&
            !(rc = qn_path_format(&path, err, "%s/%s", output->staging.text, names.items[i])))
            rc = qn_folder_remove(path.text, err);
    qn_strings_free(&names);
    return rc;
}

static qn_status add_held_file(size_t *bytes, const char *path, qn_error *err) {
    (void)err;
    *bytes += qn_bytes_on_disk(path);
    return QUERN_OK;
}

size_t qn_output_held_bytes(const qn_output *output) {
    size_t bytes = 0;
    qn_error ignored;
    qn_folder_add_up(&bytes, output->staging.text, add_held_file, &ignored);
    return bytes;
}

qn_status qn_output_sync(const qn_output *output, qn_error *err) {
    qn_path parent = output->final;
    qn_status rc = qn_folder_sync(output->staging.text, err);
    if (!rc) rc = qn_folder_sync(output->work.text, err);
    return rc ? rc : qn_folder_sync(dirname(parent.text), err);
}

static qn_status spare_from(const char *folder, const char *path, const char *role, qn_error *err) {
    /* Folders are compared by identity, since bind mounts and letter case give one folder several paths. */
    qn_path resolved;
    struct stat final, info;
    bool found;
    qn_status rc = qn_find(&found, &final, folder, err);
    if (!found || !realpath(path, resolved.text)) return rc;
    for (char *end = resolved.text + strlen(resolved.text); end; end = strrchr(resolved.text, '/')) {
        *end = '\0';
        if ((rc = qn_find(&found, &info, resolved.text, err))) return rc;
        if (found && info.st_dev == final.st_dev && info.st_ino == final.st_ino)
            return qn_fail(err, QUERN_EINPUT, "%s: the output would replace the %s (%s); choose another folder", folder,
                           role, path);
    }
    return QUERN_OK;
}

qn_status qn_output_spare(const qn_output *output, const char *path, const char *role, qn_error *err) {
    qn_status rc = spare_from(output->final.text, path, role, err);
    return rc ? rc : spare_from(output->staging.text, path, role, err);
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
        bool found;
        rc = qn_find_folder(&found, output->final.text, err);
        if (found) rc = examine_existing(output, true, err);
        if (!rc) rc = exchange(output, &old, err);
        output->replacing = true;
    } else if (rename(output->staging.text, output->final.text))
        rc = qn_fail_errno(err, output->final.text, "put the checkpoint there");
    if (rc) qn_error_set(err, rc, "%s; the finished checkpoint is kept in %s", err->message, output->staging.text);
    output->kept = output->stranded = rc;
    output->delivered = !rc;
    if (rc) return rc;
    if (output->replacing) qn_config_remove(old.text, err); /* if that fails, it goes with the rest */
    /* The checkpoint is in place, so what goes wrong from here on is only worth a warning. */
    if (qn_folder_sync(dirname(parent.text), err)) rc = qn_warn(monitor, err, "%s", err->message);
    if (rc || !output->replacing || !qn_folder_remove(old.text, err)) return rc;
    return qn_warn(monitor, err, "what was replaced may be left in %s (%s)", old.text, err->message);
}

void qn_output_set_aside(qn_output *output, qn_error *err) {
    qn_path kept;
    qn_error ignored; /* it can always stay where it is */
    bool made = !make_sibling(&kept, output, "rejected", &ignored);
    output->delivered = made && !rename(output->staging.text, kept.text);
    output->kept = output->stranded = !output->delivered;
    if (made && output->stranded) rmdir(kept.text);
    qn_error_set(err, err->status, "%s; the output folder is untouched, and this checkpoint is kept in %s",
                 err->message, output->stranded ? output->staging.text : kept.text);
}

static void remove_work_folder(qn_output *output) {
    qn_error ignored;
    if (output->lock.path) {
        qn_folder_remove(output->staging.text, &ignored);
        unlink(output->lock.path);
    }
    if (rmdir(output->work.text)) {
        /* By the lock's file the next run knows that what could not be removed is its to clear. */
        int fd = output->lock.path ? open(output->lock.path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666) : -1;
        if (fd >= 0) close(fd);
        return;
    }
    /* Then the parents that were made for it. */
    for (char *slash; (slash = strrchr(output->work.text, '/')) > output->work.text + output->existing;) {
        *slash = '\0';
        if (rmdir(output->work.text)) return;
    }
}

void qn_output_close(qn_output *output) {
    qn_error ignored;
    if (output->lock.path && !output->stranded) qn_config_remove(output->staging.text, &ignored);
    if (output->work.text[0] && !output->kept) remove_work_folder(output);
    qn_file_close(&output->lock);
    output->work.text[0] = '\0';
}
