"""From a program of `torch.export` to MLIR, and from the arguments that it takes to those of its function."""

from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx._pytree import tree_flatten_spec
from torch_mlir import fx

from kiln._errors import call_failure, failure
from kiln._fused_torch_ops import DECOMPOSITIONS
from kiln._program import Function


def to_mlir(program: torch.export.ExportedProgram) -> str:
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.as_strided.default):
        # torch-mlir takes every tensor to be in row-major order.
        if not node.args[0].meta["val"].is_contiguous():
            raise failure("input", "`as_strided` of a tensor that is not contiguous cannot be lowered")
    # This is a copy, in which each mutation has become a result.
    functional = program.run_decompositions(fx.get_decomposition_table() | DECOMPOSITIONS)
    signature = functional.graph_signature
    if changed := [spec.target for spec in signature.output_specs if spec.kind != OutputKind.USER_OUTPUT]:
        raise failure(
            "input",
            f"the program changes `{changed[0]}`, and kiln's change no argument or buffer; "
            'call `eval()` before the export, or use torch.compile(backend="kiln")',
        )
    # The export has put their values in the graph.
    for node, spec in zip(functional.graph.find_nodes(op="placeholder"), list(signature.input_specs), strict=True):
        if isinstance(spec.arg, ConstantArgument):
            functional.graph.erase_node(node)
            signature.input_specs.remove(spec)
    return str(fx.export_and_import(functional, output_type="raw", decomposition_table={}))


def as_torch_calls(program: torch.export.ExportedProgram, function: Function) -> Function:
    tree = program.call_spec.in_spec
    specs = [spec.arg for spec in program.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]

    def call(*arguments: Any, **named: Any) -> Any:
        try:
            leaves = tree_flatten_spec((arguments, named), tree)
            if len(leaves) != len(torch.utils._pytree.tree_leaves((arguments, named))):
                raise ValueError("there are more")
        except (KeyError, IndexError, TypeError, ValueError, RuntimeError, AssertionError) as error:
            names = ", ".join(spec.name for spec in specs)
            raise call_failure("request", f"`main` takes {names}, arranged as in the export: {error}") from error
        for leaf, spec in zip(leaves, specs, strict=True):
            if isinstance(spec, ConstantArgument) and (type(leaf) is not type(spec.value) or leaf != spec.value):
                raise call_failure("request", f"the export has fixed `{spec.name}` as {spec.value!r}, not {leaf!r}")
        return function(
            *(leaf for leaf, spec in zip(leaves, specs, strict=True) if not isinstance(spec, ConstantArgument))
        )

    return call
