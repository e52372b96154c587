"""Runs the benchmarks on models, and prints each ratio beside its goal."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from ..measure import HEADING, ROOT, Bench
from . import compiles, run_time

GROUPS = {"compile": compiles.rows, "call": compiles.trivial_call, "memory": run_time.memory}

#: Each peer sizes its pool of threads by the cores that it may use when it starts.
BY_CORES = {"layers": run_time.layers, "models": run_time.whole_models, "matmul": run_time.matmul}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    parser.add_argument("folder", type=Path, help="the models; docs/performance.md says what it holds")
    parser.add_argument("groups", nargs="*", choices=[*GROUPS, *BY_CORES], help="by default all")
    parser.add_argument("--binaries", type=Path, default=Path("target/release"))
    parser.add_argument("--scratch", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    binaries, folder = arguments.binaries.resolve(), arguments.folder.resolve()
    os.environ |= {"PATH": f"{binaries}:{os.environ['PATH']}", "JAX_PLATFORMS": "cpu"}
    cores = sorted(os.sched_getaffinity(0))

    if not arguments.scratch:
        print(HEADING, flush=True)
    for name in arguments.groups or [*GROUPS, *BY_CORES]:
        with ExitStack() as cleanup:
            scratch = arguments.scratch or cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kiln-bench"))
            os.chdir(scratch)
            if name in GROUPS or arguments.scratch:
                for line in (GROUPS | BY_CORES)[name](Bench(binaries, folder, cleanup)):
                    print(line, flush=True)
                continue
            again = [
                sys.executable,
                "-m",
                "bench.models",
                folder,
                name,
                f"--binaries={binaries}",
                f"--scratch={scratch}",
            ]
            for some in (cores[:1], cores):
                subprocess.run(
                    ["taskset", "--cpu-list", ",".join(map(str, some)), *map(str, again)], check=True, cwd=ROOT
                )


main()
