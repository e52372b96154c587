"""kiln as the second tier of another tool's cache. Whatever goes wrong with kiln is a miss, and one warning."""

import gc
import inspect
import logging
import math
import os
import re
import time
from collections.abc import Callable, Mapping
from types import FrameType
from typing import TypeVar

from kiln._client import Client
from kiln._errors import Error
from kiln._namespace import Lease, Namespace
from kiln._process import log

T = TypeVar("T")

#: How long kiln is left alone after it was away, slow or refused, so that not every compile pays for finding out.
RETRY_PERIOD = 60.0


class SharedCache:
    """The namespace of one `tool`, with its variables `KILN_TOOL_NAMESPACE`, `_WAIT` and `_TIMEOUT`. Nothing raises."""

    def __init__(self, tool: str) -> None:
        self._tool = tool
        self._away_until = self._read_only_until = -math.inf
        self._first_trouble: dict[str, object] = {}

    def get(self, key: str) -> dict[str, bytes] | None:
        return self.guarded(lambda namespace: namespace.get(key))

    def claim(self, key: str) -> dict[str, bytes] | Lease | None:
        if self._is_read_only():
            return self.get(key)
        return self.guarded(lambda namespace: namespace.claim(key, max_wait=self._seconds("WAIT", 600)))

    def claim_once(self, key: str) -> dict[str, bytes] | Lease | None:
        """As `claim`, but if the maker stores nothing, all who waited for it go ahead together.

        They would most likely store nothing either, and by taking turns the last would wait for every other.
        """
        claimed = self.claim(key)
        if isinstance(claimed, Lease) and claimed.was_awaited:
            claimed.release()
        return claimed

    def put(self, key: str, files: Mapping[str, bytes], lease: Lease | None = None) -> None:
        """Stores `files`, and ends `lease` even if that fails."""
        if lease:
            with lease:
                self.guarded(lambda _: lease.commit(files))
        elif not self._is_read_only():
            self.guarded(lambda namespace: namespace.put(key, files))

    def guarded(self, call: Callable[[Namespace], T]) -> T | None:
        """The result of `call`, or None if it fails in any way."""
        if time.monotonic() < self._away_until:
            return None
        try:
            # No fallback: a job whose server is away should not start a daemon on every machine.
            client = Client(fallback=False, timeout=self._seconds("TIMEOUT", 10))
            return call(client.namespace(os.environ.get(self._variable("NAMESPACE")) or self._tool.lower()))
        except Exception as error:
            fault = error.fault if isinstance(error, Error) else None
            if fault in ("unavailable", "timeout", "busy", "unauthenticated"):
                self._away_until = time.monotonic() + RETRY_PERIOD
            elif fault == "denied":
                self._read_only_until = time.monotonic() + RETRY_PERIOD
            self.warn(str(error) or repr(error))
            return None

    def warn(self, trouble: str) -> None:
        """Logged, since a filter could make `warnings.warn` raise."""
        this = object()
        level = logging.WARNING if self._first_trouble.setdefault("one", this) is this else logging.DEBUG
        log.log(level, "kiln: warning: %s; %s goes on with its own cache", trouble, self._tool)

    def _is_read_only(self) -> bool:
        return time.monotonic() < self._read_only_until

    def _variable(self, setting: str) -> str:
        return f"KILN_{self._tool.upper()}_{setting}"

    def _seconds(self, setting: str, default: float) -> float:
        name = self._variable(setting)
        text = os.environ.get(name, "").strip()
        if text and not re.fullmatch(r"[0-9]{1,8}(\.[0-9]*)?", text):
            raise ValueError(f"{name} is {text!r}; write a number of seconds")
        return float(text or default)


def caller_in(module: str) -> FrameType | None:
    """The innermost running call of a function of `module`."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame


def release_after(frame: FrameType | None, lease: Lease) -> None:
    """Ends `lease` with that call, for a compiler that does not tell its cache of a failure.

    Waiting for the lease to be garbage will not do, as a notebook keeps an exception and all that it refers to.
    """
    # CPython hands a frame to the collector only when its call ends. The other way to tell,
    # `sys._current_frames`, can deadlock in 3.11.
    if frame and not gc.is_tracked(frame):
        lease.release_when(lambda: gc.is_tracked(frame))
