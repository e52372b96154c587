"""ONNX, held to ONNX Runtime's results; and what a changed model costs."""

import json
import subprocess
import sys
from pathlib import Path

import harness
import kiln
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

X = np.random.default_rng(0).standard_normal((2, 8, 10, 10)).astype("f4")


def network(path, seed=0, middle="Relu", batch=2):
    """Three convolutions of which the last two are alike, and a classifier."""
    random, nodes, weights = np.random.default_rng(seed), [], []

    def op(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [f"v{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def weight(*shape):
        weights.append(numpy_helper.from_array(random.standard_normal(shape).astype("f4") / 8, f"w{len(weights)}"))
        return weights[-1].name

    x = op(middle, op("Conv", "x", weight(16, 8, 3, 3), weight(16), strides=[2, 2]))
    for _ in range(2):
        x = op("Relu", op("Conv", x, weight(16, 16, 1, 1), weight(16)))
    y = op("Softmax", op("Gemm", op("Flatten", op("GlobalAveragePool", x)), weight(20, 16), weight(20), transB=1))
    ends = [helper.make_tensor_value_info(name, 1, [batch, *shape]) for name, shape in (("x", X.shape[1:]), (y, [20]))]
    graph = helper.make_graph(nodes, "classifier", ends[:1], ends[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def imported(path):
    tool = Path(sys.executable).with_name("torch-mlir-import-onnx")
    harness.tool(tool, path, "--opset-version=17", "-o", path.with_suffix(".mlir"))
    return path.with_suffix(".mlir")


def expected(path, x=X):
    return onnxruntime.InferenceSession(path).run(None, {"x": x})


@pytest.mark.parametrize("batch", [2, "batch"])
def test_an_imported_model_gives_onnx_runtimes_results(check, tmp_path, batch):
    path = network(tmp_path / "model.onnx", batch=batch)
    check(imported(path), [X], expected(path))


@pytest.mark.parametrize("batch", [2, "batch"])
def test_irees_input_form_gives_onnx_runtimes_results(check, tmp_path, batch):
    path, iree = network(tmp_path / "model.onnx", batch=batch), harness.ROOT / "target/python/iree/bin/iree-compile"
    text = harness.tool(iree, imported(path), "--compile-to=input")
    assert "hal.tensor.import" in text
    check(text.replace("\n", "\r\n"), [X], expected(path))


def test_python_takes_the_file_and_the_command_says_how_to_import_it(command, tmp_path):
    path = network(tmp_path / "model.onnx")
    np.testing.assert_allclose(kiln.load(path).main(X), expected(path)[0], 1e-5)
    assert "torch-mlir-import-onnx" in command.refusal(path, "cpu", "--emit=program")
    assert "--emit program" in command.refusal(imported(path), "cpu")


def test_a_link_to_a_file_with_external_data(tmp_path):
    whole, link = network(tmp_path / "whole.onnx"), tmp_path / "snapshot/model.onnx"
    link.parent.mkdir()
    onnx.save(onnx.load(whole), link, save_as_external_data=True, location="weights.bin")
    link.symlink_to(link.rename(tmp_path / "blob"))
    np.testing.assert_allclose(kiln.load(link).main(X), expected(whole)[0], 1e-5)


def test_a_file_that_is_cut_short_is_named(tmp_path):
    path = network(tmp_path / "model.onnx")
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(kiln.CompileError, match=r"model\.onnx: cannot import"):
        kiln.load(path)


def test_an_unknown_op_is_refused_by_its_name_and_line(tmp_path):
    text = imported(network(tmp_path / "model.onnx")).read_text().replace("onnx.Softmax", "onnx.Unheard")
    with pytest.raises(kiln.CompileError, match=r"`onnx\.Unheard`") as refusal:
        kiln.load(text)
    assert "onnx.Unheard" in text.splitlines()[refusal.value.diagnostics[0].line - 1]


@pytest.mark.parametrize("target", ["cpu", "nvvm:sm_80"])
def test_only_what_changed_is_compiled(tmp_path, target):
    def compile(*flags, **changes):
        source = imported(network(tmp_path / "model.onnx", **changes))
        line = command("compile", source, "-t", target, "--emit=program", "-o", tmp_path / "model.so", "--json", *flags)
        return json.loads(line)["units_compiled"]

    with harness.daemon() as address:
        command = harness.Kiln(address, tmp_path)
        # The host's code, the glue, and a dispatch for the first layer and one for the next two.
        assert compile() > 4
        units = json.loads(command("stats", "--json"))["units_compiled"]
        assert compile(seed=1) == 0
        assert json.loads(command("stats", "--json"))["units_compiled"] == units, "the import is cached too"
        assert compile("--check", middle="Sigmoid") == 1


def test_a_daemon_without_the_tool_says_how_to_get_it_and_serves_the_rest(tmp_path):
    with harness.daemon(KILN_TORCH_MLIR_OPT=tmp_path / "nothing") as address:
        command = harness.Kiln(address, tmp_path)
        assert "MISSING; used for cpu program" in command("doctor")
        model = imported(network(tmp_path / "model.onnx"))
        done = subprocess.run(command.command("run", model, "-t", "cpu"), capture_output=True, text=True)
        assert (done.returncode, "pip install" in done.stderr) == (3, True)
        command.compile(harness.ROOT / "examples/programs/layer.mlir", "cpu", "program")
