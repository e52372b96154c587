import socket
from pathlib import Path

import pytest
from harness import ROOT, daemon
from machines import fleet, kill, results, token, total, until

PYTHONS = {"0.10": ROOT / "target/python/jax-0.10/bin/python", "0.12": ROOT / "target/python/models/bin/python"}
NEVER_STORES = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "1000"}

each_release = pytest.mark.parametrize("release", PYTHONS)


@pytest.fixture
def release():
    return "0.12"


@pytest.fixture
def start(spawn, release):
    def start(server, *steps, through=(), **variables):
        program = Path(__file__).with_name("jax_job.py")
        return spawn(*through, PYTHONS[release], program, *steps, KILN_SERVER=server, JAX_PLATFORMS="cpu", **variables)

    return start


def paused(job):
    assert job.stdout.readline() == '"compiling"\n'
    return job


def test_a_miss_on_one_node_is_a_hit_on_another_and_outlives_both(start, tmp_path, monkeypatch):
    writer, reader = token(tmp_path, "write:jax"), token(tmp_path, "read")
    monkeypatch.setenv("KILN_TOKEN", reader)
    with fleet(tmp_path, 3, f"--tokens={tmp_path}/tokens") as nodes:
        assert results(start(nodes[0], "install", "run 2", KILN_TOKEN=writer)) == [1]
        assert results(start(nodes[1], "install", "run 2")) == [0]
        kill(nodes[0])
        kill(nodes[1])
        assert results(start(",".join(nodes), "install", "run 2")) == [0]


def test_eight_processes_on_two_nodes_compile_each_function_once(nodes, start):
    jobs = [start(node, "install", "pause", "run 2") for node in nodes * 4]
    until(lambda: total("group_waiters", *nodes) == 7)
    for job in jobs:
        print(file=job.stdin, flush=True)
    assert sorted(results(job)[-1] for job in jobs) == [0] * 7 + [1]


@each_release
def test_it_may_be_installed_late_and_twice_and_the_key_names_no_folder(server, start, tmp_path):
    here = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "here")}
    there = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "there")}
    assert results(start(server, "run 1", "install", "install", "run 2", **here)) == [1, 1]
    assert (total("groups_stored", server), total("requests", server)) == (1, 1)
    assert results(start(server, "install", "run 2", "run 3")) == [0, 1]
    assert results(start(server, "install", "run 2", "run 3", **there)) == [0, 0]
    # A hit went to the folder under JAX's own key, and the folder is asked first.
    assert results(start(f"unix:{tmp_path}/away", "run 2", "install", "run 3", **there)) == [0, 0]


def test_short_compiles_are_shared_until_the_user_sets_a_threshold(server, start):
    assert results(start(server, "install", "run 1", "threshold 1000", "run 2")) == [1, 1]
    assert total("groups_stored", server) == 1


@pytest.mark.parametrize("end", ["is too short to store", "raises", "is killed"])
def test_a_wait_is_bounded_and_all_waiters_go_ahead_at_once_when_the_compile(server, start, end):
    first = paused(start(server, "install", "pause", "run 2", "wait", **NEVER_STORES))
    waiters = [start(server, "install", "pause", "run 2") for _ in range(2)]
    until(lambda: total("group_waiters", server) == 2)
    assert results(start(server, "install", "run 2", KILN_JAX_WAIT="1.5", **NEVER_STORES)) == [1]
    if end == "is killed":
        first.kill()
    else:
        print("raise" if end == "raises" else "", file=first.stdin, flush=True)
        assert first.stdout.readline() == ('"raised"\n' if end == "raises" else "1\n")
    assert [results(waiter) for waiter in [*map(paused, waiters)]] == [[1], [1]]


@each_release
def test_a_program_with_a_host_callback_calls_its_own_and_has_a_lease_only_if_jax_stores_it(server, start, release):
    first = paused(start(server, "install", "pause", "callback 2"))
    assert total("group_leases", server) == {"0.10": 0, "0.12": 1}[release]
    assert results(first) == [1]
    assert results(start(server, "install", "callback 3")) == [{"0.10": 1, "0.12": 0}[release]]


def job_of_two(start, server, *steps, **variables):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return [start(server, f"join {address} {index}", *steps, **variables) for index in range(2)]


def test_a_job_of_several_processes_takes_no_lease_and_its_first_process_stores(server, start):
    jobs = [*map(paused, job_of_two(start, server, "install", "pause", "run 2"))]
    assert total("group_leases", server) == 0
    for job in jobs:
        print(file=job.stdin, flush=True)
    assert ([results(job) for job in jobs], total("groups_stored", server)) == ([[1], [1]], 1)
    unsharded = {"XLA_FLAGS": "--xla_gpu_shard_autotuning=false"}
    assert [results(job, warnings=1) for job in job_of_two(start, server, "pose-as-gpu", "run 2")] == [[1], [1]]
    assert results(job_of_two(start, server, "pose-as-gpu", "run 2", **unsharded)[0]) == [1]
    assert total("groups_stored", server) == 2


def test_jax_goes_on_with_one_warning_if_kiln_is_away_silent_or_refuses(start, tmp_path):
    reader = token(tmp_path, "read")
    with socket.create_server(("127.0.0.1", 0)) as silent, daemon(f"--tokens={tmp_path}/tokens") as guarded:
        cases = [(f"unix:{tmp_path}/away", reader), (f"127.0.0.1:{silent.getsockname()[1]}", reader)]
        cases += [(guarded, "wrong"), (guarded, reader)]
        steps = ["install", "run 2", "run 3"]
        jobs = [start(server, *steps, KILN_TOKEN=secret, KILN_JAX_TIMEOUT="1") for server, secret in cases]
        assert [results(job, warnings=1) for job in jobs] == [[1, 1]] * 4


def test_an_unknown_hook_is_left_alone_with_a_warning(server, start):
    printed, said = start(server, "change-hook", "install", "install", "run 2").communicate(timeout=240)
    assert (printed, len(said.splitlines()), total("requests", server)) == ("1\n", 1, 0)
    assert "kiln does not know the cache of JAX 0.12.2" in said


def test_code_for_another_processor_is_a_miss(server, start):
    """JAX's own key must see to that, by what the instruction `cpuid` says. No real processor has QEMU's features."""
    assert results(start(server, "install", "run 2")) == [1]
    assert results(start(server, "install", "run 2", through=["qemu-x86_64", "-cpu", "max"])) == [1]
    assert total("groups_stored", server) == 2
