"""Finding the GPU, keeping within its memory, and its failures, as the emulated card can stage them."""

import itertools
import json
import shutil
import subprocess

import pytest

from common import assert_same_tensors, random_rows, read_tensors, write_rows
from conftest import runner
from gpus import emulated, quantize, scores
from places import RECIPES, ROOT
from published import MODELS
from random_layers import generate

AWQ, CUDA = ["--scheme", "W4A16"], ["--device", "cuda"]
FEW, MANY = random_rows(40, 9), random_rows(*[64] * 64)
KIB = 1024


@pytest.fixture
def model(twin):
    return twin("llama", layers=2)


@pytest.fixture
def counted(quern, build_dir, tmp_path):
    """counted(model, name, *how, **settings) gives the summary, with the card's counts from the last attempt."""

    def run(model, name, *how, rows=FEW, program=quern, **settings):
        env = emulated(build_dir, report=tmp_path / "counts.json", **settings)
        summary = quantize(program, model, tmp_path / name, *how, rows=rows, env=env)
        return summary | json.loads((tmp_path / "counts.json").read_text())

    return run


def test_auto_takes_the_gpu_and_says_so(model, counted):
    summary = counted(model, "out", *AWQ)
    assert summary["device"].startswith("GPU, emulated")
    assert f"running on {summary['device']}" in summary["stderr"]
    assert "in place of the GPU" not in summary["stderr"]


def test_the_next_layer_is_uploaded_beside_the_work(model, counted):
    second = sum(tensor.nbytes for name, tensor in read_tensors(model).items() if ".layers.1." in name)
    assert counted(model, "out", *AWQ)["uploaded_aside"] == second


def test_the_next_expert_is_uploaded_beside_the_work(twin, counted):
    """Experts are read several times, so they make up most of the traffic. Those that are dropped come again."""
    counts = counted(twin("lfm2_moe"), "out", *AWQ, "--engine", "transformers")
    assert counts["uploaded_aside"] > 1.5 * counts["uploaded"]


def test_products_are_as_rough_as_the_job_allows(model, counted, quern, build_dir, tmp_path):
    awq, fp8 = counted(model, "awq", *AWQ, *CUDA), counted(model, "fp8", "--scheme", "FP8", *CUDA)
    assert awq["float32"] == fp8["float32"] == 0 < min(awq["tf32"], fp8["tf32"])
    scores(quern, model, tmp_path / "awq", *CUDA, env=emulated(build_dir, report=tmp_path / "eval.json"))
    counts = json.loads((tmp_path / "eval.json").read_text())
    assert counts["float32"] > counts["tf32"] == 0


def loaded_by(quern, *args, env):
    return quern(*args, "--force", env=env | {"LD_DEBUG": "files"}).stderr


def test_the_module_is_loaded_only_for_a_card_and_a_model_that_runs(model, quern, build_dir, tmp_path):
    call = ["quantize", model, "--data", write_rows(tmp_path, FEW), "-o", tmp_path / "out"]
    assert "quern-cuda.so" in loaded_by(quern, *call, *AWQ, env=emulated(build_dir))
    without_card = loaded_by(quern, *call, *AWQ, env=emulated(build_dir, cards=0))
    assert "libcuda.so.1" in without_card
    assert "quern-cuda.so" not in without_card
    assert "in place of the GPU" not in without_card
    assert "libcuda" not in loaded_by(quern, *call, *AWQ, "--device", "cpu", env=emulated(build_dir))
    assert "libcuda" not in loaded_by(quern, *call, "--scheme", "FP8_DYNAMIC", env=emulated(build_dir))


def test_the_module_is_found_near_the_program_and_nowhere_else(model, build_dir, tmp_path):
    [libdir] = [
        line.split("=")[1]
        for line in (build_dir / "CMakeCache.txt").read_text().splitlines()
        if line.startswith("CMAKE_INSTALL_LIBDIR:")
    ]
    (tmp_path / "bin").mkdir()
    (tmp_path / libdir / "quern").mkdir(parents=True)
    moved, env = runner(shutil.copy(build_dir / "quern", tmp_path / "bin")), emulated(build_dir)
    module = shutil.copy(env["QUERN_CUDA_MODULE"], tmp_path)
    call = ["eval", model, "--data", write_rows(tmp_path, FEW), *CUDA]
    unnamed = {"env": env | {"QUERN_CUDA_MODULE": None}, "cwd": tmp_path}
    assert "this quern lacks quern-cuda.so" in moved(*call, status=1, **unnamed).stderr
    relative = env | {"QUERN_CUDA_MODULE": "./quern-cuda.so"}
    assert "not an absolute path" in moved(*call, status=1, env=relative, cwd=tmp_path).stderr
    for folder in (tmp_path / "bin", tmp_path / libdir / "quern"):
        module = shutil.move(module, folder)
        assert "running on GPU" in moved(*call, **unnamed).stderr


def of_another_release(build_dir, folder):
    version = subprocess.check_output([build_dir / "quern", "--version"]).split()[1] + b"\0"
    content = emulated(build_dir)["QUERN_CUDA_MODULE"].read_bytes()
    assert version in content
    (folder / "other.so").write_bytes(content.replace(version, b"x" + version[1:]))
    return folder / "other.so"


@pytest.mark.parametrize("case", ["old card", "wrong results", "another release", "no module", "too small"])
def test_auto_warns_of_a_gpu_that_it_cannot_use(case, model, quern, build_dir, tmp_path):
    settings, module, words = {
        "old card": ({"major": 7}, None, "compute capability 7.0"),
        "wrong results": ({"idle": 1}, None, "is not the CPU's"),
        "another release": ({}, of_another_release(build_dir, tmp_path), "is not the CUDA module of quern"),
        "no module": ({}, model / "config.json", "does not load"),
        "too small": ({"kib": 1200}, None, "of GPU memory"),
    }[case]
    env = emulated(build_dir, **settings) | ({"QUERN_CUDA_MODULE": module} if module else {})
    summary = quantize(quern, model, tmp_path / "out", *AWQ, rows=FEW, env=env)
    [warning] = [warning for warning in summary["warnings"] if "in place of the GPU" in warning]
    assert summary["device"].startswith("CPU")
    assert words in warning
    if case != "wrong results":
        refusal = quern("quantize", model, *AWQ, *CUDA, "-o", tmp_path / "refused", env=env, status=1).stderr
        assert words in refusal
        assert refusal.count("--device cpu") == 1
    assert "--device cpu" not in warning


def test_auto_takes_the_cpu_where_the_hosts_memory_is_too_little_for_the_gpu(model, quern, build_dir, tmp_path):
    how, options = [*AWQ, "--force", "--memory"], {"rows": FEW, "env": emulated(build_dir)}
    small, near = (quantize(quern, model, tmp_path / "out", *how, size, **options) for size in ("200M", "1030M"))
    assert small["device"][:3] == near["device"][:3] == "CPU"
    assert "GPU" not in small["stderr"]
    assert "in place of the GPU: --memory" in near["stderr"]
    call = ["eval", model, "--data", write_rows(tmp_path, FEW), *CUDA, "--memory", "200M"]
    assert "--device cpu needs less" in quern(*call, env=emulated(build_dir), status=1).stderr


def test_a_limit_on_the_cards_memory_is_kept(model, quern, build_dir, tmp_path):
    env = emulated(build_dir, report=tmp_path / "counts.json") | {"QUERN_CUDA_MIB": 4}
    assert "of GPU memory" in quantize(quern, model, tmp_path / "out", *AWQ, *CUDA, rows=MANY[:16], env=env)["stderr"]
    assert json.loads((tmp_path / "counts.json").read_text())["peak_bytes"] <= 4 << 20
    assert "not a whole number" in quern("eval", model, *CUDA, env=env | {"QUERN_CUDA_MIB": "4G"}, status=1).stderr


def test_the_device_is_named_in_a_refusal_and_in_a_plan(model, quern):
    assert "expected auto, cpu or cuda, not 'gpu'" in quern("eval", model, "--device", "gpu", status=2).stderr
    assert "a plan describes a run on the CPU" in quern("plan", model, *AWQ, *CUDA).stdout


def test_a_failure_is_the_cards_at_every_launch_and_leaves_the_saved_layers(model, quern, build_dir, tmp_path):
    call = [
        "quantize",
        model,
        "--recipe",
        RECIPES / "gptq-w4-g32.yaml",
        "--data",
        write_rows(tmp_path, FEW),
        "--no-sync",
    ]
    kept = None
    for launch in itertools.count(1, 17):
        env, output = emulated(build_dir, fails_at=str(launch), idle="1"), tmp_path / f"out-{launch}"
        done = subprocess.run(
            [build_dir / "quern", *call, *CUDA, "-o", output], env=env, capture_output=True, text=True
        )
        if not done.returncode:
            break
        assert "emulated failure" in done.stderr
        kept = output if "run the same command again" in done.stderr else kept
    assert json.loads(quern(*call, "-o", kept, "--device", "cpu", "--json").stdout)["resumed_layers"] == 1


def test_cuda_is_refused_without_a_driver_or_a_card(model, quern, build_dir):
    assert "shows no GPU" in quern("eval", model, *CUDA, env=emulated(build_dir, cards=0), status=1).stderr
    refusal = quern("eval", model, *CUDA, status=1).stderr
    assert "no NVIDIA driver" in refusal or "shows no GPU" in refusal


def test_the_real_module_loads(model, quern, build_dir):
    """It gets as far as the driver, which it finds too old."""
    if not shutil.which("nvcc") or "QUERN_CUDA:BOOL=OFF" in (build_dir / "CMakeCache.txt").read_text():
        pytest.skip("there is no CUDA toolkit")
    env = emulated(build_dir) | {"QUERN_CUDA_MODULE": None}
    assert "driver is too old" in quern("eval", model, *CUDA, env=env, status=1).stderr


def test_a_card_that_fails_ends_the_run_without_a_checkpoint(model, sanitized_quern, sanitized_dir, tmp_path):
    for launch in (1, 9, 40, 90):
        env, data = emulated(sanitized_dir, fails_at=launch), write_rows(tmp_path, FEW)
        done = sanitized_quern(
            "quantize", model, *AWQ, *CUDA, "--data", data, "-o", tmp_path / "out", env=env, status=1
        )
        assert "GPU: " in done.stderr
        assert "emulated failure" in done.stderr
        assert not (tmp_path / "out").exists()


def largest_too_small(counted, model, how, rows):
    """In KiB, to half a MiB: the card on which the usual room is just too much. An idle card is quick to ask."""
    fails, fits = 2 * KIB, 64 * KIB
    while fits - fails > 512:
        middle = (fits + fails) // 2
        said = counted(model, "probed", *how, "--force", *CUDA, rows=rows, kib=middle, idle=1)["stderr"]
        fails, fits = (middle, fits) if "to stay within" in said else (fails, middle)
    return fails


def test_less_memory_spills_the_states_and_then_shrinks_the_batch(model, counted, quern, tmp_path):
    ample = counted(model, "ample", *AWQ, rows=MANY)
    assert "to stay within" not in ample["stderr"]
    spilled = counted(model, "spilled", *AWQ, rows=MANY, kib=largest_too_small(counted, model, AWQ, MANY))
    assert "hidden states go to disk" in spilled["stderr"]
    assert "batches have" not in spilled["stderr"]
    assert_same_tensors(read_tensors(tmp_path / "spilled"), read_tensors(tmp_path / "ample"))
    shrunk = counted(model, "shrunk", *AWQ, rows=MANY, kib=4 * KIB)
    assert "of GPU memory, batches have" in shrunk["stderr"]
    assert "ran out" not in spilled["stderr"] + shrunk["stderr"]
    want = scores(quern, model, tmp_path / "ample")["kl"]
    assert scores(quern, model, tmp_path / "shrunk")["kl"] == pytest.approx(want, rel=0.05)


def test_a_run_that_runs_out_goes_on_with_less(model, quern, sanitized_quern, sanitized_dir, build_dir, tmp_path):
    """The samples come from a pipe, which cannot be read again."""
    piped = write_rows(tmp_path, MANY[:16]).read_text()
    env = emulated(sanitized_dir, kib=16 * KIB, stolen_kib=12 * KIB)
    summary = quantize(sanitized_quern, model, tmp_path / "out", *AWQ, "--data", "-", rows=None, env=env, input=piped)
    assert summary["device"].startswith("GPU")
    assert summary["tokens"] == 16 * 64
    assert "the GPU ran out of memory" in summary["stderr"]
    assert "batches have" in summary["stderr"]
    call = ["eval", model, tmp_path / "out", "--data", write_rows(tmp_path, MANY[:16]), "--json"]
    done = quern(*call, env=emulated(build_dir, kib=16 * KIB, stolen_kib=12 * KIB))
    assert "the GPU ran out of memory" in done.stderr
    assert "in place of the GPU" not in done.stderr
    assert json.loads(done.stdout)["kl"] == pytest.approx(json.loads(quern(*call).stdout)["kl"], rel=1e-4)


def test_a_run_goes_on_from_its_saved_layers_wherever_it_runs_out(model, counted, quern, tmp_path):
    """The emulated card also ends a run that has not released all its buffers."""
    how, rows = [*AWQ, *CUDA, "--force", "--no-sync"], MANY[:16]
    total = counted(model, "whole", *how, rows=rows)["allocations"]
    idle = [counted(model, "idle", *how, rows=rows, idle=1, refuses_at=n) for n in range(3, total, 3)]
    assert sum("the GPU ran out of memory" in summary["stderr"] for summary in idle) > len(idle) / 2
    late = counted(model, "late", *how, rows=rows, refuses_at=total - 2)
    assert late["resumed_layers"] == 1
    want = scores(quern, model, tmp_path / "whole")["kl"]
    assert scores(quern, model, tmp_path / "late")["kl"] == pytest.approx(want, rel=0.05)


@pytest.mark.long
@pytest.mark.parametrize("family", ["qwen3_5", "gemma4_moe"])
def test_the_sanitizers_find_nothing(family, twin, sanitized_quern, sanitized_dir, tmp_path):
    how = ["--scheme", "FP8_DYNAMIC", "--refine", "--max-kl", 100, "--eval-samples", 1]
    summary = quantize(sanitized_quern, twin(family), tmp_path / "out", *how, rows=FEW, env=emulated(sanitized_dir))
    assert summary["device"].startswith("GPU")


@pytest.mark.long
@pytest.mark.parametrize(
    "how", [AWQ, ["--scheme", "FP8_DYNAMIC", "--refine"], [*AWQ, "--scheme", "W8A16", "--bits", 6]], ids=str
)
@pytest.mark.parametrize("family", ["qwen3_moe", "gemma4_e"])
def test_every_kind_of_state_can_spill_and_shrink(family, how, twin, counted, quern, tmp_path):
    model, how = twin(family), [*how, "--engine", "transformers", *CUDA]
    ample = counted(model, "ample", *how, rows=MANY[:16])  # whose scratch has 8 MiB
    tight = counted(model, "tight", *how, rows=MANY[:16], kib=(ample["peak_bytes"] // KIB - 8 * KIB) * 3 // 4)
    assert "hidden states go to disk" in tight["stderr"]
    # A token that takes other experts weighs much, so on the usual few samples the KL is known only to a tenth.
    held_out = ["--data", write_rows(tmp_path, random_rows(*[64] * 144)[16:]), "--samples", 128]
    want = scores(quern, model, tmp_path / "ample", *held_out)["kl"]
    assert scores(quern, model, tmp_path / "tight", *held_out)["kl"] == pytest.approx(want, rel=0.15)


@pytest.mark.long
def test_gemma_4_31b_fits_12_gib(counted, tmp_path):
    """Of which the driver, the libraries and a desktop are taken to have 1.5. The card does no arithmetic."""
    hollow = generate(tmp_path / "gemma", MODELS["gemma4-31b"], hollow=True)
    how = ["--recipe", RECIPES / "gemma4-awq.yaml", *CUDA, "--no-sync"]
    summary = counted(hollow, "out", *how, rows=random_rows(*[512] * 256), idle=1, kib=10752 * KIB)
    print({key: summary[key] for key in ("peak_bytes", "calls", "waits")})
    assert "to stay within" not in summary["stderr"]
    assert "ran out" not in summary["stderr"]
    assert summary["uploaded_aside"] > 0


@pytest.mark.long
def test_the_kit_for_a_real_card_works_on_the_emulated_one(build_dir, tmp_path):
    if not (build_dir / "quern-cuda.so").exists():
        pytest.skip("there is no CUDA toolkit")
    script, kit = runner(ROOT / "scripts/gpu.sh"), tmp_path / "kit.tar.xz"
    script("pack", build_dir, kit)
    assert kit.stat().st_size < 40 << 20
    done = script("run", kit, "operations", "bench", env=emulated(build_dir) | {"GPU_BENCH": "small"})
    jobs = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    assert [job["device"][:3] for job in jobs if "device" in job] == ["GPU"] * 3
