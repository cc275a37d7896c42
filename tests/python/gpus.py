"""The environment in which quern finds a GPU: the emulated one, or under `make test-gpu` the machine's own."""

import json

from common import random_rows, write_rows
from conftest import ON_REAL_GPU

ROWS = random_rows(*[64] * 15, 150, 1, 37)
SEEN, HELD_OUT = ROWS[8:], ROWS[:8]


def emulated(build_dir, **settings):
    """The settings are those of tests/emulation/emulation.h, in lower case and without their prefix."""
    folder = build_dir / "tests/emulation"
    named = {f"EMULATED_GPU_{name.upper()}": value for name, value in settings.items()}
    return {"LD_LIBRARY_PATH": folder, "QUERN_CUDA_MODULE": folder / "quern-cuda.so", **named}


def any_gpu(build_dir):
    return {} if ON_REAL_GPU else emulated(build_dir)


def quantize(quern, model, output, *how, rows=SEEN, **options):
    """The summary, with what went to standard error. `options` are those of the fixture `quern`."""
    data = ["--data", write_rows(output.parent, rows)] if rows else []
    done = quern("quantize", model, *how, *data, "-o", output, "--json", **options)
    return json.loads(done.stdout) | {"stderr": done.stderr}


def scores(quern, model, checkpoint, *how, **options):
    data = [] if "--data" in how else ["--data", write_rows(checkpoint.parent, HELD_OUT)]
    return json.loads(quern("eval", model, checkpoint, *data, *how, "--json", **options).stdout)
