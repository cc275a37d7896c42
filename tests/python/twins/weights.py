"""Draws the parts that the families share, under their names on disk, so that activations stay near size 1."""

import numpy as np

LOGIT_STD = 2.0
STACK_STD = 0.7  # what all residual branches together add to an embedding of size 1
HOT_GAIN, HOT_WEIGHT = 10.0, 0.3  # outlier channels: large activations meet modest weights
MLP_NAMES = ("gate_proj", "up_proj", "down_proj")


def hot(width, value):
    """Per-channel factors: `value` on the outlier channels (one in 37), 1 elsewhere."""
    return np.where(np.arange(width) % 37 == 5, value, 1.0)


def branch(layers):
    """The size of one residual branch."""
    return STACK_STD / (2 * layers) ** 0.5


class Weights:
    def __init__(self, seed, hidden):
        self.rng, self.hidden = np.random.default_rng(seed), hidden
        self.arrays = {}
        self.float32 = set()  # the names that are F32 on disk, whatever the model's dtype

    def put_float32(self, name, values):
        self.arrays[name] = values
        self.float32.add(name)

    def normal(self, name, std, *shape):
        self.arrays[name] = self.rng.normal(0, std, shape)

    def gains(self, width):
        return self.rng.lognormal(-0.1, 0.3, width)

    def norm(self, name, width, gain=1.0, *, offset=0, bias=False):
        """A norm that multiplies by `offset` plus its weight."""
        self.arrays[f"{name}.weight"] = gain * self.gains(width) - offset
        if bias:
            self.normal(f"{name}.bias", 0.3, width)

    def hot_norm(self, name, offset=0):
        self.norm(name, self.hidden, hot(self.hidden, HOT_GAIN), offset=offset)

    def linear(self, name, rows, cols, gain=1.0, *, hot_in=True, hot_out=False, bias=False):
        """A projection with outputs of size `gain`; `hot_in` says that its input has outliers."""
        columns = hot(cols, HOT_WEIGHT if hot_in else 1.0)
        columns /= np.linalg.norm(columns * hot(cols, HOT_GAIN if hot_in else 1.0))
        row_gains = gain * self.gains(rows) * hot(rows, HOT_GAIN if hot_out else 1.0)
        self.arrays[f"{name}.weight"] = self.rng.normal(0, 1, (rows, cols)) * columns * row_gains[:, None]
        if bias:
            self.normal(f"{name}.bias", 0.4 * gain, rows)

    def plain(self, name, rows, cols, gain=1.0, bias=False):
        """A projection that meets no outliers."""
        self.linear(name, rows, cols, gain, hot_in=False, bias=bias)

    def ends(self, prefix, vocab, tied, *, norm="norm", head="lm_head", offset=0, std=1.0):
        """The embedding, the final norm and the head."""
        self.normal(f"{prefix}.embed_tokens.weight", std, vocab, self.hidden)
        if tied:
            signs = self.rng.choice([-1.0, 1.0], self.hidden)  # they keep a tied head from echoing its input
            self.norm(f"{prefix}.{norm}", self.hidden, signs * LOGIT_STD / (std * self.hidden**0.5), offset=offset)
        else:
            self.hot_norm(f"{prefix}.{norm}", offset)
            self.linear(head, vocab, self.hidden, LOGIT_STD)

    def attention(self, prefix, q, kv, gain, *, out="o_proj", bias=False, out_bias=False, gated=False):
        self.linear(f"{prefix}.q_proj", 2 * q if gated else q, self.hidden, 1.3, bias=bias)
        self.linear(f"{prefix}.k_proj", kv, self.hidden, 1.3, bias=bias)
        self.linear(f"{prefix}.v_proj", kv, self.hidden, bias=bias)
        self.plain(f"{prefix}.{out}", self.hidden, q, 1.6 * gain, out_bias)

    def head_norms(self, prefix, width, gain=1.3, *, name="norm", offset=0):
        self.norm(f"{prefix}.q_{name}", width, gain, offset=offset)
        self.norm(f"{prefix}.k_{name}", width, gain, offset=offset)

    def mlp(self, prefix, width, gain, *, names=MLP_NAMES, bias=False):
        gate, up, down = (f"{prefix}.{name}" for name in names)
        self.linear(gate, width, self.hidden, bias=bias)
        self.linear(up, width, self.hidden, hot_out=True, bias=bias)
        self.linear(down, self.hidden, width, 1.6 * gain, bias=bias)

    def experts(self, prefix, count, width, gain, *, names=MLP_NAMES, stacked=False):
        """Both layouts hold the same values. A stack has each expert's gate rows, then its up rows."""
        for expert in range(count):
            self.mlp(f"{prefix}.{expert}", width, gain, names=names)
        if stacked:
            gate, up, down = ([self.arrays.pop(f"{prefix}.{e}.{name}.weight") for e in range(count)] for name in names)
            self.arrays[f"{prefix}.gate_up_proj"] = np.concatenate([gate, up], axis=1)
            self.arrays[f"{prefix}.down_proj"] = np.stack(down)

    def drop(self, *modules):
        starts = tuple(f"{module}." for module in modules)
        self.arrays = {name: values for name, values in self.arrays.items() if not name.startswith(starts)}
