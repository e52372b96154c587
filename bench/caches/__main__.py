"""Runs the benchmarks of other tools' caches, and prints each ratio beside its goal."""

import argparse
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from ..measure import HEADING, Bench
from . import bazel_build, jax_first_call, rates, tenants, torch_first_call

GROUPS = {
    "redis": rates.over_redis,
    "http": rates.over_http,
    "bazel": bazel_build.rows,
    "torch": torch_first_call.without_cpp,
    "torch-cpp": torch_first_call.with_cpp,
    "jax": jax_first_call.rows,
    "tenants": tenants.among_tenants,
    "million": tenants.among_a_million,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.caches", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--binaries", type=Path, default=Path("target/release"))
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(unknown)}")
    binaries = arguments.binaries.resolve()

    print(HEADING, flush=True)
    for name in arguments.groups or GROUPS:
        with tempfile.TemporaryDirectory(prefix="kiln-bench") as folder, ExitStack() as cleanup:
            os.chdir(folder)
            for row in GROUPS[name](Bench(binaries, None, cleanup)):
                print(row, flush=True)


main()
