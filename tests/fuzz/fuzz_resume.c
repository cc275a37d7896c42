/* The record of an unfinished run, without the checksum, which it gets here. It is parsed, saved and parsed again, and
 * taken up for a small model with experts. */
#include "base/digest.h"
#include "fixtures.h"
#include "job/resume/findings.h"
#include "job/resume/identity.h"

static const char CONFIG[] =
    "{\"model_type\": \"qwen3_moe\", \"num_hidden_layers\": 2, \"mlp_only_layers\": [0],"
    "\"hidden_size\": 8, \"intermediate_size\": 8, \"moe_intermediate_size\": 8, \"vocab_size\": 8,"
    "\"num_attention_heads\": 1, \"num_key_value_heads\": 1, \"head_dim\": 8,"
    "\"num_experts\": 2, \"num_experts_per_tok\": 1}";

static void save_and_parse(const qn_record *record, qn_error *err) {
    qn_text saved = {0}, again = {0};
    qn_record copy;
    qn_record_encode(&saved, record);
    REQUIRE(!qn_record_parse(&copy, qn_span_of(&saved), "the copy", err));
    qn_record_encode(&again, &copy);
    REQUIRE(saved.length == again.length && !memcmp(saved.data, again.data, saved.length));
    qn_record_free(&copy);
    qn_text_free(&saved);
    qn_text_free(&again);
}

static qn_status take_up(const qn_record *record, qn_monitor *monitor, qn_error *err) {
    qn_model *model = NULL;
    qn_journal journal = {0};
    qn_mix mix = {.sets = &(qn_mix_set){0}, .set_count = record->sets.length > 0};
    put_file(QN_CONFIG_FILE, span(CONFIG));
    REQUIRE(!put_tensors(QN_WEIGHTS_FILE, span("{\"model.norm.weight\": [\"BF16\", 1]}"), err));
    REQUIRE(!qn_model_open(&model, scratch(), monitor, err) && !qn_journal_begin(&journal, model, err));
    qn_status rc = qn_record_fits(record, model, &mix) ? qn_record_take_journal(&journal, record, err)
                                                       : qn_fail(err, QUERN_EINPUT, "it does not fit the model");
    if (!rc) qn_record_take_costs(&mix, record);
    qn_journal_free(&journal);
    qn_model_close(model);
    return rc;
}

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    uint64_t digest = qn_digest(input.data, input.length, 0);
    char *bytes = qn_calloc(input.length + sizeof digest, 1);
    REQUIRE(bytes);
    memcpy(bytes, input.data, input.length);
    memcpy(bytes + input.length, &digest, sizeof digest);
    qn_record record;
    qn_status rc = qn_record_parse(&record, (qn_span){bytes, input.length + sizeof digest}, "record", err);
    free(bytes);
    if (rc) return rc;
    qn_text changes = {0};
    qn_identity_compare(&changes, &record.facts, &(qn_strings){(char *[]){"--seed", "1", "the data", "2"}, .count = 4});
    qn_text_free(&changes);
    save_and_parse(&record, err);
    rc = take_up(&record, monitor, err);
    qn_record_free(&record);
    return rc;
}
