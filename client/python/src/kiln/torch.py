"""The back end of `torch.compile(model, backend="kiln")`, for inference on tensors in the host's memory.

`options={"target": ..., "threads": ..., "device": ...}` are as for `kiln.load`. Weights are arguments, so they are not
copied, and other weights need no compile. Each new set of shapes is compiled when it first comes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd

import kiln


class _Specialised(torch.nn.Module):  # type: ignore[misc]
    """A graph in terms of its tensors alone. Its other arguments and results are sizes, which these fix."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: Sequence[Any], options: dict[str, Any]) -> None:
        super().__init__()
        self.graph, self.arguments = graph, _without_tensors(arguments)
        tensors = tuple(argument.detach().contiguous() for argument in _tensors(arguments))
        results: list[Any] = []
        self.note = results.append
        exported = torch.export.export(self, tensors, strict=False)
        self.results = results[-1]
        self.function = kiln.load(exported, **options).main

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self.graph(*_with_tensors(self.arguments, tensors))
        self.note(_without_tensors(results))
        return tuple(_tensors(results))

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        arrays = self.function(*_tensors(arguments))
        arrays = arrays if isinstance(arrays, tuple) else () if arrays is None else (arrays,)
        dtypes = (result for result in self.results if isinstance(result, torch.dtype))
        tensors = [_from_array(array, dtype) for array, dtype in zip(arrays, dtypes, strict=True)]
        return _with_tensors(self.results, tensors)


def _tensors(values: Sequence[Any]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]


def _without_tensors(values: Sequence[Any]) -> list[Any]:
    """A dtype stands for each."""
    return [value.dtype if isinstance(value, torch.Tensor) else value for value in values]


def _with_tensors(values: Sequence[Any], tensors: Sequence[torch.Tensor]) -> list[Any]:
    rest = iter(tensors)
    return [next(rest) if isinstance(value, torch.dtype) else value for value in values]


def _from_array(array: Any, dtype: torch.dtype) -> torch.Tensor:
    if dtype == torch.bfloat16:
        return torch.from_numpy(array.view("uint16")).view(dtype)
    return torch.from_numpy(array).to(dtype)


def backend(graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None) -> Any:
    def compile_forward(functional: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        compiled: dict[tuple[Any, ...], _Specialised] = {}

        def run(*arguments: Any) -> list[Any]:
            key = tuple(value.shape if isinstance(value, torch.Tensor) else value for value in arguments)
            if key not in compiled:
                compiled[key] = _Specialised(functional, arguments, options or {})
            return compiled[key].run(arguments)

        return make_boxed_func(run)  # type: ignore[no-any-return]

    # It takes mutation and aliasing out of the graph.
    return aot_autograd(fw_compiler=compile_forward)(graph, examples)
