"""What many tenants, and many entries, cost."""

import hashlib
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from ..measure import Bench, medians, row, run, span, timed, write
from .rates import KEYS, redis_rate, value
from .server import Server

TENANTS, ENTRIES = 1000, 1_000_000


def send(port: int, commands: Iterable[list[bytes]]) -> None:
    """Each must be answered with OK."""
    commands = iter(commands)
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as replies:
        while batch := list(islice(commands, 1000)):
            for words in batch:
                connection.sendall(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(w), w) for w in words))
            if (found := {replies.readline() for _ in batch}) != {b"+OK\r\n"}:
                raise RuntimeError(f"the replies were {found}")


def among_tenants(bench: Bench) -> Iterator[str]:
    def token_file(name: str, tenants: int) -> str:
        digests = (hashlib.sha256(b"token%d" % number).hexdigest() for number in range(max(tenants, 1)))
        lines = (
            f"t{n} sha256:{digest} admin" + (f" tenant=t{n}" if tenants else "") for n, digest in enumerate(digests)
        )
        return write(name, "\n".join(lines))

    many = Server.start(bench, "many", "--tokens", token_file("many.tokens", TENANTS))
    none = Server.start(bench, "none", "--tokens", token_file("none.tokens", 0))
    send(many.redis_port, (it for n in range(TENANTS) for it in ([b"AUTH", b"token%d" % n], [b"SET", b"k", b"v"])))
    for server in (many, none):
        send(server.redis_port, [[b"AUTH", b"token0"], *([b"SET", b"key:%012d" % n, value(n)] for n in range(KEYS))])
    ours, theirs = medians(
        5, *(lambda _, port=server.redis_port: redis_rate(port, "-a", "token0") for server in (many, none))
    )
    what, ratio = f"Hits per second among {TENANTS:,} tenants, Redis protocol", ours / theirs
    yield row(what, f"{ours:.0f}", f"with none: {theirs:.0f}", f"{ratio:.3g}", "≥ 0.9", ratio >= 0.9)


def among_a_million(bench: Bench) -> Iterator[str]:
    server = Server.start(bench)
    send(server.redis_port, ([b"SET", b"%d" % number, b"v"] for number in range(ENTRIES)))
    daemon = server.daemon
    daemon.expect(entries=ENTRIES)
    # The index is written a second later.
    time.sleep(5)
    yield row(f"The daemon's memory with {ENTRIES:,} entries", "", "", f"{daemon.megabytes('VmRSS'):.0f} MB", "", None)
    for words, lines in [("list --json", ENTRIES), ("list --json --fleet", ENTRIES), ("evict --namespace redis", 1)]:
        # This sets the peak back to what is resident now.
        Path(f"/proc/{daemon.process.pid}/clear_refs").write_text("5")
        before, command = daemon.megabytes("VmRSS"), ["time", "-f", "%M", "-o", "peak", *daemon.command(*words.split())]
        with open("printed", "w") as printed:
            seconds = timed(lambda: subprocess.run(command, stdout=printed, check=True))  # noqa: B023
        if int(run("wc", "-l", "printed").split()[0]) != lines:
            raise RuntimeError(f"kiln {words} did not print {lines} lines")
        growth, client = daemon.megabytes("VmHWM") - before, int(Path("peak").read_text()) * 1024 / 1e6
        result = f"the daemon grows {growth:.0f} MB; `kiln` takes {client:.0f} MB"
        yield row(f"`kiln {words}` of them", span(seconds), "", result, "< 64 MB", max(growth, client) < 64)
    daemon.expect(entries=0)
