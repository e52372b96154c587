"""A fleet on loopback, and waiting for what it does."""

import json
import os
import signal
import socket
import struct
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import kiln
from harness import daemon, tool

SERVERS = Path(os.environ.get("XDG_DATA_HOME", Path.home() / ".local/share"), "kiln/bin")


def until(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def total(counter, *servers):
    return sum(getattr(kiln.Client(server, fallback=False).stats(), counter) for server in servers)


def results(job, warnings=0):
    """The lines of JSON that a job prints. It must succeed, and say nothing but so many of kiln's warnings."""
    printed, said = job.communicate(timeout=240)
    assert (job.returncode, len(said.splitlines()), said.count("kiln: warning")) == (0, warnings, warnings), said
    return [json.loads(line) for line in printed.splitlines()]


def token(folder, may):
    """A new token, in the file `tokens` there."""
    return tool("kilnd", "token", may.replace(":", "-"), "--may", may, "--tokens", folder / "tokens").strip()


def kill(node):
    """Ends one of the test's own daemons as `kill -9` does."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(node.removeprefix("unix:"))
        pid, _, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    os.kill(pid, signal.SIGKILL)


@contextmanager
def fleet(folder, size, *more_flags):
    (folder / "shared").mkdir()
    flags = ["--addr=127.0.0.1", "--port=-1", "--jetstream", f"--store_dir={folder}", f"--ports_file_dir={folder}"]
    with ExitStack() as stack:
        nats = stack.enter_context(subprocess.Popen([SERVERS / "nats-server", *flags], stderr=subprocess.DEVNULL))
        stack.callback(nats.terminate)
        (url,) = json.loads(until(lambda: "".join(file.read_text() for file in folder.glob("*.ports"))))["nats"]
        flags = ["--nats", url, "--shared-store", f"file://{folder}/shared", "--fleet-timeout=30", *more_flags]
        nodes = [stack.enter_context(daemon(*flags, f"--node-name=n{number}")) for number in range(size)]
        until(lambda: total("in_fleet", *nodes) == size)
        yield nodes
