"""Hits per second, from each protocol's usual load generator, on 1,000 values that do not compress."""

import csv
import http.client
import os
import random
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from ..fleet import free_port
from ..measure import Bench, Command, medians, row, run, write
from .server import CLIENTS, Server

KEYS, SIZE, IN_FLIGHT = 1000, 16_384, 16

#: Debian's settings, less the log and the limit on a connection's requests.
NGINX = """
daemon off; worker_processes auto; pid nginx.pid; {user}
events {{}}
http {{
    sendfile on; tcp_nopush on; access_log off; keepalive_requests 100000000;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    server {{ listen 127.0.0.1:{port}; root files; }}
}}
"""

EVERY_KEY = f"""
local requests = {{}}
function init() for n = 1, {KEYS} do requests[n] = wrk.format("GET", "/bench/" .. (n - 1)) end end
function request() return requests[math.random({KEYS})] end
"""


def value(number: int) -> bytes:
    return random.Random(number).randbytes(SIZE)


def start_peer(bench: Bench, command: Command, port: int) -> None:
    process = bench.start(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise RuntimeError(f"{command[0]} did not start")


def rate_ratio(protocol: str, rate: Callable[[int], float], port: int, peer: str, peer_port: int) -> str:
    ours, theirs = medians(5, lambda _: rate(port), lambda _: rate(peer_port))
    what, ratio = f"Hits per second of 16 KB, {IN_FLIGHT} in flight, {protocol}", ours / theirs
    return row(what, f"{ours:.0f}", f"{peer}: {theirs:.0f}", f"{ratio:.3g}", "≥ 0.8", ratio >= 0.8)


def redis_rate(port: int, *flags: str) -> float:
    load = f"-h 127.0.0.1 -p {port} -c {IN_FLIGHT} -n 50000 -r {KEYS} --csv GET key:__rand_int__"
    # It warns of a server that has no CONFIG.
    done = subprocess.run(["redis-benchmark", *flags, *load.split()], check=True, capture_output=True, text=True)
    return float(next(csv.DictReader(done.stdout.splitlines()))["rps"])


def over_redis(bench: Bench) -> Iterator[str]:
    server, peer = Server.start(bench), free_port()
    start_peer(bench, [CLIENTS / "redis-server", "--bind", "127.0.0.1", "--port", str(peer), "--save", ""], peer)
    for port in (server.redis_port, peer):
        with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as replies:
            for number in range(KEYS):
                # This is how redis-benchmark spells its random numbers.
                words = [b"SET", b"key:%012d" % number, value(number)]
                connection.sendall(b"*3\r\n" + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words))
                if (reply := replies.readline()) != b"+OK\r\n":
                    raise RuntimeError(f"SET was answered with {reply!r}")

    line = rate_ratio("Redis protocol", redis_rate, server.redis_port, "`redis-server`", peer)
    server.expect_only_hits()
    yield line


def over_http(bench: Bench) -> Iterator[str]:
    server, peer = Server.start(bench), free_port()
    Path("files/bench").mkdir(parents=True)
    with closing(http.client.HTTPConnection("127.0.0.1", server.http_port)) as connection:
        for number in range(KEYS):
            Path(f"files/bench/{number}").write_bytes(value(number))
            connection.request("PUT", f"/bench/{number}", value(number))
            connection.getresponse().read()
    # Root's workers would become `nobody`, who cannot read this folder.
    config = write("nginx.conf", NGINX.format(port=peer, user="user root;" if os.geteuid() == 0 else ""))
    start_peer(bench, [CLIENTS / "nginx/usr/sbin/nginx", "-p", Path.cwd(), "-c", config, "-e", "stderr"], peer)
    script = write("keys.lua", EVERY_KEY)

    def rate(port: int) -> float:
        printed = run("wrk", "-t1", f"-c{IN_FLIGHT}", "-d2s", "-s", script, f"http://127.0.0.1:{port}")
        if "Non-2xx" in printed or "Socket errors" in printed:
            raise RuntimeError(f"not every request was a hit:\n{printed}")
        return float(printed.split("Requests/sec:")[1].split()[0])

    line = rate_ratio("HTTP", rate, server.http_port, "nginx", peer)
    server.expect_only_hits()
    yield line
