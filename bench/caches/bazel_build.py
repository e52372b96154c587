"""A clean build in which every action is a hit, with a Bazel server that is running already."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..measure import DATA, ROOT, Bench, Command, medians, time_ratio, write
from .server import Server

ACTIONS = 1000

BUILD = f"""
load(":rules.bzl", "script")
[script(name = str(n), command = "head -c 16384 /dev/urandom >$out") for n in range({ACTIONS})]
"""


def bazel(*arguments: str) -> str:
    startup = [f"--output_base={Path.cwd()}/output", "--nohome_rc", "--nosystem_rc", "--max_idle_secs=120"]
    command: Command = [DATA / "bin/bazel", *startup, *arguments]
    done = subprocess.run(command, cwd="workspace", capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stderr


def clean_build(settings: list[str], outcome: str, number: int) -> float:
    """Round 0 may fill the cache."""
    write("workspace/.bazelrc", "\n".join([(ROOT / "examples/bazel/.bazelrc").read_text(), *settings]))
    bazel("clean")
    start = time.perf_counter()
    said = bazel("build", "//:all", "--spawn_strategy=local", "--remote_download_outputs=all")
    seconds = time.perf_counter() - start
    if number and f"{ACTIONS} {outcome}" not in said:
        raise RuntimeError(f"not every action was a hit:\n{said}")
    return seconds


def rows(bench: Bench) -> Iterator[str]:
    server = Server.start(bench)
    shutil.copytree(ROOT / "examples/bazel/offline", "workspace/offline")
    shutil.copy(ROOT / "tests/caches/workspace/rules.bzl", "workspace")
    write("workspace/WORKSPACE", "")
    write("workspace/BUILD.bazel", BUILD)
    bench.cleanup.callback(bazel, "shutdown")
    grpc, http, disk = medians(
        5,
        partial(clean_build, server.settings("bazel")["lines"], "remote cache hit"),
        partial(clean_build, [f"build --remote_cache=http://127.0.0.1:{server.http_port}/bazel"], "remote cache hit"),
        partial(clean_build, [f"build --disk_cache={Path.cwd()}/disk"], "disk cache hit"),
    )
    yield time_ratio(f"A cached Bazel build of {ACTIONS:,} actions of 16 KB, gRPC", grpc, "`--disk_cache`", disk, 1.2)
    yield time_ratio("The same over HTTP", http, "`--disk_cache`", disk, 1.2)
