"""The client of kiln, the compile server and shared cache for compute kernels.

    artifact = kiln.compile(Path("saxpy.mlir"), "nvvm:sm_80", emit="cubin")
    y = kiln.load(Path("model.onnx"), "cpu:native").main(x)

The functions here use the daemon that `KILN_SERVER` names, or else the user's own, which is started
if need be; `Client` has the other choices. All of it may be used from any thread and after `fork`.
"""

import importlib
from typing import TYPE_CHECKING

from kiln._client import Artifact, Client, Outcome
from kiln._errors import ArgumentError, CompileError, Error, NotFoundError, UnavailableError
from kiln._namespace import Lease, Namespace
from kiln._program import Program
from kiln.v1.kiln_pb2 import GetStatsResponse as Stats
from kiln.v1.types_pb2 import Diagnostic, Manifest, Options

__all__ = [
    "ArgumentError",
    "Artifact",
    "Client",
    "CompileError",
    "Diagnostic",
    "Error",
    "Lease",
    "Manifest",
    "Namespace",
    "NotFoundError",
    "Options",
    "Outcome",
    "Program",
    "Stats",
    "UnavailableError",
    "compile",
    "fetch",
    "load",
    "namespace",
    "stats",
]

_default = Client()
compile = _default.compile
fetch = _default.fetch
load = _default.load
namespace = _default.namespace
stats = _default.stats

# Hidden from type checkers, which would then accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Lets `kiln.jax.install()` follow a plain `import kiln`, which itself imports neither tool."""
        if name in ("cupy", "jax"):
            return importlib.import_module(f"kiln.{name}")
        raise AttributeError(f"module 'kiln' has no attribute {name!r}")
