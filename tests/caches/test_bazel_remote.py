"""Bazel's remote cache. The tests share one Bazel server, and every output of theirs is random."""

import hashlib
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import ROOT
from nodes import TROUBLES, before_and_after_kill
from projects import write
from test_bazel import Bazel

ACTIONS = 4
EVERYTHING = "--remote_download_outputs=all"
LEAST = "--remote_download_outputs=toplevel"
WAYS = {
    "grpc": lambda node, token: node.kiln("env", "bazel", token=token),
    "http": lambda node, token: (
        f"build --remote_cache=http://{node.http}/bazel --remote_header='Authorization=Bearer {token}'"
    ),
}


@dataclass
class Build:
    hits: int
    printed: set[str]
    #: The SHA-256 of each input of the last action, as that action saw it.
    sums: dict[str, str]
    #: The same, of those that are on this machine.
    present: dict[str, str]


@pytest.fixture(scope="module")
def bazel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bazel")
    workspace, example = folder / "workspace", ROOT / "examples/bazel"
    shutil.copytree(Path(__file__).with_name("workspace"), workspace)
    shutil.copytree(example / "offline", workspace / "offline")
    rc = (example / ".bazelrc").read_text() + "try-import %workspace%/cache.bazelrc\n"
    write(workspace, {"WORKSPACE": "", ".bazelrc": rc})
    bazel = Bazel(workspace, folder / "output")
    yield bazel
    write(workspace, {"cache.bazelrc": ""})
    bazel("shutdown")


@pytest.fixture
def build(bazel):
    def build(settings, *flags, clean=True, edited=""):
        write(bazel.workspace, {"cache.bazelrc": settings, "edited": edited})
        if clean:
            bazel("clean")
        said = bazel("build", "//:sums", *flags)
        lines = (bazel.workspace / "bazel-bin/sums.out").read_text().splitlines()
        sums = {path: digest for digest, path in map(str.split, lines)}
        assert len(sums) == 7, sums
        paths = {name: bazel.workspace / name for name in sums}
        present = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in paths.items() if path.exists()}
        hits = re.findall(r"INFO: \d+ process.*?(\d+) remote cache hit", said)
        return Build(sum(map(int, hits)), set(re.findall(r"std(?:out|err) has \d+", said)), sums, present)

    return build


@pytest.mark.parametrize(
    ("way", "flags"),
    [
        pytest.param("grpc", ["--noremote_cache_compression"], id="grpc"),
        pytest.param("grpc", ["--remote_cache_compression"], id="grpc with zstd"),
        pytest.param("http", [], id="http"),
    ],
)
def test_a_miss_on_one_node_is_a_hit_on_another(site, build, way, flags):
    first, second = site.two_nodes("bazel")
    made = build(WAYS[way](first, first.token), *flags)
    assert (made.hits, len(made.printed), made.present) == (0, 2, made.sums)
    for node in before_and_after_kill(first, second):
        settings = WAYS[way](node, node.token)
        lean = build(settings, *flags, LEAST)
        assert (lean.hits, lean.sums, list(lean.present)) == (ACTIONS, made.sums, ["edited"])
        assert build(settings, *flags, EVERYTHING) == Build(ACTIONS, made.printed, made.sums, made.sums)


def test_what_one_protocol_stored_another_reads_when_an_action_needs_it(site, build):
    node = site.node("bazel")
    made = build(WAYS["http"](node, node.token))
    settings = WAYS["grpc"](node, node.token)
    assert build(settings, LEAST).hits == ACTIONS
    again = build(settings, LEAST, clean=False, edited="anew")
    assert {name for name in made.sums if again.sums[name] != made.sums[name]} == {"edited"}


@pytest.mark.parametrize("way", WAYS)
def test_an_action_whose_output_was_evicted_runs_again_and_replaces_its_result(site, build, way):
    node = site.node("bazel")
    settings = WAYS[way](node, node.token)
    build(settings)
    node.evict_the_largest()
    remade = build(settings, LEAST)
    assert remade.hits == ACTIONS - 2
    assert build(settings, EVERYTHING) == Build(ACTIONS, remade.printed, remade.sums, remade.sums)


def test_an_output_that_bazel_left_on_the_server_is_made_again_after_its_eviction(site, build):
    node = site.node("bazel")
    settings = WAYS["grpc"](node, node.token)
    made = build(settings)
    assert build(settings, LEAST).hits == ACTIONS
    node.evict_the_largest()
    again = build(settings, LEAST, clean=False, edited="anew")
    assert {Path(name).name for name in made.sums if again.sums[name] != made.sums[name]} == {"edited", "large.out"}


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("way", WAYS)
def test_it_builds_on_with(site, build, way, trouble):
    node = site.node("bazel")
    build(WAYS[way](node, node.token))
    writes = node.count("writes")
    # Retries would only add seconds of waiting to each action.
    troubled = build(node.settings_with(trouble, WAYS[way]), "--remote_retries=0", edited="anew")
    assert (troubled.hits, troubled.present) == (ACTIONS - 1 if trouble == "read-only token" else 0, troubled.sums)
    assert trouble == "server away" or node.count("writes") == writes
