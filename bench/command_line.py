"""Runs the groups of rows that the command line names, each in a folder of its own."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from .measure import HEADING, Bench

Groups = Mapping[str, Callable[[Bench], Iterable[str]]]


def main(program: str, description: str | None, groups: Groups, *, has_corpus: bool = False) -> None:
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(groups)}; by default all")
    parser.set_defaults(corpus=None)
    if has_corpus:
        parser.add_argument(
            "--corpus", type=Path, help="the folder with iree/ and triton/, for the rows that need them"
        )
    parser.add_argument("--binaries", type=Path, default=Path("target/release"))
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(groups):
        parser.error(f"there is no group {', '.join(unknown)}")
    binaries, corpus = arguments.binaries.resolve(), arguments.corpus and arguments.corpus.resolve()

    print(HEADING, flush=True)
    for name in arguments.groups or groups:
        with tempfile.TemporaryDirectory(prefix="kiln-bench") as folder, ExitStack() as cleanup:
            os.chdir(folder)
            for row in groups[name](Bench(binaries, corpus, cleanup)):
                print(row, flush=True)
