"""Shares Triton's cache through kiln: set `TRITON_CACHE_MANAGER=kiln.triton:CacheManager`.

Triton's own folder stays the first tier, and has every file that Triton is handed. What is damaged there
comes from kiln again. Whatever goes wrong with kiln is a miss.
"""

import contextlib
import json
import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import triton
from triton.runtime.cache import FileCacheManager

from kiln import Lease, _digests
from kiln._shared_cache import SharedCache, caller_in, release_after

__all__ = ["CacheManager"]

#: Opens every key. Change it whenever keys or groups change their meaning.
SCHEMA = "1"
HOST_CODE = re.compile(r"\.(so(\.[0-9]+)*|o|a|dylib|dll|pyd)$")

_shared = SharedCache("Triton")


class CacheManager(FileCacheManager):  # type: ignore[misc]  # Triton has no types.
    """Triton makes one for each key. A compile calls `get_group`; on a miss, `put` for each file and `put_group`."""

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        if int(triton.__version__.split(".")[0]) < 3:
            _shared.warn(f"kiln needs Triton 3.0 or later, and this is {triton.__version__}")
            return FileCacheManager(*arguments, **options)
        return super().__new__(cls)

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key, override=override, dump=dump)
        self._is_local = override or dump
        self._folder = Path(self.cache_dir)
        self._in_group = False
        self._lease: Lease | None = None

    def get_group(self, filename: str) -> dict[str, str] | None:
        self._in_group = True
        digests = _digests.recorded(self._folder, filename)
        if digests and _digests.match(self._folder, digests):
            paths = {name: str(self._folder / name) for name in digests}
            if self._listed(filename) != paths:
                # For programs that read this folder without kiln.
                with contextlib.suppress(OSError):
                    super().put_group(filename, paths)
            return paths
        unchecked = None if digests else self._listed(filename)
        if unchecked and not (filename in unchecked and _digests.look_whole(unchecked.values())):
            unchecked = None
        if self._is_local or _wants_own_compile():
            return unchecked
        if unchecked:
            # Triton wrote it without kiln, so it may be damaged unseen. It is not shared, and kiln's copy wins.
            stored = _shared.get(self._group_key(filename))
            return (self._install(filename, stored) if stored else None) or unchecked
        claimed = _shared.claim(self._group_key(filename))
        if isinstance(claimed, Lease):
            self._lease = claimed
            release_after(caller_in("triton.compiler.compiler"), claimed)
            return None
        return None if claimed is None else self._install(filename, claimed)

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        files = {name: Path(path).read_bytes() for name, path in group.items()}
        self._record(filename, files)
        path: str = super().put_group(filename, group)
        lease, self._lease = self._lease, None
        if lease:
            with lease:
                _shared.guarded(lambda _: _publish(lease, filename, files))
        return path

    def get_file(self, filename: str) -> str | None:
        path: str | None = super().get_file(filename)
        if self._is_local or self._in_group:
            return path
        digests = _digests.recorded(self._folder, filename)
        if digests and _digests.match(self._folder, digests):
            return path
        found = _shared.get(self._file_key(filename)) if _may_share(filename) else None
        if found and "file" in found and (paths := self._write(filename, {filename: found["file"]})):
            return paths[filename]
        return path if path and not digests and _digests.look_whole([path]) else None

    def put(self, data: object, filename: str, binary: bool = True) -> str:
        path: str = super().put(data, filename, binary=binary)
        if not (self._is_local or self._in_group):
            content = Path(path).read_bytes()
            self._record(filename, {filename: content})
            if _may_share(filename):
                _shared.put(self._file_key(filename), {"file": content})
        return path

    def _listed(self, filename: str) -> dict[str, str] | None:
        """What Triton's own list names. Its `get_group` may leave missing files out, or raise on a torn list."""
        try:
            return dict(json.loads((self._folder / f"__grp__{filename}").read_bytes())["child_paths"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _record(self, filename: str, files: Mapping[str, bytes]) -> None:
        super().put(_digests.record(files), _digests.record_name(filename))

    def _write(self, filename: str, files: Mapping[str, bytes]) -> dict[str, str] | None:
        try:
            paths = {name: FileCacheManager.put(self, content, name) for name, content in files.items()}
            self._record(filename, files)
            if self._in_group:
                super().put_group(filename, paths)
        except OSError as error:
            _shared.warn(str(error))
            return None
        return paths

    def _install(self, filename: str, files: Mapping[str, bytes]) -> dict[str, str] | None:
        """Writes a group to Triton's folder. Its paths are made of Triton's own name and a plain suffix."""
        stem = filename.removesuffix(".json")
        suffixes = [re.fullmatch(re.escape(stem) + r"(\.[A-Za-z0-9_]{1,32})", name) for name in files]
        names = [stem + suffix[1] for suffix in suffixes if suffix]
        if len(names) != len(files) or filename not in names or not all(map(_may_share, names)):
            _shared.warn(f"the entry for {stem} has files that are not this kernel's")
            return None
        return self._write(filename, files)

    def _group_key(self, filename: str) -> str:
        # Triton's key leaves this out, though it changes which files there are.
        kind = "binaries" if _is_set("store_binary_only", "TRITON_STORE_BINARY_ONLY") else "group"
        return f"{SCHEMA} {kind} {self.key} {filename}"

    def _file_key(self, filename: str) -> str:
        # Triton's key for host code does not name the C library that it was linked with.
        kind = "-".join(["host", *platform.libc_ver()]) if HOST_CODE.search(filename) else "file"
        return f"{SCHEMA} {kind} {self.key} {filename}"


def _is_set(knob: str, variable: str) -> bool:
    """One of Triton's settings. Before 3.4 it has no knobs, and reads only the variable."""
    knobs = getattr(triton, "knobs", None)
    return bool(getattr(knobs.compilation, knob)) if knobs else os.environ.get(variable) == "1"


def _wants_own_compile() -> bool:
    """An overridden kernel must not pass for the real one, and a dump needs the compile to run."""
    return (
        _is_set("override", "TRITON_KERNEL_OVERRIDE")
        or _is_set("dump_ir", "TRITON_KERNEL_DUMP")
        or _is_set("always_compile", "TRITON_ALWAYS_COMPILE")
    )


def _may_share(filename: str) -> bool:
    opted_in = os.environ.get("KILN_TRITON_SHARE_HOST_CODE", "").lower() in ("1", "true", "yes", "on")
    return opted_in or not HOST_CODE.search(filename)


def _publish(lease: Lease, filename: str, files: Mapping[str, bytes]) -> None:
    # Triton keys a configuration's `ir_override` by its path, which says nothing on another machine.
    if all(map(_may_share, files)) and not json.loads(files[filename]).get("ir_override"):
        lease.commit(files)
