"""From a framework's own object to MLIR, by that framework's own exporter. None of them is imported until it is needed."""

import importlib
import importlib.util
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kiln._errors import call_failure, failure
from kiln._program import Function

Adapter = Callable[[Function], Function]

#: torch-mlir has most of ONNX's ops only from this version on.
ONNX_OPSET = 17

#: IREE's compiler carries the same importer.
ONNX_IMPORTERS = {"torch_mlir": "torch_mlir.tools.import_onnx", "iree": "iree.compiler.tools.import_onnx"}


def is_onnx(head: bytes) -> bool:
    """A model starts with its `ir_version`, which no text does."""
    return head[:1] == b"\x08"


def from_onnx(path: Path) -> bytes:
    name = next((module for package, module in ONNX_IMPORTERS.items() if importlib.util.find_spec(package)), None)
    if not name or not importlib.util.find_spec("onnx"):
        raise failure("request", f"{path} is an ONNX model; to import it, `pip install onnx torch-mlir`")
    importer, onnx = importlib.import_module(f"{name}.__main__"), importlib.import_module("onnx")
    imports = onnx.load(path, format="protobuf", load_external_data=False).opset_import
    is_old = any(entry.domain in ("", "ai.onnx") and entry.version < ONNX_OPSET for entry in imports)
    with tempfile.TemporaryDirectory(prefix="kiln-onnx") as folder:
        output = Path(folder, "model.mlir")
        flags = [f"-o={output}", f"--temp-dir={folder}", *([f"--opset-version={ONNX_OPSET}"] if is_old else [])]
        importer.main(importer.parse_arguments([str(path.resolve()), *flags]))
        return output.read_bytes()


def from_object(model: Any) -> tuple[str, Adapter]:
    """Also what makes its function take the arguments that the framework's does."""
    if hasattr(model, "mlir_module") and hasattr(model, "module_kept_var_idx"):
        return model.mlir_module(), lambda function: _as_jax_calls(model, function)
    if hasattr(model, "graph_signature"):
        if not importlib.util.find_spec("torch_mlir"):
            raise failure("request", "to import a PyTorch program, `pip install torch-mlir`")
        fx, fused = (importlib.import_module(name) for name in ("torch_mlir.fx", "kiln._fused_torch_ops"))
        table = fx.get_decomposition_table() | fused.DECOMPOSITIONS
        module = fx.export_and_import(model, output_type="raw", decomposition_table=table)
        return str(module), lambda function: _as_torch_calls(model, function)
    kinds = "a module's text or bytes, a Path, a result of jax.export, or a program of torch.export"
    raise failure("request", f"kiln.load takes {kinds}, and not a {type(model).__name__}")


def _as_jax_calls(exported: Any, function: Function) -> Function:
    """The module takes the leaves that it uses, after the number of a platform if it serves several."""
    leaves, platforms = importlib.import_module("jax").tree.leaves, list(exported.platforms)
    first = [platforms.index("cpu") if "cpu" in platforms else 0] if len(platforms) > 1 else []

    def call(*arguments: Any, **named: Any) -> Any:
        flat = leaves((arguments, named))
        if len(flat) != len(exported.in_avals):
            raise call_failure("request", f"`main` takes {len(exported.in_avals)} arguments, and got {len(flat)}")
        return function(*first, *(flat[index] for index in exported.module_kept_var_idx))

    return call


def _as_torch_calls(program: Any, function: Function) -> Function:
    """The module takes the leaves, with named arguments in the order of the export."""
    leaves, names = importlib.import_module("torch.utils._pytree").tree_leaves, list((program.example_inputs or [(), {}])[1])

    def call(*arguments: Any, **named: Any) -> Any:
        if unknown := set(named) - set(names):
            raise call_failure("request", f"`main` has no argument {min(unknown)!r}")
        return function(*leaves((arguments, [named[name] for name in names if name in named])))

    return call
