"""Fixtures for the tests of the hub, which name this module in `pytest_plugins`."""

import os
import re
import socket

import pytest

from hub_common import EXTRAS, SINGLE, Outcome, run_probe
from stand_in_hub import NAME, StandInHub


@pytest.fixture
def hub():
    with StandInHub() as server:
        server.publish({**SINGLE, **EXTRAS})
        yield server


@pytest.fixture
def other(hub):
    with StandInHub() as server:
        server.commits, server.refs = hub.commits, hub.refs
        yield server


@pytest.fixture
def dead_endpoint():
    with socket.socket() as bound:  # it does not listen, so connections are refused
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def env(hub, tmp_path):
    """Nothing is inherited, so the user's own token, cache and proxies stay out of it."""
    return {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


@pytest.fixture
def probe_dir(build_dir):
    """A module that injects faults puts the sanitized build here."""
    return build_dir


@pytest.fixture
def fetch(probe_dir, env, tmp_path):
    def run(model=NAME, step="headers,weights", cancel_after=None, **variables) -> Outcome:
        arguments = [model, step] + ([] if cancel_after is None else [str(cancel_after)])
        return run_probe(probe_dir, arguments, env | variables, tmp_path)

    return run


@pytest.fixture
def hub_env(env):
    """For the `quern` fixture, which adds to the environment: `env` in place of the user's own settings."""
    own = [name for name in os.environ if re.search("^HF_|HUGGING|TRANSFORMERS|XDG_CACHE|PROXY", name.upper())]
    return dict.fromkeys(own) | env
