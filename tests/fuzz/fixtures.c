#include "fixtures.h"

#include <unistd.h>

#include "base/json.h"
#include "checkpoint/files.h"
#include "checkpoint/safetensors.h"
#include "data/samples.h"

enum { MOST_TENSOR_BYTES = 4 << 20, VOCABULARY = 64 };

static const char LLAMA_CONFIG[] = "{\"model_type\": \"llama\", \"num_hidden_layers\": 1, \"hidden_size\": 128,"
                                   "\"intermediate_size\": 256, \"num_attention_heads\": 2, \"vocab_size\": 64}";
static const char *const LLAMA_TENSORS[][2] = {{"model.embed_tokens", "64, 128"},
                                               {"model.layers.0.input_layernorm", "128"},
                                               {"model.layers.0.self_attn.q_proj", "128, 128"},
                                               {"model.layers.0.self_attn.k_proj", "128, 128"},
                                               {"model.layers.0.self_attn.v_proj", "128, 128"},
                                               {"model.layers.0.self_attn.o_proj", "128, 128"},
                                               {"model.layers.0.post_attention_layernorm", "128"},
                                               {"model.layers.0.mlp.gate_proj", "256, 128"},
                                               {"model.layers.0.mlp.up_proj", "256, 128"},
                                               {"model.layers.0.mlp.down_proj", "128, 256"},
                                               {"model.norm", "128"},
                                               {"lm_head", "64, 128"}};
static const char TOKENIZER[] = "{\"model\": {\"type\": \"BPE\", \"unk_token\": \"?\", \"merges\": [],"
                                "\"vocab\": {\"?\": 0, \"a\": 1, \"e\": 2}}}";
static const char TEMPLATE[] = "{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}{{ tools }}";

static bool add_tensor(qn_tensors *tensors, const char *name, const qn_json *entry) {
    const char *dtype_name = qn_json_string(qn_json_at(entry, 0));
    qn_dtype dtype;
    if (!dtype_name || !qn_dtype_parse(dtype_name, &dtype)) return false;
    qn_shape shape = {0};
    while (shape.rank < QN_MAX_RANK && qn_json_size(qn_json_at(entry, shape.rank + 1), &shape.dims[shape.rank]))
        shape.rank++;
    const qn_tensor *tensor = qn_tensors_add(tensors, name, dtype, shape);
    return tensor && tensor->bytes <= MOST_TENSOR_BYTES;
}

qn_status put_tensors(const char *name, qn_span list, qn_error *err) {
    qn_json *json = NULL;
    qn_tensors tensors = {0};
    qn_file file = {0};
    qn_status rc = qn_json_parse(&json, list.data, list.length, name, 1, err);
    bool sound = json_object_is_type(json, json_type_object);
    if (sound) {
        json_object_object_foreach(json, key, entry) { sound = sound && add_tensor(&tensors, key, entry); }
    }
    if (!rc && !(sound && tensors.count)) rc = qn_fail(err, QUERN_EINPUT, "%s: no list of small tensors", name);
    if (!rc)
        REQUIRE(!qn_file_create(&file, scratch_path(name).text, err) &&
                !qn_safetensors_write_header(tensors.items, tensors.count, &file, err) &&
                !ftruncate(file.fd, (off_t)file.size));
    qn_file_close(&file);
    qn_tensors_free(&tensors);
    qn_json_free(json);
    return rc;
}

qn_status inspect_scratch(const qn_monitor *monitor, qn_error *err) {
    quern_options options = scratch_options(monitor);
    quern_findings *findings = NULL;
    qn_status rc = quern_inspect(&findings, &options, err);
    quern_findings_free(findings);
    return rc;
}

qn_status plan_recipe(const char *path, const qn_monitor *monitor, qn_error *err) {
    qn_text list = {0};
    for (size_t i = 0; i < QN_COUNT(LLAMA_TENSORS); i++)
        qn_text_printf(&list, "%c\"%s.weight\": [\"BF16\", %s]", i ? ',' : '{', LLAMA_TENSORS[i][0],
                       LLAMA_TENSORS[i][1]);
    qn_text_printf(&list, "}");
    REQUIRE(!put_tensors(QN_WEIGHTS_FILE, qn_span_of(&list), err));
    qn_text_free(&list);
    put_file(QN_CONFIG_FILE, span(LLAMA_CONFIG));
    quern_options options = scratch_options(monitor);
    options.recipe = path;
    options.engine = QUERN_ENGINE_TRANSFORMERS; /* which takes more schemes */
    quern_forecast *forecast = NULL;
    qn_status rc = quern_plan(&forecast, &options, err);
    quern_forecast_free(forecast);
    return rc;
}

qn_status load_data(const char *name, qn_span bytes, qn_span column, qn_monitor *monitor, qn_error *err) {
    put_file("tokenizer.json", span(TOKENIZER));
    put_file("chat_template.jinja", span(TEMPLATE));
    qn_path path = put_file(name, bytes);
    const char *file = path.text, *columns[] = {keep(next_part(&column)), keep(column)};
    /* Without a sight, no row can make it open a file. */
    qn_sample_request request = {.model_folder = scratch(),
                                 .vocab_size = VOCABULARY,
                                 .files = &file,
                                 .file_count = 1,
                                 .samples = 3,
                                 .seq_len = 8,
                                 .columns = columns,
                                 .column_count = *columns[0] ? 1 + (*columns[1] != 0) : 0,
                                 .threads = 1};
    qn_samples samples = {0};
    qn_status rc = qn_samples_load(&samples, &request, monitor, err);
    REQUIRE(rc || (samples.count && samples.count <= request.samples));
    for (size_t i = 0; !rc && i < qn_samples_tokens(&samples); i++) REQUIRE((uint32_t)samples.ids[i] < VOCABULARY);
    qn_samples_free(&samples);
    return rc;
}
