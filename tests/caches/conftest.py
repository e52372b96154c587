import os

import pytest
from nodes import Site

SETTINGS = ("KILN_", "CCACHE_", "SCCACHE_", "TORCH", "TRITON_", "NUMBA_", "VLLM_")


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """No setting of the developer's, and no proxy between a client and loopback."""
    for name in list(os.environ):
        if name.startswith(SETTINGS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def site(environment, tmp_path):
    with Site(tmp_path) as site:
        yield site
