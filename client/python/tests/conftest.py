import os
import subprocess
from contextlib import ExitStack

import pytest
from harness import BINARIES, daemon, tool
from machines import fleet


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    """No setting of the developer's, and a folder of the test's own for a daemon that the client starts."""
    for name in [name for name in os.environ if name.startswith(("KILN_", "TRITON_", "JAX_", "XLA_", "CUPY_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{BINARIES}:{os.environ['PATH']}")
    monkeypatch.setenv("KILN_DIR", str(tmp_path / "own"))
    yield
    if (tmp_path / "own/kilnd.sock").exists():
        tool("kiln", "--server", f"unix:{tmp_path}/own/kilnd.sock", "--no-fallback", "stop")


@pytest.fixture
def spawn():
    """Starts a program with pipes and more variables. It ends with the test."""

    def spawn(*command, **variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        job = jobs.enter_context(subprocess.Popen(command, env=os.environ | variables, text=True, **pipes))
        jobs.callback(job.kill)
        return job

    with ExitStack() as jobs:
        yield spawn


@pytest.fixture
def server():
    with daemon() as address:
        yield address


@pytest.fixture
def nodes(tmp_path):
    with fleet(tmp_path, 2) as addresses:
        yield addresses
