"""Small runs that between them hold every kind of state, for the tests of resuming and of spilling."""

from dataclasses import dataclass, field

from common import ALL_BUT_THE_DECODER, quantization, random_rows, write_recipe, write_rows
from twins.pictures import write_picture_rows

AWQ = ["--scheme", "W4A16", "--group-size", 32]
MIX = ["--scheme", "W4A16", "--scheme", "W8A16", "--group-size", 32, "--bits", 6]
GPTQ = {"AWQModifier": {}, "GPTQModifier": quantization(ignore=ALL_BUT_THE_DECODER)}
PLAIN_NVFP4 = {
    "QuantizationModifier": {"scheme": "NVFP4A16", "ignore": [*ALL_BUT_THE_DECODER, "re:.*(in_proj_[ab]|mlp.gate)$"]}
}
WHOLE_FP8 = {"AWQModifier": {}, "QuantizationModifier": {"scheme": "FP8", "ignore": ["lm_head", "re:.*audio"]}}


@dataclass
class Job:
    family: str
    flags: list = field(default_factory=list)
    modifiers: dict | None = None
    data: str | None = "ids"  # or "pictures"
    layers: int | None = None

    def command(self, twin, folder, scale=1):
        """All but the output. The data grows with `scale`."""
        words = ["quantize", twin(self.family, layers=self.layers), *self.flags, "--threads", 2, "--samples", 1000]
        if self.modifiers:
            words += ["--recipe", write_recipe(folder, **self.modifiers)]
        if self.data == "ids":
            words += ["--data", write_rows(folder, random_rows(*[96, 128, 33] * scale, vocab=400))]
        if self.data == "pictures":
            words += ["--data", write_picture_rows(folder, (2, 0, 1) * scale)]
        return words


JOBS = {
    "dense": Job("llama", AWQ),
    "experts": Job("qwen3_moe", AWQ),
    "no data": Job("qwen3_5_moe", modifiers=PLAIN_NVFP4, data=None),
    "GPTQ on experts with norms": Job("gemma4_moe", modifiers=GPTQ),
    "strict GPTQ": Job("lfm2_moe", ["--strict"], GPTQ),
    "lent keys, refined": Job("gemma4_e", [*AWQ, "--refine"]),
    "refined experts": Job("qwen3_moe", [*AWQ, "--refine"]),
    "mix": Job("qwen3_moe", MIX, layers=5),
    "mix with lent keys": Job("gemma4_e", MIX),
    "mix with pictures": Job("qwen2_vl", MIX, data="pictures"),
    "quantized tower": Job("qwen2_5_vl", modifiers=WHOLE_FP8, data="pictures"),
    "plain tower, refined": Job("qwen3_5", [*AWQ, "--refine"], data="pictures"),
    "bundle": Job("llama", ["--scheme", "W8A8_SMOOTH"]),
    "evaluated": Job("llama", [*AWQ, "--eval", "builtin", "--eval-samples", 2, "--seq-len", 128]),
}


def files_of(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_files(folder, want):
    got = files_of(folder)
    assert [name for name in got | want if got.get(name) != want.get(name)] == []
