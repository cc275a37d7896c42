#include "data/parquet/dictionary.h"

enum { SMALL = 8 << 20, MOST_PASSES = 16 };

bool qn_pq_dictionary_set(qn_pq_dictionary *dictionary, const qn_pq_page *page) {
    if (dictionary->present || (page->encoding != QN_PQ_PLAIN && page->encoding != QN_PQ_PLAIN_DICTIONARY))
        return qn_pq_damaged(dictionary->fault, "a dictionary is malformed");
    dictionary->page = *page;
    dictionary->present = true;
    dictionary->held = false;
    dictionary->passes = 0;
    dictionary->next = SIZE_MAX;
    return true;
}

static bool index_strings(qn_pq_dictionary *dictionary) {
    qn_pq_bytes *whole = &dictionary->whole;
    for (size_t i = 0; i < dictionary->page.entries && !dictionary->fault->status; i++) {
        if (!qn_reserve(&dictionary->ends, &dictionary->ends_capacity, i + 1, sizeof *dictionary->ends))
            return qn_pq_no_memory(dictionary->fault);
        qn_pq_skip(whole, qn_pq_plain_length(whole, 0));
        dictionary->ends[i] = (uint32_t)whole->at;
    }
    return true;
}

static void start_pass(qn_pq_dictionary *dictionary) {
    const qn_pq_page *page = &dictionary->page;
    size_t width = dictionary->width;
    qn_pq_page_open(page, dictionary->file, &dictionary->codec, NULL, NULL, dictionary->fault);
    dictionary->next = 0;
    dictionary->held = page->body.size <= SMALL || ++dictionary->passes > MOST_PASSES;
    if (!dictionary->held) return;
    qn_pq_bytes_copy(&dictionary->whole, &dictionary->codec.out,
                     width ? qn_mul(page->entries, width) : page->body.size);
    if (!width) index_strings(dictionary);
}

static qn_pq_value from_whole(const qn_pq_dictionary *dictionary, size_t index) {
    size_t width = dictionary->width;
    if (width) return (qn_pq_value){dictionary->whole.window + index * width, width};
    size_t start = (size_t)(index ? dictionary->ends[index - 1] : 0) + QN_PQ_LENGTH_BYTES;
    return (qn_pq_value){dictionary->whole.window + start, dictionary->ends[index] - start};
}

static qn_pq_value from_stream(qn_pq_dictionary *dictionary, size_t index) {
    qn_pq_bytes *in = &dictionary->codec.out;
    if (index < dictionary->next) return dictionary->last;
    for (; dictionary->next < index && !dictionary->fault->status; dictionary->next++)
        qn_pq_skip(in, qn_pq_plain_length(in, dictionary->width));
    dictionary->next++;
    return dictionary->last = qn_pq_take_value(in, qn_pq_plain_length(in, dictionary->width));
}

qn_pq_value qn_pq_dictionary_get(qn_pq_dictionary *dictionary, size_t index) {
    if (!dictionary->present || index >= dictionary->page.entries)
        qn_pq_damaged(dictionary->fault, "a value is missing from its dictionary");
    else if (!dictionary->held && index + 1 < dictionary->next)
        start_pass(dictionary);
    if (dictionary->fault->status) return (qn_pq_value){0};
    return dictionary->held ? from_whole(dictionary, index) : from_stream(dictionary, index);
}

void qn_pq_dictionary_free(qn_pq_dictionary *dictionary) {
    qn_pq_codec_free(&dictionary->codec);
    qn_pq_bytes_free(&dictionary->whole);
    free(dictionary->ends);
    *dictionary = (qn_pq_dictionary){0};
}
