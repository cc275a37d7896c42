"""Builds the keys of a QuantizationModifier for any scheme. The presets come from compressed-tensors itself."""

from compressed_tensors.quantization import preset_name_to_scheme
from compressed_tensors.quantization.quant_scheme import PRESET_SCHEMES

PRESETS = [name for name in PRESET_SCHEMES if name != "UNQUANTIZED"]
CALIBRATED_PRESETS = ["FP8", "NVFP4"]
ATTENTION, GATE_UP, DOWN = "re:.*self_attn.*_proj$", "re:.*(gate|up)_proj$", "re:.*down_proj$"
HEAD, EMBEDDING = "lm_head", "model.embed_tokens"


def fp8(strategy, **more):
    return {"num_bits": 8, "type": "float", "strategy": strategy, **more}


def int8(strategy, **more):
    return {"num_bits": 8, "type": "int", "strategy": strategy, **more}


def preset(name, **more):
    return {"scheme": name, "ignore": [HEAD], **more}


def group(weights, inputs=None, targets=("Linear",)):
    return {"targets": list(targets), "weights": weights, "input_activations": inputs}


def preset_group(name, targets=("Linear",), **weights):
    """A preset spelt out, with other arguments for its weights."""
    keys = preset_name_to_scheme(name, list(targets)).model_dump(mode="json")
    return keys | {"weights": keys["weights"] | weights}


def groups(*members, ignore=(HEAD,), **more):
    return {"config_groups": {f"group_{i}": keys for i, keys in enumerate(members)}, "ignore": list(ignore), **more}


def mix(**targets):
    """mix(W4A16=[target, ...], ...) gives each preset its targets."""
    return {"scheme": targets}
