"""Runs the benchmarks, and prints each ratio beside its goal."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from . import fleet, generated_code, hits, misses, triton_kernels, units
from .measure import HEADING, Bench

GROUPS = {
    "hit": hits.whole_process,
    "rate": hits.per_second,
    "large": hits.large,
    "miss": misses.small,
    "edits": units.edits,
    "cold": units.cold,
    "weights": units.weights,
    "scaling": units.scaling,
    "linked": units.run_time,
    "batch": misses.batch,
    "mixed": misses.mixed_batch,
    "fleet": fleet.miss,
    "busy": hits.while_busy,
    "triton": triton_kernels.hit,
    "iree": generated_code.dispatches,
    "matmul": generated_code.matmul,
    "many": hits.among_many,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--corpus", type=Path, help="the folder with iree/ and triton/, for the rows that need them")
    parser.add_argument("--binaries", type=Path, default=Path("target/release"))
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(unknown)}")
    binaries, corpus = arguments.binaries.resolve(), arguments.corpus and arguments.corpus.resolve()

    print(HEADING, flush=True)
    for name in arguments.groups or GROUPS:
        with tempfile.TemporaryDirectory(prefix="kiln-bench") as folder, ExitStack() as cleanup:
            os.chdir(folder)
            for row in GROUPS[name](Bench(binaries, corpus, cleanup)):
                print(row, flush=True)


main()
