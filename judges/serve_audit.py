"""Finds the faults in a checkpoint that vLLM would start up in spite of."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

FLOATS = {torch.float16, torch.bfloat16, torch.float32}
ALWAYS_OPTIONAL = ("q_scale", "prob_scale", "_k_scale", "_v_scale", ".q_zero_point", ".k_zero_point", ".v_zero_point")


def unused_keys_and_values(model: torch.nn.Module) -> list[str]:
    """Parts of the names that Gemma 4's files keep for layers that borrow their keys and values."""
    borrowers = [name for name, layer in model.named_modules() if getattr(layer, "is_kv_shared_layer", False)]
    tails = [name.rpartition(".layers.")[2] for name in borrowers]
    roots = ("model.layers", "model.language_model.layers")
    return [f"{root}.{tail}.{part}." for root in roots for tail in tails for part in ("k_proj", "v_proj", "k_norm")]


class Audit(TorchDispatchMode):
    """Watches the copies that vLLM makes while it holds each checkpoint tensor."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.state = model.state_dict()
        stores = ((t.untyped_storage(), t.itemsize) for t in self.state.values())
        self.written = {
            store.data_ptr(): torch.zeros(store.nbytes() // size, dtype=torch.bool) for store, size in stores
        }
        self.tensor, self.copied = "", 0
        self.unexpected: list[str] = []
        self.misread: list[str] = []
        self.unused = unused_keys_and_values(model)

    def marks(self, t: torch.Tensor) -> torch.Tensor | None:
        flags = self.written.get(t.untyped_storage().data_ptr())
        return None if flags is None else flags.as_strided(t.shape, t.stride(), t.storage_offset())

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.overloadpacket in (torch.ops.aten.copy_, torch.ops.aten.fill_):
            to, source = args[:2]
            if (marks := self.marks(to)) is not None:
                marks.fill_(True)
                if isinstance(source, torch.Tensor):
                    self.copied += source.numel()
                    harmless = {source.dtype, to.dtype} <= FLOATS or self.tensor.endswith(".weight_shape")
                    if source.dtype != to.dtype and not harmless:
                        self.misread.append(f"{self.tensor}: {source.dtype} cast to {to.dtype}")
        return op(*args, **kwargs or {})

    def feed(self, weights: Iterator[tuple[str, torch.Tensor]]) -> Iterator[tuple[str, torch.Tensor]]:
        for name, values in weights:
            self.tensor, self.copied = name, 0
            yield self.tensor, values
            spare = name.startswith("mtp.") or any(part in name for part in self.unused)  # a draft model reads mtp
            if not self.copied and not spare:
                self.unexpected.append(self.tensor)
            elif 0 < self.copied < values.numel():
                self.misread.append(f"{self.tensor}: cropped from {list(values.shape)}")
        self.tensor = ""

    def filled(self, t: torch.Tensor) -> bool:
        marks = self.marks(t)
        return marks is not None and bool(marks.all())

    def missing(self, model: torch.nn.Module, kv_scheme: bool) -> list[str]:
        optional: tuple[str, ...] = ALWAYS_OPTIONAL
        optional += () if kv_scheme else (".k_scale", ".v_scale")
        for name, layer in model.named_modules():
            if getattr(getattr(layer, "quant_method", None), "use_a16", False):  # NVFP4A16 experts
                optional += (f"{name}.w13_input_global_scale", f"{name}.w2_input_global_scale")
        return [name for name, t in self.state.items() if not name.endswith(optional) and not self.filled(t)]


def unshared(model: torch.nn.Module) -> list[str]:
    """Fused NVFP4 members whose global scales differ: vLLM warns, then applies one of them to all."""
    return [
        f"{name}: differs between fused members"
        for name, t in model.named_parameters()
        if name.endswith((".weight_global_scale", ".w13_weight_global_scale")) and (t != t[..., :1]).any()
    ]
