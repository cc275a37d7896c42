#include "job/resume/record.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/digest.h"

static const char MAGIC[8] = "quern-rs";

enum { LISTS = 4, ARRAYS = 5, MOST_STRINGS = 1 << 16, LONGEST_STRING = sizeof(((qn_error *)0)->message) };

typedef struct {
    qn_strings *lists[LISTS];
    struct {
        qn_text *bytes;
        size_t item;
    } arrays[ARRAYS];
} parts;

/* In the order in which they are stored. */
static parts parts_of(qn_record *r) {
    return (parts){{&r->facts, &r->machine, &r->warnings, &r->words},
                   {{&r->written, 1},
                    {&r->outcomes, sizeof(qn_saved_outcome)},
                    {&r->fallbacks, sizeof(qn_saved_fallback)},
                    {&r->routing, sizeof(qn_saved_routing)},
                    {&r->sets, sizeof(qn_saved_set)}}};
}

static void put_number(qn_text *out, uint64_t number) { qn_text_append(out, &number, sizeof number); }

static void put_bytes(qn_text *out, const char *bytes, size_t length) {
    put_number(out, length);
    if (length) qn_text_append(out, bytes, length);
}

void qn_record_encode(qn_text *out, const qn_record *record) {
    qn_record borrowed = *record;
    parts p = parts_of(&borrowed);
    qn_text_append(out, MAGIC, sizeof MAGIC);
    put_number(out, QN_RECORD_VERSION);
    qn_text_append(out, &record->numbers, sizeof record->numbers);
    for (size_t i = 0; i < LISTS; i++) {
        put_number(out, p.lists[i]->count);
        for (size_t k = 0; k < p.lists[i]->count; k++)
            put_bytes(out, p.lists[i]->items[k], strlen(p.lists[i]->items[k]));
    }
    for (size_t i = 0; i < ARRAYS; i++) {
        out->failed |= p.arrays[i].bytes->failed;
        put_bytes(out, p.arrays[i].bytes->data, p.arrays[i].bytes->length);
    }
    if (!out->failed) put_number(out, qn_digest(out->data, out->length, 0));
}

typedef struct {
    qn_span rest;
    bool damaged, out_of_memory;
} reader;

/* Empty once the reader is damaged. */
static qn_span take(reader *r, uint64_t length) {
    if ((r->damaged |= length > r->rest.length)) length = 0;
    qn_span taken = {r->rest.data, length};
    r->rest = qn_slice(r->rest, length, r->rest.length);
    return taken;
}

static void take_into(void *to, reader *r, size_t length) {
    qn_span bytes = take(r, length);
    if (bytes.length) memcpy(to, bytes.data, length);
}

static uint64_t take_number(reader *r) {
    uint64_t number = 0;
    take_into(&number, r, sizeof number);
    return number;
}

static void take_list(qn_strings *list, reader *r) {
    uint64_t count = take_number(r);
    r->damaged |= count > MOST_STRINGS;
    for (; count && !r->damaged; count--) {
        char text[LONGEST_STRING] = {0};
        uint64_t length = take_number(r);
        if ((r->damaged |= length >= sizeof text)) return;
        take_into(text, r, length);
        qn_make_printable(text);
        r->out_of_memory |= !qn_strings_add(list, text);
    }
}

static void take_array(qn_text *array, size_t item, reader *r) {
    qn_span bytes = take(r, take_number(r));
    r->damaged |= bytes.length % item != 0;
    if (bytes.length) qn_text_append(array, bytes.data, bytes.length);
    r->out_of_memory |= array->failed;
}

static bool is_consistent(const qn_record *r) {
    const qn_record_numbers *n = &r->numbers;
    bool sound = n->at.phase > QN_PHASE_NONE && n->at.phase < QN_PHASES && n->batch_tokens &&
                 n->slot < QN_STATE_SLOTS && n->tensor_count == r->written.length && r->facts.count % 2 == 0;
    const qn_saved_outcome *outcomes = QN_SAVED_ITEMS(r->outcomes, qn_saved_outcome);
    for (size_t i = 0; i < QN_SAVED_COUNT(r->outcomes, qn_saved_outcome); i++)
        sound &= outcomes[i].method < r->words.count && isfinite(outcomes[i].error);
    const qn_saved_fallback *fallbacks = QN_SAVED_ITEMS(r->fallbacks, qn_saved_fallback);
    for (size_t i = 0; i < QN_SAVED_COUNT(r->fallbacks, qn_saved_fallback); i++)
        sound &= qn_max(fallbacks[i].kind, fallbacks[i].unit) < r->words.count && isfinite(fallbacks[i].number);
    return sound;
}

static void take_parts(qn_record *out, reader *r) {
    parts p = parts_of(out);
    take_into(&out->numbers, r, sizeof out->numbers);
    for (size_t i = 0; i < LISTS; i++) take_list(p.lists[i], r);
    for (size_t i = 0; i < ARRAYS; i++) take_array(p.arrays[i].bytes, p.arrays[i].item, r);
    r->damaged |= r->rest.length || !is_consistent(out);
}

qn_status qn_record_parse(qn_record *out, qn_span bytes, const char *path, qn_error *err) {
    *out = (qn_record){0};
    reader end = {bytes, .damaged = bytes.length < sizeof MAGIC + 2 * sizeof(uint64_t)};
    reader r = {take(&end, bytes.length - sizeof(uint64_t)), .damaged = end.damaged};
    r.damaged |= take_number(&end) != qn_digest(r.rest.data, r.rest.length, 0);
    qn_span magic = take(&r, sizeof MAGIC);
    r.damaged = r.damaged || memcmp(magic.data, MAGIC, sizeof MAGIC) != 0;
    uint64_t version = take_number(&r);
    if (version > QN_RECORD_VERSION)
        return qn_fail(err, QUERN_EUNSUPPORTED, "%s: a later quern saved this, in format %zu", path, (size_t)version);
    if (version) take_parts(out, &r);
    if (version && !r.damaged && !r.out_of_memory) return QUERN_OK;
    qn_record_free(out);
    return r.out_of_memory ? qn_fail_memory(err) : qn_fail(err, QUERN_EINPUT, "%s: it is damaged", path);
}

void qn_record_free(qn_record *record) {
    parts p = parts_of(record);
    for (size_t i = 0; i < LISTS; i++) qn_strings_free(p.lists[i]);
    for (size_t i = 0; i < ARRAYS; i++) qn_text_free(p.arrays[i].bytes);
    *record = (qn_record){0};
}
