"""From a framework's own object to MLIR, by that framework's own exporter. Each is imported only when it is needed."""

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
    with tempfile.TemporaryDirectory(prefix="kiln-onnx") as folder:
        output = Path(folder, "model.mlir")
        try:
            imports = onnx.load(path, format="protobuf", load_external_data=False).opset_import
            is_old = any(entry.domain in ("", "ai.onnx") and entry.version < ONNX_OPSET for entry in imports)
            flags = [f"-o={output}", f"--temp-dir={folder}", *([f"--opset-version={ONNX_OPSET}"] if is_old else [])]
            # External data lies beside the name that was given, even if that is a link.
            importer.main(importer.parse_arguments([str(path.absolute()), *flags]))
        except Exception as error:
            raise failure("input", f"{path}: cannot import it as an ONNX model: {error}") from error
        return output.read_bytes()


def from_object(model: Any) -> tuple[str, Adapter]:
    """Also what makes its function take the arguments that the framework's does."""
    if hasattr(model, "mlir_module") and hasattr(model, "module_kept_var_idx"):
        return model.mlir_module(), lambda function: _as_jax_calls(model, function)
    if hasattr(model, "graph_signature"):
        if not importlib.util.find_spec("torch_mlir"):
            raise failure("request", "to import a PyTorch program, `pip install torch-mlir`")
        own = importlib.import_module("kiln._torch_export")
        return own.to_mlir(model), lambda function: own.as_torch_calls(model, function)
    kinds = "a module's text or bytes, a Path, an Artifact, a result of jax.export, or a program of torch.export"
    raise failure("request", f"kiln.load takes {kinds}, and got {type(model).__name__}")


def _as_jax_calls(exported: Any, function: Function) -> Function:
    """The module takes the leaves that it uses, after the number of a platform if it serves several."""
    jax, platforms = importlib.import_module("jax"), list(exported.platforms)
    first = [platforms.index("cpu") if "cpu" in platforms else 0] if len(platforms) > 1 else []

    def plain(leaf: Any) -> Any:
        is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return jax.random.key_data(leaf) if is_key else leaf

    def call(*arguments: Any, **named: Any) -> Any:
        leaves, tree = jax.tree.flatten((arguments, named))
        if tree != exported.in_tree:
            raise call_failure("request", f"`main` takes the arguments {exported.in_tree}, and got {tree}")
        return function(*first, *(plain(leaves[index]) for index in exported.module_kept_var_idx))

    return call
