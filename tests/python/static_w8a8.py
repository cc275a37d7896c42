"""Static W8A8 in plain PyTorch, with or without a smoothing vector for each Linear: what a bundle is measured by."""

import torch


def linears(model):
    return {name: module for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}


@torch.no_grad()
def input_maxima(model, prompts):
    """For each Linear, the largest magnitude that each of its input channels takes."""
    largest = {}

    def watch(name):
        def note(_module, inputs):
            now = inputs[0].flatten(0, -2).abs().amax(0)
            largest[name] = torch.maximum(now, largest.get(name, now))

        return note

    hooks = [module.register_forward_pre_hook(watch(name)) for name, module in linears(model).items()]
    for prompt in prompts:
        model(**prompt, use_cache=False)
    for hook in hooks:
        hook.remove()
    return largest


def rounded(values, step):
    return (values / step).round().clamp(-127, 127) * step


@torch.no_grad()
def simulate(model, maxima, smooth):
    """Make an untied model round as static W8A8 does, with a step for each row of weights. Gives the inputs' steps."""
    steps = {}
    for name, module in linears(model).items():
        factors = (maxima[name] / module.weight.abs().amax(0)).sqrt() if smooth else 1
        weight = module.weight * factors
        module.weight.copy_(rounded(weight, weight.abs().amax(1, keepdim=True) / 127))
        steps[name] = step = (maxima[name] / factors).max().item() / 127
        module.register_forward_pre_hook(lambda _, inputs, s=factors, step=step: rounded(inputs[0] / s, step))
    return steps
