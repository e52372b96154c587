"""A key for one of CuPy's kernels that means the same on every machine.

CuPy's own key covers the paths of include folders, and not what is in them. So it differs between two equal
installs, and is equal for two machines whose users have different headers at one path. A cache is told only the
key's hash, so the rest comes from the variables of the function that compiles.
"""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cupy
from blake3 import blake3

#: Opens every key. Change it whenever keys or groups change their meaning.
SCHEMA = "1"
#: Options of NVRTC and nvcc that bring in files, or pass on options that may.
READS_FILES = re.compile(
    r"(?:^|[\s,=])(?:-I|-i(?:nclude|system|quote|dirafter|macros)|-optf|-use-pch|-[lL](?!ineinfo)"
    r"|--(?:include-path|pre-include|system-include|options-file|use-pch|library))"
)
INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]*(.*)", re.MULTILINE)
HEADER = re.compile(r'<([^>]+)>|"([^"]+)"')


def portable(name: str, variables: Mapping[str, Any]) -> str | None:
    """None if the kernel may depend on a file that is neither CuPy's nor CUDA's."""
    from cupy.cuda.compiler import _hash_hexdigest

    hashed = variables["key_src"]
    parts = hashed if isinstance(hashed, tuple) else (hashed,)
    digest, _, kind = name.partition(".")
    if _hash_hexdigest(*parts) != digest:
        raise LookupError("its key covers more than key_src")

    labels: dict[str, str] = {}
    for option in variables["options"]:
        if option.startswith("-I") and (label := _label(option[2:])):
            labels[option[2:]] = label
        elif READS_FILES.search(option):
            return None
    if not all(_is_installed(operand, labels) for operand in INCLUDE.findall(variables["source"])):
        return None

    # The options are in the first part.
    settings, *rest = (part.decode() if isinstance(part, bytes) else part for part in parts)
    for folder, label in labels.items():
        settings = settings.replace(repr(f"-I{folder}"), label)
    return f"{SCHEMA} {cupy.__version__} {kind} {blake3(repr([settings, *rest]).encode()).hexdigest()}"


@functools.cache
def _label(folder: str) -> str | None:
    """What stands for a folder of CuPy's or CUDA's headers, wherever it is installed."""
    path, package = Path(folder).resolve(), Path(cupy.__file__).parent.resolve()
    if path.is_relative_to(package):
        return f"<cupy {path.relative_to(package)}>"
    try:
        # This header states the toolkit's version.
        return f"<cuda {blake3((path / 'cuda_runtime_api.h').read_bytes()).hexdigest()}>"
    except OSError:
        return None


def _is_installed(operand: str, folders: Mapping[str, str]) -> bool:
    """Whether what follows an `#include` can only name a header of the compiler or of `folders`."""
    if not (match := HEADER.match(operand)):
        return False
    header = Path(match[1] or match[2])
    if header.is_absolute() or ".." in header.parts:
        return False
    return bool(match[1]) or any((folder / header).is_file() for folder in folders)
