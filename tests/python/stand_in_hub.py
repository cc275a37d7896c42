"""A hub on the loopback interface, with faults on demand. It speaks enough for huggingface_hub too."""

import hashlib
import json
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

NAME = "acme/tiny"
PAGE = 4
PIECE = 1 << 16


@dataclass
class Answer:
    status: int = 200  # with 0 there is no HTTP: the body goes out bare, and the connection ends
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut: int | None = None  # the connection ends after this many bytes of the body...
    stall: bool = False  # ...or goes silent there


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]

    @property
    def is_for_header(self) -> bool:
        """A download asks for all that is left of a file, so a range with an end is a look at its header,
        or at a part that streaming has dropped."""
        return not self.headers.get("range", "-").endswith("-")


Fault = Callable[[Answer], Answer]


def instead(status: int, headers: dict[str, str] | None = None, body: bytes = b"") -> Fault:
    return lambda _: Answer(status, headers or {}, body)


def altered(**changes) -> Fault:
    return lambda answer: replace(answer, **changes)


def is_lfs(path: str) -> bool:
    return path.endswith((".safetensors", ".bin", ".parquet", ".gz"))


def git_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def blob_name(path: str, content: bytes) -> str:
    return hashlib.sha256(content).hexdigest() if is_lfs(path) else git_hash(content)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # clients hang up on purpose
            super().handle()

    def do_GET(self):
        answer = self.server.answer(Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}))
        if not answer.status:
            self.wfile.write(answer.body)
            self.close_connection = True
            return
        self.send_response(answer.status)
        for name, value in {"Content-Length": str(len(answer.body)), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            body = memoryview(answer.body)[: answer.cut]
            for at in range(0, len(body), PIECE):
                self.server.sent.append(len(body[at : at + PIECE]))
                self.wfile.write(body[at : at + PIECE])
        if answer.stall:
            self.server.closing.wait()
        self.close_connection = answer.cut is not None

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


class StandInHub(ThreadingHTTPServer):
    """Serves the one repository NAME."""

    def __init__(self, tls: ssl.SSLContext | None = None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.kind = "models"  # or "datasets"
        self.commits: dict[str, dict[str, bytes]] = {}
        self.refs: dict[str, str] = {}
        self.requests: list[Request] = []
        self.faults: dict[str, list[Fault]] = {}  # by a part of the target; each spoils one answer
        self.header_faults: list[Fault] = []  # requests for headers get these instead
        self.meddle: Callable[[Request, Answer], Answer] = lambda _, answer: answer  # sees every answer first
        self.sent: list[int] = []  # the size of each piece of a body that went out
        self.honours_range = True
        self.gate: str | None = None  # the token that opens a gated model
        self.partner: StandInHub | None = None  # serves the LFS files and the later pages of listings
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()

    def publish(self, files: dict[str, bytes], ref: str = "main") -> str:
        commit = git_hash(repr({path: git_hash(content) for path, content in files.items()}).encode())
        self.commits[commit] = files
        self.refs[ref] = commit
        return commit

    def file_requests(self) -> list[tuple[str, Request]]:
        asked = [r for r in self.requests if r.method == "GET" and "/resolve/" in r.target]
        return [(unquote(r.target.split("/resolve/")[1].split("/", 1)[1]), r) for r in asked]

    def downloads(self) -> list[str]:
        """The files that were asked for to their end, in order."""
        return [path for path, request in self.file_requests() if not request.is_for_header]

    def previews(self) -> list[tuple[str, str]]:
        """The files whose headers were asked for, with the range."""
        return [(path, request.headers["range"]) for path, request in self.file_requests() if request.is_for_header]

    def answer(self, request: Request) -> Answer:
        self.requests.append(request)
        answer = self.meddle(request, self.route(request))
        if request.is_for_header:
            return self.header_faults.pop(0)(answer) if self.header_faults else answer
        for part, faults in self.faults.items():
            if part in request.target and faults:
                return faults.pop(0)(answer)
        return answer

    def route(self, request: Request) -> Answer:
        url = urlsplit(request.target)
        start = f"/api/{self.kind}/" if url.path.startswith("/api/") else {"models": "/"}.get(self.kind, "/datasets/")
        org, name, verb, revision, *path = map(unquote, url.path.removeprefix(start).split("/"))
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if f"{org}/{name}" != NAME:
            return Answer(404 if token else 401, {"X-Error-Code": "RepoNotFound"})
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return Answer(404, {"X-Error-Code": "RevisionNotFound"})
        shut = self.gate not in (None, token)
        if verb == "revision":
            return Answer(body=json.dumps({"id": NAME, "sha": commit}).encode())
        if verb == "tree":
            return self.page(commit, int(parse_qs(url.query).get("cursor", ["0"])[0]), shut)
        if shut:
            return Answer(403 if token else 401, {"X-Error-Code": "GatedRepo"})
        return self.file(request, commit, "/".join(path))

    def page(self, commit: str, start: int, masked: bool) -> Answer:
        entries = [{"type": "directory", "path": "onnx", "size": 0, "oid": "0" * 40}]
        for path, content in self.commits[commit].items():
            entries.append({"type": "file", "path": path, "size": len(content), "oid": git_hash(content)})
            if is_lfs(path):
                oid = "*" * 64 if masked else blob_name(path, content)
                entries[-1]["lfs"] = {"oid": oid, "size": len(content), "pointerSize": 130}
        following = f"{(self.partner or self).url}/api/{self.kind}/{NAME}/tree/{commit}?cursor={start + PAGE}"
        headers = {"Link": f'<{following}>; rel="next"'} if start + PAGE < len(entries) else {}
        return Answer(200, headers, json.dumps(entries[start : start + PAGE]).encode())

    def file(self, request: Request, commit: str, path: str) -> Answer:
        content = self.commits[commit].get(path)
        if content is None:
            return Answer(404, {"X-Error-Code": "EntryNotFound"})
        if self.partner and is_lfs(path):
            return Answer(302, {"Location": self.partner.url + request.target}, b"moved")
        headers = {"X-Repo-Commit": commit, "ETag": f'"{blob_name(path, content)}"'}
        if "range" not in request.headers or not self.honours_range:
            return Answer(200, headers, content)
        start, end = request.headers["range"].removeprefix("bytes=").split("-")
        first, last = int(start), int(end or len(content) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return Answer(206, headers, content[first : last + 1])
