"""The int8 Linear of the Python package, against plain arithmetic."""

import pytest
import torch

from quern_bundle import W8A8SmoothLinear
from quern_bundle.linear import padded_product


def random_linear(inputs, outputs, bias=True):
    torch.manual_seed(0)
    linear = W8A8SmoothLinear(inputs, outputs, bias)
    linear.weight.random_(-127, 128)
    linear.weight_scale.uniform_(1e-3, 2e-3)
    linear.smooth_scale.uniform_(0.5, 2)
    linear.input_scale.fill_(0.02)  # so that some inputs are clamped
    if bias:
        linear.bias.normal_()
    return linear


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (43, 1), (172, 61), (4096, 64)])
@pytest.mark.parametrize("batch", [(), (0,), (1,), (2, 19)])
def test_the_module_is_the_formula(shape, batch):
    linear = random_linear(*shape, bias=len(batch) == 1)
    x = 2 * torch.randn(*batch, shape[0])
    codes = (x / linear.smooth_scale / linear.input_scale).round().clamp(-127, 127)
    want = codes.double() @ (linear.weight.double() * linear.weight_scale).T * linear.input_scale
    torch.testing.assert_close(linear(x), want.float() + (0 if linear.bias is None else linear.bias))


@pytest.mark.parametrize("rows", [1, 5])
def test_the_inputs_strides_do_not_matter(rows):
    linear, x = random_linear(64, 24), torch.randn(64, rows).T
    assert torch.equal(linear(x), linear(torch.tensor(x.tolist())))


def test_halves_round_to_even_and_the_largest_sums_are_exact():
    linear = W8A8SmoothLinear(1001, 8, bias=False)
    linear.weight.fill_(127)
    x = torch.tensor([0.5, 1.5, 2.5, -2.5, 1e9, -1e9])[:, None].expand(-1, 1001)
    assert linear(x)[:, 0].tolist() == [code * 127 * 1001 for code in (0, 2, 2, -2, 127, -127)]


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(0, 8, 8), (1, 172, 1), (16, 64, 61), (33, 64, 64)])
def test_padding_meets_cudas_demands_and_changes_nothing(rows, inputs, outputs, monkeypatch):
    def demanding(left, right, product=torch._int_mm):
        assert (len(left) > 16, right.shape[0] % 8, right.shape[1] % 8) == (True, 0, 0)
        return product(left, right)

    monkeypatch.setattr(torch, "_int_mm", demanding)
    codes, weight = (torch.randint(-127, 128, (count, inputs), dtype=torch.int8) for count in (rows, outputs))
    assert torch.equal(padded_product(codes, weight), codes.int() @ weight.int().T)


def test_a_cast_leaves_the_scales():
    linear, cast = random_linear(64, 8), random_linear(64, 8).half()
    assert cast(torch.randn(3, 64)).dtype == torch.float16
    for name in ("weight", "weight_scale", "smooth_scale", "input_scale"):
        torch.testing.assert_close(getattr(cast, name), getattr(linear, name), rtol=0, atol=0)
