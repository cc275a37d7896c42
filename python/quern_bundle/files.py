"""Reads a bundle's JSON and safetensors files, and nothing else."""

import json
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

MANIFEST, TENSORS, INDEX = "quant_manifest.json", "bundle.safetensors", "bundle.safetensors.index.json"
KNOWN_MANIFEST = {
    "format_version": 2,
    "method": "static_w8a8_smoothquant_style",
    "quant_module_class": "W8A8SmoothLinear",
}
KNOWN_MARKER = {"quant_method": "quern_bundle", "version": 1}
AGAIN = "copy or make the bundle again"


class BundleError(ValueError):
    """The folder is not a bundle, or not a sound one."""


@dataclass(frozen=True)
class Entry:
    """What the manifest says of one Linear."""

    in_features: int
    out_features: int
    act_scale: float


def refuse_any(place: Path, what: str, names: Iterable[str]) -> None:
    if listed := sorted(names):
        more = f" and {len(listed) - 3} more" if len(listed) > 3 else ""
        raise BundleError(f"{place}: {what}: {', '.join(listed[:3])}{more}; {AGAIN}")


def read_object(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise BundleError(f"{path}: {error.strerror}; give a folder that quern wrote with W8A8_SMOOTH") from error
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{path}: not JSON ({error}); {AGAIN}") from error
    if not isinstance(value, dict):
        raise BundleError(f"{path}: not a JSON object; {AGAIN}")
    return value


def check_known(path: Path, found: dict[str, Any], known: dict[str, Any]) -> None:
    for key, value in known.items():
        if found.get(key) != value:
            cause = f"{key} is {found.get(key)!r}, and this release reads {value!r}"
            raise BundleError(f"{path}: {cause}; install the quern-bundle that came with the quern that wrote it")


def check_marker(folder: Path) -> None:
    """The manifest's keys are also those of other people's bundles, whose tensors are laid out in ways unknown."""
    path = folder / "config.json"
    marker = read_object(path).get("quantization_config")
    if not isinstance(marker, dict) or marker.get("quant_method") != KNOWN_MARKER["quant_method"]:
        raise BundleError(f"{path}: quern did not write this as a bundle; make one with --scheme W8A8_SMOOTH")
    check_known(path, marker, KNOWN_MARKER)


def entry_of(path: Path, name: str, fields: Any) -> Entry:
    match fields:
        case {"in_features": int(inputs), "out_features": int(outputs), "act_scale": int(scale) | float(scale)}:
            return Entry(inputs, outputs, scale)
    raise BundleError(f"{path}: {name} lacks a number for in_features, out_features or act_scale; {AGAIN}")


def read_manifest(folder: Path) -> dict[str, Entry]:
    """The converted Linears, by their names in transformers."""
    path = folder / MANIFEST
    manifest = read_object(path)
    check_known(path, manifest, KNOWN_MANIFEST)
    listed = manifest.get("quant_meta")
    if not isinstance(listed, dict) or len(listed) != manifest.get("converted_layers"):
        raise BundleError(f"{path}: quant_meta does not list as many Linears as converted_layers says; {AGAIN}")
    return {name: entry_of(path, name, fields) for name, fields in listed.items()}


def open_file(path: Path, stack: ExitStack) -> Any:
    try:
        return stack.enter_context(safe_open(path, "pt"))
    except (OSError, SafetensorError) as error:
        raise BundleError(f"{path}: cannot be read ({error}); {AGAIN}") from error


def open_tensors(folder: Path, stack: ExitStack) -> dict[str, Any]:
    """For each tensor, the open file that holds it."""
    index = folder / INDEX
    if not index.exists():
        file = open_file(folder / TENSORS, stack)
        return dict.fromkeys(file.keys(), file)
    places = read_object(index).get("weight_map")
    if not isinstance(places, dict) or not all(isinstance(v, str) and Path(v).name == v for v in places.values()):
        raise BundleError(f"{index}: weight_map does not name files of this folder; {AGAIN}")
    files = {shard: open_file(folder / shard, stack) for shard in set(places.values())}
    held = {(name, shard) for shard, file in files.items() for name in file.keys()}  # noqa: SIM118 (not a dict)
    refuse_any(index, "tensors that are not where it says", {name for name, _ in held ^ places.items()})
    return {name: files[shard] for name, shard in places.items()}
