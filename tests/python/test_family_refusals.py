"""Bad input for the hybrid, Gemma and expert families: mappings, config options and tensors."""

import json

import pytest
import torch

from common import ALL_BUT_THE_DECODER, changed_copy, quantization, read_config, write_recipe
from twins import REMOVE

AWQ = ["--scheme", "W4A16", "--group-size", 32]


@pytest.fixture
def plan(twin, sanitized_quern, tmp_path):
    def call(family, smooth, balance, status):
        mappings = [{"smooth_layer": smooth, "balance_layers": balance}]
        recipe = write_recipe(tmp_path, AWQModifier=quantization(ignore=ALL_BUT_THE_DECODER) | {"mappings": mappings})
        return sanitized_quern("plan", twin(family), "--recipe", recipe, "--json", status=status)

    return call


@pytest.mark.parametrize(
    ("family", "smooth", "balance", "reason"),
    [
        ("gemma4", "re:.*v_proj", ["re:.*o_proj"], "a norm stands between"),
        ("gemma4", "re:.*post_attention_layernorm", ["re:.*gate_proj"], "pre_feedforward_layernorm"),
        ("gemma4_moe", "re:.*pre_feedforward_layernorm$", ["re:.*gate_proj"], "pre_feedforward_layernorm_2"),
        ("gemma4_moe", "re:.*pre_feedforward_layernorm_2", ["re:.*router.proj"], "router.scale"),
        ("gemma4_e", "re:.*post_feedforward_layernorm", ["re:.*per_layer_input_gate"], "no weight before"),
        ("qwen3_5", "re:.*in_proj_z", ["re:.*out_proj"], "no weight before"),
        ("lfm2", "re:.*operator_norm", ["re:.*conv.conv"], "no Linear"),
        ("lfm2_moe", "re:.*experts.0.w3", ["re:.*experts.1.w2"], "experts.1.w3"),
        ("lfm2_moe", "re:.*experts.*w1", ["re:.*experts.*w2"], "experts.0.w3"),
    ],
)
def test_a_mapping_that_would_change_the_function_is_refused(family, smooth, balance, reason, plan):
    message = plan(family, smooth, balance, 1).stderr
    assert "would change the model's function" in message
    assert reason in message


@pytest.mark.parametrize(
    ("family", "smooth", "balance", "smoothed", "words"),
    [
        ("lfm2_moe", "model.embedding_norm", ["lm_head"], 0, "corrupt the embedding"),
        ("lfm2_moe", "model.layers.1.ffn_norm", ["re:.*layers.1.*experts.*w[13]"], 1, "also feeds feed_forward.gate"),
        ("lfm2_moe", "model.layers.1.ffn_norm", ["re:.*gate$", "re:.*experts.0.gate_proj"], 1, "an expert's w3"),
        ("qwen3_5", "re:.*input_layernorm", ["re:.*[qkv]_proj"], 1, "skipped in the layers that have none"),
    ],
)
def test_a_mapping_is_completed_or_skipped_with_the_reason(family, smooth, balance, smoothed, words, plan):
    forecast = json.loads(plan(family, smooth, balance, 0).stdout)
    assert forecast["smoothed_inputs"] == smoothed
    assert [warning for warning in forecast["warnings"] if words in warning]


def with_settings(model, folder, **settings):
    config = read_config(model)
    text = config.get("text_config", config)
    for key, value in settings.items():
        text.pop(key) if value is REMOVE else text.update({key: value})
    changed_copy(model, folder)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("gemma4", "use_bidirectional_attention", "all"),
        ("gemma4", "hidden_activation", "gelu"),
        ("gemma4", "attn_logit_softcapping", 50.0),
        ("gemma4", "per_layer_config", {"1": {"sliding_window": 8}}),
        ("gemma4", "rope_parameters", {"rope_type": "default"}),
        ("gemma4_e", "vocab_size_per_layer_input", 100),
        ("gemma4_unified", "enable_moe_block", True),
        ("gemma3", "final_logit_softcapping", 30.0),
        ("gemma3_text", "rope_scaling", {"type": "linear", "factor": 8.0}),
        ("qwen3_5", "attn_output_gate", False),
        ("qwen3_5", "output_gate_type", "sigmoid"),
        ("qwen3_5_moe", "norm_topk_prob", False),
        ("qwen3_moe", "shared_expert_intermediate_size", 64),
        ("lfm2", "partial_rotary_factor", 0.5),
    ],
)
def test_an_option_that_quern_lacks_is_refused_by_name(family, key, value, twin, sanitized_quern, tmp_path):
    model = with_settings(twin(family), tmp_path / "model", **{key: value})
    refusal = sanitized_quern("eval", model, status=1).stderr.splitlines()[-1]
    assert f"'{key}' is" in refusal
    assert "cannot run" in refusal


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("gemma4", "layer_types", ["sliding_attention"]),
        ("gemma4", "pad_token_id", 512),
        ("gemma4", "final_logit_softcapping", -1),
        ("gemma4_e", "num_kv_shared_layers", 5),
        ("gemma4_e", "hidden_size_per_layer_input", 1 << 24),
        ("gemma4_moe", "top_k_experts", None),
        ("qwen3_5", "linear_num_key_heads", 3),
        ("qwen3_5", "linear_conv_kernel_dim", 100_000),
        ("qwen3_5_moe", "num_experts", 1 << 24),
        ("qwen3_moe", "mlp_only_layers", "0"),
        ("lfm2_moe", "num_experts_per_tok", 99),
        ("lfm2", "block_multiple_of", 0),
        ("lfm2_moe", "layer_types", REMOVE),
    ],
)
def test_an_unsound_setting_is_an_error(family, key, value, twin, sanitized_quern, tmp_path):
    model = with_settings(twin(family), tmp_path / "model", **{key: value})
    assert f"config.json: '{key}' is" in sanitized_quern("plan", model, *AWQ, status=1).stderr


def test_an_mlp_of_no_width_is_an_error(twin, sanitized_quern, tmp_path):
    model = with_settings(twin("lfm2"), tmp_path / "model", block_ff_dim=1)
    assert "no width" in sanitized_quern("plan", model, *AWQ, status=1).stderr


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("gemma4", "model.language_model.layers.1.layer_scalar"),
        ("gemma4_e", "model.language_model.embed_tokens_per_layer.weight"),
        ("gemma4_moe", "model.language_model.layers.0.experts.down_proj"),
        ("gemma3", "language_model.model.layers.0.self_attn.k_norm.weight"),
        ("qwen3_5", "model.language_model.layers.0.linear_attn.conv1d.weight"),
        ("lfm2_moe", "model.layers.1.feed_forward.experts.3.w2.weight"),
    ],
)
def test_a_missing_or_misshapen_tensor_is_an_error(family, name, twin, sanitized_quern, tmp_path):
    missing = changed_copy(twin(family), tmp_path / "missing", lambda tensors: tensors.pop(name))
    assert f"{name} is missing" in sanitized_quern("plan", missing, *AWQ, status=1).stderr
    misshapen = changed_copy(
        twin(family), tmp_path / "misshapen", lambda tensors: tensors.update({name: torch.ones(3)})
    )
    assert f"{name} has the shape [3]" in sanitized_quern("plan", misshapen, *AWQ, status=1).stderr


def test_a_stray_tensor_and_a_missing_tower_are_reported(twin, sanitized_quern, tmp_path):
    stray = "model.language_model.layers.0.linear_attn.in_proj_c.weight"

    def change(tensors):
        tensors[stray] = torch.ones(4, 128)
        for name in [name for name in tensors if "visual" in name]:
            del tensors[name]

    model = changed_copy(twin("qwen3_5"), tmp_path / "model", change)
    warnings = json.loads(sanitized_quern("plan", model, *AWQ, "--json").stdout)["warnings"]
    assert len(warnings) == 2
    assert "'vision_config'" in warnings[0]
    assert f"1 of the tensors, such as {stray}" in warnings[1]


@pytest.mark.parametrize(
    ("family", "modifier", "words"),
    [
        ("qwen3_5", quantization(ignore=[*ALL_BUT_THE_DECODER, "re:.*in_proj_a"]), "in_proj_ba"),
        ("lfm2", quantization(ignore=["lm_head", "re:.*w3"]), "w13"),
        ("lfm2_moe", quantization(ignore=["lm_head", "re:.*experts.1"]), "all experts of a layer"),
        ("lfm2", quantization(targets=["Linear", "Embedding"]), "only unquantized"),
        ("lfm2", quantization() | {"kv_cache_scheme": {"num_bits": 8, "type": "float"}}, "no KV cache scales"),
        ("gemma3", {"scheme": "FP8_DYNAMIC", "ignore": ["lm_head"]}, "(vision_tower|multi_modal_projector)"),
        ("gemma4", {"scheme": "FP8_DYNAMIC", "ignore": ["lm_head"]}, "vLLM takes it only unquantized"),
        ("qwen3_5", quantization(), "groups do not divide"),
    ],
)
def test_what_vllm_would_misread_is_refused(family, modifier, words, twin, sanitized_quern, tmp_path):
    recipe = write_recipe(tmp_path, QuantizationModifier=modifier)
    assert words in sanitized_quern("plan", twin(family), "--recipe", recipe, status=1).stderr


@pytest.mark.parametrize("gone", ["blocks.0.attn.qkv.bias", "blocks.1."])
def test_a_gap_in_a_tower_is_an_error(gone, twin, sanitized_quern, tmp_path):
    def change(tensors):
        for name in [name for name in tensors if gone in name]:
            del tensors[name]

    model = changed_copy(twin("qwen3_5"), tmp_path / "model", change)
    assert f"tensor model.visual.{gone}" in sanitized_quern("plan", model, *AWQ, status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [("vision_model.", "", 0, "vLLM stops at this tower"), ("o_proj.", "o_proj.base_layer.", 1, "merge_and_unload")],
)
def test_names_that_fine_tuning_leaves_are_explained(old, new, status, words, twin, sanitized_quern, tmp_path):
    def rename(tensors):
        for name in list(tensors):
            tensors[name.replace(old, new)] = tensors.pop(name)

    model = changed_copy(twin("gemma3"), tmp_path / "model", rename)
    assert words in sanitized_quern("plan", model, *AWQ, status=status).stderr


def test_a_decoder_alone_takes_the_multimodal_names(plan):
    layer = "model.language_model.layers.0.mlp"
    assert json.loads(plan("gemma4_text", f"{layer}.up_proj", [f"{layer}.down_proj"], 0).stdout)["smoothed_inputs"] == 1
