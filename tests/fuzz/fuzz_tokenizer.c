/* Parts: tokenizer.json, a text, and the side files. The text is encoded and decoded. */
#include "base/utf8.h"
#include "data/tokenizer/tokenizer.h"
#include "harness.h"

qn_status fuzz(qn_span input, qn_monitor *monitor, qn_error *err) {
    static const int32_t strays[] = {3, 2, 1, 0, 9, 40, 41, 300, INT32_MAX};
    qn_text text = {0}, decoded = {0};
    put_file("tokenizer.json", next_part(&input));
    qn_text_append(&text, "", 0);
    qn_utf8_append_mended(&text, next_part(&input));
    put_parts(&input, (const char *[]){"tokenizer_config.json", "config.json", "special_tokens_map.json",
                                       "added_tokens.json", NULL});
    qn_tokenizer *tokenizer = NULL;
    qn_ids ids = {0};
    qn_status rc = qn_tokenizer_open(&tokenizer, scratch(), err);
    if (!rc) rc = qn_tokenizer_encode(tokenizer, qn_span_of(&text), true, &ids, monitor, err);
    for (size_t i = 0; i < ids.count; i++) REQUIRE(ids.items[i] >= 0);
    qn_ids_append(&ids, strays, QN_COUNT(strays));
    if (!rc) rc = qn_tokenizer_decode(tokenizer, ids.items, ids.count, &decoded, err);
    REQUIRE(rc || qn_utf8_is_valid(qn_span_of(&decoded)));
    qn_tokenizer_close(tokenizer);
    qn_ids_free(&ids);
    qn_text_free(&text);
    qn_text_free(&decoded);
    return rc;
}
