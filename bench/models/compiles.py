"""How long a compile takes, and what a call costs beyond its work."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import kiln
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from ..measure import Bench, Command, Daemon, medians, process_time, row, run, time_ratio, timed
from .peers import IREE

MODELS = {"resnet18": "ResNet-18", "minilm": "MiniLM"}


def imported(model: onnx.ModelProto, name: str) -> str:
    onnx.save(model, "model.onnx")
    run(Path(sys.executable).with_name("torch-mlir-import-onnx"), "model.onnx", "-o", name)
    return name


def with_other_weights(model: onnx.ModelProto, seed: int) -> onnx.ModelProto:
    other = onnx.ModelProto.FromString(model.SerializeToString())
    for weight in other.graph.initializer:
        if (array := numpy_helper.to_array(weight)).dtype == np.float32 and array.size >= 16:
            values = np.random.default_rng(seed).standard_normal(array.shape, np.float32)
            weight.CopyFrom(numpy_helper.from_array(array + values / 100, weight.name))
    return other


def with_another_layer(model: onnx.ModelProto) -> onnx.ModelProto:
    """One activation in the middle becomes a `tanh`."""
    other = onnx.ModelProto.FromString(model.SerializeToString())
    activations = [node for node in other.graph.node if node.op_type in ("Relu", "Erf")]
    activations[len(activations) // 2].op_type = "Tanh"
    return other


def family(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, (task / "children").read_text().split())
    return [pid, *(member for child in children for member in family(child))]


def peak_megabytes(bench: Bench, command: Command, *others: int) -> float:
    """Of the command, of these processes, and of all their children together. A shared page counts once."""
    process, peak = bench.start(command), 0
    while process.poll() is None:
        total = 0
        for pid in [member for root in (process.pid, *others) for member in family(root)]:
            with suppress(OSError, IndexError):
                total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        peak = max(peak, total)
        time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"{command} ended with status {process.returncode}")
    return peak * 1024 / 1e6


def compile_command(daemon: Daemon, source: str) -> Command:
    return daemon.command("compile", source, "-t", "cpu:native", "--emit=program", "-o", "model.so")


def rows(bench: Bench) -> Iterator[str]:
    assert bench.corpus
    for name, title in MODELS.items():
        yield from of_one_model(bench, bench.corpus / name / "model.onnx", title)


def of_one_model(bench: Bench, path: Path, name: str) -> Iterator[str]:
    model = onnx.load(path)
    source = imported(model, "model.mlir")

    def cold(number: int) -> float:
        daemon = bench.daemon(f"{name}-{number}")
        seconds = process_time(compile_command(daemon, source))
        daemon.expect(compiles=1)
        daemon.stop()
        return seconds

    ours, theirs = medians(3, cold, lambda _: process_time([*IREE, source, "-o=model.vmfb"]))
    yield time_ratio(f"{name}, cold", ours, "`iree-compile`", theirs, 0.7)

    daemon = bench.daemon(name)
    own = peak_megabytes(bench, compile_command(daemon, source), daemon.process.pid)
    peers = peak_megabytes(bench, [*IREE, source, "-o=model.vmfb"])
    yield row(
        "Its peak memory", f"{own:.0f} MB", f"`iree-compile`: {peers:.0f} MB", f"{own / peers:.3g}", "≤ 1", own <= peers
    )

    units = daemon.stats()["units_compiled"]
    (again,) = medians(
        3, lambda seed: process_time(compile_command(daemon, imported(with_other_weights(model, seed), "other.mlir")))
    )
    daemon.expect(units_compiled=units, hits=0)
    yield time_ratio("With other weights; no unit is compiled", again, "kiln, cold", ours, 0.25)

    line = json.loads(run(*compile_command(daemon, imported(with_another_layer(model), "other.mlir")), "--json"))
    yield row("With one layer changed", f"{line['units_compiled']} of {line['units']} units", "", "", "", None)


def trivial_call(bench: Bench) -> Iterator[str]:
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "x"], ["y"])], "main", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    main = kiln.Client(bench.daemon().socket).load(Path(imported(model, "model.mlir"))).main
    session, array = onnxruntime.InferenceSession("model.onnx"), np.arange(4, dtype=np.float32)
    np.testing.assert_array_equal(main(array), session.run(None, {"x": array})[0])
    calls = range(20_000)
    ours, theirs = medians(
        15,
        lambda _: timed(lambda: all(main(array) is not None for _ in calls)) / len(calls),
        lambda _: timed(lambda: all(session.run(None, {"x": array}) is not None for _ in calls)) / len(calls),
    )
    yield time_ratio("A call of a trivial function from Python", ours, "ONNX Runtime", theirs, 1)

    def resident() -> int:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    before = resident()
    for _ in range(1_000_000):
        main(array)
    growth = resident() - before
    yield row("The process's growth in a million calls", "", "", f"{growth / 1e3:.0f} KB", "0", growth <= 0)
