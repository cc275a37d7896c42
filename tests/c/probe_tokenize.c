/* probe_tokenize MODEL_FOLDER THREADS FILE [parts]: FILE holds a JSON list of texts to encode, with special tokens, and
 * of lists of ids to decode. Prints a line of JSON for each, then the prefix, then figures. With `parts`, each text is
 * parted wherever that is allowed. It needs no model that quern can run, only the tokenizer's files. */
#include <stdio.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/file.h"
#include "data/tokenizer/encoder.h"
#include "data/tokenizer/rules.h"

typedef struct {
    int threads;
    bool in_parts;
    size_t seams;
    double seconds;
} trial;

static void print_ids(const qn_ids *ids) {
    putchar('[');
    for (size_t i = 0; i < ids->count; i++) printf(i ? ",%d" : "%d", ids->items[i]);
    puts("]");
}

static qn_status print_decoded(qn_tokenizer *tokenizer, const qn_json *list, qn_error *err) {
    qn_ids ids = {0};
    for (size_t i = 0; i < qn_json_length(list); i++)
        qn_ids_append(&ids, &(int32_t){json_object_get_int(qn_json_at(list, i))}, 1);
    qn_text text = {0};
    qn_status rc = qn_tokenizer_decode(tokenizer, ids.items, ids.count, &text, err);
    qn_json *string = json_object_new_string_len(text.data ? text.data : "", (int)text.length);
    puts(json_object_to_json_string(string));
    qn_json_free(string);
    qn_text_free(&text);
    qn_ids_free(&ids);
    return rc;
}

static qn_status encode_in_parts(qn_tokenizer *tokenizer, qn_encoding *e, size_t *seams, qn_error *err) {
    qn_ids_append(&e->ids, tokenizer->before.items, tokenizer->before.count);
    qn_status rc = QUERN_OK;
    for (size_t start = 0, at = 1; !rc && at <= e->text.length; at++) {
        if (at < e->text.length && !qn_encoder_can_part(tokenizer->encoders[0], e->text, at)) continue;
        qn_encoder_input input = {.text = qn_slice(e->text, start, at), .continues = start > 0};
        rc = qn_encoder_run(tokenizer->encoders[0], input, &e->ids, err);
        *seams += input.continues;
        start = at;
    }
    qn_ids_append(&e->ids, tokenizer->after.items, tokenizer->after.count);
    return rc;
}

static qn_status answer(qn_tokenizer *tokenizer, const qn_json *list, trial *t, qn_error *err) {
    size_t count = qn_json_length(list), failed;
    qn_encoding *texts = qn_calloc(count, sizeof *texts);
    if (!texts) return qn_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        texts[i] = (qn_encoding){.text = qn_json_span(qn_json_at(list, i)), .special_tokens = true};
    double start = qn_seconds();
    qn_status rc = QUERN_OK;
    if (!t->in_parts)
        rc = qn_tokenizer_encode_many(tokenizer, texts, count, t->threads, &failed, &(qn_monitor){0}, err);
    for (size_t i = 0; !rc && t->in_parts && i < count; i++) rc = encode_in_parts(tokenizer, &texts[i], &t->seams, err);
    t->seconds = qn_seconds() - start;
    for (size_t i = 0; !rc && i < count; i++) {
        if (texts[i].text.data)
            print_ids(&texts[i].ids);
        else
            rc = print_decoded(tokenizer, qn_json_at(list, i), err);
    }
    for (size_t i = 0; i < count; i++) qn_ids_free(&texts[i].ids);
    free(texts);
    return rc;
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) return 2;
    trial t = {.threads = (int)strtol(argv[2], NULL, 10), .in_parts = argc == 5};
    qn_tokenizer *tokenizer = NULL;
    qn_error err;
    double start = qn_seconds();
    qn_status rc = qn_tokenizer_open(&tokenizer, argv[1], &err);
    double open_seconds = qn_seconds() - start;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    qn_text file = {0};
    qn_json *list = NULL;
    if (!rc) rc = qn_read_whole(&file, argv[3], SIZE_MAX / 2, &err);
    if (!rc) rc = qn_json_parse(&list, file.data, file.length, argv[3], 1, &err);
    if (!rc) rc = answer(tokenizer, list, &t, &err);
    if (rc) {
        fprintf(stderr, "%s\n", err.message);
    } else {
        print_ids(qn_tokenizer_prefix(tokenizer));
        printf("{\"open_seconds\": %f, \"open_peak_mib\": %ld, \"seconds\": %f, \"seams\": %zu}\n", open_seconds,
               usage.ru_maxrss >> 10, t.seconds, t.seams);
    }
    qn_json_free(list);
    qn_text_free(&file);
    qn_tokenizer_close(tokenizer);
    return rc != QUERN_OK;
}
