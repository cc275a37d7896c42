"""Which jobs may round the operands of their products, on a CPU that gains by it."""

import json
from pathlib import Path

import pytest

from common import random_rows, write_rows
from places import RECIPES

FLAGS = set(Path("/proc/cpuinfo").read_text().split())
NEEDED = {"avx512_vnni"} if "avx512vl" in FLAGS else {"avx2", "fma"}
FIXED = ", 16-bit products" if NEEDED <= FLAGS else ""
COARSE = ", AMX" if "amx_bf16" in FLAGS else FIXED
AWQ, GPTQ = ["--scheme", "W4A16"], ["--recipe", RECIPES / "gptq-w4-g32.yaml"]


@pytest.mark.parametrize(
    ("how", "level", "mark"),
    [
        (AWQ, None, COARSE),
        (GPTQ, None, FIXED),
        ([*AWQ, "--refine"], None, ""),
        ([*AWQ, "--strict"], None, ""),
        ([*GPTQ, "--strict"], None, ""),
        (["--scheme", "NVFP4"], None, ""),
        (AWQ, "baseline", ""),
    ],
)
def test_the_summary_names_rough_products_where_they_are_allowed(how, level, mark, twin, quern, tmp_path):
    job = [twin("llama", layers=2), *how, "--data", write_rows(tmp_path, random_rows(40, 9)), "-o", tmp_path / "out"]
    device = json.loads(quern("quantize", *job, "--device=cpu", "--json", env={"QUERN_KERNELS": level}).stdout)[
        "device"
    ]
    assert "".join(device.partition("BLAS for ")[2].partition(",")[1:]) == mark
    assert ("(forced)" in device) == bool(level)
    assert ("with VNNI" in device) == ("avx512_vnni" in FLAGS and not level)
