"""The back end of `torch.compile(model, backend="kiln")`, for inference on tensors in the host's memory.

`options={"target": ..., "threads": ..., "device": ...}` are as for `kiln.load`. Weights are arguments, so they are not
copied, and other weights need no compile. Each new set of shapes is compiled when it first comes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses import FakeTensorMode

import kiln


class _Layout(NamedTuple):
    """What stands for a tensor among other values."""

    dtype: torch.dtype
    strides: tuple[int, ...]


class _Specialised(torch.nn.Module):  # type: ignore[misc]
    """A graph in terms of its tensors alone. Its other arguments and results are sizes, which these fix."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: Sequence[Any], options: dict[str, Any]) -> None:
        super().__init__()
        self.graph, self.arguments = graph, _without_tensors(arguments)
        tensors = tuple(argument.detach() for argument in _tensors(arguments))
        with FakeTensorMode(allow_non_fake_inputs=True) as mode:
            fakes = [mode.from_tensor(tensor) for tensor in tensors]
            self.results = _without_tensors(graph(*_with_tensors(self.arguments, fakes)))
        self.function = kiln.load(torch.export.export(self, tensors, strict=False), **options).main

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(_tensors(self.graph(*_with_tensors(self.arguments, tensors))))

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        arrays = self.function(*_tensors(arguments))
        arrays = arrays if isinstance(arrays, tuple) else () if arrays is None else (arrays,)
        layouts = (result for result in self.results if isinstance(result, _Layout))
        return _with_tensors(self.results, [_from_array(*pair) for pair in zip(arrays, layouts, strict=True)])


def _tensors(values: Sequence[Any]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]


def _without_tensors(values: Sequence[Any]) -> list[Any]:
    return [_Layout(value.dtype, value.stride()) if isinstance(value, torch.Tensor) else value for value in values]


def _with_tensors(values: Sequence[Any], tensors: Sequence[torch.Tensor]) -> list[Any]:
    rest = iter(tensors)
    return [next(rest) if isinstance(value, _Layout) else value for value in values]


def _from_array(array: Any, layout: _Layout) -> torch.Tensor:
    if layout.dtype == torch.bfloat16:
        tensor = torch.from_numpy(array.view("uint16")).view(layout.dtype)
    else:
        tensor = torch.from_numpy(array).to(layout.dtype)
    if tensor.stride() == layout.strides:
        return tensor
    # What follows a break in the graph has been traced with these strides. No element may be written twice.
    strided = torch.empty_strided(tensor.shape, layout.strides, dtype=layout.dtype)
    distinct = tuple(slice(None if stride else 1) for stride in layout.strides)
    strided[distinct] = tensor[distinct]
    return strided


def backend(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None, mode: str | None = None
) -> Any:
    """Every `mode` is the same to kiln."""

    def compile_forward(functional: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        compiled: dict[tuple[Any, ...], _Specialised] = {}

        def run(*arguments: Any) -> list[Any]:
            key = tuple((it.shape, it.stride()) if isinstance(it, torch.Tensor) else it for it in arguments)
            if key not in compiled:
                compiled[key] = _Specialised(functional, arguments, options or {})
            return compiled[key].run(arguments)

        return make_boxed_func(run)  # type: ignore[no-any-return]

    # It takes mutation and aliasing out of the graph.
    return aot_autograd(fw_compiler=compile_forward)(graph, examples)
