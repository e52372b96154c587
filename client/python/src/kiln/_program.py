"""Compiled programs, and calling their functions. Each call goes through libkiln_python.so."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import ModuleType
from typing import Any

from kiln import _installed
from kiln._errors import call_failure, failure

#: As `numpy.dtype.isbuiltin`.
OF_ANOTHER_PACKAGE = 2

#: A parameter's type as MLIR spells it, that of its elements, and the name of their dtype.
Parameter = tuple[str, str, str]

Function = Callable[..., Any]


@cache
def _runtime() -> ModuleType:
    places = _installed.runtime_places()
    path = next((str(place) for place in places if place.is_file()), None)
    if path is None:
        where = " or ".join(map(str, places))
        raise failure("toolchain", f"kiln.load needs {where}; put `kiln` on PATH, or set KILN_PYTHON_RUNTIME")
    loader = importlib.machinery.ExtensionFileLoader("kiln_python", path)
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(loader.name, loader, origin=path))
    loader.exec_module(module)
    return module


class Program:
    """Its functions are its attributes and its items. Any thread may call them, and a call releases the GIL.

    A function takes arrays of NumPy or of whatever has DLPack, and numbers for scalars. It gives one NumPy array, or a
    tuple of them.
    """

    def __init__(
        self,
        artifact: bytes,
        threads: int | None,
        device: str | None,
        adapt: Callable[[Function], Function] = lambda function: function,
    ) -> None:
        if threads is not None and threads < 1:
            raise failure("request", f"threads is a number from 1 on, not {threads}")
        loaded = _runtime().Program(artifact, threads, device)
        self._functions: dict[str, Function] = {}
        for name, (arguments, results) in loaded.signatures():
            dtypes = [_dtype(result) for result in results]
            self._functions[name] = adapt(loaded.function(name, dtypes, partial(_convert_and_call, name, arguments)))
        # ONNX names its one function after the graph.
        alias = {"main": next(iter(self._functions.values()))} if len(self._functions) == 1 else {}
        self._callable = alias | self._functions
        vars(self).update({name: function for name, function in self._callable.items() if not name.startswith("_")})

    def __getitem__(self, name: str) -> Function:
        if name not in self._callable:
            raise KeyError(f"there is no function {name!r}; the functions are: {', '.join(self)}")
        return self._callable[name]

    def __getattr__(self, name: str) -> Function:
        names = ", ".join(vars(self).get("_functions", ()))
        raise AttributeError(f"there is no function {name!r}; the functions are: {names}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __repr__(self) -> str:
        return f"<kiln.Program with {', '.join(self)}>"


def _small_float(element: str) -> str | None:
    """What ml_dtypes and PyTorch call a float that NumPy lacks."""
    if element.startswith(("f8", "f6E", "f4")):
        return f"float{element[1]}_{element[2:].lower()}"
    return "bfloat16" if element == "bf16" else None


def _plain_dtype(parameter: Parameter) -> Any:
    import numpy as np

    name = parameter[2]
    return np.dtype(f"V{int(name[4:]) // 8}" if name.startswith("void") else name)


def _dtype(parameter: Parameter) -> Any:
    """Floats that NumPy lacks are those of ml_dtypes where that is installed, and else their bits."""
    import numpy as np

    plain, own = _plain_dtype(parameter), _small_float(parameter[1])
    if own and importlib.util.find_spec("ml_dtypes"):
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), own, plain))
    return plain


def _convert_and_call(name: str, parameters: list[Parameter], function: Function, given: tuple[Any, ...]) -> Any:
    """For arguments that are not all plain arrays."""
    import numpy as np

    plain, copied_memrefs = [], []
    for position, (argument, parameter) in enumerate(zip(given, parameters, strict=True)):
        try:
            array = _as_array(argument, parameter)
        except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
            raise call_failure("request", f"argument {position} of `{name}`, {parameter[0]}: {error}") from error
        plain.append(np.asarray(array, array.dtype.newbyteorder("="), order="C"))
        if parameter[0].startswith("memref") and plain[-1] is not array and array.flags.writeable:
            copied_memrefs.append((array, plain[-1], plain[-1].tobytes()))
    results = function(*plain)
    for array, copy, before in copied_memrefs:
        # Another argument may be the same memory.
        if copy.tobytes() != before:
            array[...] = copy
    return results


def _as_array(argument: Any, parameter: Parameter) -> Any:
    """With one of NumPy's own dtypes."""
    import numpy as np

    def require_small_float(name: str) -> None:
        if name != _small_float(parameter[1]):
            raise TypeError(f"it needs {parameter[1]}, and got {name}")

    if type(argument) in (bool, int, float, complex):
        argument = _from_number(argument, parameter)
    if (torch := sys.modules.get("torch")) and isinstance(argument, torch.Tensor):
        argument = argument.detach().resolve_conj().resolve_neg()
        if argument.is_floating_point() and argument.dtype not in (torch.float16, torch.float32, torch.float64):
            require_small_float(str(argument.dtype).removeprefix("torch."))
            argument = argument.view(getattr(torch, parameter[2]))
    if isinstance(argument, np.ndarray | np.generic) or type(argument).__module__.startswith("jax"):
        array = np.asarray(argument)
    elif hasattr(argument, "__dlpack__"):
        array = np.from_dlpack(argument)
    else:
        raise TypeError(f"it needs an array, and got a {type(argument).__name__}")
    if array.dtype.isbuiltin == OF_ANOTHER_PACKAGE:
        require_small_float(array.dtype.name)
        return array.view(_plain_dtype(parameter))
    if array.dtype.kind not in "biufcV" or array.dtype.hasobject:
        raise TypeError(f"it needs numbers, and got {array.dtype}")
    return array


def _from_number(number: complex, parameter: Parameter) -> Any:
    import numpy as np

    dtype, is_float = _dtype(parameter), parameter[1].startswith(("f", "bf"))
    fits = np.can_cast(np.result_type(number, "f4" if is_float else dtype), "f8" if is_float else dtype)
    if not fits or (is_float and dtype.kind == "u"):
        raise TypeError(f"it needs {parameter[1]}, and got the {type(number).__name__} {number}")
    return np.array(number, dtype)
