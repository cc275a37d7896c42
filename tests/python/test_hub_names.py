"""What counts as a folder, as a hub name, or as neither."""

import pytest

from hub_common import EINPUT, EUSAGE
from stand_in_hub import NAME

pytest_plugins = ["hub_fixtures"]


def test_a_folder_wins_over_a_hub_name(fetch, hub, tmp_path):
    (tmp_path / NAME).mkdir(parents=True)
    fetch().assert_fails(EINPUT, "has no config.json")
    (tmp_path / NAME / "config.json").write_text("{}")
    assert fetch(step="open").text == fetch(NAME + "/", "open").text == NAME
    fetch(NAME + "/config.json").assert_fails(EINPUT, "this is a file")
    assert not hub.requests


BAD_NAMES = ["tiny", "a/b/c", "a/..", "a--b/c", "a/b?x", "a/" + "b" * 97]
BAD_REVISIONS = ["", "../../x", "/x", "a\nb", "r" * 256]


@pytest.mark.parametrize("model", BAD_NAMES + [f"{NAME}@{revision}" for revision in BAD_REVISIONS])
def test_other_names_are_not_tried(fetch, hub, model):
    fetch(model).assert_fails(EINPUT, "no such folder, and not org/name")
    assert not hub.requests


def test_mistyped_paths_are_not_tried(fetch, hub, tmp_path):
    for model in ["./tiny", "../tiny", "acme/tiny/", str(tmp_path / "tiny")]:
        fetch(model).assert_fails(EINPUT, "no such folder; check the path")
    fetch("~/tiny").assert_fails(EINPUT, "full path")
    fetch(f"{hub.url}/{NAME}").assert_fails(EINPUT, "this is an address")
    fetch("").assert_fails(EUSAGE, "empty")
    assert not hub.requests
