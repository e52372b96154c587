"""How long a call takes, and its memory."""

import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import kiln
import numpy as np

from ..measure import Bench, medians, row, run, time_ratio, timed
from . import peers
from .compiles import MODELS, compile_command
from .peers import THREADS, Call

ON = "1 thread" if THREADS == 1 else f"{THREADS} threads"

MATMUL = """func.func @main(%a: {0}, %b: {0}) -> {0} {{
  %zeros = arith.constant dense<0.0> : {0}
  %c = linalg.matmul ins(%a, %b : {0}, {0}) outs(%zeros : {0}) -> {0}
  return %c : {0}
}}"""

PEAK = """
import numpy, kiln, onnxruntime
def kilobytes(field): return int(open("/proc/self/status").read().split(field)[1].split()[0])
x = numpy.load({x!r})
open("/proc/self/clear_refs", "w").write("5")
before = kilobytes("VmRSS:")
{call}
print(kilobytes("VmHWM:") - before)
"""


def burst(call: Call) -> float:
    """The median of at least three calls in a row."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.03:
        times.append(call())
    return statistics.median(times)


def in_turns(rounds: int, *calls: Call) -> list[float]:
    def side(call: Call) -> float:
        # The threads of the side before may still spin.
        time.sleep(0.15 if THREADS > 1 else 0)
        return burst(call)

    return medians(rounds, *(lambda _, call=call: side(call) for call in calls))


def best_of_iree(source: Path) -> Call:
    calls = peers.of_iree(source)
    return min(calls, key=lambda call: min(burst(call) for _ in range(2)))


def folder_of(bench: Bench) -> Path:
    assert bench.corpus
    return bench.corpus


def layers(bench: Bench) -> Iterator[str]:
    client, results = kiln.Client(bench.daemon().socket), []
    for source in sorted(folder_of(bench).glob("*/*.mlir")):
        name = source.parent.name
        if source.stem in ("onnx", "stablehlo") and not name.startswith((*MODELS, "jax_gpt", "pt_")):
            ours, theirs = in_turns(5, peers.of_kiln(client, source), best_of_iree(source))
            results.append((ours / theirs, f"`{name}` from {source.stem}", ours, theirs))
            print(time_ratio(f"{results[-1][1]}, {ON}", ours, "IREE", theirs, None), file=sys.stderr)
    mean = statistics.geometric_mean(ratio for ratio, *_ in results)
    yield row(f"{len(results)} layers, geometric mean, {ON}", "", "IREE", f"{mean:.3g}", "≤ 0.9", mean <= 0.9)
    _, what, ours, theirs = max(results)
    yield time_ratio(f"The worst, {what}", ours, "IREE", theirs, 1.5)


def whole_models(bench: Bench) -> Iterator[str]:
    client = kiln.Client(bench.daemon().socket)
    for name, title in MODELS.items():
        source = folder_of(bench) / name / "onnx.mlir"
        sides = peers.of_kiln(client, source), peers.of_onnx_runtime(source.parent), best_of_iree(source)
        ours, onnx_runtime, iree = in_turns(7, *sides)
        yield time_ratio(f"{title}, {ON}", ours, "ONNX Runtime", onnx_runtime, 1.25)
        yield time_ratio("The same", ours, "IREE", iree, 1)
    source = folder_of(bench) / "jax_gpt/stablehlo.mlir"
    ours, theirs = in_turns(15, peers.of_kiln(client, source), peers.of_jax(source))
    yield time_ratio(f"A small GPT, {ON}", ours, "JAX", theirs, 1)


def matmul(bench: Bench) -> Iterator[str]:
    client = kiln.Client(bench.daemon().socket)

    def of_size(size: int) -> str:
        main = client.load(MATMUL.format(f"tensor<{size}x{size}xf32>"), options=kiln.Options(math="fast")).main
        a, b = np.random.default_rng(0).random((2, size, size), np.float32)
        np.testing.assert_allclose(main(a, b), a @ b, 1e-4)
        ours, theirs = in_turns(7, lambda: timed(lambda: main(a, b)), lambda: timed(lambda: a @ b))
        return time_ratio(f"f32 matmul, {size} cubed, {ON}", ours, "NumPy's BLAS", theirs, 1.1)

    yield from map(of_size, (512, 2048))


def memory(bench: Bench) -> Iterator[str]:
    folder = folder_of(bench) / "resnet18"
    run(*compile_command(bench.daemon(), str(folder / "onnx.mlir")))
    calls = [
        "import pathlib; kiln.load(pathlib.Path('model.so')).main(x)",
        f"onnxruntime.InferenceSession({str(folder / 'model.onnx')!r}).run(None, {{'x': x}})",
    ]
    ours, theirs = (
        int(run(sys.executable, "-c", PEAK.format(x=str(folder / "in0.npy"), call=call))) * 1024 / 1e6 for call in calls
    )
    what = "Peak memory to load ResNet-18 and call it"
    yield row(what, f"{ours:.0f} MB", f"ONNX Runtime: {theirs:.0f} MB", f"{ours / theirs:.3g}", "≤ 1", ours <= theirs)
