"""Pictures are decoded as transformers' load_image does it, and resized as its default image processors do."""

import io
import json
import struct

import numpy as np
import pytest
from PIL import Image
from transformers import AutoImageProcessor
from transformers.image_utils import load_image

from conftest import runner
from picture_files import DRAWN, every_kind, png, replaced, saved, with_checksums_mended
from twins.pictures import draw_picture

USAGE, INPUT, UNSUPPORTED = 1, 2, 3
OLD, NEW = "preprocessor_config.json", "processor_config.json"
QWEN, GEMMA = {"image_processor_type": "Qwen2VLImageProcessor"}, {"image_processor_type": "Gemma4ImageProcessor"}
QWEN_SIGHT, GEMMA_SIGHT = {"kind": 1, "patch": 14, "merge": 2}, {"kind": 2, "patch": 16, "merge": 3}
SMALL_GEMMA, SMALL_SIGHT = GEMMA | {"patch_size": 4, "pooling_kernel_size": 2}, {"kind": 2, "patch": 4, "merge": 2}
# With halves of a token (42, 70, 98), a side that stays, and the longest that Qwen takes.
SIZES = [(1, 1), (5, 9), (42, 70), (98, 126), (56, 90), (112, 84), (333, 251), (600, 3), (2, 400), (13, 401)]
EDGES = {"shortest_edge": 5000, "longest_edge": 20000}
JPEG, PROGRESSIVE = saved(DRAWN, "JPEG"), saved(DRAWN, "JPEG", progressive=True)


@pytest.fixture
def probe(sanitized_dir, tmp_path_factory):
    """probe(files, keep=True, **request) gives an answer for each file's bytes, with its "levels" if they are kept."""

    def call(files, keep=True, **request):
        folder, lines = tmp_path_factory.mktemp("pictures"), []
        for index, data in enumerate(files):
            (folder / f"{index}").write_bytes(data)
            paths = {"picture": f"{index}", "out": f"{index}.rgb" if keep else None}
            lines.append(json.dumps(paths | request, default=str) + "\n")
        (folder / "requests").write_text("".join(lines))
        done = runner(sanitized_dir / "tests/c/probe_picture")("requests", cwd=folder)
        answers = [json.loads(line) for line in done.stdout.splitlines()]
        assert not done.stderr
        assert len(answers) == len(lines)
        for index, answer in enumerate(answers):
            if keep and not answer["status"]:
                levels = np.fromfile(folder / f"{index}.rgb", np.uint8)
                answer["levels"] = levels.reshape(answer["height"], answer["width"], 3)
        return answers

    return call


def loaded(data):
    return load_image(Image.open(io.BytesIO(data)))


def harsh_pictures(sizes):
    """For each size noise, and black and white noise, where the passes overshoot most."""
    rng = np.random.default_rng(0)
    noises = [rng.integers(256, size=(height, width, 3), dtype=np.uint8) for width, height in sizes]
    return [saved(Image.fromarray(x), "PNG", compress_level=0) for noise in noises for x in (noise, noise // 128 * 255)]


def write_settings(folder, files):
    for name, settings in files.items():
        (folder / name).write_text(json.dumps(settings))
    return folder


def processed(processor, data, **options):
    """The processor's values, put back together as [height, width, 3]."""
    made, patch = processor(images=[loaded(data)], return_tensors="np", **options), processor.patch_size
    if "image_grid_thw" in made:
        (_, down, across), merge = made["image_grid_thw"][0], processor.merge_size
        values = made["pixel_values"].reshape(down // merge, across // merge, merge, merge, 3, -1, patch, patch)
        values = values[:, :, :, :, :, 0].transpose(0, 2, 5, 1, 3, 6, 4)
    else:
        across, down = made["image_position_ids"][0].max(axis=0) + 1
        values = made["pixel_values"][0, : down * across].reshape(down, across, patch, patch, 3).swapaxes(1, 2)
    return values.reshape(down * patch, across * patch, 3)


def assert_as_processor(probe, folder, files, request, **options):
    processor = AutoImageProcessor.from_pretrained(folder, **options)
    for data, answer in zip(files, probe(files, folder=folder, **request), strict=True):
        assert not answer["status"], answer
        want, got = processed(processor, data), answer["levels"] * answer["gain"] + answer["shift"]
        assert got.shape == want.shape, loaded(data).size
        assert np.abs((got - want) / answer["gain"]).max() < 0.001, loaded(data).size  # in grey levels


def assert_refused(answer, status, words):
    assert answer["status"] == status, answer
    assert words in answer["message"]


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
def test_every_kind_of_file_gives_pillows_levels(probe):
    files = every_kind()
    for (name, data), answer in zip(files.items(), probe(files.values()), strict=True):
        assert not answer["status"], (name, answer)
        assert np.array_equal(answer["levels"], loaded(data)), name


PROCESSORS = {
    "qwen's defaults": ({OLD: QWEN}, QWEN_SIGHT),
    "edges": ({OLD: QWEN | {"size": EDGES, "min_pixels": None, "do_normalize": False}}, QWEN_SIGHT),
    "pixels outrank edges": ({OLD: QWEN | {"size": EDGES, "max_pixels": 9000, "do_rescale": False}}, QWEN_SIGHT),
    "first release": (
        {OLD: QWEN | {"size": {"min_pixels": 1, "max_pixels": 2}, "min_pixels": 900, "max_pixels": 2000}, NEW: {}},
        QWEN_SIGHT,
    ),
    "nested outranks the old file": (
        {OLD: QWEN, NEW: {"image_processor": QWEN | {"patch_size": 16, "image_mean": 0.5, "image_std": [0.5, 1, 2]}}},
        QWEN_SIGHT | {"patch": 16},
    ),
    "gemma": ({NEW: {"image_processor": SMALL_GEMMA}}, SMALL_SIGHT),
    "gemma normalized": (
        {OLD: SMALL_GEMMA | {"max_soft_tokens": 70, "do_normalize": True, "rescale_factor": 0.01, "image_mean": 0.3}},
        SMALL_SIGHT,
    ),
}


@pytest.mark.parametrize("case", PROCESSORS)
def test_values_are_the_processors(probe, tmp_path, case):
    files, sight = PROCESSORS[case]
    assert_as_processor(probe, write_settings(tmp_path, files), harsh_pictures(SIZES), sight)


@pytest.mark.parametrize(("settings", "sight"), [(QWEN, QWEN_SIGHT), (GEMMA, GEMMA_SIGHT)])
def test_a_photograph_at_the_default_size(probe, tmp_path, settings, sight):
    photograph = saved(draw_picture(1, 1250, 900), "JPEG")
    assert_as_processor(probe, write_settings(tmp_path, {OLD: settings}), [photograph], sight)


@pytest.mark.parametrize(
    ("settings", "request_", "options"),
    [
        (QWEN, QWEN_SIGHT | {"most_pixels": 9000}, {"max_pixels": 9000}),
        (QWEN, QWEN_SIGHT | {"most_pixels": 1600}, {"max_pixels": 1600, "min_pixels": 1600}),
        (QWEN | {"size": EDGES}, QWEN_SIGHT | {"most_pixels": 10**9}, {}),
        (SMALL_GEMMA, SMALL_SIGHT | {"most_pixels": 71 * 64 - 1}, {"max_soft_tokens": 70}),
    ],
)
def test_most_pixels_only_lowers_the_bound(probe, tmp_path, settings, request_, options):
    assert_as_processor(probe, write_settings(tmp_path, {OLD: settings}), harsh_pictures(SIZES), request_, **options)


def test_a_budget_of_one_token_holds_any_picture(probe, tmp_path):
    files = harsh_pictures([*SIZES, *((side, side) for side in range(2, 60))])[::2]
    answers = probe(files, keep=False, folder=write_settings(tmp_path, {OLD: GEMMA}), most_pixels=48**2, **GEMMA_SIGHT)
    assert {(answer["width"], answer["height"]) for answer in answers} == {(48, 48)}


@pytest.mark.long
@pytest.mark.parametrize(("settings", "sight"), [(QWEN | {"size": EDGES}, QWEN_SIGHT), (SMALL_GEMMA, SMALL_SIGHT)])
def test_random_sizes(probe, tmp_path, settings, sight):
    sizes = np.exp(np.random.default_rng(0).uniform(1.4, 6.6, (300, 2))).astype(int).tolist()
    assert_as_processor(probe, write_settings(tmp_path, {OLD: settings}), harsh_pictures(sizes), sight)


@pytest.mark.parametrize(
    ("files", "request_", "status", "words"),
    [
        ({NEW: {}}, QWEN_SIGHT, INPUT, "pictures need preprocessor_config.json"),
        ({NEW: {"image_processor": 3}}, QWEN_SIGHT, INPUT, "must be an object"),
        ({OLD: QWEN}, {"kind": 0}, UNSUPPORTED, "cannot show pictures"),
        ({OLD: GEMMA}, QWEN_SIGHT, UNSUPPORTED, "'image_processor_type'"),
        ({OLD: {"do_resize": False}}, QWEN_SIGHT, UNSUPPORTED, "'do_resize' is false"),
        ({OLD: {"resample": 2}}, GEMMA_SIGHT, UNSUPPORTED, "'resample' is 2"),
        ({OLD: {"max_soft_tokens": 100}}, GEMMA_SIGHT, UNSUPPORTED, "'max_soft_tokens' is 100"),
        ({OLD: {"patch_size": 16}}, QWEN_SIGHT, INPUT, "'patch_size' is 16, but the tower in config.json needs 14"),
        ({OLD: {"merge_size": 1}}, QWEN_SIGHT, INPUT, "'merge_size' is 1"),
        ({OLD: {}}, GEMMA_SIGHT | {"merge": 2}, INPUT, "'pooling_kernel_size' is missing"),
        ({OLD: {"size": {"longest_edge": 9000}}}, QWEN_SIGHT, INPUT, "'size'"),
        ({OLD: {"max_pixels": 0}}, QWEN_SIGHT, INPUT, "'max_pixels' is 0"),
        ({OLD: {"min_pixels": 10**12}}, QWEN_SIGHT, INPUT, "past the limit"),
        ({OLD: {"image_mean": [1, 2]}}, QWEN_SIGHT, INPUT, "'image_mean'"),
        ({OLD: {"image_std": [1, 0, 1]}}, QWEN_SIGHT, INPUT, "'image_std'"),
        ({OLD: {}}, GEMMA_SIGHT | {"most_pixels": 2303}, USAGE, "at least 2304"),
        ({OLD: {}}, QWEN_SIGHT, INPUT, "more than 200 times"),
    ],
)
def test_what_a_processor_cannot_do_is_refused_by_name(probe, tmp_path, files, request_, status, words):
    [answer] = probe([saved(Image.new("L", (201, 1)), "PNG")], folder=write_settings(tmp_path, files), **request_)
    assert_refused(answer, status, words)


def test_other_formats_are_refused_by_name(probe):
    named = {name: saved(DRAWN, name.replace(" ", "")) for name in ["GIF", "WebP", "TIFF", "BMP", "PDF", "JPEG 2000"]}
    named |= {"AVIF": b"\0\0\0\x1cftypavif", "HEIC": b"\0\0\0\x18ftypheic", "SVG": b'<?xml version="1.0"?>\n<svg/>'}
    for name, answer in zip(named, probe(named.values()), strict=True):
        assert_refused(answer, UNSUPPORTED, f"the format is {name},")
    others = {"git lfs pull": b"version https://git-lfs.github.com/spec/v1\n", "empty": b"", "neither": b"\xff"}
    others["web page"] = b"<!doctype html><html><svg/></html>"
    for words, answer in zip(others, probe(others.values()), strict=True):
        assert_refused(answer, INPUT, words)


def test_sizes_past_the_limits_are_refused_from_the_header(probe):
    sizes = [(16384, 8193), (65501, 1), (1, 65535)]
    files = [replaced(JPEG, b"\xff\xc0", 5, struct.pack(">HH", height, width)) for width, height in sizes]
    files += [png(*size, 8, 2, b"") for size in [*sizes, (2**31 - 1, 2**31 - 1)]]
    for answer in probe(files):
        assert_refused(answer, INPUT, "past the limit of 134217728 pixels, or 65500 along a side")
    assert probe([png(65500, 1, 8, 0, bytes(65501))])[0]["width"] == 65500


def test_scans_are_limited(probe):
    """The first scan holds the means, and once it is said to be exact it may be repeated."""
    start, end = PROGRESSIVE.index(b"\xff\xda"), PROGRESSIVE.index(b"\xff\xc4", PROGRESSIVE.index(b"\xff\xda"))
    scan = replaced(PROGRESSIVE[start:end], b"\xff\xda", 13, b"\0")
    within, beyond = probe([PROGRESSIVE[:start] + scan * count + b"\xff\xd9" for count in (100, 101)])
    assert not within["status"]
    assert_refused(beyond, INPUT, "limit of 100 scans")


def test_a_file_that_is_cut_or_damaged_is_an_error(probe):
    kinds = every_kind()
    wholes = [kinds[name] for name in ["jpeg way 6", "jpeg 2 progressive=True", "png 3/2 interlaced"]]
    for answer in probe([whole[:length] for whole in wholes for length in range(len(whole) - 1, 8, -3)]):
        assert_refused(answer, INPUT, "it is cut short")
    damaged = [
        JPEG[:-100] + JPEG[-2:],
        JPEG[:-2] + b"left over" * 5 + JPEG[-2:],
        kinds["jpeg restarts"].replace(b"\xff\xd1", b"\xff\xd3"),
        replaced(kinds["png RGB"], b"IDAT", 99, b"damage"),
        replaced(kinds["png way 6"], b"eXIf", 9, b"damage"),
        png(4, 4, 8, 0, bytes(15)),
    ]
    for answer in probe(damaged):
        assert_refused(answer, INPUT, "cannot decode")


@pytest.mark.parametrize("rounds", [12, pytest.param(400, marks=pytest.mark.long)])
def test_mutated_files_are_decoded_or_refused(probe, rounds):
    rng, files = np.random.default_rng(rounds), []
    for whole in list(every_kind().values()) * rounds:
        data = np.frombuffer(whole, np.uint8).copy()
        places = rng.integers(4, rng.choice([min(100, len(data)), len(data)]), size=rng.integers(1, 4))
        data[places] = rng.choice([0, 1, 255, rng.integers(256)], len(places))
        files.append(with_checksums_mended(data.tobytes()) if whole[1:4] == b"PNG" else data.tobytes())
    assert {answer["status"] for answer in probe(files, keep=False)} == {0, INPUT}
