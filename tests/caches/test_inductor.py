"""torch.compile's remote caches, on the CPU. Every process has an empty local cache."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from nodes import TROUBLES, before_and_after_kill, with_redis_py

PYTHON = ROOT / "target/python/models/bin/python"
MISS = {"fxgraph_cache_miss": 1, "autograd_cache_miss": 1, "autograd_cache_saved": 1}
HIT = {"fxgraph_cache_hit": 1, "autograd_cache_hit": 1}


@pytest.fixture
def start(site):
    def start(settings, redis_py, *arguments):
        folder = site.empty_folder()
        own = {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/cache", "TMPDIR": str(folder)}
        variables = os.environ | settings | own | with_redis_py(redis_py)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return site.start(PYTHON, Path(__file__).with_name("torch_job.py"), *arguments, env=variables, **pipes)

    return start


def counters(job):
    printed, _ = job.communicate(timeout=600)
    assert job.returncode == 0
    return json.loads(printed)


def plain_url(node):
    """With this, redis-py 7 speaks RESP2."""
    return node.env("torch") | {"TORCHINDUCTOR_REDIS_URL": f"redis://torch:{node.token}@{node.redis}"}


@pytest.mark.parametrize(
    ("redis_py", "settings"), [(7, plain_url), (8, lambda node: node.env("torch"))], ids=["7", "8"]
)
def test_a_miss_on_one_node_is_a_hit_on_another(site, start, redis_py, settings):
    first, second = site.two_nodes("torch")
    assert counters(start(settings(first), redis_py)) == MISS
    for node in before_and_after_kill(first, second):
        assert counters(start(settings(node), redis_py)) == HIT


def test_eight_processes_on_two_nodes_compile_once(site, start):
    nodes = site.two_nodes("torch")
    jobs = [start(node.env("torch"), redis_py, "pause") for node in nodes * 2 for redis_py in (7, 8)]
    assert [job.stdout.readline() for job in jobs] == ["ready\n"] * 8
    for job in jobs:
        print(file=job.stdin, flush=True)
    counted = [counters(job) for job in jobs]
    assert [sum(counts.get(f"fxgraph_cache_{end}", 0) for counts in counted) for end in ("miss", "hit")] == [1, 7]


@pytest.mark.parametrize("trouble", TROUBLES)
def test_it_compiles_on_with(site, start, trouble):
    node = site.node("torch")
    settings = node.settings_with(trouble, lambda node, token: node.env("torch", token))
    assert counters(start(settings, 8)) == MISS
    assert trouble == "server away" or node.count("writes") == 0
    assert trouble != "read-only token" or node.count("refusals") > 0
