"""Runs libFuzzer targets from their seeds, and fails at any finding. `make fuzz` calls it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from places import ROOT
from seeds import Seeds

# For each target: the runs of a brief turn, and the sources whose strings make its dictionary.
TARGETS = {
    "config": (1800, ["checkpoint/quantization_read.c", "model/**/*.c", "scheme/*.c", "data/pictures/processor.c"]),
    "recipe": (3000, ["recipe/*.c", "scheme/*.c"]),
    "tokenizer": (3000, ["data/tokenizer/*.c"]),
    "template": (6000, ["data/template/**/*.c"]),
    "parquet": (6000, ["data/rows/columns.c"]),
    "csv": (1500, ["data/rows/*.c", "data/containers/*.c"]),
    "rows": (1500, ["data/rows/*.c", "data/containers/json_rows.c"]),
    "bundle": (900, ["recipe/manifest.[ch]", "checkpoint/quantization*.[ch]"]),
    "safetensors": (6000, ["checkpoint/safetensors.c", "checkpoint/files.c", "scheme/dtype.c"]),
    "resume": (6000, ["job/resume/identity.c"]),
    "card": (3000, ["checkpoint/hub/card.c", "checkpoint/hub/splits.c", "checkpoint/hub/glob.c"]),
    "literal": (15000, ["base/literal.c"]),
    "orientation": (15000, ["data/pictures/orientation.c"]),
}
# The values that code compares include addresses, which differ from run to run.
REPEATABLE = ["-seed=1", "-reload=0", "-use_cmp=0"]
LIMITS = ["-timeout=120", "-malloc_limit_mb=1100", "-rss_limit_mb=2500"]


def dictionary(patterns):
    """The short strings of the parser's code, which are its keys and keywords."""
    code = "".join(path.read_text() for pattern in patterns for path in sorted((ROOT / "src").glob(pattern)))
    words = re.findall(r'(?<!include )"[^"\\\s\x80-\uffff]{1,48}"', code)
    return "".join(f"{word}\n" for word in sorted(set(words)))


def prepare(name, folder, seeds):
    shutil.rmtree(folder / "seeds", ignore_errors=True)
    for part in ("seeds", "corpus"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(getattr(seeds, name)()):
        (folder / f"seeds/{number:03}").write_bytes(seed)
    (folder / "dictionary").write_text(dictionary(TARGETS[name][1]))


def run(name, program, folder, seconds):
    """Gives whether all was well."""
    if not seconds:
        for found in (folder / "corpus").iterdir():
            found.unlink()
    length = [f"-max_total_time={seconds}"] if seconds else [*REPEATABLE, f"-runs={TARGETS[name][0]}"]
    options = [f"-dict={folder}/dictionary", f"-artifact_prefix={folder}/", "-print_final_stats=1", "-print_funcs=0"]
    command = [program, *length, *LIMITS, *options, folder / "corpus", folder / "seeds"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        print(f"{done.stderr[-8000:]}\n{name}: FAILED; to see it again, give the input named above to {program}")
        return False
    figures = {key: int(value) for key, value in re.findall(r"stat::(\w+): +(\d+)", done.stderr)}
    runs, accepted = figures["number_of_executed_units"], figures["accepted"]
    # Otherwise the seeds have gone stale, and the target tests little but one refusal.
    deep = accepted > len(list((folder / "seeds").iterdir()))
    print(f"{name}: {runs} runs, {accepted} accepted{'' if deep else '; FAILED, as that is too few'}")
    return deep


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("quern", type=Path, help="the program, which makes some seeds")
    parser.add_argument("build", type=Path, help="the build that has the targets")
    parser.add_argument("targets", nargs="*", help=f"default: {' '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, help="for each target, from a random seed and the corpus found so far")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_intermixed_args()
    built = options.build / "tests/fuzz"
    every = {path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c")}
    if unknown := (every | set(options.targets)) - set(TARGETS):
        parser.error(f"not in the table of targets: {' '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        os.environ |= {"TMPDIR": scratch, "ASAN_OPTIONS": "allow_addr2line=1", "UBSAN_OPTIONS": "print_stacktrace=1"}
        seeds, results = Seeds(options.quern, Path(scratch)), []
        for name in options.targets or TARGETS:
            prepare(name, built / name, seeds)
            results.append(pool.submit(run, name, built / f"fuzz_{name}", built / name, options.seconds))
        return not all([result.result() for result in results])


if __name__ == "__main__":
    sys.exit(main())
