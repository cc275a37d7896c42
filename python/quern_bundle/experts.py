"""Experts one by one. transformers stacks them in two tensors, which leaves no room for scales of their own."""

from typing import Any

import torch
from torch import Tensor


class Expert(torch.nn.Module):
    def __init__(self, stacked: Any) -> None:
        super().__init__()
        _, hidden, width = stacked.down_proj.shape
        like = dict(bias=False, device="meta", dtype=stacked.down_proj.dtype)
        self.gate_proj = torch.nn.Linear(hidden, width, **like)
        self.up_proj = torch.nn.Linear(hidden, width, **like)
        self.down_proj = torch.nn.Linear(width, hidden, **like)
        self.act_fn = stacked.act_fn

    def forward(self, x: Tensor) -> Any:
        return self.down_proj(self.act_fn(self.gate_proj(x)) * self.up_proj(x))


class Experts(torch.nn.ModuleList):
    """Takes the place of a stack, and is called as it is."""

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        total = torch.zeros_like(hidden_states)
        for expert in top_k_index.unique().tolist():
            tokens, ranks = torch.where(top_k_index == expert)
            share = self[expert](hidden_states[tokens]) * top_k_weights[tokens, ranks, None]
            total.index_add_(0, tokens, share.to(total.dtype))
        return total


def unstack(model: torch.nn.Module, names: set[str]) -> None:
    """Replace the stacks that are among these names of modules."""
    for name, module in list(model.named_modules()):
        if name in names and isinstance(stack := getattr(module, "down_proj", None), Tensor):
            model.set_submodule(name, Experts(Expert(module) for _ in range(len(stack))))
