import tempfile
from pathlib import Path

import pytest
from harness import ROOT, daemon, tool
from machines import fleet, kill, results, token, total, until

each_release = pytest.mark.parametrize("release", ["14.1", "14.3"])


@pytest.fixture
def release():
    return "14.3"


@pytest.fixture
def start(spawn, release, tmp_path):
    """Starts a process of that release of CuPy, with an empty cache of its own."""

    def start(server, *steps, home=ROOT / f"target/python/cupy-{release}", **variables):
        usual = {"KILN_SERVER": server, "CUPY_CACHE_DIR": tempfile.mkdtemp(dir=tmp_path)}
        return spawn(home / "bin/python", Path(__file__).with_name("cupy_job.py"), *steps, **usual | variables)

    return start


def test_a_miss_on_one_node_is_a_hit_on_another_and_outlives_both(start, tmp_path, monkeypatch):
    writer, reader = token(tmp_path, "write:cupy"), token(tmp_path, "read")
    monkeypatch.setenv("KILN_TOKEN", reader)
    with fleet(tmp_path, 3, f"--tokens={tmp_path}/tokens") as nodes:
        ((compiles, cubin),) = results(start(nodes[0], "install", "build 2", KILN_TOKEN=writer))
        assert (compiles, results(start(nodes[1], "install", "build 2"))) == (1, [[0, cubin]])
        kill(nodes[0])
        kill(nodes[1])
        assert results(start(",".join(nodes), "install", "build 2")) == [[0, cubin]]


def test_eight_processes_on_two_nodes_compile_a_kernel_once(nodes, start):
    jobs = [start(node, "install", "pause", "build 2") for node in nodes * 4]
    until(lambda: total("group_waiters", *nodes) == 7)
    for job in jobs:
        print(file=job.stdin, flush=True)
    compiles, cubins = zip(*(results(job)[-1] for job in jobs), strict=True)
    assert (sum(compiles), len(set(cubins))) == (1, 1)


@each_release
def test_an_install_at_another_path_hits_and_then_has_the_kernel_in_its_folder(server, start, release, tmp_path):
    (_, stock), (_, other) = results(start(server, "build 2", "install", "install", "build 3"))
    assert results(start(server, "install", "build 2")) == [[1, stock]]
    assert total("requests", server) == 2
    tool("cp", "--archive", "--symbolic-link", ROOT / f"target/python/cupy-{release}", tmp_path / "moved")
    moved = {"home": tmp_path / "moved", "CUPY_CACHE_DIR": str(tmp_path / "local")}
    assert results(start(server, "install", "build 2", "build 3", **moved)) == [[0, stock], [0, other]]
    assert results(start(f"unix:{tmp_path}/away", "build 2", "install", "build 3", **moved)) == [[0, stock], [0, other]]


@each_release
def test_a_kernel_that_includes_a_users_header_is_not_shared(server, start, tmp_path):
    steps, cubins = ["install", f"build factor.h -I{tmp_path}", f"build {tmp_path}/factor.h"], []
    for factor in [2, 3]:
        (tmp_path / "factor.h").write_text(f"#define FACTOR {factor}\n")
        cubins.append({cubin for _, cubin in results(start(server, *steps))})
    assert (cubins[0] & cubins[1], total("groups_stored", server)) == (set(), 0)


def test_a_compile_that_fails_ends_its_lease_though_the_exception_lives(server, start):
    job = start(server, "install", "pause", "build undefined")
    assert (job.stdout.readline(), total("group_leases", server)) == ('"compiling"\n', 1)
    print(file=job.stdin, flush=True)
    assert job.stdout.readline() == '"raised"\n'
    until(lambda: total("group_leases", server) == 0)


def test_cupy_goes_on_with_one_warning_if_kiln_is_away_or_refuses_or_the_hook_is_gone(start, server, tmp_path):
    steps = ["install", "build 2", "build 3"]
    with daemon("--without-token=read") as refuses:
        jobs = [start(f"unix:{tmp_path}/away", *steps), start(refuses, *steps), start(server, "remove-hook", *steps)]
        kernels = [results(job, warnings=1) for job in jobs]
    assert kernels[0] == kernels[1] == kernels[2]
    assert [compiles for compiles, _ in kernels[0]] == [1, 1]
