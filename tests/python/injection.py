"""Runs commands in faulty_quern (tests/faults/inject.h), and judges each outcome against that of a clean run."""

import json
import os
import re
import shutil
import signal
import subprocess
from dataclasses import dataclass
from itertools import pairwise

from conftest import SANITIZER_OPTIONS, TIMEOUT_SECONDS

ALLOCATORS = {"malloc", "calloc", "realloc", "aligned_alloc", "strdup", "pthread_create"}
EIO, ENOMEM = 4, 6  # quern_status
# main has returned when leaks are sought, so a pointer left on the stack keeps nothing alive.
ENVIRONMENT = SANITIZER_OPTIONS | {"LSAN_OPTIONS": "use_stacks=0:use_registers=0", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Site:
    number: str
    function: str
    file: str
    stack: tuple  # "library+offset", innermost first; the program itself has no name

    def places(self):
        """The library's call sites on the way here, and the program's."""
        return {(self.function, self.stack[0]), *self.stack}

    def places_with_callers(self):
        """Each of those with its caller, once for allocations and once for the rest."""
        return {(self.function, self.stack[0]), *((self.function in ALLOCATORS, *p) for p in pairwise(self.stack))}


@dataclass
class Outcome:
    status: int
    stdout: bytes
    stderr: str
    sites: list  # all that could fail in a clean run, and else the one that did
    returned: list  # the library's status, if it was called


def novel(sites, features, known):
    """The sites that have a feature which is not among the `known`. These grow by the features of each."""
    for site in sites:
        if not (own := features(site)) <= known:
            known |= own
            yield site


def sweep(commands, features, action, wanted=lambda _: True):
    """Strikes each wanted site with a new feature, and yields a report of its flaw, or None.

    A failure that one command survives is tried in the others too, where it might change the result.
    """
    known = set()
    for name, command in commands.items():
        fatal = set()
        for site in novel(command.clean.sites, features, set(known)):
            survived = False
            if wanted(site):
                survived, flaw = command.strike(site, action)
                yield flaw and f"{name}: {flaw}"
            if not survived:
                fatal |= features(site)
        known |= fatal


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class Command:
    """One command line. It runs in a folder of its own, a copy of `before` if that is given, and may write "out"."""

    def __init__(self, program, folder, args, before=None):
        self.program, self.args, self.before = program, [str(arg) for arg in args], before
        self.folder, self.log = folder / "run", folder / "log"
        self.reset()
        self.start, self.old = contents(self.folder), contents(self.folder / "out")
        self.clean = self.run("list 0")
        assert self.clean.status == 0, self.clean.stderr
        self.files = contents(self.folder / "out")

    def reset(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        if self.before:
            shutil.copytree(self.before, self.folder, dirs_exist_ok=True)

    def run(self, fault="once 0", meanwhile=None, **options):
        """`meanwhile(pid)` is called while the process is paused. `options` go to Popen."""
        env = os.environ | ENVIRONMENT | {"FAULT": fault, "FAULT_LOG": str(self.log), "TMPDIR": str(self.folder)}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.folder, "env": env} | options
        with subprocess.Popen([self.program, *self.args], **options) as process:
            try:
                if meanwhile:
                    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                    meanwhile(process.pid)
                    process.send_signal(signal.SIGCONT)
                stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
            finally:
                process.kill()
        lines = [line.split("\t") for line in self.log.read_text().splitlines()]
        returned = [int(line[0]) for line in lines if len(line) == 1]
        lines = [line for line in lines if len(line) > 1]
        sites = [Site(number, function, file, tuple(stack.split())) for number, function, file, stack in lines]
        return Outcome(process.returncode, stdout, (stderr or b"").decode(errors="replace"), sites, returned)

    def flaw(self, outcome, cause, status=EIO):
        """What is wrong with an outcome, in words, or None. A failure must have that cause and library status."""
        if outcome.status not in (0, 1):
            return f"exit status {outcome.status}"
        for config in self.folder.glob("out.*/**/config.json"):
            if str(config.parent.relative_to(self.folder)) not in outcome.stderr:
                return f"{config.parent} passes for a checkpoint, and no message tells of it"
        files = contents(self.folder / "out")
        if outcome.status == 0:
            if other := {name for name, _ in files.items() ^ self.files.items()}:
                return f"success with other bytes in {sorted(other)}"
            return None if self.says_the_same(outcome.stdout) else "success with another result"
        if not re.search(f"^quern: (?!warning).*({cause}).*\n\\Z", outcome.stderr, re.MULTILINE):
            return "no clear error"
        # The status decides whether work is kept. iconv does not say why it failed.
        if outcome.returned not in ([], [0], [status]) and "iconv" not in outcome.stderr:
            return f"the library's status is {outcome.returned}"
        if files not in (self.old, self.files):
            return "the output folder is neither the old nor the new one"
        return self.flaw_in_going_on() if files != self.files and contents(self.folder) != self.start else None

    def flaw_in_going_on(self):
        again = self.run()
        if flaw := self.flaw(again, "") if again.status == 0 else f"failure: {again.stderr}":
            return f"the next run ends in {flaw}"
        if json.loads(again.stdout)["resumed_layers"] < json.loads(self.clean.stdout)["resumed_layers"]:
            return "the layers of an earlier run are lost"
        return "the next run leaves its work folder" if (self.folder / "out.partial").exists() else None

    def says_the_same(self, stdout):
        """A run that succeeds may warn of what it could not tidy up."""
        if not self.files:
            return stdout == self.clean.stdout
        blank = {"warnings": [], "seconds": 0, "phases": [], "resumed_layers": 0}
        return json.loads(stdout) | blank == json.loads(self.clean.stdout) | blank

    def strike(self, site, action):
        """Fails the call at `site`. Gives whether the run succeeded even so, and a report of any flaw."""
        self.reset()
        outcome = self.run(f"{action} {site.number}")
        if site.function in ALLOCATORS:
            flaw = self.flaw(outcome, "memory", ENOMEM)
        else:
            flaw = self.flaw(outcome, "Input/output error|No space left|Too many open files")
        if not flaw and not outcome.sites:
            flaw = "the site was not reached"
        return outcome.status == 0, self.report(flaw, outcome, f"after {site.function} failed ({action})", site)

    def stopped_after_a_layer(self, folder):
        """Moves to `folder` what a run leaves whose disk fills after its first layer is saved."""
        low, high = 0, 16 * sum(map(len, self.files.values()))
        while high - low > 1:
            room = (low + high) // 2
            self.reset()
            outcome = self.run(f"room {room}")
            if "from the 1 layer saved" in outcome.stderr:
                return self.folder.rename(folder)
            low, high = (low, room) if outcome.status == 0 or "layers saved" in outcome.stderr else (room, high)
        raise AssertionError("no size of disk stops the run after one layer")

    def report(self, flaw, outcome, occasion, site=None):
        return flaw and f"{flaw}, {occasion}{f' at {self.spell(site)}' if site else ''}\n{outcome.stderr[:2500]}"

    def spell(self, site):
        own = [hex(int(frame[1:], 16) - 1) for frame in site.stack if frame.startswith("+")]
        lines = subprocess.check_output(["addr2line", "-se", self.program, *own], text=True).splitlines()
        library = [frame.split("+")[0] for frame in site.stack[:1] if not frame.startswith("+")]
        return " < ".join(library + [line.split()[0] for line in lines])


def prepare(program, folder, command_lines, resumed):
    """Runs each command line cleanly. Those named in `resumed` come once more, going on from a run that was stopped."""
    commands = {name: Command(program, folder / name, *line) for name, line in command_lines.items()}
    for name in resumed:
        stopped = commands[name].stopped_after_a_layer(folder / name / "stopped")
        again = commands[f"{name}, resumed"] = Command(
            program, folder / f"{name}, resumed", commands[name].args, stopped
        )
        assert again.files == commands[name].files
        assert json.loads(again.clean.stdout)["resumed_layers"] == 1
    return commands
