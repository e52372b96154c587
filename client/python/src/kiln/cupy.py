"""Shares CuPy's kernel cache through kiln: call `kiln.cupy.install()`.

CuPy calls its cache's `load`, and after a miss and a compile, `save`. Its own folder stays the first tier.
"""

import threading
from typing import Any

import cupy

from kiln import _cupy_key
from kiln._namespace import Lease
from kiln._shared_cache import SharedCache, caller_in, release_after

__all__ = ["install"]

FILE = "kernel"

_shared = SharedCache("CuPy")
_installing = threading.Lock()


def install() -> None:
    """Makes CuPy look in kiln before it compiles, and store what it compiles there. Later calls do nothing."""
    with _installing:
        try:
            from cupy.cuda import compiler

            if (calls := set(compiler._KernelCacheBackend.__abstractmethods__)) != {"load", "save"}:
                raise LookupError(f"a cache there has {', '.join(sorted(calls))}")
            if not isinstance(local := compiler._kernel_cache_backend, _Backend):
                compiler._set_kernel_cache_backend(_Backend(local))
        except Exception as error:
            _warn_of_version(error)


class _Backend:
    def __init__(self, local: Any) -> None:
        self._local = local
        #: The name, kiln's key and the lease of each thread's last miss.
        self._threads = threading.local()

    def load(self, name: str) -> bytes | None:
        self._threads.miss = None
        kernel: bytes | None = self._local.load(name)
        if kernel is not None:
            return kernel
        frame = caller_in("cupy.cuda.compiler")
        try:
            variables = frame.f_locals if frame else {}
            key, source = _cupy_key.portable(name, variables), variables["source"]
        except Exception as error:
            _warn_of_version(error)
            return None
        if key is None:
            return None
        found = _shared.claim_once(key)
        if isinstance(found, Lease):
            release_after(frame, found)
            self._threads.miss = (name, key, found)
        elif found and FILE in found:
            try:
                self._local.save(name, found[FILE], source)
            except OSError as error:
                _shared.warn(str(error))
            return found[FILE]
        return None

    def save(self, name: str, cubin: bytes, source: str) -> None:
        miss, self._threads.miss = getattr(self._threads, "miss", None), None
        if miss and miss[0] == name:
            _shared.put(miss[1], {FILE: cubin}, miss[2])
        self._local.save(name, cubin, source)


def _warn_of_version(error: Exception) -> None:
    _shared.warn(f"kiln does not know the cache of CuPy {cupy.__version__} ({error!r})")
