import json
import socket
import tempfile
from pathlib import Path

import pytest
from harness import ROOT, daemon, tool
from machines import results, total, until


@pytest.fixture(params=["3.3", "3.6", "3.9"])
def start(request, spawn, tmp_path):
    """Starts a process of that release of Triton, with an empty cache of its own."""
    python, program = (
        ROOT / f"target/python/triton-{request.param}/bin/python",
        Path(__file__).with_name("triton_job.py"),
    )

    def start(server, *steps, **variables):
        usual = {"TRITON_CACHE_MANAGER": "kiln.triton:CacheManager", "KILN_SERVER": server}
        usual |= {"TRITON_DEFAULT_FP_FUSION": "1", "TRITON_CACHE_DIR": tempfile.mkdtemp(dir=tmp_path)}
        if request.param == "3.3":
            # Later releases bring their own linker for AMD.
            usual["TRITON_HIP_LLD_PATH"] = f"{tool('llvm-config-22', '--bindir').strip()}/ld.lld"
        return spawn(python, program, *steps, **usual | variables)

    return start


def compiled_once(kernels):
    return sum(kernel["compiled"] for kernel in kernels) == len({(k["digest"], *k["files"]) for k in kernels}) == 1


def test_eight_processes_on_two_nodes_compile_each_kernel_once(nodes, start):
    jobs = [start(node, "cubin 128", "cubin 256", "hsaco 128") for node in nodes * 4]
    by_kernel = zip(*map(results, jobs), strict=True)
    assert [compiled_once(kernels) for kernels in by_kernel] == [True] * 3


@pytest.mark.parametrize("end", ["is killed", "raises"])
def test_a_waiter_takes_over_when_the_compiler(nodes, start, end):
    first = start(nodes[0], "pause", "cubin 128")
    assert first.stdout.readline() == '"compiling"\n'
    waiters = [start(node, "cubin 128") for node in nodes]
    until(lambda: total("group_waiters", *nodes) == 2)
    if end == "is killed":
        first.kill()
    else:
        print("raise", file=first.stdin, flush=True)
        assert first.stdout.readline() == '"raised"\n'
    assert compiled_once([results(waiter)[0] for waiter in waiters])


def test_triton_goes_on_with_one_warning_if_kiln_is_away_slow_or_refuses(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent, daemon("--without-token=read") as refuses:
        servers = [f"unix:{tmp_path}/away", f"127.0.0.1:{silent.getsockname()[1]}", refuses]
        jobs = [start(server, "cubin 128", "cubin 256", KILN_TRITON_TIMEOUT="1") for server in servers]
        kernels = [results(job, warnings=1) for job in jobs]
    assert kernels[0] == kernels[1] == kernels[2]
    assert [kernel["compiled"] for kernel in kernels[0]] == [True, True]


def test_loose_files_are_shared_but_host_code_only_if_both_sides_opt_in(server, start):
    opt_in = {"KILN_TRITON_SHARE_HOST_CODE": "1"}
    results(start(server, "put k.autotune.json best", "put kept.so code"))
    results(start(server, "put given.so code", **opt_in))
    steps = ["get k.autotune.json", "get kept.so", "get given.so"]
    assert results(start(server, *steps)) == ["best", None, None]
    assert results(start(server, *steps, **opt_in)) == ["best", None, "code"]


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b"a", b"b", 1)),
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("*/*") if not path.name.startswith(".kiln")}


def test_any_damage_to_any_local_file_heals_without_a_compile(server, start, tmp_path):
    folder = tmp_path / "local"
    job = start(server, *["cubin 128", "wait"] * 64, TRITON_CACHE_DIR=str(folder))
    first, whole = json.loads(job.stdout.readline()), contents(folder)
    files = sorted(folder.glob("*/*"))
    assert first["compiled"]
    assert {"scale.cubin", "scale.json", "__grp__scale.json"} < {path.name for path in files}
    for path in files:
        for name, damage in DAMAGE.items():
            damage(path)
            print(file=job.stdin, flush=True)
            job.stdout.readline()
            assert json.loads(job.stdout.readline()) == first | {"compiled": False}, (path.name, name)
            assert contents(folder) == whole, (path.name, name)


def test_damage_is_compiled_again_if_kiln_is_away_and_a_whole_entry_needs_no_kiln(server, start, tmp_path):
    local, away = {"TRITON_CACHE_DIR": str(tmp_path / "local")}, f"unix:{tmp_path}/away"
    (first,) = results(start(server, "cubin 128", **local))
    assert results(start(away, "cubin 128", **local)) == [first | {"compiled": False}]
    DAMAGE["altered"](*tmp_path.glob("local/*/scale.cubin"))
    assert results(start(away, "cubin 128", **local), warnings=1) == [first]


def test_an_entry_from_before_kiln_is_used_but_gives_way_to_kilns(server, start, tmp_path):
    local = {"TRITON_CACHE_DIR": str(tmp_path / "local")}
    stock = {"TRITON_CACHE_MANAGER": "triton.runtime.cache:FileCacheManager"}
    (first,) = results(start(server, "cubin 128", **local, **stock))
    assert results(start(server, "cubin 128", **local)) == [first | {"compiled": False}]
    assert results(start(server, "cubin 128")) == [first]
    DAMAGE["cut short"](*tmp_path.glob("local/*/scale.cubin"))
    assert results(start(server, "cubin 128", **local)) == [first | {"compiled": False}]


def test_a_damaged_loose_file_heals_or_is_a_miss(server, start, tmp_path):
    local = {"TRITON_CACHE_DIR": str(tmp_path / "local")}
    results(start(server, "put k.autotune.json fast", "put kept.so machine", **local))
    for path in contents(tmp_path / "local"):
        DAMAGE["altered"](path)
    assert results(start(server, "get k.autotune.json", "get kept.so", **local)) == ["fast", None]


def test_it_stands_aside_with_one_warning_before_triton_3(server, start):
    assert results(start(server, "pose 2.3.1", "put k.txt a", "get k.txt"), warnings=1) == ["2.3.1", "a", "a"]
    assert total("groups_stored", server) == 0
