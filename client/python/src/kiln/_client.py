"""The calls for compiled artifacts."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from blake3 import blake3

from kiln import _address, _command, _models, _transfer, _upload
from kiln._attempts import Route, Scope
from kiln._channel import Link
from kiln._errors import Error, NotFoundError, failure
from kiln._namespace import Namespace
from kiln._program import Program
from kiln.v1 import kiln_pb2 as rpc
from kiln.v1.types_pb2 import Diagnostic, Manifest, Options

#: It was stored; it was compiled for this call; or this call waited for another's compile.
Outcome = Literal["hit", "compiled", "joined"]

OUTCOMES: dict[int, Outcome] = {rpc.OUTCOME_COMPILED: "compiled", rpc.OUTCOME_JOINED: "joined"}

#: Up to here, sending a module costs less than the second round trip that a miss would need.
MAX_INLINE_BYTES = 128 << 10

KEY_DIGITS = 64

CPU = ("cpu", "llvm", "x86-64", "native")
ELF = b"\x7fELF"


@dataclass(frozen=True)
class Artifact:
    """Compiled code, checked against its digest."""

    data: bytes = field(repr=False)
    #: What `fetch` takes.
    key: str
    outcome: Outcome
    #: What it is and how to launch it.
    manifest: Manifest = field(repr=False)
    #: The same on a hit as on a fresh compile.
    warnings: tuple[Diagnostic, ...]


class Client:
    """A way to a daemon. It holds no connection, since a process has one for each daemon, made on first use.

    `server` is `unix:PATH`, `HOST:PORT` or `https://HOST:PORT`, or several with commas to fail over. Its default
    is `KILN_SERVER`, and that of `token` is `KILN_TOKEN`.
    With no server, or with `fallback` while none is available, the user's own daemon in `dir` is used.
    `stats`, a namespace's `remove`, and `fetch` by a prefix are about one cache, and ask only the first server.
    `timeout` is the most seconds that a daemon may stay silent, which it is while it compiles.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        fallback: bool = True,
        dir: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
        token: str | None = None,
    ) -> None:
        if timeout is not None and not 0 < timeout < 1e9:
            raise failure("request", "a timeout is a number of seconds above 0")
        if server:
            _address.parse_list(server)
        self._route = Route(server, fallback, dir, timeout, token)

    def compile(
        self,
        module: str | bytes | os.PathLike[str],
        target: str,
        *,
        emit: str | None = None,
        options: Options | None = None,
        name: str | None = None,
    ) -> Artifact:
        """Compiles MLIR, LLVM IR or PTX, or gets it from the cache.

        `module` is the text or bytes themselves, or a `Path`. `target` and `emit` are as for `kiln compile`.
        `name` stands for the module in errors and on the daemon's status page. Only `debug_info` and `checks` key it.
        """
        file = 0
        if isinstance(module, os.PathLike):
            name = name or os.fsdecode(module)
            file = int.from_bytes(blake3(os.fsencode(os.path.realpath(module))).digest(8), "little")
            module = Path(module).read_bytes()
        source = module.encode() if isinstance(module, str) else bytes(module)
        origin = rpc.Source(name=(name or "").encode(errors="replace").decode(), file=file)
        name = origin.name or "module"
        build = rpc.Build(target=_command.target_here(target), kind=emit, options=options, source=origin)
        if build.kind.lower() == "program" and (build.options.host or not build.target.lower().startswith(CPU)):
            build.options.host = _command.target_here(build.options.host or "cpu")
        build.input_name = name if build.options.debug_info or build.options.checks else ""
        try:
            artifact = _artifact(*self._route.call(lambda link: _compile(link, build, source), needs_tools=True))
        except Error as error:
            lines = [str(error), *(_render(diagnostic, name) for diagnostic in error.diagnostics)]
            if isinstance(module, str) and error.fault == "input" and os.path.isfile(module):
                lines.append("a str is the module's own text; to name a file, pass a pathlib.Path")
            error.args = ("\n".join(lines),)
            raise
        # A daemon skips an option that it does not know.
        if build.options.checks and not artifact.manifest.options.checks:
            raise failure("request", "the daemon is of a release without `checks`")
        return artifact

    def load(
        self,
        model: Any,
        target: str = "cpu:native",
        *,
        threads: int | None = None,
        device: str | None = None,
        options: Options | None = None,
    ) -> Program:
        """Compiles a model, or gets it from the cache, and loads it.

        `model` is MLIR as for `compile`, the `Path` of an ONNX file, a result of `jax.export`, or a program of
        `torch.export`. It may also be a compiled program, which needs no daemon and has its own target.
        By default there is a thread for each core. `device` is a GPU's number, or a part of its name.
        """
        name = None
        adapters: list[_models.Adapter] = []
        if isinstance(model, os.PathLike) or (isinstance(model, str) and model.lower().endswith(".onnx")):
            name, path = os.fsdecode(model), Path(model)
            model = path.read_bytes()
            model = _models.from_onnx(path) if _models.is_onnx(model) else model
        elif isinstance(model, bytes) and _models.is_onnx(model):
            raise failure("request", "these bytes are an ONNX model; pass the path of its file")
        elif isinstance(model, Artifact):
            model = model.data
        elif not isinstance(model, str | bytes):
            model, *adapters = _models.from_object(model)
        if isinstance(model, bytes) and model.startswith(ELF):
            return Program(model, threads, device)
        artifact = self.compile(model, target, emit="program", options=options, name=name)
        return Program(artifact.data, threads, device, *adapters)

    def fetch(self, key: str) -> Artifact:
        """A stored artifact, by its key or a unique prefix of it."""
        request = rpc.FetchRequest(key=key)
        # A whole key means the same everywhere, but a prefix may be another artifact's in another cache.
        scope: Scope = "holder" if len(key) == KEY_DIGITS else "first"
        return _artifact(*self._route.call(lambda link: _transfer.download(link, "Kiln/Fetch", [request]), scope=scope))

    def stats(self) -> rpc.GetStatsResponse:
        """The daemon's counters, as in `kiln stats --json`."""
        request = rpc.GetStatsRequest()
        return self._route.call(lambda link: link.ask("Kiln/GetStats", [request], rpc.GetStatsResponse), scope="first")

    def namespace(self, name: str) -> Namespace:
        """A namespace needs no creating. Its name is 1 to 64 ASCII letters, digits, `-`, `_` and `.`."""
        return Namespace(self._route, name)


def _compile(link: Link, build: rpc.Build, source: bytes) -> tuple[rpc.ArtifactResponse, bytes]:
    if len(source) <= MAX_INLINE_BYTES:
        try:
            return _transfer.download(link, "Kiln/Compile", [rpc.CompileRequest(build=build, input=source)])
        except Error as error:
            # A client that may only read still gets hits.
            if error.fault != "denied":
                raise
    digest = blake3(source).hexdigest()
    try:
        lookup = rpc.LookupRequest(build=build, input_digest=digest, input_size=len(source))
        return _transfer.download(link, "Kiln/Lookup", [lookup])
    except NotFoundError:
        pass
    return _upload.upload(link, rpc.UploadRequest(build=build, input_digest=digest), source)


def _artifact(head: rpc.ArtifactResponse, data: bytes) -> Artifact:
    manifest = Manifest()
    # A copy, since a part of a message keeps all of it in memory.
    manifest.CopyFrom(head.manifest)
    return Artifact(data, manifest.key, OUTCOMES.get(head.outcome, "hit"), manifest, tuple(head.diagnostics))


def _render(diagnostic: Diagnostic, name: str) -> str:
    place = [diagnostic.file or name, *(str(number) for number in (diagnostic.line, diagnostic.column) if number)]
    return f"{':'.join(place)}: {diagnostic.severity}: {diagnostic.message}"
