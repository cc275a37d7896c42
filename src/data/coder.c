#include "data/coder.h"

#include <string.h>

#include "base/alloc.h"
#include "base/machine.h"

/* Cutting a text can change the tokens near the cut, so it lies at least MARGIN tokens beyond a sample's end. */
enum { MARGIN = 128, BYTES_PER_TOKEN = 16, USUAL_BYTES_PER_TOKEN = 6 };

size_t qn_sample_bytes(const qn_sample_request *request) {
    return qn_mul(qn_add(request->seq_len, MARGIN), BYTES_PER_TOKEN);
}

qn_status qn_coder_open(qn_coder *coder, qn_error *err) {
    return coder->tokenizer ? QUERN_OK : qn_tokenizer_open(&coder->tokenizer, coder->request->model_folder, err);
}

static qn_status check_ids(const qn_coder *coder, const qn_pick *pick, qn_error *err) {
    for (size_t i = 0; i < pick->ids.count; i++) {
        if ((size_t)pick->ids.items[i] < coder->request->vocab_size) continue;
        qn_error_set(err, QUERN_EINPUT,
                     "the tokenizer gives the id %d, but the model's vocabulary has %zu entries; check that the "
                     "tokenizer's files belong to this model",
                     pick->ids.items[i], coder->request->vocab_size);
        return qn_at_place(QUERN_EINPUT, pick->place, err);
    }
    return QUERN_OK;
}

static qn_status blame(qn_status status, const qn_pick *pick, qn_error *err) {
    return status == QUERN_EINPUT ? qn_at_place(status, pick->place, err) : status;
}

static qn_status encode_start(qn_coder *coder, qn_pick *pick, qn_span text, qn_error *err) {
    size_t wanted = coder->request->seq_len + MARGIN + qn_json_length(pick->pictures);
    qn_monitor silent = {0}; /* the task is still that of reading */
    qn_status rc = qn_coder_open(coder, err);
    for (size_t length = wanted * USUAL_BYTES_PER_TOKEN; !rc; length *= 2) {
        while (length < text.length && qn_utf8_continues(text.data[length])) length++;
        qn_span start = qn_slice(text, 0, qn_min(length, text.length));
        pick->ids.count = 0;
        rc = blame(qn_tokenizer_encode(coder->tokenizer, start, pick->special_tokens, &pick->ids, &silent, err), pick,
                   err);
        if (pick->ids.count >= wanted || length >= text.length) break;
    }
    return rc ? rc : check_ids(coder, pick, err);
}

qn_status qn_coder_hold(qn_coder *coder, qn_pick *pick, qn_span text, qn_error *err) {
    if (text.length > qn_sample_bytes(coder->request)) return encode_start(coder, pick, text, err);
    qn_text_append(&pick->text, text.data, text.length);
    return pick->text.failed ? qn_fail_memory(err) : QUERN_OK;
}

int qn_coder_threads(const qn_coder *coder) {
    return (int)(coder->request->threads ? coder->request->threads : qn_machine_default_threads());
}

/* Each holds 2 MiB of known words, which no budget has counted yet, and this many encode the longest text in a second.
 */
static int tokenizing_threads(const qn_coder *coder) {
    enum { MOST = 4 };
    return qn_coder_threads(coder) < MOST ? qn_coder_threads(coder) : MOST;
}

/* Picks without text take part with an empty one, which adds nothing to their ids. */
qn_status qn_coder_run(qn_coder *coder, qn_pick *picks, size_t count, qn_error *err) {
    size_t bytes = 0, failed = 0;
    for (size_t i = 0; i < count; i++) bytes += picks[i].text.length;
    qn_status rc = bytes ? qn_coder_open(coder, err) : QUERN_OK;
    if (rc || !bytes) return rc;
    qn_encoding *texts = qn_calloc(count, sizeof *texts);
    if (!texts) return qn_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        texts[i] = picks[i].text.length ? (qn_encoding){qn_span_of(&picks[i].text), picks[i].special_tokens, {0}}
                                        : (qn_encoding){{"", 0}, false, picks[i].ids};
    rc = qn_tokenizer_encode_many(coder->tokenizer, texts, count, tokenizing_threads(coder), &failed, coder->monitor,
                                  err);
    if (failed < count) rc = blame(rc, &picks[failed], err);
    for (size_t i = 0; i < count; i++) {
        picks[i].ids = texts[i].ids;
        if (!rc && picks[i].text.length) rc = check_ids(coder, &picks[i], err);
        qn_text_free(&picks[i].text);
    }
    free(texts);
    return rc;
}

bool qn_coder_undouble_bos(const qn_coder *coder, qn_pick *pick) {
    size_t length = pick->special_tokens ? qn_tokenizer_prefix(coder->tokenizer)->count : 0;
    int32_t *ids = pick->ids.items;
    if (!length || pick->ids.count < 2 * length || memcmp(ids, ids + length, length * sizeof *ids) != 0) return false;
    memmove(ids, ids + length, (pick->ids.count -= length) * sizeof *ids);
    return true;
}
