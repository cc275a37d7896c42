#include "data/prose.h"

#include <string.h>

#include "base/alloc.h"

enum { SHORT_TEXT = 32 << 20 };

qn_prose qn_prose_start(qn_coder *coder, const char *name, uint64_t seed) {
    qn_pool blocks = qn_pool_start(coder->request->samples, seed);
    return (qn_prose){.coder = coder, .whole = {.place = {.file = name}}, .blocks = blocks, .seed = seed};
}

static bool is_blank(qn_span text) {
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] != ' ' && text.data[i] != '\t' && text.data[i] != '\n') return false;
    return true;
}

/* The next block starts a line if it can, or else a word. `text` is longer than `most`. */
static size_t block_length(const char *text, size_t most) {
    size_t least = most - most / 4;
    const char *end = memrchr(text + least, '\n', most - least);
    if (end) return (size_t)(end + 1 - text);
    if ((end = memrchr(text + least, ' ', most - least))) return (size_t)(end - text);
    while (qn_utf8_continues(text[most])) most--;
    return most;
}

static qn_status offer_blocks(qn_prose *p, qn_error *err) {
    qn_text *text = &p->whole.text;
    size_t most = qn_sample_bytes(p->coder->request), at = 0;
    qn_status rc = QUERN_OK;
    while (!rc && text->length - at > most) {
        qn_span block = {text->data + at, block_length(text->data + at, most)};
        at += block.length;
        if (is_blank(block) || !qn_pool_draw(&p->blocks)) continue;
        qn_pick pick = {.place = p->whole.place};
        if (!(rc = qn_coder_hold(p->coder, &pick, block, err))) rc = qn_pool_add(&p->blocks, &pick, err);
        qn_pick_free(&pick);
    }
    memmove(text->data, text->data + at, text->length -= at);
    text->data[text->length] = '\0';
    return rc;
}

bool qn_prose_suffices(const qn_prose *p, size_t windows) {
    return p->is_long || p->whole.text.length > qn_mul(windows, qn_sample_bytes(p->coder->request));
}

qn_status qn_prose_append(qn_prose *p, qn_span text, qn_error *err) {
    qn_text_append(&p->whole.text, text.data, text.length);
    if (p->whole.text.failed) return qn_fail_memory(err);
    p->is_long |= p->whole.text.length > SHORT_TEXT && qn_prose_suffices(p, p->blocks.wanted);
    return p->is_long ? offer_blocks(p, err) : QUERN_OK;
}

qn_status qn_prose_finish(qn_prose *p, size_t length, size_t *available, qn_error *err) {
    if (p->is_long || is_blank(qn_span_of(&p->whole.text))) qn_text_free(&p->whole.text);
    qn_status rc = qn_coder_run(p->coder, &p->whole, 1, err);
    *available = p->is_long ? p->blocks.count : qn_ceil_div(p->whole.ids.count, length);
    return rc;
}

qn_status qn_prose_choose(qn_prose *p, size_t length, size_t count, qn_error *err) {
    qn_pool_keep(&p->blocks, count);
    if (p->is_long || !count) return qn_coder_run(p->coder, p->blocks.items, p->blocks.count, err);
    if (!(p->blocks.items = qn_calloc(count, sizeof *p->blocks.items))) return qn_fail_memory(err);
    const qn_ids *ids = &p->whole.ids;
    size_t step = qn_max(ids->count / count, length);
    size_t shift = qn_scramble(p->seed) % (step - length + 1); /* zero for seed 0 */
    for (size_t start = shift; p->blocks.count < count; start += step) {
        qn_ids *window = &p->blocks.items[p->blocks.count++].ids;
        qn_ids_append(window, ids->items + start, qn_min(ids->count - start, length));
        if (window->failed) return qn_fail_memory(err);
    }
    qn_ids_free(&p->whole.ids);
    return QUERN_OK;
}

void qn_prose_free(qn_prose *p) {
    qn_pick_free(&p->whole);
    qn_pool_free(&p->blocks);
}
