"""sccache's remote storage. Each machine has an sccache server of its own, whose counters say what happened."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from c_program import compile_with, overlap
from nodes import CLIENTS, before_and_after_kill
from projects import run, write
from servers import succeeds, wait_until

SCCACHE = CLIENTS / "compilers/bin/sccache"
WAYS = {
    "webdav": lambda node, token: node.env("sccache", token),
    "redis": lambda node, token: {
        "SCCACHE_REDIS_ENDPOINT": f"redis://{node.redis}",
        "SCCACHE_REDIS_USERNAME": "sccache",
        "SCCACHE_REDIS_PASSWORD": token,
    },
}


@dataclass
class Machine:
    folder: Path
    variables: dict[str, str]

    def sccache(self, *arguments, succeeds=True):
        return run([SCCACHE, *arguments], self.folder, self.variables, succeeds)

    def stats(self):
        return json.loads(self.sccache("--show-stats", "--stats-format=json"))["stats"]

    def build(self, value=1):
        """Whether it hit."""
        self.sccache("--zero-stats")
        compile_with(SCCACHE, self.folder, self.variables, value)
        hit = bool(self.stats()["cache_hits"]["counts"])
        # The server writes after the command has ended.
        wait_until("it has written", lambda: hit or any(map(self.stats().get, ["cache_writes", "cache_write_errors"])))
        return hit


@pytest.fixture
def machine(site):
    def machine(settings):
        folder = site.empty_folder()
        write(folder, {"empty.toml": ""})
        own = {"SCCACHE_CONF": "empty.toml", "SCCACHE_DIR": "cache", "SCCACHE_SERVER_UDS": "socket"}
        variables = settings | {name: str(folder / path) for name, path in own.items()}
        site.callback(succeeds, "env", f"SCCACHE_SERVER_UDS={folder}/socket", SCCACHE, "--stop-server")
        # A server that is left behind by a killed test goes by itself.
        return Machine(folder, variables | {"SCCACHE_IDLE_TIMEOUT": "120"})

    return machine


@pytest.mark.parametrize("way", WAYS)
def test_a_miss_on_one_node_is_a_hit_on_another(site, machine, way):
    first, second = site.two_nodes("sccache")
    assert not machine(WAYS[way](first, first.token)).build()
    for node in before_and_after_kill(first, second):
        assert machine(WAYS[way](node, node.token)).build()


@pytest.mark.parametrize(
    ("way", "trouble"), [("webdav", "read-only token"), ("webdav", "wrong token"), ("redis", "read-only token")]
)
def test_it_compiles_on_with(site, machine, way, trouble):
    node = site.node("sccache")
    machine(WAYS[way](node, node.token)).build()
    writes = node.count("writes")
    refused = machine(node.settings_with(trouble, WAYS[way]))
    assert [refused.build(1), refused.build(2)] == [trouble == "read-only token", False]
    assert node.count("writes") == writes


def test_a_second_asker_waits_for_the_first(site, machine):
    hits = overlap(site, site.two_nodes("sccache"), lambda node, more: machine(node.env("sccache") | more).build())
    assert hits == (False, True)


def test_it_compiles_on_when_the_server_goes_away(site, machine):
    node = site.node("sccache")
    running = machine(node.env("sccache"))
    assert [running.build(), running.build()] == [False, True]
    node.kill()
    assert not running.build()


@pytest.mark.parametrize(
    ("way", "trouble", "error"),
    [("webdav", "server away", "cache storage failed to read"), ("redis", "wrong token", "Timed out waiting")],
)
def test_it_does_not_start_with(site, machine, way, trouble, error):
    """No setting of sccache's changes this, so the manual has to warn of it."""
    refused = machine(site.node("sccache").settings_with(trouble, WAYS[way]))
    assert error in refused.sccache("--start-server", succeeds=False)
