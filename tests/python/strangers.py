"""Tiny random models that quern cannot run, for their architecture or an option, as transformers saves them."""

import torch
import transformers
from safetensors.torch import load_file, save_file

VOCAB = 320
IMAGE_TOKEN = 300
TOKENS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
SIZES = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = SIZES | TOKENS | {"vocab_size": VOCAB}
GROUPED = TEXT | {"num_key_value_heads": 1}
HEADED = GROUPED | {"head_dim": 64}
TOWER = SIZES | {"image_size": 28, "patch_size": 14}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 128}
MROPE = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [8, 12, 12]}
MLA = {"q_lora_rank": 128, "kv_lora_rank": 128, "qk_rope_head_dim": 64, "qk_nope_head_dim": 64, "v_head_dim": 64}
ROUTING = {"n_routed_experts": 2, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1}

# Every token goes to both experts, since a choice between them could flip and hide what is measured.
STRANGERS = {
    "phi3": ("Phi3ForCausalLM", GROUPED),
    "gemma2": ("Gemma2ForCausalLM", HEADED),
    "cohere": ("CohereForCausalLM", TEXT | {"use_qk_norm": True}),  # its norms of q and k have two dimensions
    "olmo": ("OlmoForCausalLM", GROUPED),
    "granite": ("GraniteForCausalLM", GROUPED),
    "gpt_neox": ("GPTNeoXForCausalLM", TEXT),
    "opt": ("OPTForCausalLM", TEXT | {"ffn_dim": 256, "word_embed_proj_dim": 64}),
    "bloom": ("BloomForCausalLM", TOKENS | {"vocab_size": VOCAB, "hidden_size": 128, "n_layer": 2, "n_head": 2}),
    "gpt2": ("GPT2LMHeadModel", TOKENS | {"vocab_size": VOCAB, "n_embd": 128, "n_layer": 2, "n_head": 2}),
    "relu_llama": ("LlamaForCausalLM", GROUPED | {"hidden_act": "relu"}),
    "classifier": ("LlamaForSequenceClassification", GROUPED | {"num_labels": 64}),
    "bert": ("BertForMaskedLM", TEXT),
    "mixtral": ("MixtralForCausalLM", GROUPED | {"num_local_experts": 2}),
    "qwen3_moe": ("Qwen3MoeForCausalLM", HEADED | EXPERTS | {"num_experts": 2, "hidden_act": "gelu"}),
    "deepseek_v3": ("DeepseekV3ForCausalLM", TEXT | EXPERTS | MLA | ROUTING | {"num_key_value_heads": 2}),
    "gpt_oss": ("GptOssForCausalLM", HEADED | {"num_local_experts": 2, "num_experts_per_tok": 2}),
    "llava": (
        "LlavaForConditionalGeneration",
        {
            "text_config": GROUPED | {"model_type": "llama"},
            "vision_config": TOWER | {"model_type": "clip_vision_model"},
            "image_token_index": IMAGE_TOKEN,
            "vision_feature_layer": -1,
        },
    ),
    "gemma3": (
        "Gemma3ForConditionalGeneration",
        {
            "text_config": HEADED | {"attn_logit_softcapping": 50.0},
            "vision_config": TOWER | {"vision_use_head": False},
            "mm_tokens_per_image": 4,
            "image_token_index": IMAGE_TOKEN,
        },
    ),
    "qwen2_vl": (
        "Qwen2VLForConditionalGeneration",
        {
            "text_config": GROUPED | {"rope_parameters": MROPE, "hidden_act": "gelu"},
            "vision_config": {"depth": 2, "embed_dim": 128, "hidden_size": 128, "num_heads": 2},
        },
    ),
}


def class_of(name):
    return getattr(transformers, STRANGERS[name][0])


def make_stranger(folder, name):
    torch.manual_seed(0)
    model = class_of(name)(class_of(name).config_class(**STRANGERS[name][1]))
    with torch.no_grad():
        for key, weight in model.named_parameters():
            if weight.ndim > 1 and "embed" not in key and "norm" not in key:
                weight.normal_(0, 0.05)  # enough for every layer to show in the logits
    model.to(torch.bfloat16).save_pretrained(folder)
    # Published files have a level in the tower that transformers no longer writes, and vLLM demands.
    file = folder / "model.safetensors"
    tensors = {
        key.replace("vision_tower.", "vision_tower.vision_model."): t.clone() for key, t in load_file(file).items()
    }
    save_file(tensors, file, {"format": "pt"})
    return folder


@torch.no_grad()
def logits_of(name, folder):
    """The logits for some tokens, and for an image where that is simple to give. The model must load cleanly."""
    model, info = class_of(name).from_pretrained(folder, dtype=torch.bfloat16, output_loading_info=True)
    assert {what: keys for what, keys in info.items() if keys} == {}
    inputs = {"input_ids": torch.arange(3, 35)[None]}
    if name in ("llava", "gemma3"):
        inputs["input_ids"][0, :4] = IMAGE_TOKEN
        inputs["pixel_values"] = torch.arange(3 * 28 * 28).sin().reshape(1, 3, 28, 28).bfloat16()
    return model.eval()(**inputs).logits.float()
