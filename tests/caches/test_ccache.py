"""ccache's remote storage. Every compile has an empty local cache, and ccache's own counters say what happened."""

import pytest
from c_program import compile_with, overlap
from nodes import CLIENTS, TROUBLES, before_and_after_kill
from projects import run

RELEASES = {"4.7": "/usr/bin/ccache", "4.14": CLIENTS / "compilers/bin/ccache"}
WAYS = {
    "http": lambda node, token: node.env("ccache", token),
    "bazel layout": lambda node, token: {
        "CCACHE_REMOTE_STORAGE": f"http://anyone:{token}@{node.http}/ccache|layout=bazel"
    },
    "redis": lambda node, token: {"CCACHE_REMOTE_STORAGE": f"redis://ccache:{token}@{node.redis}"},
}


@pytest.fixture(params=RELEASES)
def build(request, site):
    ccache = RELEASES[request.param]
    assert f"ccache version {request.param}" in run([ccache, "--version"], None, {})

    def build(settings, value=1):
        folder = site.empty_folder()
        variables = settings | {"CCACHE_DIR": f"{folder}/cache", "CCACHE_CONFIGPATH": f"{folder}/no.conf"}
        compile_with(ccache, folder, variables, value)
        counts = dict(line.split("\t") for line in run([ccache, "--print-stats"], folder, variables).splitlines())
        outcomes = ["cache_miss", "direct_cache_hit", "preprocessed_cache_hit"]
        failures = ["remote_storage_error", "remote_storage_timeout"]
        return {name for name in outcomes + failures if counts[name] != "0"}

    return build


@pytest.mark.parametrize("way", WAYS)
def test_a_miss_on_one_node_is_a_hit_on_another(site, build, way):
    first, second = site.two_nodes("ccache")
    assert build(WAYS[way](first, first.token)) == {"cache_miss"}
    for node in before_and_after_kill(first, second):
        assert build(WAYS[way](node, node.token)) == {"direct_cache_hit"}


@pytest.mark.parametrize("way", ["http", "redis"])
def test_a_manifest_grows_with_each_version_of_a_header(site, build, way):
    node = site.node("ccache")
    settings = WAYS[way](node, node.token)
    assert [build(settings, value) for value in (1, 2, 1, 2)] == [{"cache_miss"}] * 2 + [{"direct_cache_hit"}] * 2


@pytest.mark.parametrize("way", ["http", "redis"])
def test_a_second_asker_waits_for_the_first(site, build, way):
    nodes = site.two_nodes("ccache")
    # ccache can be set to only read, so nobody waits for one that has never written.
    build(WAYS[way](nodes[0], nodes[0].token), value=2)
    built = overlap(site, nodes, lambda node, more: build(WAYS[way](node, node.token) | more))
    # That compile left a manifest, so the wait is for the result.
    assert built == ({"cache_miss"}, {"preprocessed_cache_hit"})


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("way", ["http", "redis"])
def test_it_compiles_on_with(site, build, way, trouble):
    node = site.node("ccache")
    build(WAYS[way](node, node.token))
    writes = node.count("writes")
    settings = node.settings_with(trouble, WAYS[way])
    assert ("direct_cache_hit" if trouble == "read-only token" else "cache_miss") in build(settings)
    assert "cache_miss" in build(settings, value=2)
    assert trouble == "server away" or node.count("writes") == writes
