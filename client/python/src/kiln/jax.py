"""Shares JAX's compilation cache through kiln: call `kiln.jax.install()`.

JAX has no public way to add a cache, so three of its private functions are wrapped:

    compile_or_get_cached    spans one compile, and so one lease
    get_cache_key            names the executable
    _get_cache               gives the store of bytes, which here is JAX's folder and then kiln

JAX itself still decides what to store, and serialises and loads it.
"""

import contextlib
import copy
import functools
import inspect
import os
import re
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import jax
from blake3 import blake3

from kiln._namespace import Lease
from kiln._shared_cache import SharedCache

__all__ = ["install"]

#: Opens every key. Change it whenever keys or groups change their meaning.
SCHEMA = "1"
FILE = "executable"
#: The oldest release whose key is known to cover the processor's features.
OLDEST = (0, 10)
#: Options that JAX sets to paths in its cache folder. They only say where XLA keeps intermediate results.
FOLDER_OPTIONS = ("xla_gpu_per_fusion_autotune_cache_dir", "xla_gpu_kernel_cache_file")
DEFAULT_THRESHOLD = 1.0

_shared = SharedCache("JAX")
_installing = threading.Lock()
_hooks: "_Hooks | None" = None


def install() -> None:
    """Makes JAX look in kiln before it compiles, and store what it compiles there. Later calls do nothing."""
    global _hooks
    with _installing:
        try:
            _hooks = _hooks or _Hooks()
        except Exception as error:
            _warn_of_version(str(error))


@dataclass
class _Compile:
    """The store of bytes that JAX is given during one compile."""

    #: Whether others may wait for this process, and it for them.
    may_lead: bool
    #: JAX's own cache, if the user gave it a folder.
    local: Any = None
    #: kiln's key for each of JAX's, to be worked out only after a local miss.
    keys: dict[str, Callable[[], str]] = field(default_factory=dict)
    leases: dict[str, Lease] = field(default_factory=dict)

    def get(self, key: str) -> bytes | None:
        if self.local is not None and (value := self.local.get(key)) is not None:
            return bytes(value)
        if not (shared_key := self._shared_key(key)):
            return None
        found = _shared.claim_once(shared_key) if self.may_lead else _shared.get(shared_key)
        if isinstance(found, Lease):
            self.leases[key] = found
            return None
        if not found or FILE not in found:
            return None
        if self.local is not None:
            try:
                self.local.put(key, found[FILE])
            except OSError as error:
                _shared.warn(str(error))
        return found[FILE]

    def put(self, key: str, value: bytes) -> None:
        if shared_key := self._shared_key(key):
            _shared.put(shared_key, {FILE: value}, self.leases.pop(key, None))
        if self.local is not None:
            self.local.put(key, value)

    def _shared_key(self, key: str) -> str | None:
        if key not in self.keys:
            _warn_of_version("its keys do not come from get_cache_key")
            return None
        return self.keys[key]()


_current: ContextVar[_Compile | None] = ContextVar("kiln.jax", default=None)


class _Hooks:
    """Making one installs it. It raises before it changes anything if JAX is not as expected."""

    def __init__(self) -> None:
        from jax._src import cache_key, compilation_cache, compiler, config, distributed

        if tuple(map(int, jax.__version__.split(".")[:2])) < OLDEST:
            raise LookupError(f"it needs {OLDEST[0]}.{OLDEST[1]} or later")
        self._compile = compiler.compile_or_get_cached
        self._get_key = compilation_cache.get_cache_key
        self._get_cache = compilation_cache._get_cache
        self._compile_signature = _signature(self._compile, "backend", "host_callbacks")
        self._key_signature = _signature(self._get_key, "compile_options")
        _signature(self._get_cache, "backend")
        if (calls := set(compilation_cache.CacheInterface.__abstractmethods__)) != {"get", "put"}:
            raise LookupError(f"a cache there has {', '.join(sorted(calls))}")

        # Where JAX asks about callbacks as it writes, it is to leave such programs out.
        self._stores_callbacks = "host_callbacks" not in inspect.signature(compiler._cache_write).parameters
        left_out = cache_key.xla_flags_to_exclude_from_cache_key
        self._keyed_paths = [name for name in FOLDER_OPTIONS if f"--{name}" not in left_out]
        self._job = distributed.global_state
        if not hasattr(self._job, "num_processes"):
            raise LookupError("it does not say how many processes a job has")
        self._checks_contents = config.compilation_cache_check_contents
        self._profile_modes = (config.enable_pgle, config.compilation_cache_expect_pgle)
        self._threshold = config.persistent_cache_min_compile_time_secs
        is_set = self._threshold.name.upper() in os.environ or self._threshold.value != DEFAULT_THRESHOLD
        # Compared by identity, so that a later setting of the same value counts too.
        self._unset_threshold = None if is_set else self._threshold.value

        compiler.compile_or_get_cached = self.compile_or_get_cached
        compilation_cache.get_cache_key = self.get_cache_key
        compilation_cache._get_cache = self.get_cache

    def compile_or_get_cached(self, *arguments: Any, **options: Any) -> Any:
        given = self._compile_signature.bind(*arguments, **options).arguments
        # A check of contents compares a fresh compile with the folder, so a hit would defeat it.
        if self._checks_contents.value or self._compiles_in_step(given["backend"]):
            return self._compile(*arguments, **options)
        current = _Compile(may_lead=self._may_lead(bool(given.get("host_callbacks"))))
        with contextlib.ExitStack() as scope:
            scope.callback(_current.reset, _current.set(current))
            if self._threshold.value is self._unset_threshold:
                scope.enter_context(self._threshold(0.0))
            try:
                return self._compile(*arguments, **options)
            finally:
                for lease in current.leases.values():
                    lease.release()

    def get_cache_key(self, *arguments: Any, **options: Any) -> str:
        key: str = self._get_key(*arguments, **options)
        if current := _current.get():
            call = self._key_signature.bind(*arguments, **options)
            pathless = self._without_paths(call.arguments["compile_options"])
            call.arguments["compile_options"] = pathless
            current.keys[key] = functools.cache(
                lambda: _kiln_key(key if pathless is None else self._get_key(*call.args, **call.kwargs))
            )
        return key

    def get_cache(self, backend: Any) -> Any:
        if not (current := _current.get()):
            return self._get_cache(backend)
        current.local = self._get_cache(backend)
        return current

    def _without_paths(self, compile_options: Any) -> Any:
        """A copy that names no cache folder, or None if JAX's key covers none."""
        debug_options = compile_options.executable_build_options.debug_options
        # Only these are cleared, since an empty option and an absent one give different keys.
        if not (paths := [name for name in self._keyed_paths if getattr(debug_options, name, "")]):
            return None
        pathless = copy.deepcopy(compile_options)
        for name in paths:
            setattr(pathless.executable_build_options.debug_options, name, "")
        return pathless

    def _job_size(self) -> int:
        return int(self._job.num_processes or 1)

    def _may_lead(self, has_callbacks: bool) -> bool:
        # Only process 0 of a job writes, and while it waited for another job it would hold up all of its own.
        # With profiles, JAX also looks up keys that it will not write.
        return (
            self._job_size() == 1
            and (self._stores_callbacks or not has_callbacks)
            and not any(mode.value for mode in self._profile_modes)
        )

    def _compiles_in_step(self, backend: Any) -> bool:
        """Whether each process of the job tunes a share of the kernels, and waits for the others' results.

        One that missed would then wait for those that hit, and no cache can promise them all the same answer.
        """
        if self._job_size() == 1 or backend.platform != "gpu":
            return False
        flags = re.findall(r"--xla_gpu_shard_autotuning(?:=(\S*))?", os.environ.get("XLA_FLAGS", ""))
        if flags and flags[-1].lower() in ("false", "0"):
            return False
        _shared.warn("a job of several processes on GPUs needs --xla_gpu_shard_autotuning=false in XLA_FLAGS")
        return True


def _warn_of_version(difference: str) -> None:
    _shared.warn(f"kiln does not know the cache of JAX {jax.__version__} ({difference})")


def _signature(function: Callable[..., Any], *needed: str) -> inspect.Signature:
    signature = inspect.signature(function)
    if missing := [name for name in needed if name not in signature.parameters]:
        raise LookupError(f"{function.__name__} takes no {missing[0]}")
    return signature


def _kiln_key(key: str) -> str:
    # JAX's key starts with a function's name, which may be of any length, and leaves out JAX's own version.
    return f"{SCHEMA} {jax.__version__} {blake3(key.encode()).hexdigest()}"
