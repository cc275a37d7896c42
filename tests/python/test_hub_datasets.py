"""Data sets by name, against the stand-in hub. `datasets`, on a folder of the same files, says what a split holds."""

import json
import random
import subprocess
from pathlib import Path

import datasets
import pytest
import yaml
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download

from hub_common import AT_ONCE, EINPUT, ENETWORK, EUNSUPPORTED, OK, TOKEN, tokens
from stand_in_hub import NAME, altered, instead

pytest_plugins = ["hub_fixtures"]

SHARDS = [f"data/train-0000{i}-of-00003.parquet" for i in range(3)]


def card(*configs: dict) -> bytes:
    return f"---\nlicense: mit\n{yaml.safe_dump({'configs': list(configs)})}---\n# Title\n---\n[ \x01".encode()


def aliased(text: str, configs: str) -> dict[str, bytes]:
    return {"README.md": f"---\nx: &x {text}\nconfigs: [{configs}]\n---\n".encode()}


def aliased_paths(pattern: str) -> dict[str, bytes]:
    return aliased(f"'{pattern}'", f"{{config_name: a, data_files: [{'*x,' * 9000}]}}")


def contents(paths: list[str]) -> dict[str, bytes]:
    return {path: f"the rows of {path}".encode() for path in paths}


@pytest.fixture
def ask(build_dir, env, hub):
    hub.kind = "datasets"
    hub.publish(contents([*SHARDS, "data/test-00000-of-00001.parquet"]))

    def run(suffix: str = "", *indices: int, name: str = NAME, status: int = OK, **variables):
        command = [build_dir / "tests/c/probe_dataset", f"hf:{name}{suffix}", *map(str, indices)]
        done = subprocess.run(command, env=env | variables, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        answer = json.loads(done.stdout)
        assert answer["status"] == status, answer["message"]
        return answer

    return run


def judged(folder: Path, files: dict[str, bytes], subset: str | None = None, **options) -> dict[str, list[str]]:
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    builder = datasets.load_dataset_builder(str(folder), subset, cache_dir=f"{folder}-cache", **options)
    return {
        str(split): list(dict.fromkeys(str(Path(path).relative_to(folder)) for path in paths))
        for split, paths in builder.config.data_files.items()
    }


def assert_agrees(ask, files: dict[str, bytes], wanted: dict[str, list[str]], subset: str = ""):
    for split, paths in wanted.items():
        assert list(ask(f"{subset}:{split}")["files"].items()) == [(path, len(files[path])) for path in paths]
    listed = ask(f"{subset}:absent", status=EINPUT)["message"].split("one of: ")[1]
    assert sorted(listed.split(", ")) == sorted(wanted)


@pytest.mark.parametrize(
    "paths",
    [
        [*SHARDS, "data/train_sft-00000-of-00001-9f3a.parquet", "data/extra.parquet", "test.parquet"],
        ["b.jsonl.gz", "a.json", "sub/c.jsonl", "notes.txt", "config.json", ".hidden.jsonl", "__old/a.jsonl", "x.py"],
        ["train.csv", "my-train_2.csv", "pretrain.csv", "dev.csv", "val1.csv", "a/b/eval.csv", "Test.csv"],
        ["en/train/0.txt", "en/train/deep/1.txt", "de/training-2/0.txt", "x_test/0.txt", "validation.txt"],
        ["rows.parquet", "rows.jsonl", "dataset_info.json", "logo.svg"],
    ],
    ids=lambda paths: paths[0],
)
def test_splits_from_file_names(ask, hub, tmp_path, paths):
    files = contents(paths) | {"README.md": b"No front matter.\n"}
    hub.publish(files)
    assert_agrees(ask, files, judged(tmp_path / "set", files))


@pytest.mark.parametrize("count", [12, pytest.param(300, marks=pytest.mark.long)])
def test_random_file_names(ask, hub, tmp_path, count):
    rng = random.Random(count)
    words = ["train", "training", "test", "eval", "val", "dev", "data", "a", "B", "7", "00001-of-00002", "valid", "pre"]

    def part() -> str:
        return "".join(rng.choice(words) + rng.choice(["-", "-", "_", " ", "", "1"]) for _ in range(rng.randint(0, 2)))

    def folder() -> str:
        return rng.choice(["", "", "", "", "data/", "data/", ".", "__x/", part() + rng.choice(words) + "/"])

    for trial in range(count):
        files = contents(["z.jsonl", *(f"{folder()}{part()}{rng.choice(words)}.jsonl" for _ in range(7))])
        try:
            wanted = judged(tmp_path / f"set{trial}", files)
        except ValueError as error:
            if "Split name should match" in str(error):  # quern takes such a name
                continue
            raise
        hub.publish(files)
        assert_agrees(ask, files, wanted)


CONFIGS = [
    {"config_name": "one", "data_files": "en/*.jsonl"},
    {"config_name": "list", "data_files": ["fr/b.jsonl", "./en/[a-c].jsonl", "none/*"], "default": True},
    {
        "config_name": "2024.en",
        "data_files": [{"split": "big", "path": ["**/t?st.*", "en/**"]}, {"split": "odd", "path": "*/.*"}],
    },
    {"config_name": "folder", "data_dir": "en"},
    {"config_name": "both", "data_dir": "en/deep", "data_files": [{"split": "only", "path": "*"}]},
]
CARD_FILES = contents(
    [
        "en/a.jsonl",
        "en/d.jsonl",
        "en/test.jsonl",
        "en/deep/train.jsonl",
        "en/.h.jsonl",
        "en/config.json",
        "fr/b.jsonl",
        "fr/test.jsonl",
    ]
)


@pytest.mark.parametrize("subset", [None, *(config["config_name"] for config in CONFIGS)])
def test_splits_from_the_card(ask, hub, tmp_path, subset):
    files = CARD_FILES | {"README.md": card(*CONFIGS).replace(b"\n", b"\r\n")}
    hub.publish(files)
    assert_agrees(ask, files, judged(tmp_path / "set", files, subset), f"/{subset}" if subset else "")
    assert set(hub.downloads()) == {"README.md"}


def test_a_yaml_file_overrules_the_card(ask, hub, tmp_path):
    alone = yaml.safe_dump({"configs": CONFIGS[:1]}).encode()
    files = CARD_FILES | {"README.md": card(*CONFIGS), ".huggingface.yaml": alone}
    hub.publish(files)
    assert_agrees(ask, files, judged(tmp_path / "set", files))


def test_a_script_is_refused_and_the_remedy_works(ask, hub, tmp_path):
    hub.publish(contents(["tiny.py", "train.jsonl"]))
    assert f"hf:{NAME}/SUBSET@refs/convert/parquet" in ask(status=EUNSUPPORTED)["message"]
    files = contents(["en/train/0000.parquet", "en/test/0000.parquet", "fr/partial-train/0000.parquet"])
    hub.publish(files, "refs/convert/parquet")
    for subset in ("en", "fr"):
        wanted = judged(tmp_path / "set", files, data_dir=subset)
        assert_agrees(ask, files, wanted, f"/{subset}@refs/convert/parquet")
    assert "one of: en, fr" in ask("/de@refs/convert/parquet", status=EINPUT)["message"]


def test_defaults_and_spellings(ask, hub):
    for suffix in ("", ":train", "/default", "@main:train", ":train@main", f"@{hub.refs['main']}"):
        assert list(ask(suffix)["files"]) == SHARDS
    hub.publish(contents(["test.csv"]))
    assert list(ask()["files"]) == ["test.csv"]
    for suffix in (":", "@", "/", ":a:b", "@a@b", "@../x", " x"):
        assert "hf:org/name[/subset][@revision][:split]" in ask(suffix, status=EINPUT)["message"]


@pytest.mark.parametrize(
    ("files", "suffix", "status", "words"),
    [
        (contents(["dev.csv", "test.csv"]), "", EINPUT, "hf:org/name:SPLIT, of: validation, test"),
        ({"README.md": card(CONFIGS[0], CONFIGS[2])}, "", EINPUT, "hf:org/name/SUBSET, of: one, 2024.en"),
        ({"README.md": card(*CONFIGS)}, "/two", EINPUT, "no subset 'two'; name one of: one, list, 2024.en"),
        ({"README.md": card(*({"config_name": f"n{i}"} for i in range(999)))}, "", EINPUT, " more"),
        ({"README.md": card(*CONFIGS)}, "", EINPUT, "names fr/b.jsonl, which is no file"),
        ({"README.md": card(*CONFIGS)}, "/one", EINPUT, "no file matches the split's pattern en/*.jsonl"),
        ({"README.md": card({"data_files": "a"})}, "", EINPUT, "README.md:4: an entry of configs has no config_name"),
        ({"README.md": card({"config_name": "a", "data_files": [{"split": "x"}]})}, "", EINPUT, "its split or path"),
        ({"README.md": b"---\na: b\nc: d: e\n---\n"}, "", EINPUT, "README.md:3: not valid YAML"),
        ({"README.md": b"---\na: " + b"[" * 1_000_000 + b"\n---\n"}, "", EINPUT, "limit of 128 levels"),
        ({"README.md": b""}, "", EINPUT, "no data files"),
        (contents(["a.png"]), "", EUNSUPPORTED, "files like a.png"),
        (contents(["a.arrow", "b.arrow", "state.json"]), "", EUNSUPPORTED, "files like a.arrow"),
        (contents(["a.jsonl.xz", "b.jsonl.xz", "c.json"]), "", EUNSUPPORTED, "files like a.jsonl.xz"),
        (aliased(f"{{config_name: {'n' * 5000}}}", "*x," * 5000), "", EINPUT, "limit of 16 MiB"),
        (aliased_paths("p" * 2000), "", EINPUT, "paths come to more than the limit of 16 MiB"),
        (aliased_paths("*p" * 800) | contents([f"{i}.csv" for i in range(90)]), "", EINPUT, "20 million tries"),
        ({}, "@v2", EINPUT, "the data set has no revision 'v2'"),
        ({}, "2", EINPUT, "acme/tiny2: no such data set"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(ask, hub, files, suffix, status, words):
    hub.publish(files)
    assert words in ask(suffix, status=status)["message"]


def test_a_pattern_is_tried_only_on_files_that_start_like_it(ask, hub):
    hub.publish(aliased_paths("5." + "*" * 1600) | contents([f"{i}.csv" for i in range(90)]))
    assert list(ask()["files"]) == ["5.csv"]


def test_what_is_not_followed_draws_a_warning(ask, hub):
    config = {"config_name": "a", "data_files": "*", "sep": "|"}
    hub.publish(contents(["a.csv", "b.csv", "c.zip"]) | {"README.md": card(config)})
    options, left_out = ask()["warnings"]
    assert "'sep'" in options
    assert "1 left out, such as c.zip" in left_out


def test_only_what_is_asked_for_comes_into_the_shared_cache(ask, hub, cache):
    hub.faults[SHARDS[1]] = [instead(503, AT_ONCE), altered(cut=5)]
    (local,) = ask("", 1)["fetched"]
    assert Path(local).read_bytes() == contents(SHARDS)[SHARDS[1]]
    assert set(hub.downloads()) == {SHARDS[1]}
    assert local == hf_hub_download(NAME, SHARDS[1], repo_type="dataset", cache_dir=cache, local_files_only=True)
    report = scan_cache_dir(cache)
    assert ([repo.repo_type for repo in report.repos], report.warnings) == (["dataset"], [])
    hub.requests.clear()
    assert ask("", 1)["fetched"] == [local]
    assert [request.target for request in hub.requests] == [f"/api/datasets/{NAME}/revision/main"]


def test_a_wrong_hash(ask, hub):
    hub.faults[SHARDS[0]] = [lambda answer: altered(body=answer.body.upper())(answer)]
    assert "does not have the hash" in ask("", 0, status=ENETWORK)["message"]


def test_a_gate(ask, hub):
    hub.gate = TOKEN
    assert f"/datasets/{NAME}, and set HF_TOKEN" in ask("", 0, status=EINPUT)["message"]
    hub.requests.clear()
    assert ask("", 0, HF_TOKEN=TOKEN)["fetched"]
    assert tokens(hub) == {f"Bearer {TOKEN}"}


def test_without_the_hub_the_list_stays_whole(ask, hub):
    assert "HF_HUB_OFFLINE is set" in ask(status=EINPUT, HF_HUB_OFFLINE="1")["message"]
    online = ask("", 1)
    hub.requests.clear()
    assert ask("", 1, HF_HUB_OFFLINE="1") == online
    assert f"{SHARDS[0]} is not in the cache" in ask("", 0, status=EINPUT, HF_HUB_OFFLINE="1")["message"]
    assert not hub.requests
    hub.faults["/revision/"] = [instead(503, AT_ONCE)] * 9
    stale = ask("", 1)
    assert (stale["files"], stale["fetched"]) == (online["files"], online["fetched"])
    assert "using the cached copy" in stale["warnings"][0]


def test_a_cache_that_huggingface_hub_filled(ask, hub, cache):
    options = {"repo_type": "dataset", "cache_dir": cache, "endpoint": hub.url, "token": False}
    hf_hub_download(NAME, SHARDS[2], **options)
    partial = ask("", 0, HF_HUB_OFFLINE="1")
    assert list(partial["files"]) == SHARDS[2:]
    assert "only those that it holds" in partial["warnings"][0]
    snapshot_download(NAME, allow_patterns=SHARDS[0], **options)
    listed = ask("", 0, 2, HF_HUB_OFFLINE="1")
    assert (list(listed["files"]), listed["warnings"]) == (SHARDS, [])
