"""What the tests of the hub share: made-up repositories, and running probe_source."""

import json
import random
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stand_in_hub import StandInHub, blob_name


def safetensors(sizes: dict[str, int], header_size: int = 256, dtype: str = "U8") -> bytes:
    """A file of vectors of bytes."""
    header, at = {}, 0
    for name, size in sizes.items():
        header[name] = {"dtype": dtype, "shape": [size], "data_offsets": [at, at + size]}
        at += size
    text = json.dumps(header).encode().ljust(header_size - 8)
    return len(text).to_bytes(8, "little") + text + random.Random(at).randbytes(at)


OK, EUSAGE, EINPUT, EUNSUPPORTED, EIO, ENETWORK, ENOMEM, ECANCELLED, EINTERNAL = range(9)
TOKEN = "hf_madeUpForTests"
INDEX = "model.safetensors.index.json"
WEIGHTS = safetensors({"t0": 300_000 - 256})
SMALL = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b'{"model": {}}',
    "notes #1 50%?.md": b"a name that needs escaping",
    "__init__.py": b"",
    "additional_chat_templates/tools.jinja": b"{{ tools }}",
}
UNWANTED = [".gitattributes", "logo.PNG", "demo.mp4", "evals.tar.gz", "pytorch_model.bin", "consolidated.safetensors"]
EXTRAS = {name: name.encode() for name in [*UNWANTED, "original/params.json", "onnx/config.json"]}
SINGLE = {**SMALL, "model.safetensors": WEIGHTS}
SHARDS = {"a.safetensors": safetensors({"t0": 1000}), "parts/b.safetensors": safetensors({"t1": 200_000})}
LAYER_BYTES = 20_000
LAYERS = safetensors({f"layers.{i:02}.w": LAYER_BYTES for i in range(16)}, header_size=2048)
STREAM = "headers,stream,weights,copy"
LEAST_ROOM = {"QUERN_STREAM_SPARE": "0"}
AT_ONCE = {"Retry-After": "0"}
REPO = "models--acme--tiny"
BLOB = blob_name("model.safetensors", WEIGHTS)


def index_of(*shards: str) -> dict[str, bytes]:
    return {INDEX: json.dumps({"weight_map": {f"t{i}": shard for i, shard in enumerate(shards)}}).encode()}


@dataclass
class Outcome:
    status: int
    text: str  # the folder, or the error
    warnings: list[str]
    progress: list[tuple[str, int, int]]
    tensors: dict[str, tuple[int, int]]  # the bytes of each, and of its file
    last_bytes: dict[str, int]

    def files(self) -> dict[str, bytes]:
        assert self.status == OK, self.text
        return files_of(Path(self.text))

    def assert_fails(self, status: int, *words: str):
        assert self.status == status, self.text
        for word in words:
            assert word in self.text


def run_probe(build_dir: Path, arguments: list[str], env: dict[str, str], cwd: Path) -> Outcome:
    command = [build_dir.resolve() / "tests/c/probe_source", *arguments]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert TOKEN not in done.stdout
    *events, (_, text, status, _) = map(json.loads, done.stdout.splitlines())
    warnings = [event[1] for event in events if event[0] == "warning"]
    progress = [tuple(event[1:]) for event in events if event[0] == "progress"]
    tensors = {name: (size, file_size) for kind, name, size, file_size in events if kind == "tensor"}
    last_bytes = {name: byte for kind, name, byte, _ in events if kind == "byte"}
    return Outcome(status, text, warnings, progress, tensors, last_bytes)


def files_of(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flipped(data: bytes, at: int) -> bytes:
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


@contextmanager
def started(command: list, env: dict[str, str]):
    """A process that is killed at the end of the block, if it still runs."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, process: subprocess.Popen):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def leave_partial(cache: Path, content: bytes):
    (cache / REPO / "blobs").mkdir(parents=True)
    (cache / REPO / "blobs" / f"{BLOB}.incomplete").write_bytes(content)


def ranges(hub: StandInHub) -> list[str | None]:
    asked = [request for path, request in hub.file_requests() if path == "model.safetensors"]
    return [request.headers.get("range") for request in asked if not request.is_for_header]


def tokens(hub: StandInHub) -> set[str | None]:
    return {request.headers.get("authorization") for request in hub.requests}
