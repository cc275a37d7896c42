"""Runs judges/serve_check.py. Importing vLLM takes longer than most checks, so one process serves a whole session."""

import json
import subprocess
import tempfile
import weakref
from functools import lru_cache

from places import JUDGES, VLLM_PYTHON


class Server:
    def __init__(self, capability):
        self.log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115 (open for as long as the process runs)
        command = [VLLM_PYTHON, JUDGES / "serve_check.py", "--serve", "--capability", str(capability)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.log, text=True)
        weakref.finalize(self, self.process.terminate)

    def ask(self, words):
        self.log.truncate(0)
        print(json.dumps(words), file=self.process.stdin, flush=True)
        reports = ""
        while (line := self.process.stdout.readline()) and not line.strip().isdigit():
            reports += line
        self.log.seek(0)
        said = self.log.read()
        if not line:
            server.cache_clear()
        assert line, f"serve_check.py has ended:\n{said}"
        return subprocess.CompletedProcess(words, int(line), reports, said)


server = lru_cache(maxsize=2)(Server)  # each holds all of vLLM in memory


def run_serve_check(*args, capability=89):
    """What running the script with these arguments gives: a line for each checkpoint, and the exit status."""
    done = server(capability).ask([str(word) for word in args])
    print(done.stderr)  # pytest shows it if the test fails
    return done
