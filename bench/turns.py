"""sgemm's rate while another program runs. On a shared host it can drift by a quarter within a minute, so the two
take turns, and both meet the same neighbours."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Turns:
    server: "subprocess.Popen[str]"  # sgemm.py --serve, with pipes
    rates: list[float] = field(default_factory=list)  # in GFLOP/s
    paused: float = 0

    def product(self) -> float:
        assert self.server.stdin
        assert self.server.stdout
        print(file=self.server.stdin, flush=True)
        return float(self.server.stdout.readline())

    def take(self, parent: int) -> None:
        """Stops the children of `parent` for one product."""
        start = time.monotonic()
        children = [int(pid) for pid in Path(f"/proc/{parent}/task/{parent}/children").read_text().split()]
        try:
            signal_all(children, signal.SIGSTOP)
            self.rates.append(self.product())
        finally:
            self.paused += time.monotonic() - start
            signal_all(children, signal.SIGCONT)

    def clock(self) -> float:
        """It stands still during the turns."""
        return time.monotonic() - self.paused

    def mean_rate(self) -> float:
        rates = self.rates or [self.product()]
        return len(rates) / sum(1 / rate for rate in rates)


def signal_all(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):  # it has just ended
            os.kill(pid, number)
