/* Parts: tokenizer.json, a text, and the side files. The text is encoded and decoded, and goes through the chat
 * template if a side file has one. */
#include "base/utf8.h"
#include "data/chat.h"
#include "data/tokenizer/encoder.h"
#include "data/tokenizer/rules.h"
#include "harness.h"

/* Threads part a long text wherever the encoder allows that, which must change no id. */
static void check_parts(qn_encoder *encoder, qn_span text, qn_error *err) {
    qn_ids whole = {0}, parted = {0};
    qn_status rc = qn_encoder_run(encoder, (qn_encoder_input){.text = text}, &whole, err);
    for (size_t start = 0, at = 1; !rc && at <= text.length; at++) {
        if (at < text.length && !qn_encoder_can_part(encoder, text, at)) continue;
        rc = qn_encoder_run(encoder, (qn_encoder_input){qn_slice(text, start, at), .continues = start > 0}, &parted,
                            err);
        start = at;
    }
    REQUIRE(rc || whole.count == parted.count);
    for (size_t i = 0; !rc && i < whole.count; i++) REQUIRE(whole.items[i] == parted.items[i]);
    qn_ids_free(&whole);
    qn_ids_free(&parted);
}

static qn_status render_chat(qn_error *err) {
    qn_chat *chat = NULL;
    qn_text text = {0};
    qn_json *messages = json_tokener_parse("[{\"role\": \"user\", \"content\": \"a\"}]");
    qn_status rc = qn_chat_open(&chat, scratch(), false, err);
    if (!rc && chat) rc = qn_chat_render(chat, &(qn_conversation){.messages = messages}, &text, err);
    qn_chat_close(chat);
    qn_json_free(messages);
    qn_text_free(&text);
    return rc;
}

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
    if (!rc) check_parts(tokenizer->encoders[0], qn_span_of(&text), err);
    if (!rc) rc = render_chat(err);
    qn_tokenizer_close(tokenizer);
    qn_ids_free(&ids);
    qn_text_free(&text);
    qn_text_free(&decoded);
    return rc;
}
