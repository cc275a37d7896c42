"""Load a checkpoint with vLLM's own code, without a GPU, and print what became of it as JSON. Exits 1 on a fault.

Several checkpoints give a line each, in order, and share the time that vLLM's imports take. So do the calls that
--serve reads, one JSON list of arguments a line; each answer ends with a line that holds its exit status.
Real: vLLM's config parsing, model class, name mapping, choice of scheme and kernel, and load_weights, on one rank.
Added: vLLM starts up in spite of many faults, so its copies are watched. "missing" are parameters not wholly
written, "unexpected" are tensors it dropped, "misread" are tensors it cropped, cast or gave another's global scale.
"error" is an exception: vLLM's refusal or, in an untried model or release, a gap in the stubs. Read the traceback.
Stubbed: the GPU, all compiled code and the choice of attention backend. No image processor, post-load step or
kernel runs, so their refusals are missed (CUTLASS has no int8 from capability 100 on). FlashInfer and DeepGEMM
count as absent, so a GPU may pick another kernel. Humming is a mock that accepts anything: a scheme "on Humming"
is proven only in its names and shapes.
--source and --text add judge.py's distance on 512 tokens, which affects the exit status only if it is not finite.
vLLM's model code runs in float32 on the parameters it loaded, but serve_logits.py decodes them,
serve_layers.py stands in for attention, experts, convolutions and the delta rule, and activations and the KV cache
stay unquantized.

Run it in the environment that `scripts/environment.sh vllm` makes.
"""

import argparse
import gc
import json
import math
import multiprocessing
import os
import sys
import tempfile
import traceback
from collections import Counter
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

# The libraries read these as they are imported.
os.environ.update(
    VLLM_NO_USAGE_STATS="1",
    DO_NOT_TRACK="1",
    VLLM_HOST_IP="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    HF_HUB_OFFLINE="1",
    VLLM_PLUGINS="",
    VLLM_DISABLE_SHARED_EXPERTS_STREAM="1",
    VLLM_LOGGING_STREAM="ext://sys.stderr",
    TORCHDYNAMO_DISABLE="1",
)
os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")

import torch

from serve_audit import Audit, unshared
from serve_gpu import pretend_gpu
from serve_logits import compare

SLOW_IMPORTS = (
    "vllm.engine.arg_utils",
    "vllm.model_executor.model_loader",
    "vllm.model_executor.models.llama",
    "vllm.model_executor.layers.quantization.compressed_tensors.compressed_tensors",
)


def build(checkpoint: Path, store: str) -> tuple[Any, Any]:
    """vLLM's configuration, and its model with a scheme and a kernel chosen for each layer."""
    from vllm.config import set_current_vllm_config
    from vllm.distributed import init_distributed_environment, initialize_model_parallel
    from vllm.engine.arg_utils import EngineArgs
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.utils.torch_utils import set_default_torch_dtype

    config = EngineArgs(
        model=str(checkpoint), enforce_eager=True, use_tqdm_on_load=False, compilation_config=dict(custom_ops=["none"])
    ).create_engine_config()
    with set_current_vllm_config(config), set_default_torch_dtype(config.model_config.dtype):
        init_distributed_environment(1, 0, f"file://{store}", 0, "gloo")
        initialize_model_parallel()
        return config, initialize_model(config)


def census(model: torch.nn.Module) -> dict[str, Any]:
    from vllm.model_executor.layers.fused_moe import RoutedExperts
    from vllm.model_executor.layers.linear import LinearBase

    schemes: Counter[str] = Counter()
    for layer in model.modules():
        # A packed embedding has no scheme.
        if isinstance(layer, LinearBase | RoutedExperts) or hasattr(layer, "scheme") or hasattr(layer, "weight_packed"):
            scheme = getattr(layer, "scheme", layer.quant_method)
            parts = [v if isinstance(v, type) else type(v) for v in (scheme, *vars(scheme).values())]
            kernels = [part.__name__ for part in parts[1:] if "Kernel" in part.__name__ or "Experts" in part.__name__]
            schemes[" on ".join([parts[0].__name__.removeprefix("CompressedTensors"), *kernels[:1]])] += 1
    unquantized = sum(schemes.pop(name) for name in list(schemes) if name.startswith("Unquantized"))
    return dict(schemes=schemes, unquantized=unquantized)


def check(checkpoint: Path, args: argparse.Namespace) -> NoReturn:
    from vllm.model_executor.model_loader import get_model_loader

    report: dict[str, Any] = dict(vllm=version("vllm"), capability=args.capability)
    audit = None
    try:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            config, model = build(checkpoint, f"{folder}/store")
            report |= census(model)
            audit = Audit(model)
            with audit:
                weights = get_model_loader(config.load_config).get_all_weights(config.model_config, model)
                model.load_weights(audit.feed(weights))
            faults = dict(
                missing=audit.missing(model, bool(getattr(config.quant_config, "kv_cache_scheme", None))),
                unexpected=audit.unexpected,
                misread=list(dict.fromkeys(audit.misread)) + unshared(model),
            )
            report |= {kind: dict(count=len(names), first=names[:3]) for kind, names in faults.items()}
            failed = any(faults.values())
            if args.source and not failed:
                report["logits"] = logits = compare(config, model, args.source, args.text)
                failed = not math.isfinite(logits["kl"])
    except Exception as error:
        traceback.print_exc()
        failed, report["error"] = True, f"{type(error).__name__}: {error}"[:400]
        if audit and audit.tensor:
            report["while_loading"] = audit.tensor
    print(json.dumps(report), flush=True)
    sys.exit(int(failed))


def check_apart(checkpoint: Path, args: argparse.Namespace) -> int:
    """vLLM keeps much in global state, so each checkpoint gets a fork of a process that has done nothing but import."""
    child = multiprocessing.get_context("fork").Process(target=check, args=(checkpoint, args))
    child.start()
    child.join()
    if child.exitcode not in (0, 1):
        print(json.dumps(dict(error=f"the check ended with status {child.exitcode}")), flush=True)
    return int(child.exitcode != 0)


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoints", type=Path, nargs="*", metavar="checkpoint")
    parser.add_argument("--capability", type=int, default=89, help="80 is an A100, 89 an L4, 90 an H100, 100 a B200")
    parser.add_argument("--source", help="the unquantized model (a folder, or a name already cached), for logits")
    parser.add_argument("--text", type=Path, help="the text on which to compare logits")
    parser.add_argument("--serve", action="store_true", help="take calls from standard input, all at this capability")
    args = parser.parse_args(words)
    if args.serve == bool(args.checkpoints):
        parser.error("give checkpoints or --serve")
    if bool(args.source) != bool(args.text):
        parser.error("--source and --text go together")
    for checkpoint in args.checkpoints:
        if not (checkpoint / "config.json").is_file():
            parser.error(f"{checkpoint} has no config.json")
    return args


def check_all(args: argparse.Namespace) -> int:
    return max([check_apart(checkpoint, args) for checkpoint in args.checkpoints])


def main() -> int:
    args = parse(sys.argv[1:])
    pretend_gpu(args.capability)
    for module in SLOW_IMPORTS:
        import_module(module)
    gc.freeze()  # or each fork's collector would touch, and so copy, all that was imported
    if not args.serve:
        return check_all(args)
    for line in sys.stdin:
        call = parse(["--capability", str(args.capability), *json.loads(line)])
        if call.capability != args.capability:
            sys.exit("the capability is fixed when vLLM is imported; give it beside --serve")
        print(check_all(call), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
