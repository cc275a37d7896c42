"""Fixtures that the Python tests share: the builds, the models, the texts and vLLM's loader."""

import json
import os
import shlex
import signal
import subprocess

import pytest
import torch  # noqa: F401 (before pyarrow and its like, which would load a libstdc++ too old for conda's torch)

from places import REAL_MODEL, ROOT, model_folder
from vllm_loader import run_serve_check

TIMEOUT_SECONDS = 1800
# A sanitizer exits with 1 by default, which a test of bad input would take for quern's own refusal.
SANITIZER_OPTIONS = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1"}
# Tests take the CPU even on a machine with a GPU, unless `make test-gpu` has named the module.
ON_REAL_GPU = "QUERN_CUDA_MODULE" in os.environ
if not ON_REAL_GPU:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

# A shell's background job ignores Ctrl-C. quern would inherit that, and rightly keep to it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def run(command, **options):
    words = [str(word) for word in command]
    return subprocess.run(words, capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS, **options)


def runner(program):
    def call(*args, status=0, env=None, **options):
        """`env` adds to the environment, where None unsets a variable. `options` go to subprocess.run."""
        variables = os.environ | SANITIZER_OPTIONS | (env or {})
        variables = {name: str(value) for name, value in variables.items() if value is not None}
        done = run([program, *args], env=variables, **options)
        assert done.returncode == status, f"{shlex.join(done.args)} exited with {done.returncode}:\n{done.stderr}"
        return done

    return call


@pytest.fixture(scope="session")
def build_dir():
    return ROOT / os.environ.get("QUERN_BUILD", "build")


@pytest.fixture(scope="session")
def sanitized_dir():
    return ROOT / os.environ.get("QUERN_SANITIZED_BUILD", "build/sanitize")


@pytest.fixture(scope="session")
def quern(build_dir):
    """quern(*args, status=0, env=None) runs the program, checks its exit status and gives the CompletedProcess."""
    return runner(build_dir / "quern")


@pytest.fixture(scope="session")
def sanitized_quern(sanitized_dir):
    """As `quern`, under AddressSanitizer and UndefinedBehaviorSanitizer."""
    return runner(sanitized_dir / "quern")


@pytest.fixture(scope="session")
def real_model():
    """The folder of a small published model, in the hub cache."""
    return model_folder(REAL_MODEL)


@pytest.fixture(scope="session")
def twin(tmp_path_factory):
    """twin(family, **options) gives the folder of twins.make_twin. Tests share it, so copy it before changing it."""
    from twins import make_twin

    made = {}

    def call(family, **options):
        key = repr((family, sorted(options.items())))
        if key not in made:
            made[key] = make_twin(tmp_path_factory.mktemp(family), family, **options)
        return made[key]

    return call


@pytest.fixture(scope="session")
def serve_check():
    """serve_check(checkpoint, *options) gives the report and the exit status of judges/serve_check.py."""

    def call(*args, **options):
        done = run_serve_check(*args, **options)
        return json.loads(done.stdout), done.returncode

    return call


@pytest.fixture(scope="session")
def evaluation_text(tmp_path_factory):
    """A file that holds quern's built-in evaluation text."""
    parts = sorted((ROOT / "src/data/text/evaluation").glob("*.txt"))
    assert parts, "src/data/text/evaluation holds no text"
    path = tmp_path_factory.mktemp("text") / "evaluation.txt"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


@pytest.fixture(scope="session")
def shared():
    """Published recipes and texts, which are kept beside the repository because they are other people's."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip(f"{folder} is not there")
    return folder
