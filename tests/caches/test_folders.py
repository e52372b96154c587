"""`kiln dir`, for Numba and for a folder laid out as vLLM's."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest
from harness import tool
from nodes import CLIENTS, TROUBLES, before_and_after_kill
from projects import run, write

INT, FLOAT = 2, 0.25


def numba(folder, *values):
    """How many signatures it had to compile."""
    job = [CLIENTS / "numba/bin/python", Path(__file__).with_name("numba_job.py"), *map(str, values)]
    printed = json.loads(run(job, None, {"NUMBA_CACHE_DIR": str(folder)}))
    assert printed["results"] == [3 * value for value in values]
    return printed["compiled"]


def move(node, verb, folder):
    return json.loads(node.kiln("dir", verb, "job", folder, "--json"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_what_numba_compiled_on_one_node_it_loads_on_another(site):
    first, second = site.two_nodes("dir")
    folder = site.empty_folder()
    assert subprocess.run(first.command("dir", "restore", "job", folder)).returncode == 1
    assert numba(folder, INT, FLOAT) == 2
    move(first, "save", folder)
    for node in before_and_after_kill(first, second):
        folder = site.empty_folder()
        move(node, "restore", folder)
        assert numba(folder, FLOAT, INT) == 0


def test_two_machines_that_numbered_their_files_differently_are_never_mixed(site):
    nodes = site.two_nodes("dir")
    folders = [site.empty_folder() for _ in nodes]
    assert [numba(folders[0], INT, FLOAT), numba(folders[1], FLOAT, INT)] == [2, 2]
    one, other = map(contents, folders)
    assert one.keys() == other.keys() and all(one[name] != other[name] for name in one)

    saves = [site.start(*node.command("dir", "save", "job", own)) for node, own in zip(nodes, folders, strict=True)]
    assert [save.wait() for save in saves] == [0, 0]
    # Each folder then gets what its neighbour's node has, over files of the same names.
    for node, folder in zip(nodes, reversed(folders), strict=True):
        move(node, "restore", folder)
        assert contents(folder) in (one, other)
        assert numba(folder, INT, FLOAT) == 0


def lay_out_as_vllm(root):
    """Two ranks of one model, with Inductor's and Triton's caches inside. Gives the folder of the first rank."""
    noise = random.Random(1)
    model = f"torch_compile_cache/torch_aot_compile/{noise.randbytes(32).hex()}"
    files = {f"torch_compile_cache/0123456789/rank_{rank}_0/backbone/cache_key_factors.json": "{}" for rank in (0, 1)}
    files |= {f"{model}/rank_{rank}_0/model": noise.randbytes(3_000_000).hex() for rank in (0, 1)}
    for number in range(100):
        key = noise.randbytes(26).hex()
        files[f"{model}/inductor_cache/{key[1:3]}/{key}.py"] = f"# kernel {number}\n"
        files[f"{model}/inductor_cache/triton/0/{key.upper()}/triton_poi_fused_0.cubin"] = noise.randbytes(4000).hex()
    files[f"{model}/inductor_cache/locks/compile.lock"] = ""
    write(root, files)
    return root / model / "rank_0_0"


def test_a_folder_laid_out_as_vllms_arrives_whole_on_another_node(site):
    first, second = site.two_nodes("dir")
    saved = site.empty_folder()
    lay_out_as_vllm(saved)
    files = contents(saved)
    counts = move(first, "save", saved)
    assert (counts["files"], counts["bytes"]) == (len(files), sum(map(len, files.values())))
    for node in before_and_after_kill(first, second):
        restored = site.empty_folder() / "not/yet/there"
        move(node, "restore", restored)
        tool("diff", "--recursive", saved, restored)


def test_only_the_files_that_the_other_side_lacks_are_sent(site):
    node = site.node("dir")
    here, there = site.empty_folder(), site.empty_folder()
    rank = lay_out_as_vllm(here)
    move(node, "save", here)
    move(node, "restore", there)
    assert (move(node, "save", here)["files_sent"], move(node, "restore", there)["files_received"]) == (0, 0)

    # vLLM rewrites a model that failed to load. Neither its size nor its time need tell.
    old = (rank / "model").stat()
    (rank / "model").write_text((rank / "model").read_text()[::-1])
    os.utime(rank / "model", ns=(old.st_atime_ns, old.st_mtime_ns))
    write(there, {"torch_compile_cache/stale/rank_0_0/model": "of another release"})
    assert (move(node, "save", here)["files_sent"], move(node, "restore", there)["files_received"]) == (1, 1)
    tool("diff", "--recursive", here, there)


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_folder_stays_as_it_was_with(site, trouble):
    node = site.node("dir")
    saved, own = site.empty_folder(), site.empty_folder()
    write(saved, {"index": "saved"})
    write(own, {"index": "own"})
    move(node, "save", saved)
    token = node.settings_with(trouble, lambda _, token: token)
    save, restore = (subprocess.run(node.command("dir", verb, "job", own, token=token)) for verb in ("save", "restore"))
    may_read = trouble == "read-only token"
    assert (save.returncode == 0, restore.returncode == 0) == (False, may_read)
    assert (own / "index").read_text() == ("saved" if may_read else "own")
