"""The tools of scripts/deploy-tools.sh, and servers on loopback that last for one test."""

import json
import os
import re
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from harness import BINARIES, ROOT, tool

DEPLOY = ROOT / "deploy"
DATA = Path(os.environ.get("XDG_DATA_HOME", Path.home() / ".local/share")) / "kiln"
TOOLS = DATA / "deploy-tools/bin"
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
FOUR_TARGETS = ["-t", "cpu", "-t", "sm_80", "-t", "gfx942", "-t", "spirv"]


def wait_until(what, holds):
    """The limit only ends a failing test."""
    deadline = time.monotonic() + 180
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def outcomes(lines):
    return [json.loads(line)["outcome"] for line in lines.splitlines()]


def compiles_and_hits(kiln, folder):
    for outcome in ["compiled", "hit"]:
        lines = tool(*kiln, "compile", ROOT / "examples/softmax.mlir", *FOUR_TARGETS, "--out-dir", folder, "--json")
        assert outcomes(lines) == [outcome] * 4


def on_loopback(settings):
    """Moves the ports of other tools' caches to free ones on loopback. Gives the settings and those ports."""
    ports = free_port(), free_port()
    for usual, port in zip((7072, 7073), ports, strict=True):
        settings = re.sub(rf"[0-9.]+:{usual}", f"127.0.0.1:{port}", settings)
    return settings, ports


def stores_over_http(port, token=None, authority=None):
    curl = ["curl", "-qfsS", f"{'https' if authority else 'http'}://127.0.0.1:{port}/files/key"]
    curl += [*(["--cacert", authority] if authority else []), *(["--oauth2-bearer", token] if token else [])]
    return succeeds(*curl, "--request", "PUT", "--data-binary", "value") and tool(*curl) == "value"


def stores_over_redis(port, token=None, authority=None):
    with ExitStack() as stack:
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=180))
        if authority:
            context = ssl.create_default_context(cafile=authority)
            connection = stack.enter_context(context.wrap_socket(connection, server_hostname="127.0.0.1"))
        replies = stack.enter_context(connection.makefile("rb"))
        for words in [*([["AUTH", token]] if token else []), ["SET", "key", "value"], ["GET", "key"]]:
            connection.sendall(f"*{len(words)}\r\n{''.join(map(bulk_string, words))}".encode())
            reply = replies.readline()
        return reply == b"$5\r\n" and replies.readline() == b"value\r\n"


def bulk_string(word):
    return f"${len(word)}\r\n{word}\r\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Servers(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def start(self, *command, **options):
        process = self.enter_context(subprocess.Popen(command, cwd=self.folder, text=True, **options))
        self.callback(process.terminate)
        return process

    def kilnd(self, *flags, through=(), scheme=""):
        """Starts one on loopback, whatever its config file says, and gives a client for it and its URL."""
        addresses = [f"--listen={scheme}127.0.0.1:0", f"--http={scheme}127.0.0.1:0"]
        process = self.start(*through, BINARIES / "kilnd", *addresses, *flags, stdout=subprocess.PIPE)
        address, url = (process.stdout.readline().strip() for _ in addresses)
        assert url, "kilnd did not start"
        return [BINARIES / "kiln", "--no-fallback", "--server", address], url

    def fleet(self):
        """Starts NATS, and gives the flags that make a daemon a node."""
        port = free_port()
        self.start(DATA / "bin/nats-server", "--jetstream", "--store_dir=nats", "--addr=127.0.0.1", f"--port={port}")
        (self.folder / "shared").mkdir()
        return [f"--nats=nats://127.0.0.1:{port}", f"--shared-store=file://{self.folder}/shared", "--fleet-timeout=60"]

    def token(self, may, *flags):
        name = re.sub(r"\W", "-", may)
        return tool(BINARIES / "kilnd", "token", name, "--may", may, *flags, "--tokens", self.folder / "tokens").strip()

    def certificate(self):
        """Makes `cert` and `key`, for 127.0.0.1."""
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=kiln -addext subjectAltName=IP:127.0.0.1"
        files = ["-keyout", self.folder / "key", "-out", self.folder / "cert"]
        tool("openssl", *request.split(), "-addext", "basicConstraints=CA:FALSE", *files)


def wait_until_joined(kiln):
    wait_until("the node has joined", lambda: json.loads(tool(*kiln, "stats", "--json"))["in_fleet"])
