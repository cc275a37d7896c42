#include "job/resume/resume.h"

#include <string.h>

#include "job/resume/findings.h"
#include "job/resume/identity.h"

static qn_monitor *monitor_of(const qn_resume *r) { return &r->base->job.monitor; }
static bool has_earlier(const qn_resume *r) { return r->earlier.numbers.at.phase != QN_PHASE_NONE; }

static qn_status start_afresh(qn_resume *r, qn_error *err) {
    qn_record_free(&r->earlier);
    r->start = (qn_milestone){0};
    r->inherited = false;
    qn_status rc = qn_saver_erase(&r->saver, err);
    return rc ? rc : qn_output_clear(r->output, false, err);
}

/* `err` says what is wrong with it. */
static qn_status drop_earlier(qn_resume *r, qn_error *err) {
    qn_notify(monitor_of(r), "%s, so this run starts from the beginning", err->message);
    return start_afresh(r, err);
}

/* Hours of work are not thrown away for a slip in the command. */
static qn_status refuse_or_drop(qn_resume *r, const char *remedy, qn_error *err) {
    if (r->base->job.options.force) return drop_earlier(r, err);
    return qn_fail(err, QUERN_EINPUT, "%s; %s, or add --force to drop its work and start again", err->message, remedy);
}

static qn_status read_record(qn_resume *r, qn_error *err) {
    const char *path = r->saver.record_path.text;
    qn_text bytes = {0};
    qn_status rc = qn_read_whole(&bytes, path, QN_RECORD_MAX_BYTES, err);
    if (!rc) rc = qn_record_parse(&r->earlier, qn_span_of(&bytes), path, err);
    qn_text_free(&bytes);
    if (rc == QUERN_EUNSUPPORTED) return refuse_or_drop(r, "go on with that release", err);
    return rc == QUERN_EINPUT ? drop_earlier(r, err) : rc ? rc : qn_output_clear(r->output, true, err);
}

qn_status qn_resume_open(qn_resume *r, qn_preparation *p, qn_output *output, qn_export *tensors, qn_error *err) {
    *r = (qn_resume){.saves = true, .base = p, .output = output, .tensors = tensors, .first_warning = SIZE_MAX};
    qn_status rc = qn_saver_begin(&r->saver, output, !p->job.options.no_sync, err);
    if (!rc) rc = qn_path_exists(&r->inherited, r->saver.record_path.text, err);
    if (rc) r->inherited = true; /* for all that is known */
    if (!rc && !(qn_strings_add(&r->machine, QUERN_VERSION) && qn_strings_add(&r->machine, p->device->description)))
        rc = qn_fail_memory(err);
    return rc ? rc : r->inherited ? read_record(r, err) : start_afresh(r, err);
}

qn_status qn_resume_compare(qn_resume *r, qn_error *err) {
    qn_text changes = {0};
    bool redated = qn_identity_compare(&changes, &r->earlier.facts, &r->facts);
    qn_status rc = changes.failed ? qn_fail_memory(err) : QUERN_OK;
    if (!rc && changes.length) {
        qn_error_set(err, QUERN_EINPUT, "%s holds an unfinished run that differs from this one in %s",
                     r->output->work.text, changes.data);
        rc = refuse_or_drop(r, "give the same as then to go on with it, name another output", err);
    } else if (!rc && redated) {
        qn_error_set(err, QUERN_EINPUT, "the model's files have other dates than for the run in %s and may differ",
                     r->output->work.text);
        rc = drop_earlier(r, err);
    }
    qn_text_free(&changes);
    return rc;
}

static qn_status check_states(bool *whole, qn_resume *r, qn_error *err) {
    const qn_record_numbers *n = &r->earlier.numbers;
    qn_file *file;
    uint64_t digest = 0;
    qn_status rc = qn_saver_slot(&file, &r->saver, n->slot, err);
    *whole = !rc && file->size == n->state_bytes;
    if (*whole) rc = qn_file_digest(&digest, file, 0, file->size, 0, err);
    *whole &= digest == n->state_digest;
    return rc;
}

static void announce(const qn_resume *r) {
    const qn_strings *then = &r->earlier.machine;
    qn_notify(monitor_of(r), "going on from %s, with %zu layer%s %s", r->output->work.text, (size_t)r->start.layers,
              qn_plural(r->start.layers), r->start.phase == QN_PHASE_MEASURING ? "measured" : "done");
    bool has_sums = r->start.phase != QN_PHASE_ROUNDING;
    for (size_t i = 0; has_sums && i < qn_min(then->count, r->machine.count); i++)
        if (strcmp(then->items[i], r->machine.items[i]) != 0)
            qn_notify(monitor_of(r),
                      "the run began on %s%s and continues on %s, which is as accurate but can give other bytes",
                      i ? "" : "quern ", then->items[i], r->machine.items[i]);
}

qn_status qn_resume_take_up(qn_resume *r, qn_error *err) {
    if (!has_earlier(r)) return QUERN_OK;
    const qn_record_numbers *n = &r->earlier.numbers;
    bool fits = qn_record_fits(&r->earlier, r->base->model, &r->base->mix), whole = true;
    qn_status rc = fits && n->state_bytes ? check_states(&whole, r, err) : QUERN_OK;
    if (rc) return rc;
    if (!fits || !whole) {
        qn_error_set(err, QUERN_EINPUT, "%s: it is damaged",
                     fits ? r->saver.slot_paths[n->slot].text : r->saver.record_path.text);
        return drop_earlier(r, err);
    }
    r->start = r->saver.saved = n->at;
    r->slot = n->slot;
    qn_record_take_costs(&r->base->mix, &r->earlier);
    if (r->start.phase == QN_PHASE_MEASURING) announce(r);
    return QUERN_OK;
}

/* Files that are not taken over may be laid out in another way, so none of them stays. */
static qn_status begin_anew(qn_resume *r, qn_error *err) {
    qn_status rc = qn_output_clear(r->output, false, err);
    if (!rc) rc = qn_export_declare_again(r->tensors, err);
    return rc ? rc : qn_export_begin(r->tensors, r->output->staging.text, err);
}

qn_status qn_resume_begin_tensors(qn_resume *r, qn_error *err) {
    const char *folder = r->output->staging.text;
    const qn_record *earlier = &r->earlier;
    bool whole = true;
    qn_status rc = qn_saver_wait(&r->saver, err);
    if (!rc && !earlier->written.length) rc = qn_output_clear(r->output, false, err);
    if (!rc) rc = qn_export_begin(r->tensors, folder, err);
    if (!rc && earlier->written.length)
        rc = qn_writer_recover(&whole, &r->tensors->writer, qn_span_of(&earlier->written),
                               earlier->numbers.tensor_digest, monitor_of(r), err);
    if (rc || r->start.phase < QN_PHASE_CALIBRATING) return rc;
    if (whole) {
        announce(r);
        return qn_record_take_journal(r->tensors->journal, earlier, err);
    }
    qn_notify(monitor_of(r), "%s: the tensors that were written there are damaged, so this run writes all again",
              folder);
    r->start = (qn_milestone){.phase = QN_PHASE_CALIBRATING};
    return begin_anew(r, err);
}

qn_status qn_resume_take_warnings(qn_resume *r, qn_error *err) {
    r->first_warning = monitor_of(r)->warnings.count;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < r->earlier.warnings.count; i++)
        rc = qn_warn(monitor_of(r), err, "%s", r->earlier.warnings.items[i]);
    return rc;
}

/* The states */

/* The `index`th lasting table of all these states, which may be NULL. */
static qn_table *table_at(const qn_states *const *states, size_t index) {
    return states[index / QN_LASTING_STATES]->tables[index % QN_LASTING_STATES];
}

static size_t bytes_of(const qn_states *const *states, size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count * QN_LASTING_STATES; i++)
        if (table_at(states, i)) bytes += qn_table_bytes(table_at(states, i));
    return bytes;
}

qn_status qn_resume_restore(qn_resume *r, const qn_states *const *states, size_t count, qn_error *err) {
    if (bytes_of(states, count) != r->earlier.numbers.state_bytes)
        return qn_fail(err, QUERN_EINPUT, "%s: its hidden states do not fit this run; delete the folder, and run again",
                       r->output->work.text);
    qn_status rc = QUERN_OK;
    for (size_t i = 0, offset = 0; !rc && i < count * QN_LASTING_STATES; i++) {
        qn_table *table = table_at(states, i);
        if (!table) continue;
        rc = qn_table_restore(table, &r->saver.slots[r->slot], offset, err);
        offset += qn_table_bytes(table);
    }
    return rc;
}

static qn_status write_states(qn_record_numbers *n, qn_resume *r, const qn_states *const *states, size_t count,
                              qn_error *err) {
    n->state_bytes = bytes_of(states, count);
    if (!n->state_bytes) return QUERN_OK;
    n->slot = (r->slot + 1) % QN_STATE_SLOTS;
    qn_file *file;
    qn_digester *digester = qn_digester_open(0);
    qn_status rc = digester ? qn_saver_slot(&file, &r->saver, n->slot, err) : qn_fail_memory(err);
    if (!rc) rc = qn_file_reserve(file, n->state_bytes, err);
    for (size_t i = 0, offset = 0; !rc && i < count * QN_LASTING_STATES; i++) {
        qn_table *table = table_at(states, i);
        if (!table) continue;
        rc = qn_table_save(table, file, offset, digester, err);
        offset += qn_table_bytes(table);
    }
    n->state_digest = qn_digester_close(digester);
    return rc;
}

static qn_status describe(qn_record *record, const qn_resume *r, qn_error *err) {
    const qn_writer *writer = &r->tensors->writer;
    const qn_strings *warnings = &monitor_of(r)->warnings;
    bool listed = qn_record_put_findings(record, r->tensors->journal, &r->base->mix);
    for (size_t i = r->first_warning; listed && i < warnings->count; i++)
        listed = qn_strings_add(&record->warnings, warnings->items[i]);
    qn_writer_list_whole(&record->written, writer);
    record->numbers.tensor_count = record->written.length;
    record->numbers.tensor_digest = writer->digest;
    return listed ? QUERN_OK : qn_fail_memory(err);
}

/* A GPU takes a layer in less time than its states take to the disk, so it spends only a share of its time on them. */
static bool is_due(const qn_resume *r, size_t state_count) {
    return !state_count || qn_device_is_host(r->base->device) || qn_seconds() >= r->next_save;
}

qn_status qn_resume_save(qn_resume *r, qn_milestone at, const qn_states *const *states, size_t count, qn_error *err) {
    enum { WORK_PER_SAVE = 20 };
    if (!r->saves || r->tensors->writer.unfinished || !is_due(r, count)) return QUERN_OK;
    QN_TALLY(r->base->device->tallies, QN_TALLY_WRITING, bytes_of(states, count));
    double start = qn_seconds();
    const qn_room *room = &r->base->job.room;
    qn_record record = {{at, room->batch_tokens, .slot = r->slot}, .facts = r->facts, .machine = r->machine};
    qn_status rc = qn_room_status(room, qn_saver_wait(&r->saver, err), err);
    if (!rc) rc = write_states(&record.numbers, r, states, count, err);
    if (!rc) rc = describe(&record, r, err);
    if (!rc) rc = qn_saver_start(&r->saver, &record, &r->tensors->writer, err);
    if (!rc) r->slot = record.numbers.slot;
    r->next_save = qn_seconds() + (qn_seconds() - start) * WORK_PER_SAVE;
    record.facts = record.machine = (qn_strings){0}; /* borrowed */
    qn_record_free(&record);
    return rc;
}

qn_status qn_resume_settle(qn_resume *r, qn_error *err) {
    qn_status rc = qn_saver_wait(&r->saver, err);
    if (!rc && r->saver.saved.phase == QN_PHASE_ROUNDING) qn_saver_drop_states(&r->saver);
    return rc;
}

bool qn_failure_may_pass(qn_status rc) {
    return rc == QUERN_EIO || rc == QUERN_ENETWORK || rc == QUERN_ENOMEM || rc == QUERN_ECANCELLED;
}

void qn_resume_close(qn_resume *r, qn_status rc, qn_error *err) {
    if (!r->output) return;
    qn_error ignored;
    qn_saver_wait(&r->saver, &ignored);
    qn_milestone saved = r->saver.saved;
    bool of_use = r->inherited || (saved.phase && qn_failure_may_pass(rc));
    if (!r->output->delivered && of_use) r->output->kept = true;
    if (!r->output->kept && r->saver.output) qn_saver_erase(&r->saver, &ignored);
    if (r->output->kept && saved.phase)
        qn_error_set(err, rc, "%s; to go on from the %zu layer%s saved in %s, run the same command again", err->message,
                     (size_t)saved.layers, qn_plural(saved.layers), r->output->work.text);
    qn_saver_close(&r->saver);
    qn_record_free(&r->earlier);
    qn_strings_free(&r->facts);
    qn_strings_free(&r->machine);
}
