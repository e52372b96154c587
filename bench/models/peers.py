"""Each runtime, as a function that makes one call and gives the seconds that it took."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import kiln
import numpy as np
import onnxruntime

from ..measure import ROOT, Command, timed

Call = Callable[[], float]

THREADS = len(os.sched_getaffinity(0))

IREE: Command = [
    ROOT / "target/python/iree/bin/iree-compile",
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]

#: No one of these is the best for every model, or compiles them all.
IREE_SETTINGS = [
    [],
    ["--iree-opt-data-tiling"],
    ["--iree-opt-level=O3"],
    ["--iree-opt-level=O3", "--iree-opt-data-tiling"],
]


def arrays(folder: Path, stem: str) -> list[Any]:
    return [np.load(folder / f"{stem}{nth}.npy") for nth in range(len(list(folder.glob(f"{stem}*.npy"))))]


def is_right(results: Any, folder: Path, tolerance: float = 0.01) -> bool:
    """To that part of the largest element, since some are rounded to bf16."""
    pairs = zip(results if isinstance(results, tuple | list) else [results], arrays(folder, "expected"), strict=True)
    return all(np.allclose(np.asarray(result), model, 0, np.abs(model).max() * tolerance) for result, model in pairs)


def checked(function: Callable[[], Any], folder: Path) -> Call:
    if not is_right(function(), folder):
        raise RuntimeError(f"a wrong result for {folder}")
    return lambda: timed(function)


def of_kiln(client: kiln.Client, source: Path) -> Call:
    main, inputs = client.load(source).main, arrays(source.parent, "in")
    return checked(lambda: main(*inputs), source.parent)


def of_onnx_runtime(folder: Path) -> Call:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    inputs = dict(zip([own.name for own in session.get_inputs()], arrays(folder, "in"), strict=True))
    return checked(lambda: session.run(None, inputs), folder)


def of_jax(source: Path) -> Call:
    """What `jax.jit` makes of the same module, with its arguments in place."""
    import jax
    import jax.extend

    backend, inputs = jax.extend.backend.get_backend(), jax.device_put(arrays(source.parent, "in"))
    compiled = backend.compile_and_load(source.read_text(), backend.devices()[:1])
    return checked(lambda: jax.block_until_ready(compiled.execute(inputs)), source.parent)


def of_iree(source: Path) -> list[Call]:
    """One for each setting that gives the right result, with each driver."""
    calls = []
    for nth, settings in enumerate(IREE_SETTINGS):
        compiled = Path(f"{source.parent.name}-{source.stem}-{nth}.vmfb")
        if not compiled.exists():
            subprocess.run([*IREE, *settings, source, "-o", compiled], stderr=subprocess.DEVNULL)
            compiled.touch()
        for driver in ["local-sync", "local-task"][: min(THREADS, 2) if compiled.stat().st_size else 0]:
            calls += _of_iree_module(compiled, driver, source.parent)
    return calls


def _of_iree_module(compiled: Path, driver: str, folder: Path) -> list[Call]:
    """Its arguments and results stay on the device."""
    from iree import runtime

    config, inputs = runtime.Config(driver), arrays(folder, "in")
    module = runtime.load_vm_module(runtime.VmModule.mmap(config.vm_instance, str(compiled)), config)
    main = module[next(name for name in module.vm_module.function_names if "$" not in name and "__" not in name)]

    def placed() -> list[Any]:
        return [runtime.asdevicearray(config.device, array.copy()) for array in inputs]

    def with_new_arguments() -> float:
        fresh = placed()
        return timed(lambda: main(*fresh))

    given = placed()
    # Its quickest product of bf16 is off by a fiftieth.
    if not is_right(main(*given), folder, 0.05):
        return []
    # What it does in place, it would find done the next time.
    is_intact = all(np.array_equal(now.to_host(), before) for now, before in zip(given, inputs, strict=True))
    return [(lambda: timed(lambda: main(*given))) if is_intact else with_new_arguments]
