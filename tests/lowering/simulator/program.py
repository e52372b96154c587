"""Runs a whole program for `nvvm` or `rocdl`, compiled with `--kernels llvm`.

It is a second loader, written from docs/program-abi.md: the table is Python, and each launch goes to the simulator. A
buffer starts as bytes of 0x5a and ends at a page that cannot be read. It has the entries that functions on tensors use.

    python -m simulator.program PROGRAM ARGUMENTS.npz RESULTS.npz
"""

import ctypes
import itertools
import mmap
import sys
import tempfile
from collections.abc import Callable
from ctypes import c_int64, c_uint32, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from harness import tool
from kiln.v1.program_pb2 import Program

from . import host
from .retarget import ENTRY, retarget

Entry = ctypes.CFUNCTYPE(c_int64, c_void_p, c_int64, c_int64, c_int64, c_int64)
ENTRIES = ["allocate", "borrow", "retain", "release", "own", "read", "write", "launch", "give", "fail"]


def words(address: int, count: int) -> list[int]:
    return list((c_int64 * count).from_address(address))


class Buffer:
    def __init__(self, contents: bytes, is_constant: bool = False) -> None:
        self.size, self.references, self.is_constant = len(contents), 1, is_constant
        pages = -(-self.size // mmap.PAGESIZE) * mmap.PAGESIZE
        self.memory = mmap.mmap(-1, pages + mmap.PAGESIZE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        assert ctypes.CDLL(None).mprotect(c_void_p(start + pages), mmap.PAGESIZE, 0) == 0
        self.address = start + pages - self.size
        ctypes.memmove(self.address, contents, self.size)

    def contents(self) -> bytes:
        return ctypes.string_at(self.address, self.size)


class Loader:
    def __init__(self, path: Path, folder: Path) -> None:
        ctypes.CDLL(str(host.runtime()), ctypes.RTLD_GLOBAL)
        self.library, self.folder = ctypes.CDLL(str(path)), folder
        length = c_int64.in_dll(self.library, "kiln_program").value
        self.program = Program.FromString(self.data("kiln_program", 8 + length)[8:])
        tool("llvm-objcopy-22", f"--dump-section=.kiln.constants={folder}/constants", path, folder / "copy")
        with (folder / "constants").open("rb") as section:
            self.buffers = {}
            for nth, size in enumerate(self.program.constant_sizes):
                self.buffers[nth] = Buffer(section.read(size + -size % 64)[:size], True)
        self.numbers = itertools.count(len(self.buffers))
        self.results: dict[str, Any] = {}
        self.failure: BaseException | None = None
        self.kernel = cache(self.build)

    def data(self, symbol: str, size: int) -> bytes:
        return bytes((ctypes.c_char * size).in_dll(self.library, symbol))

    def build(self, number: int) -> Any:
        image, manifest, folder = self.program.images[number], self.program.manifest, self.folder / str(number)
        folder.mkdir()
        (folder / "image.ll").write_bytes(self.data(f"kiln_image_{image}", self.program.image_sizes[image]))
        text = host.without_masked_accesses(folder / "image.ll")
        library = host.build(retarget(text, manifest.kernels[number].name, manifest.target, 0), folder)
        return ctypes.CDLL(str(library))[ENTRY]

    def add(self, contents: bytes) -> int:
        self.buffers[number := next(self.numbers)] = Buffer(contents)
        return number

    def allocate(self, size: int, *_: int) -> int:
        return self.add(b"\x5a" * size)

    def borrow(self, address: int, size: int, *_: int) -> int:
        return self.add(ctypes.string_at(address, size))

    def retain(self, buffer: int, *_: int) -> None:
        self.buffers[buffer].references += 1

    def release(self, buffer: int, *_: int) -> None:
        self.buffers[buffer].references -= 1
        if not (self.buffers[buffer].references or self.buffers[buffer].is_constant):
            del self.buffers[buffer]

    def own(self, buffer: int, *_: int) -> int:
        copy = self.add(self.buffers[buffer].contents())
        self.release(buffer)
        return copy

    def read(self, buffer: int, offset: int, address: int, size: int) -> None:
        assert 0 <= offset <= self.buffers[buffer].size - size
        ctypes.memmove(address, self.buffers[buffer].address + offset, size)

    def write(self, buffer: int, address: int, size: int, *_: int) -> None:
        assert size <= self.buffers[buffer].size
        ctypes.memmove(self.buffers[buffer].address, address, size)

    def launch(self, number: int, address: int, *_: int) -> None:
        kernel = self.program.manifest.kernels[number]
        given = words(address, 7 + len(kernel.bindings) + kernel.constants)
        buffers, constants = given[7 : 7 + len(kernel.bindings)], given[7 + len(kernel.bindings) :]
        bindings = (c_void_p * len(buffers))(*(self.buffers[buffer].address for buffer in buffers))
        passed, grid, size = ((c_uint32 * len(each))(*each) for each in (constants, given[:3], given[3:6]))
        for z, y, x in itertools.product(*map(range, given[2::-1])):
            self.kernel(number)(bindings, passed, (c_uint32 * 3)(x, y, z), grid, size)

    def give(self, nth: int, buffer: int, shape: int, *_: int) -> None:
        self.results[str(nth)] = np.frombuffer(self.buffers[buffer].contents(), np.uint8)
        self.release(buffer)

    def fail(self, message: int, *_: int) -> None:
        raise RuntimeError(*(own.text for own in self.program.messages if own.number == message))

    def call(self, arguments: list[Any]) -> None:
        """Calls the first function, and leaves the bytes of its results."""

        def entry(method: Callable[..., int | None]) -> Any:
            def guarded(_: int, *given: int) -> int:
                try:
                    return method(*given) or 0
                except BaseException as error:
                    self.failure = error
                    return -1

            return Entry(guarded)

        table = (Entry * len(ENTRIES))(*(entry(getattr(self, name)) for name in ENTRIES))
        flat = [word for array in arguments for word in (array.ctypes.data, *array.shape)]
        self.library.kiln_enter(table, None, self.library.kiln_function_0, (c_int64 * len(flat))(*flat))
        if self.failure:
            raise self.failure
        # Only the word in which kernels report a failure is left to the loader.
        assert [buffer.size for buffer in self.buffers.values() if not buffer.is_constant] in ([], [4]), "a leak"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="kiln-test") as scratch:
        loader = Loader(Path(sys.argv[1]), Path(scratch))
        loader.call(list(np.load(sys.argv[2]).values()))
        np.savez(sys.argv[3], **loader.results)
