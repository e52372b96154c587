"""A daemon with the ports that other tools' clients use."""

import json
from dataclasses import dataclass
from typing import Any

from ..measure import ROOT, Bench, Daemon, run

CLIENTS = ROOT / "target/cache-clients"


@dataclass
class Server:
    daemon: Daemon
    http_port: int
    redis_port: int

    @staticmethod
    def start(bench: Bench, name: str = "cache", *flags: str) -> "Server":
        daemon = bench.daemon(name, "--cache-http=127.0.0.1:0", "--cache-redis=127.0.0.1:0", *flags)
        assert daemon.process.stdout
        http, redis = (int(daemon.process.stdout.readline().rpartition(":")[2]) for _ in range(2))
        return Server(daemon, http, redis)

    def settings(self, tool: str) -> Any:
        return json.loads(run(self.daemon.kiln, "--server", self.daemon.port, "env", tool, "--json"))[tool]

    def expect_only_hits(self) -> None:
        """Guards a figure against having measured misses or refusals."""
        spaces = self.daemon.stats()["namespaces"]
        if not any(space["hits"] for space in spaces) or any(space["misses"] or space["refusals"] for space in spaces):
            raise RuntimeError(f"the daemon counts {spaces}")
