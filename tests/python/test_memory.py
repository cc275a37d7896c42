"""--memory is kept, spilling changes no byte, and `plan` foretells the memory and the disk."""

import json
import os
import re
import subprocess

import pytest

from common import changed_copy, quantization, random_rows, usual_and_long, write_recipe, write_rows
from jobs import AWQ, JOBS, MIX, assert_same_files, files_of

MIB = 1 << 20
CALIBRATED = [name for name, job in JOBS.items() if job.data]
SPILLED = [name for name in CALIBRATED if "mix" not in name and name not in ("plain tower, refined", "refined experts")]


def forecast(quern, words, *more):
    return json.loads(quern("plan", *words[1:], *more, "--json").stdout)


def least_memory(quern, words, output):
    message = quern(*words, "-o", output, "--memory", "1M", status=1).stderr
    assert not output.with_name(output.name + ".partial").exists()
    return int(re.search(r"the least that works is --memory (\d+)M", message)[1]) * MIB


def measured(build_dir, words, folder):
    """The peak of resident bytes, and the standard error."""
    timed = ["/usr/bin/time", "-f", "%M", "-o", folder / "kib", build_dir / "quern", *map(str, words)]
    done = subprocess.run(timed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return 1024 * int((folder / "kib").read_text()), done.stderr


@pytest.mark.parametrize("job", usual_and_long(SPILLED, CALIBRATED))
def test_spilling_changes_no_byte(job, twin, quern, tmp_path):
    """The data fills more than one batch, and so does the sixteenth on which a mix is measured."""
    words = JOBS[job].command(twin, tmp_path, scale=140 if "mix" in job else 12)
    quern(*words, "-o", tmp_path / "held")
    roomy = forecast(quern, words)
    assert roomy["spilled"] == 0
    done = quern(*words, "-o", tmp_path / "spilled", "--memory", roomy["peak_memory"] - 1)
    assert "hidden states go to disk" in done.stderr
    assert "batches" not in done.stderr
    assert_same_files(tmp_path / "spilled", files_of(tmp_path / "held"))


@pytest.mark.parametrize("job", usual_and_long(["experts", "mix with pictures"], CALIBRATED))
def test_the_least_budget_works_under_the_sanitizers(job, twin, sanitized_quern, quern, tmp_path):
    words = [*JOBS[job].command(twin, tmp_path, scale=5), "--max-kl", 9, "--eval-samples", 4, "--seq-len", 128]
    roomy = json.loads(quern(*words, "-o", tmp_path / "held", "--json").stdout)
    least = least_memory(sanitized_quern, words, tmp_path / "out")
    done = sanitized_quern(*words, "-o", tmp_path / "out", "--memory", least, "--json")
    assert "batches have" in done.stderr
    assert json.loads(done.stdout)["evaluation"]["kl"] == pytest.approx(roomy["evaluation"]["kl"], rel=0.25)


def test_eval_spills_too(twin, quern, tmp_path):
    words = ["eval", twin("gemma4_e"), twin("gemma4_e", seed=1), "--samples", 5, "--json"]
    least = re.search(r"--memory (\d+M)", quern(*words, "--memory", "1M", status=1).stderr)[1]
    done = quern(*words, "--memory", least, env={"TMPDIR": tmp_path})
    assert "go to disk" in done.stderr
    assert json.loads(done.stdout) == pytest.approx(json.loads(quern(*words).stdout), rel=1e-4)
    assert list(tmp_path.iterdir()) == []


REAL_JOBS = {
    "AWQ": AWQ,
    "no data": ["--scheme", "FP8_DYNAMIC"],
    "SmoothQuant": ["--scheme", "W8A8"],
    "GPTQ": {"GPTQModifier": quantization()},
    "an ignored Linear": {"AWQModifier": quantization(ignore=["lm_head", "re:.*down_proj"])},
    "experts": AWQ,
    "refined": [*AWQ, "--refine"],
    "mix": MIX,
    "evaluated": ["--scheme", "FP8_DYNAMIC", "--eval", "builtin"],
    "many threads": [*AWQ, "--threads", 16],
}


@pytest.mark.parametrize("job", usual_and_long(["an ignored Linear", "no data", "GPTQ"], REAL_JOBS))
def test_the_forecast_and_the_least_budget_hold(job, twin, quern, build_dir, tmp_path):
    """On the real model's widths."""
    shape = {"hidden_size": 576, "intermediate_size": 1536, "num_attention_heads": 9, "num_key_value_heads": 3}
    shape |= {"num_experts": 96, "moe_intermediate_size": 256} if job == "experts" else {}
    how = REAL_JOBS[job]
    how = ["--recipe", write_recipe(tmp_path, **how)] if isinstance(how, dict) else how
    data = write_rows(tmp_path, random_rows(*[512] * 12))
    words = [
        "quantize",
        twin("qwen3_moe" if job == "experts" else "llama", layers=2, head_dim=64, **shape),
        "--threads",
        2,
        *how,
        "--data",
        data,
    ]
    peak, _ = measured(build_dir, [*words, "-o", tmp_path / "roomy"], tmp_path)
    assert peak <= forecast(quern, words)["peak_memory"] <= 1.2 * peak
    least = least_memory(quern, words, tmp_path / "tight")
    peak, _ = measured(build_dir, [*words, "-o", tmp_path / "tight", "--memory", least], tmp_path)
    assert peak <= least <= 1.35 * peak


def test_the_forecast_holds_for_a_short_last_batch_on_many_threads(twin, quern, build_dir, tmp_path):
    """A prime number of threads cuts the full batches by tokens, and that one by rows."""
    model = twin("llama", layers=2, hidden_size=768, intermediate_size=1536)
    words = ["quantize", model, *AWQ, "--data", write_rows(tmp_path, random_rows(*[512] * 7)), "--threads", 13]
    peak, _ = measured(build_dir, [*words, "-o", tmp_path / "out"], tmp_path)
    assert peak <= forecast(quern, words)["peak_memory"] <= 1.2 * peak


def test_four_times_the_layers_cost_no_more_memory(twin, build_dir, tmp_path):
    data, peaks = write_rows(tmp_path, random_rows(*[256] * 8)), []
    for layers in (3, 12):
        model = twin("llama", layers=layers, hidden_size=512, intermediate_size=1024)
        words = ["quantize", model, *AWQ, "--data", data, "--threads", 2, "-o", tmp_path / str(layers)]
        peaks.append(measured(build_dir, words, tmp_path)[0])
    assert peaks[1] - peaks[0] < MIB  # a layer has 7


@pytest.mark.long
def test_ten_times_the_samples_fit_250_mib(real_model, build_dir, tmp_path):
    data = write_rows(tmp_path, random_rows(*[512] * 320, vocab=49152))
    words = ["quantize", real_model, *AWQ, "--data", data, "--samples", 320, "--memory", "250M", "-o", tmp_path / "out"]
    peak, said = measured(build_dir, words, tmp_path)
    assert peak <= 250 * MIB
    assert "go to disk" in said


def test_plan_counts_the_samples_that_are_at_hand(twin, quern, tmp_path):
    words = ["quantize", twin("llama"), *AWQ, "--data"]
    counted = forecast(quern, words, write_rows(tmp_path, random_rows(40, 600)))
    assert (counted["tokens"], counted["tokens_counted"]) == (552, True)
    for absent in ("-", "hf:org/name", tmp_path / "absent"):
        guessed = forecast(quern, words, absent)
        assert (guessed["tokens"], guessed["tokens_counted"]) == (256 * 512, False)
    assert "the least that works" in quern("plan", *words[1:], "-", "--memory", "10M", status=1).stderr


def test_plan_tells_of_smaller_batches(twin, quern, tmp_path):
    words = ["quantize", twin("llama", layers=2, intermediate_size=4096), *AWQ, "--data"]
    words.append(write_rows(tmp_path, random_rows(*[128] * 16)))
    assert not [text for text in forecast(quern, words)["warnings"] if "batches" in text]
    tight = forecast(quern, words, "--memory", least_memory(quern, words, tmp_path / "out"))
    assert [text for text in tight["warnings"] if "batches shrink to 128 tokens" in text]


def test_plan_foretells_the_disk(twin, quern, build_dir, tmp_path):
    words = JOBS["lent keys, refined"].command(twin, tmp_path, scale=4)
    die = {"DIE_AFTER": 3, "DIE_AT": "rename", "DIE_OF": 9, "LD_PRELOAD": build_dir / "tests/c/libshim_sudden_death.so"}
    quern(*words, "-o", tmp_path / "out", status=-9, env=die)
    used = sum(map(len, files_of(tmp_path / "out.partial").values()))
    assert used <= forecast(quern, words)["disk"] <= 1.1 * used


@pytest.fixture
def small_machine(build_dir, tmp_path):
    def call(memory=1 << 40, disk=1 << 40):
        (tmp_path / "meminfo").write_text(f"MemAvailable: {memory >> 10} kB\n")
        shim = build_dir / "tests/c/libshim_small_machine.so"
        return {"LD_PRELOAD": shim, "MEMINFO": tmp_path / "meminfo", "FREE_DISK": disk}

    return call


def test_the_default_follows_what_is_free(twin, quern, small_machine, tmp_path):
    words = [*JOBS["dense"].command(twin, tmp_path, scale=300), "-o", tmp_path / "out"]
    assert "go to disk" in quern(*words, env=small_machine(memory=50 * MIB)).stderr
    starved = small_machine(memory=MIB)
    least = re.search(
        r"is free; .* --memory (\d+M) to run anyway", quern(*words, "--force", status=1, env=starved).stderr
    )
    assert least[0] in quern("plan", *words[1:], env=starved).stdout


def test_no_limit_on_address_space_makes_it_hang(twin, build_dir, tmp_path):
    words, said = JOBS["dense"].command(twin, tmp_path, scale=8), set()
    for mebibytes in range(128, 1024, 48):
        limited = ["prlimit", f"--as={mebibytes * MIB}", build_dir / "quern", *map(str, words), "-o", tmp_path / "out"]
        done = subprocess.run(
            [*limited, "--force"],
            capture_output=True,
            text=True,
            timeout=30,
            env={"OMP_NUM_THREADS": "2", "PATH": os.defpath},
        )
        said.add(
            re.search("to start|run needs|out of memory|$", done.stderr)[0] if done.returncode == 1 else done.returncode
        )
    # Narrow ranges end in the loader's own refusal, or in an allocation that fails before the run's needs are known.
    assert said - {127, "out of memory"} == {"to start", "run needs", 0}


def test_the_disk_is_checked_before_any_weight_is_read(twin, quern, small_machine, tmp_path):
    def damage(tensors):
        tensors["model.embed_tokens.weight"][0, 0] = float("nan")

    model = changed_copy(twin("llama"), tmp_path / "model", damage)
    done = quern("quantize", model, *AWQ, "-o", tmp_path / "out", status=1, env=small_machine(disk=100 << 10))
    assert re.search(r"out: the run needs \S+ \S+ on this disk, and 100.0 KiB is free; free some", done.stderr)
    assert list(tmp_path.glob("out*")) == []


def test_a_disk_too_small_for_resuming_still_serves(twin, quern, small_machine, tmp_path):
    words = JOBS["dense"].command(twin, tmp_path, scale=4)
    quern(*words, "-o", tmp_path / "roomy")
    done = quern(*words, "-o", tmp_path / "out", env=small_machine(disk=forecast(quern, words)["disk"] - 8192))
    assert "saves no layers" in done.stderr
    assert_same_files(tmp_path / "out", files_of(tmp_path / "roomy"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [("2M", "2.0 MiB"), ("1.5mib", "1.5 MiB"), ("2MB", "1.9 MiB"), ("512k", "512.0 KiB"), ("2097152", "2.0 MiB")],
)
def test_sizes(text, shown, twin, quern):
    assert f"{shown} is too little" in quern("plan", twin("llama"), *AWQ, "--memory", text, status=1).stderr


@pytest.mark.parametrize("text", ["0", "-1G", "G", "", "1e9", "0x10", "2X", "2Gx", "inf", "99999999999T", "50%"])
def test_what_is_no_size(text, quern):
    assert "expected a size" in quern("plan", "model", *AWQ, f"--memory={text}", status=2).stderr
