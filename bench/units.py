"""Modules that change a little at a time."""

import ctypes
import json
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from . import fleet, modules
from .measure import Bench, Daemon, medians, process_time, row, run, time_ratio, timed, write
from .misses import CPU, STOCK, TARGETS

FUNCTIONS, KERNELS = 800, 200


def compile_time(daemon: Daemon, text: str, target: str = CPU) -> float:
    return process_time(daemon.command("compile", write("k.mlir", text), "-t", target, "-o", "ours"))


def edits(bench: Bench) -> Iterator[str]:
    daemon, draw = bench.daemon(), random.Random(1)
    functions = [modules.axpy(index, f"axpy{index}") for index in range(FUNCTIONS)]
    compile_time(daemon, "".join(functions))
    (theirs,) = medians(3, lambda _: process_time([STOCK, CPU, "k.mlir", "theirs"]))

    def edit(number: int) -> None:
        index = draw.randrange(FUNCTIONS)
        functions[index] = modules.axpy(10_000 + number, f"axpy{index}")

    changes: dict[str, Callable[[int], object]] = {
        "Edit": edit,
        "Add": lambda number: functions.insert(draw.randrange(FUNCTIONS), modules.axpy(number, f"new{number}")),
        "Remove": lambda _: functions.pop(draw.randrange(FUNCTIONS)),
    }
    for name, change in changes.items():

        def after(number: int, change: Callable[[int], object] = change) -> float:
            change(number)
            return compile_time(daemon, "".join(functions))

        (ours,) = medians(15, after)
        yield time_ratio(f"{name} 1 function of {FUNCTIONS}", ours, "stock tools on the module", theirs, 0.05)
    daemon.expect(hits=0)

    for target in TARGETS[1:]:
        numbers = list(range(KERNELS))

        def cold(number: int, numbers: list[int] = numbers, target: str = target) -> float:
            numbers[:] = range((number + 1) * KERNELS, (number + 2) * KERNELS)
            return compile_time(daemon, modules.gpu_kernels(numbers), target)

        def edited(number: int, numbers: list[int] = numbers, target: str = target) -> float:
            numbers[draw.randrange(KERNELS)] = number
            return compile_time(daemon, modules.gpu_kernels(numbers), target)

        theirs, ours = medians(5, cold, edited)
        yield time_ratio(f"Edit 1 kernel of {KERNELS}, `{target}`", ours, "kiln, cold", theirs, 0.1)


def cold(bench: Bench) -> Iterator[str]:
    lone, one = bench.daemon("lone", "--workers", "2"), ["--workers", "1"]
    front, *nodes = fleet.start(bench, front=["--workers", "0"], a=one, b=one)

    def halves(number: int) -> float:
        for half in range(2):
            write(f"half{half}.mlir", modules.many_functions(2 * number + half, FUNCTIONS // 2))
        return process_time(["sh", "-c", f'"$0" {CPU} half0.mlir 0.o & "$0" {CPU} half1.mlir 1.o; wait', STOCK])

    alone, together, theirs = medians(
        3,
        lambda number: compile_time(lone, modules.many_functions(number, FUNCTIONS)),
        lambda number: compile_time(front, modules.many_functions(number, FUNCTIONS)),
        halves,
    )
    shares = [node.stats()["units_compiled"] for node in nodes]
    lone.expect(units_compiled=sum(shares))
    yield time_ratio(
        f"{FUNCTIONS} functions, cold, two workers", alone, "stock tools on each half at once", theirs, 1.1
    )
    what = f"The same through a node without workers; two others lower {shares[0]} and {shares[1]} units"
    yield time_ratio(what, together, "the row above", alone, 1.25)


def weights_file(seed: int, shape: list[int], spelling: str) -> str:
    values = np.random.default_rng(seed).random(shape, np.float32)
    text = write("weights.mlir", modules.weighted_sum(shape, values.tobytes(), spelling))
    if spelling == "text":
        return text
    run("mlir-opt-22", "--emit-bytecode", text, "-o", "weights.mlirbc")
    return "weights.mlirbc"


def weights(bench: Bench) -> Iterator[str]:
    daemon = bench.daemon()
    for spelling, what in [("resource", "bytecode"), ("text", "text")]:
        name = weights_file(0, [50_000, 250], spelling)
        ours, theirs = medians(
            5,
            lambda number, spelling=spelling: process_time(  # type: ignore[misc]
                daemon.command(
                    "compile",
                    weights_file(number + len(spelling) * 9, [50_000, 250], spelling),
                    "-t",
                    CPU,
                    "-o",
                    "ours",
                )
            ),
            lambda _, name=name: process_time(["sh", "-c", f"cp {name} copy && b3sum copy >/dev/null"]),  # type: ignore[misc]
        )
        daemon.expect(units_compiled=1, hits=0)
        yield time_ratio(f"Other weights (50 MB), same code, as {what}", ours, "`cp` and `b3sum`", theirs, 10)

    for index, (shape, spelling) in enumerate(
        [([100_000, 250, 1, 1], "resource"), ([25_000_000], "dense"), ([100_000, 250, 1, 1], "text")]
    ):
        module = weights_file(1, shape, spelling)
        # A new process inherits this one's peak, so that is reset first.
        Path("/proc/self/clear_refs").write_text("5")
        daemon = bench.daemon(f"memory{index}")
        run(*daemon.command("compile", module, "-t", CPU, "-o", "ours"))
        peak = daemon.megabytes("VmHWM") + daemon.stop().ru_maxrss * 1024 / 1e6
        what = f"Peak memory for 100 MB of constants, {'x'.join(map(str, shape))}, {spelling}"
        yield row(what, f"{peak:.0f} MB", "their size", f"{peak / 100:.3g}", "≤ 4", peak <= 400)


def scaling(bench: Bench) -> Iterator[str]:
    def processor_time(text: str, target: str, repeats: int) -> float:
        daemon = bench.daemon(f"cache{random.getrandbits(48)}", "--workers", "1")
        command = daemon.command("compile", write("k.mlir", text), "-t", target, "-o", "ours", "--json")
        for _ in range(repeats):
            run(*daemon.command("evict", json.loads(run(*command))["key"]))
        daemon.expect(compiles=repeats)
        usage = daemon.stop()
        return (usage.ru_utime + usage.ru_stime) / repeats

    # A short compile is repeated, since it takes less than the start of a worker varies.
    shapes: list[tuple[str, Callable[[int], str], int, int]] = [
        ("kernels", lambda count: modules.gpu_kernels(range(count)), 100, 1),
        ("nested conditions", modules.nested_kernel, 40, 8),
        ("ops in a chain", modules.chain_kernel, 1000, 3),
    ]
    for target in TARGETS:
        for what, module, count, repeats in shapes:
            sides = [
                lambda _, text=text, target=target, repeats=repeats: processor_time(text, target, repeats)
                for text in map(module, (1, count, 10 * count))
            ]
            start, few, many = medians(3, *sides)
            yield time_ratio(f"CPU for {10 * count} {what}, `{target}`", many - start, f"{count}", few - start, 12)


def run_time(bench: Bench) -> Iterator[str]:
    daemon, source = bench.daemon(), write("k.mlir", modules.call_tree(40))
    line = json.loads(run(*daemon.command("compile", source, "-t", CPU, "-o", "units.so", "--json")))
    # Assembly is always lowered whole.
    run(*daemon.command("compile", source, "-t", CPU, "-o", "whole.s"))
    run("clang-22", "-shared", "whole.s", "-o", "whole.so")
    results = {}

    def call(library: str) -> float:
        main, array = ctypes.CDLL(str(Path(library).resolve())).main, np.linspace(0, 1, 4096, dtype=np.float32)
        arguments = [ctypes.c_int64(field) for field in (array.ctypes.data, array.ctypes.data, 0, len(array), 1)]
        results[library] = array
        return timed(lambda: [main(*arguments) for _ in range(100)]) / 100

    ours, theirs = medians(51, lambda _: call("units.so"), lambda _: call("whole.so"))
    np.testing.assert_array_equal(results["units.so"], results["whole.so"])
    yield time_ratio(f"Run time of code from {line['units']} units", ours, "from the whole module", theirs, 1.03)
