"""A pretended GPU, so that vLLM chooses its schemes and kernels on a machine that has none."""

import sys
from enum import Enum
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

import torch

STUBS = (
    "vllm._C_stable_libtorch",
    "vllm.vllm_flash_attn._vllm_fa2_C",
    "vllm.compilation.passes.pass_manager",
    "vllm.model_executor.layers.mamba.ops.ssd_combined",
    "humming",
    "humming.config",
    "humming.dtypes",
    "humming.schema",
)


def pretend_gpu(capability: int) -> None:
    """Make vLLM's CUDA platform answer for a GPU while its tensors stay on the CPU. Call before other vLLM imports."""
    for name in ("silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul", "gelu_quick"):  # looked up, never called
        setattr(torch.ops._C, name, None)
    for name, least in dict(fp8=89, block_fp8=90, fp4=100).items():
        setattr(torch.ops._C, f"cutlass_scaled_mm_supports_{name}", lambda _, least=least: capability >= least)
    stubs = {name: MagicMock(__spec__=ModuleSpec(name, None)) for name in STUBS}
    sys.modules.update(stubs)
    kinds = ("indexed", "grouped_contiguous", "grouped_masked")
    stubs["humming.config"].GemmType = Enum("GemmType", {kind.upper(): kind for kind in kinds})  # type: ignore[misc]
    import vllm.platforms
    from vllm.platforms.cuda import CudaPlatformBase
    from vllm.platforms.interface import DeviceCapability
    from vllm.v1.attention.backends.registry import AttentionBackendEnum

    answers = dict(
        get_device_capability=DeviceCapability(*divmod(capability, 10)),
        get_device_name="pretend",
        get_device_total_memory=80 << 30,
        device_count=1,
        num_compute_units=128,
        import_kernels=None,
        is_pin_memory_available=False,
        is_integrated_gpu=False,
        get_attn_backend_cls=AttentionBackendEnum.TRITON_ATTN.get_path(),
        get_vit_attn_backend=AttentionBackendEnum.TORCH_SDPA,
    )
    methods = {name: staticmethod(lambda *_, answer=answer, **__: answer) for name, answer in answers.items()}
    vllm.platforms.current_platform = type("Pretend", (CudaPlatformBase,), dict(methods, device_type="cpu"))()
    from vllm.model_executor.models import registry

    registry._run_in_subprocess = lambda inspect: inspect()  # a child would not see the pretence
