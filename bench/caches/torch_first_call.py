"""A second process's first call of a `torch.compile` program: from kiln, and from Inductor's own warm folder."""

import json
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..measure import ROOT, Bench, medians, process_time, run, time_ratio, write
from .server import CLIENTS, Server

PYTHON = ROOT / "target/python/models/bin/python"
PEER = "Inductor's warm folder"

PROGRAM = """
import json, sys, time
import torch, torch._inductor.config
from torch._dynamo.utils import counters

# These headers take seconds to make, in a folder outside the cache, even where every kernel is built already.
torch._inductor.config.cpp_cache_precompile_headers = False

def products(layers, x):
    for up, down in layers:
        x = x @ up @ down
    return x

def perceptron(layers, x):
    for up, down in layers:
        x = x + torch.nn.functional.gelu(x @ up) @ down
    return x

layers, x = [[torch.randn(64, 64) / 8 for _ in range(2)] for _ in range(8)], torch.randn(32, 64)
compiled = torch.compile(globals()[sys.argv[1]])
start = time.perf_counter()
compiled(layers, x)
print(json.dumps({"seconds": time.perf_counter() - start, "hits": counters["aot_autograd"]["autograd_cache_hit"]}))
"""


def first_call(function: str, folder: str, settings: dict[str, str], number: int) -> float:
    """Round 0 may fill the cache."""
    usual = {name: value for name, value in os.environ.items() if not name.startswith("TORCH")}
    own = {"TORCHINDUCTOR_CACHE_DIR": str(Path(folder).resolve()), "PYTHONPATH": str(CLIENTS / "redis-8")}
    figures = json.loads(run(PYTHON, write("program.py", PROGRAM), function, env=usual | settings | own))
    if number and not figures["hits"]:
        raise RuntimeError("the compile was no hit")
    return float(figures["seconds"])


def from_remote_caches(server: Server, function: str, number: int) -> float:
    return first_call(function, f"empty{number}", server.settings("torch")["variables"], number)


def without_cpp(bench: Bench) -> Iterator[str]:
    """The remote caches hold all that Inductor makes of this program."""
    server = Server.start(bench)
    ours, theirs = medians(
        5, partial(from_remote_caches, server, "products"), partial(first_call, "products", "warm", {})
    )
    yield time_ratio("`torch.compile`'s first call: 16 products, no C++ kernel", ours, PEER, theirs, 1.2)


def with_cpp(bench: Bench) -> Iterator[str]:
    """The remote caches hold only the source of a C++ kernel, and nothing of the probes for vector instructions."""
    server = Server.start(bench)

    def from_snapshot(number: int) -> float:
        if number == 0:
            run(*server.daemon.command("dir", "save", "inductor", "warm"))
        shutil.rmtree("warm")
        seconds = process_time(server.daemon.command("dir", "restore", "inductor", "warm"))
        return seconds + first_call("perceptron", "warm", {}, number)

    theirs, remote, snapshot = medians(
        2,
        partial(first_call, "perceptron", "warm", {}),
        partial(from_remote_caches, server, "perceptron"),
        from_snapshot,
    )
    yield time_ratio("`torch.compile`'s first call: 8 layers with C++ kernels", remote, PEER, theirs, 1.2)
    yield time_ratio("The same after `kiln dir restore`, which is counted", snapshot, PEER, theirs, 1.2)
