"""Daemons that serve other tools' caches on loopback, and the ways in which they let a client down."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import mkdtemp

from harness import BINARIES, ROOT, tool
from servers import Servers, wait_until

CLIENTS = ROOT / "target/cache-clients"
TROUBLES = ["read-only token", "wrong token", "server away"]


class Node:
    """A daemon whose `token` may write to one namespace, and whose `reader` may only read."""

    def __init__(self, site, namespace, tokens, flags):
        self.site, self.namespace, self.flags = site, namespace, flags
        self.token, self.reader, self.admin = tokens
        self.folder = Path(mkdtemp(prefix="node", dir=site.folder))
        self.start()

    def start(self):
        ports = [f"--{flag}=127.0.0.1:0" for flag in ("listen", "cache-http", "cache-redis")]
        flags = [f"--dir={self.folder}", "--workers=0", "--tokens=tokens", "--log-level=warn", *self.flags]
        self.process = self.site.start(BINARIES / "kilnd", *ports, *flags, stdout=subprocess.PIPE)
        lines = [self.process.stdout.readline().strip() for _ in ports]
        assert all(lines), "kilnd did not start"
        self.grpc, self.http, self.redis = (line.split("://")[-1] for line in lines)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def variables(self, token=None):
        return {"KILN_SERVER": self.grpc, "KILN_TOKEN": token or self.token}

    def command(self, *arguments, token=None):
        variables = [f"{name}={value}" for name, value in self.variables(token).items()]
        return ["env", *variables, BINARIES / "kiln", "--no-fallback", *arguments]

    def kiln(self, *arguments, token=None):
        return tool(*self.command(*arguments, token=token))

    def env(self, name, token=None):
        """The variables that a shell has gained after it has evaluated what `kiln env` prints."""

        def after(script):
            printed = tool("env", "--ignore-environment", "/bin/sh", "-ec", 'eval "$0"; /usr/bin/env --null', script)
            return dict(line.split("=", 1) for line in printed.split("\0") if line)

        return dict(after(self.kiln("env", name, token=token)).items() - after("").items())

    def stats(self):
        return json.loads(self.kiln("stats", "--json", token=self.admin))

    def count(self, counter):
        return sum(space[counter] for space in self.stats()["namespaces"] if space["name"] == self.namespace)

    def evict_the_largest(self):
        entries = map(json.loads, self.kiln("list", "--json").splitlines())
        self.kiln("evict", max(entries, key=lambda entry: entry["size"])["key"], token=self.admin)

    def wait_until_joined(self):
        wait_until("the node has joined", lambda: self.stats()["in_fleet"])

    def settings_with(self, trouble, settings):
        """What `settings(node, token)` gives to a client that meets this trouble."""
        given = settings(self, self.reader if trouble == "read-only token" else self.token)
        if trouble == "wrong token":
            wrong = self.token[:-4] + ("0000" if self.token.endswith("1111") else "1111")
            assert self.token in json.dumps(given)
            return json.loads(json.dumps(given).replace(self.token, wrong))
        if trouble == "server away":
            self.kill()
        return given


class Site(Servers):
    def tokens(self, namespace):
        permissions = {"writer": f"write:{namespace}", "reader": "read", "admin": "admin"}
        command = [BINARIES / "kilnd", "token", "--tokens", self.folder / "tokens"]
        return [tool(*command, name, "--may", may).strip() for name, may in permissions.items()]

    def node(self, namespace, *flags):
        return Node(self, namespace, self.tokens(namespace), flags)

    def two_nodes(self, namespace, *flags):
        tokens, flags = self.tokens(namespace), [*self.fleet(), *flags]
        nodes = [Node(self, namespace, tokens, [*flags, f"--node-name={name}"]) for name in "ab"]
        for node in nodes:
            node.wait_until_joined()
        return nodes

    def empty_folder(self):
        return Path(mkdtemp(dir=self.folder))


def before_and_after_kill(writer, other):
    """Gives `other`, and gives it again once it has come back from a kill -9 that the writer's node did not survive."""
    yield other
    assert other.count("hits") > 0 and other.count("refusals") == 0
    writer.kill()
    other.kill()
    other.start()
    other.wait_until_joined()
    yield other
    assert other.count("hits") > 0 and other.count("refusals") == 0


def with_redis_py(release):
    return {"PYTHONPATH": os.fspath(CLIENTS / f"redis-{release}")}
