"""Timing, and the processes that benchmarks share. Each benchmark runs in an empty folder of its own."""

import json
import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("XDG_DATA_HOME", Path.home() / ".local/share")) / "kiln"

HEADING = "| What | kiln | Peer | Result | Goal | Met |\n|---|---|---|---|---|---|"

Command = list[str | Path]


def run(*command: str | Path, env: Mapping[str, str] | None = None) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def process_time(command: Command, env: Mapping[str, str] | None = None) -> float:
    """From start to exit. `subprocess` would add as much as a hit takes."""
    arguments, variables = [os.fsencode(part) for part in command], dict(env or os.environ)
    start = time.perf_counter()
    status = os.waitpid(os.posix_spawnp(arguments[0], arguments, variables), 0)[1]
    seconds = time.perf_counter() - start
    if status:
        raise RuntimeError(f"{command} ended with status {status}")
    return seconds


def medians(rounds: int, *sides: Callable[[int], float]) -> list[float]:
    """Takes turns, so that whatever else the machine does falls on all sides alike. Round 0 only warms up."""
    figures = [[side(number) for side in sides] for number in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*figures[1:], strict=True)]


def span(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def row(what: str, ours: str, theirs: str, result: str, goal: str, met: bool | None) -> str:
    return f"| {what} | {ours} | {theirs} | {result} | {goal} | {'' if met is None else 'yes' if met else 'NO'} |"


def time_ratio(what: str, ours: float, peer: str, theirs: float, most: float | None) -> str:
    ratio = ours / theirs
    goal, met = ("", None) if most is None else (f"≤ {most}", ratio <= most)
    return row(what, span(ours), f"{peer}: {span(theirs)}", f"{ratio:.3g}", goal, met)


@dataclass
class Daemon:
    kiln: Path
    process: subprocess.Popen[str]
    socket: str
    port: str

    def command(self, *arguments: str | Path) -> Command:
        return [self.kiln, "--server", self.socket, "--no-fallback", *arguments]

    def stats(self) -> Any:
        return json.loads(run(*self.command("stats", "--json")))

    def megabytes(self, field: str) -> float:
        """`VmRSS`, what it has resident, or `VmHWM`, the most that it has had."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6

    def stop(self) -> resource.struct_rusage:
        """What it and its workers have used. The peak of memory is that of the largest process."""
        self.process.terminate()
        _, self.process.returncode, usage = os.wait4(self.process.pid, 0)
        return usage

    def expect(self, **counts: int) -> None:
        """Guards a figure against having measured hits for misses, or the reverse."""
        if (found := {name: self.stats()[name] for name in counts}) != counts:
            raise RuntimeError(f"the daemon counts {found}, not {counts}")


@dataclass
class Bench:
    binaries: Path
    corpus: Path | None
    cleanup: ExitStack

    def start(self, command: Command, **options: Any) -> subprocess.Popen[str]:
        """A process that is ended with the benchmark."""
        process = self.cleanup.enter_context(subprocess.Popen(command, text=True, **options))
        self.cleanup.callback(process.terminate)
        return process

    def daemon(self, name: str = "cache", *flags: str, env: Mapping[str, str] | None = None) -> Daemon:
        listen = ["--listen", f"unix:{Path(name).resolve()}.sock", "--listen", "127.0.0.1:0"]
        command: Command = [self.binaries / "kilnd", "--dir", name, *listen, "--log-level", "error", *flags]
        process = self.start(command, stdout=subprocess.PIPE, env=env)
        assert process.stdout
        return Daemon(
            self.binaries / "kiln", process, process.stdout.readline().strip(), process.stdout.readline().strip()
        )

    def ask(self, port: str, target: str, module: str, calls: int, in_flight: int) -> list[float]:
        """Calls per second, and the median and 99th percentile of their times."""
        printed = run(self.binaries / "kiln-bench", port, target, module, "ask", str(calls), str(in_flight))
        return [float(figure) for figure in printed.split()]


def write(name: str, text: str) -> str:
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name
