"""Triton's own Redis backend, which can send no token. Every process has an empty local cache."""

import json
import os
import subprocess

import pytest
from harness import ROOT
from nodes import before_and_after_kill, with_redis_py
from projects import run
from servers import wait_until

JOB = ROOT / "client/python/tests/triton_job.py"
OLD, NEW = (ROOT / f"target/python/triton-{release}/bin/python" for release in ("3.3", "3.9"))
#: Since it has `knobs`, the backend looks for its settings in the wrong place. The user's program has to mend that.
MENDED = """
import runpy, sys, triton
triton.knobs.cache.redis = triton.knobs.redis
del sys.argv[0]
runpy.run_path(sys.argv[0])
"""
PYTHONS = {"3.3": [OLD], "3.9": [NEW], "3.9 mended": [NEW, "-c", MENDED]}
OPEN = "--without-token=write:redis"


@pytest.fixture
def start(site):
    def start(settings, redis_py, *steps, triton="3.3"):
        variables = os.environ | settings | with_redis_py(redis_py) | {"TRITON_CACHE_DIR": str(site.empty_folder())}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return site.start(*PYTHONS[triton], JOB, *steps, "cubin 128", env=variables, **pipes)

    return start


def kernel(job, line=None):
    printed, said = job.communicate(line, timeout=240)
    assert job.returncode == 0, said
    return json.loads(printed)


@pytest.mark.parametrize(("triton", "redis_py"), [("3.3", 7), ("3.3", 8), ("3.9 mended", 8)])
def test_a_miss_on_one_node_is_a_hit_on_another(site, start, triton, redis_py):
    first, second = site.two_nodes("redis", OPEN)
    made = kernel(start(first.env("triton"), redis_py, triton=triton))
    assert made["compiled"]
    for node in before_and_after_kill(first, second):
        assert kernel(start(node.env("triton"), redis_py, triton=triton)) == made | {"compiled": False}


@pytest.mark.parametrize("end", ["goes on", "is killed"])
def test_others_wait_for_the_first_asker_who(site, start, end):
    nodes = site.two_nodes("redis", OPEN)
    first = start(nodes[0].env("triton"), 8, "pause")
    assert first.stdout.readline() == '"compiling"\n'
    waiters = [start(node.env("triton"), redis_py) for node, redis_py in zip(nodes, (7, 8), strict=True)]
    wait_until("both wait", lambda: [node.count("waiting") for node in nodes] == [1, 1])
    if end == "is killed":
        first.kill()
    else:
        assert kernel(first, "\n")["compiled"]
    assert sum(kernel(waiter)["compiled"] for waiter in waiters) == (end == "is killed")


def test_redis_py_8_waits_for_longer_than_its_own_timeout(site):
    """Made from a URL, as Inductor's is, a client does not hide a timeout by asking again."""
    node = site.node("redis", OPEN, "--cache-wait=7")
    program = """
import redis, sys
first, second = (redis.Redis.from_url(sys.argv[1]) for _ in range(2))
print(*(client.mget(["triton:key:__grp__kernel.json"]) for client in (first, second)))
"""
    assert run([OLD, "-c", program, f"redis://{node.redis}"], None, with_redis_py(8)) == "[None] [None]\n"


@pytest.mark.parametrize("triton", ["3.3", "3.9 mended"])
def test_it_compiles_again_when_one_file_of_a_kernel_was_evicted(site, start, triton):
    node = site.node("redis", OPEN)
    made = kernel(start(node.env("triton"), 8, triton=triton))
    node.evict_the_largest()
    assert kernel(start(node.env("triton"), 8, triton=triton)) == made


@pytest.mark.parametrize("permissions", ["read", "none"])
def test_it_compiles_on_where_callers_without_a_token_may(site, start, permissions):
    node = site.node("redis", f"--without-token={permissions}")
    assert kernel(start(node.env("triton"), 8))["compiled"]
    assert node.count("writes") == 0
    assert permissions == "none" or node.count("refusals") > 0


def test_it_raises_while_the_server_is_away(site, start):
    """Triton catches no error of Redis's, so the manual has to warn of it. kiln's own cache manager goes on."""
    node = site.node("redis", OPEN)
    settings = node.env("triton")
    node.kill()
    job = start(settings, 7)
    assert "redis.exceptions.ConnectionError" in job.communicate(timeout=240)[1]
    assert job.returncode == 1


def test_the_backend_of_a_recent_release_fails_before_it_connects(site, start):
    """When this fails, Triton has mended it, and the manual's advice can go."""
    job = start(site.node("redis", OPEN).env("triton"), 8, triton="3.9")
    assert "'cache_knobs' object has no attribute 'redis'" in job.communicate(timeout=240)[1]
