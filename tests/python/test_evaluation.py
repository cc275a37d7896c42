"""quantize --eval and --max-kl, and the standard errors that they share with eval."""

import json
import math
import re
from pathlib import Path

import pytest
import torch

from common import FEW_SAMPLES, changed_copy, random_rows, reference_logits, write_rows
from conftest import run

ROWS = random_rows(40, 90, 1, 17, 64, 2)
PLAIN = ["--scheme", "W8A16"]
W4 = ["--scheme", "W4A16", "--group-size", 32]


def rows_in(folder, rows):
    folder.mkdir()
    return write_rows(folder, rows)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def per_token(model, checkpoint, rows):
    """For each figure, a tensor of its terms for each row that has any."""
    lengths = [len(row) for row in rows]
    p, q = (reference_logits(folder, rows).double().log_softmax(-1) for folder in (model, checkpoint))
    following = torch.tensor([token for row in rows for token in [*row[1:], 0]])[:, None]
    loss, source_loss = (-logs.gather(1, following)[:, 0] for logs in (q, p))
    terms = {"kl": (p.exp() * (p - q)).sum(-1), "top1": (p.argmax(-1) == q.argmax(-1)).double()}
    terms |= {"perplexity": loss, "source_perplexity": source_loss, "perplexity_ratio": loss - source_loss}
    return {key: [row[:-1] for row in values.split(lengths) if len(row) > 1] for key, values in terms.items()}


def test_figures_and_standard_errors_are_those_of_transformers(twin, sanitized_quern, tmp_path):
    model, output, data = twin("llama"), tmp_path / "out", write_rows(tmp_path, ROWS)
    done = sanitized_quern("quantize", model, *W4, *FEW_SAMPLES, "--eval", data, "-o", output, "--json")
    summary = json.loads(done.stdout)
    scores = summary["evaluation"]
    assert (scores["samples"], scores["tokens"]) == (5, 208)
    assert not [warning for warning in summary["warnings"] if "--eval" in warning]
    for key, rows in per_token(model, output, ROWS).items():
        sums, counts = torch.stack([row.sum() for row in rows]), torch.tensor([len(row) for row in rows]).double()
        mean = (sums.sum() / counts.sum()).item()
        error = ((sums - mean * counts).std() / counts.mean()).item() / math.sqrt(len(rows))
        if "perplexity" in key:
            mean, error = math.exp(mean), math.exp(mean) * error
        assert (scores[key], scores[f"{key}_stderr"]) == pytest.approx((mean, error), rel=2e-3), key
    assert json.loads(sanitized_quern("eval", model, output, "--data", data, "--json").stdout) == scores
    text = sanitized_quern("eval", model, output, "--data", data).stdout
    assert f"KL          {scores['kl']:.4g} +/- {scores['kl_stderr']:.2g} nats" in text


def test_one_sample_has_no_standard_error(twin, sanitized_quern, tmp_path):
    command = ["quantize", twin("llama"), *PLAIN, "--eval", "builtin", "--eval-samples", 1, "--seq-len", 32]
    summary = json.loads(sanitized_quern(*command, "-o", tmp_path / "a", "--json").stdout)
    assert summary["evaluation"]["kl"] > 0
    assert [value for key, value in summary["evaluation"].items() if "stderr" in key] == [None] * 5
    assert summary["warnings"] == []
    text = sanitized_quern(*command, "-o", tmp_path / "b").stdout
    assert "evaluated   on 31 tokens in 1 sample\n" in text
    assert "+/-" not in text


def test_a_checkpoint_above_max_kl_is_kept_but_replaces_nothing(twin, sanitized_quern, tmp_path):
    model, output, few = twin("llama"), tmp_path / "out", ["--eval-samples", 2, "--seq-len", 64]
    done = sanitized_quern("quantize", model, *PLAIN, "--max-kl", 0.01, *few, "-o", output, "--json")
    assert 0 < json.loads(done.stdout)["evaluation"]["kl"] < 0.01
    good = contents(output)
    coarse = ["quantize", model, "--scheme", "W3A16", "--group-size", 32, "--samples", 2, *few]
    kept = []
    for place in (output, tmp_path / "new/out"):
        done = sanitized_quern(*coarse, "--max-kl", 0.01, "-o", place, "--force", status=1)
        kl, folder = re.search(r"KL is (\S+), above the limit of 0.01;.* kept in (.*)", done.stderr).groups()
        kept.append(Path(folder))
        assert done.stdout == ""
        assert (kept[-1].parent, kept[-1].name.rstrip("0123456789")) == (place.parent, "out.rejected-")
    assert contents(output) == good
    assert not (tmp_path / "new/out").exists()
    sanitized_quern(*coarse, "--max-kl", float(kl) * 1.001, "-o", output, "--force")
    for name in ("model.safetensors", "config.json"):
        assert contents(output)[name] == contents(kept[0])[name] != good[name]


def test_a_checkpoint_that_cannot_be_evaluated_is_kept_too(twin, sanitized_quern, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model", lambda tensors: tensors["model.norm.weight"].fill_(3e38))
    done = sanitized_quern("quantize", model, *PLAIN, "--max-kl", 9, "--seq-len", 8, "-o", tmp_path / "out", status=1)
    assert (Path(re.search("overflow.* kept in (.*)", done.stderr)[1]) / "config.json").is_file()
    assert not (tmp_path / "out").exists()


def test_text_that_calibration_saw_gets_a_warning(twin, sanitized_quern, tmp_path):
    seen, short, fresh, other = random_rows(128, 9, 100, 100)
    repeated = [seen[7:90], short]
    new = [fresh, seen[:30] + other, [5] * 64]
    data = ["--data", rows_in(tmp_path / "a", [seen, short, [5] * 64]), "--eval", rows_in(tmp_path / "b", repeated)]
    data += ["--eval", rows_in(tmp_path / "c", new)]
    done = sanitized_quern("quantize", twin("llama"), *W4, *data, "-o", tmp_path / "out")
    assert "--eval: 2 of its 5 samples are mostly text that calibration sees" in done.stdout
    assert re.search(r"KL +\S+ \+/- \S+ nats", done.stdout)


def test_faults_are_found_before_the_work(twin, sanitized_quern, tmp_path):
    def damage(tensors):
        tensors["model.embed_tokens.weight"][0, 0] = torch.nan  # any work would stop at this

    model, old = changed_copy(twin("llama"), tmp_path / "model", damage), tmp_path / "old"
    stranger = changed_copy(model, tmp_path / "stranger", model_type="new", architectures=["NewForCausalLM"])
    inside, table = rows_in(old, ROWS), tmp_path / "table.csv"
    table.write_text("a,b\nsome words,more words\n")
    before = sorted(tmp_path.rglob("*"))
    for source, options, status, message in [
        (model, ["--eval", tmp_path / "absent"], 1, "--eval: .*absent"),
        (model, ["--eval", inside, "--seq-len", 1], 1, "--eval: no sample has a second token"),
        (model, ["--eval", table, "--eval-column", "c"], 1, 'no column "c".*give --eval-column one'),
        (model, ["--eval", table, "--eval-column", "b"], 1, "holds NaN"),
        (model, ["--eval", inside, "-o", old, "--force"], 1, "would replace the data"),
        (stranger, ["--max-kl", 1], 1, "cannot run the model; leave out --eval"),
        (model, ["--eval", "builtin", "--eval", inside], 2, "does not mix"),
        (model, ["--eval", "-", "--data", "-"], 2, "only once"),
        (model, ["--eval", ""], 2, "--eval: the name is empty"),
        (model, ["--eval-samples", 4], 2, "nothing is evaluated"),
        (model, ["--eval", "builtin", "--eval-samples", 1 << 21], 2, "--eval-samples: .* above the limit"),
        *((model, [f"--max-kl={limit}"], 2, "a number above 0") for limit in ("0", "-1", "nan", "inf", "1x", "")),
    ]:
        done = sanitized_quern("quantize", source, *PLAIN, "-o", tmp_path / "out", *options, status=status)
        assert re.search(message, done.stderr), options
    assert sorted(tmp_path.rglob("*")) == before


def test_evaluation_takes_little_more_memory_and_plan_counts_it(twin, quern, build_dir, tmp_path):
    model = twin("llama", layers=2, intermediate_size=32768)  # 24 MiB a layer

    def peak(*options):
        command = [model, *options, "--seq-len", 16, "--threads", 1]
        output = ["-o", tmp_path / "out", "--force", "--no-sync"]
        done = run(["/usr/bin/time", "-f", "%M", build_dir / "quern", "quantize", *command, *output], check=True)
        planned = json.loads(quern("plan", *command, "--json").stdout)["peak_memory"]
        return int(done.stderr.split()[-1]) << 10, planned

    calibrated, evaluated = ["--scheme", "FP8", "--samples", 4], ["--eval", "builtin", "--eval-samples", 4]
    assert peak(*calibrated, *evaluated)[0] < peak(*calibrated)[0] + (12 << 20)
    used, planned = peak(*PLAIN, *evaluated)
    assert used == pytest.approx(planned, rel=0.35)
