#include "job/resume/saver.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

qn_status qn_saver_begin(qn_saver *saver, const qn_output *output, bool syncs, qn_error *err) {
    const char *folder = output->work.text;
    qn_status rc = qn_path_format(&saver->record_path, err, "%s/" QN_RECORD_FILE, folder);
    if (!rc) rc = qn_path_format(&saver->draft_path, err, "%s/" QN_RECORD_FILE ".new", folder);
    for (size_t i = 0; !rc && i < QN_STATE_SLOTS; i++)
        rc = qn_path_format(&saver->slot_paths[i], err, "%s/states-%zu", folder, i);
    saver->output = rc ? NULL : output;
    saver->syncs = syncs;
    return rc;
}

qn_status qn_saver_slot(qn_file **out, qn_saver *saver, size_t slot, qn_error *err) {
    *out = &saver->slots[slot];
    return (*out)->path ? QUERN_OK : qn_file_reopen(*out, saver->slot_paths[slot].text, err);
}

static qn_status sync_contents(qn_saver *s, qn_error *err) {
    qn_status rc = s->states ? qn_file_sync(s->states, err) : QUERN_OK;
    for (size_t i = 0; !rc && i < s->shard_count; i++) rc = qn_file_sync(&s->shards[i], err);
    if (rc || s->anchored) return rc;
    s->anchored = s->shard_count; /* after those, no file is made but in the record's own folder */
    return qn_output_sync(s->output, err);
}

static qn_status replace_record(qn_saver *s, qn_error *err) {
    qn_file draft = {0};
    qn_status rc = qn_file_reopen(&draft, s->draft_path.text, err);
    if (!rc) rc = qn_file_reserve(&draft, s->bytes.length, err);
    if (!rc) rc = qn_file_write(&draft, 0, s->bytes.data, s->bytes.length, err);
    if (!rc && s->syncs) rc = qn_file_sync(&draft, err);
    qn_file_close(&draft);
    if (rc) return rc;
    if (rename(s->draft_path.text, s->record_path.text)) return qn_fail_errno(err, s->record_path.text, "replace it");
    s->saved = s->saving;
    return s->syncs ? qn_folder_sync(s->output->work.text, err) : QUERN_OK;
}

static void *save(void *context) {
    qn_saver *s = context;
    if (!s->syncs || !sync_contents(s, &s->failure)) replace_record(s, &s->failure);
    return NULL;
}

qn_status qn_saver_start(qn_saver *saver, const qn_record *record, const qn_writer *writer, qn_error *err) {
    qn_text_free(&saver->bytes);
    qn_record_encode(&saver->bytes, record);
    if (saver->bytes.failed) return qn_fail_memory(err);
    saver->saving = record->numbers.at;
    saver->states = record->numbers.state_bytes ? &saver->slots[record->numbers.slot] : NULL;
    saver->shards = writer->files;
    saver->shard_count = writer->file_count;
    saver->running = !pthread_create(&saver->thread, NULL, save, saver);
    if (!saver->running) save(saver);
    return QUERN_OK;
}

qn_status qn_saver_wait(qn_saver *saver, qn_error *err) {
    if (saver->running) pthread_join(saver->thread, NULL);
    saver->running = false;
    if (saver->failure.status) *err = saver->failure;
    return saver->failure.status;
}

size_t qn_saver_held_bytes(const qn_saver *saver) {
    size_t bytes = 0;
    for (size_t i = 0; i < QN_STATE_SLOTS; i++) bytes += qn_bytes_on_disk(saver->slot_paths[i].text);
    return bytes;
}

void qn_saver_drop_states(qn_saver *saver) {
    for (size_t i = 0; i < QN_STATE_SLOTS; i++) {
        qn_file_close(&saver->slots[i]);
        unlink(saver->slot_paths[i].text);
    }
}

qn_status qn_saver_erase(qn_saver *saver, qn_error *err) {
    if (unlink(saver->record_path.text) && errno != ENOENT)
        return qn_fail_errno(err, saver->record_path.text, "remove it");
    saver->saved = (qn_milestone){0};
    unlink(saver->draft_path.text);
    qn_saver_drop_states(saver);
    return QUERN_OK;
}

void qn_saver_close(qn_saver *saver) {
    qn_error ignored;
    qn_saver_wait(saver, &ignored);
    for (size_t i = 0; i < QN_STATE_SLOTS; i++) qn_file_close(&saver->slots[i]);
    qn_text_free(&saver->bytes);
}
