"""Tokens, gates, proxies and certificates."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from hub_common import EINPUT, ENETWORK, SINGLE, SMALL, TOKEN, ranges, tokens
from stand_in_hub import NAME, StandInHub, altered, instead

pytest_plugins = ["hub_fixtures"]


def test_refusals_are_told_apart(fetch, hub):
    fetch("acme/tinny").assert_fails(EINPUT, "no such folder, and no such model on", "private")
    fetch("acme/tinny", HF_TOKEN=TOKEN).assert_fails(EINPUT, "no such folder, and no such model on")
    fetch(f"{NAME}@v9").assert_fails(EINPUT, "no revision 'v9'")
    hub.faults["/revision/"] = [instead(404), instead(401), instead(403)]
    fetch(f"{NAME}@v9").assert_fails(EINPUT, "no such model or revision")
    fetch(HF_TOKEN=TOKEN).assert_fails(EINPUT, "does not accept the token")
    fetch().assert_fails(EINPUT, "denies access", "gated")


def test_a_gated_model(fetch, hub):
    hub.gate = TOKEN
    fetch(step="open").assert_fails(EINPUT, "gated", f"127.0.0.1:{hub.server_port}/{NAME}", "set HF_TOKEN")
    fetch(HF_TOKEN="hf_other").assert_fails(EINPUT, "gated", "check that HF_TOKEN")
    assert fetch(step="open", HF_TOKEN=TOKEN).files() == SMALL
    fetch().assert_fails(EINPUT, "gated")  # now the masked hash is the only sign
    assert fetch(HF_TOKEN=TOKEN).files() == fetch().files() == SINGLE


def test_the_token_stays_with_the_endpoint(fetch, hub, other):
    hub.partner = other
    hub.faults["/revision/old"] = [instead(307, {"Location": f"/api/models/{NAME}/revision/main"})]
    hub.faults["/model.safetensors"] = [altered(cut=2)]
    other.faults["/model.safetensors"] = [altered(cut=1000)]
    assert fetch(f"{NAME}@old", HF_TOKEN=TOKEN).files() == SINGLE
    assert (tokens(hub), tokens(other)) == ({f"Bearer {TOKEN}"}, {None})
    assert any("/tree/" in request.target for request in other.requests)
    assert ranges(other) == [None, "bytes=1000-"]


@pytest.mark.parametrize(
    ("variables", "sent"),
    [({}, "Bearer hf_saved"), ({"HF_TOKEN": f" {TOKEN}\n"}, f"Bearer {TOKEN}"), ({"HF_TOKEN_PATH": "none"}, None)],
)
def test_where_the_token_comes_from(fetch, hub, cache, variables, sent):
    cache.mkdir(parents=True)
    (cache.parent / "token").write_text("hf_saved\n")
    assert fetch(**variables).files() == SINGLE
    assert tokens(hub) == {sent}


def test_bad_settings_are_refused_before_any_request(fetch, hub):
    fetch(HF_TOKEN=f"{TOKEN}\r\nX-More: 1").assert_fails(EINPUT, "HF_TOKEN", "control characters")
    fetch(HF_HUB_DOWNLOAD_TIMEOUT="soon").assert_fails(EINPUT, "HF_HUB_DOWNLOAD_TIMEOUT")
    assert not hub.requests


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_proxies(fetch, hub, other, variable):
    assert fetch(step="open", NO_PROXY="127.0.0.1", **{variable: other.url}).files() == SMALL
    assert not other.requests
    hub.requests.clear()
    assert fetch(**{variable: other.url}).files() == SINGLE
    assert not hub.requests


@pytest.fixture
def secure_hub(tmp_path):
    """A hub behind TLS, and the file of its certificate."""
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=stand-in"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with StandInHub(tls) as secure:
        secure.publish(SINGLE)
        yield secure, certificate


def test_certificates_are_checked(fetch, secure_hub):
    secure, certificate = secure_hub
    fetch(HF_ENDPOINT=secure.url).assert_fails(ENETWORK, "SSL_CERT_FILE")
    for variable in ["SSL_CERT_FILE", "CURL_CA_BUNDLE"]:
        outcome = fetch(HF_ENDPOINT=secure.url + "/", **{variable: certificate})
        assert (outcome.files(), outcome.warnings) == (SINGLE, [])


def test_certificates_are_found_where_another_distribution_keeps_them(build_dir, secure_hub, tmp_path):
    """As a wheel's libcurl must. In a mount namespace of its own, the program sees this folder as /etc/ssl."""
    secure, certificate = secure_hub
    apart = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" /etc/ssl && exec "$@"', tmp_path]
    if Path("/etc/pki/ca-trust").exists() or subprocess.run([*apart, "true"]).returncode:
        pytest.skip("the system's certificates cannot be hidden")
    command = [*apart, build_dir / "quern", "plan", NAME, "--scheme", "W4A16"]
    env = {"PATH": os.environ["PATH"], "HF_ENDPOINT": secure.url, "HF_HOME": tmp_path / "home"}
    subprocess.run(command, env=env)
    assert secure.requests == []
    shutil.copy(certificate, tmp_path / "ca-bundle.pem")
    subprocess.run(command, env=env)
    assert "config.json" in [path for path, _ in secure.file_requests()]
