"""These tests run under the Python that scripts/python-tools.sh gives JAX, PyTorch and ONNX."""

import os
import sys

import harness
import kiln
import numpy as np
import pytest

os.environ["JAX_PLATFORMS"] = "cpu"


def pytest_addoption(parser):
    parser.addoption("--every-target", action="store_true", help="run every model in the simulator too")


@pytest.fixture(scope="session", autouse=True)
def server():
    with harness.daemon() as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{harness.BINARIES}:{os.environ['PATH']}")
        patch.setenv("KILN_SERVER", address)
        yield address


@pytest.fixture
def command(server, tmp_path):
    return harness.Kiln(server, tmp_path)


@pytest.fixture
def simulate(tmp_path):
    """Runs a module on a simulated GPU, and gives its results with the dtypes and shapes of `like`."""

    def run(module, target, arguments, like, **options):
        artifact = kiln.compile(module, target, emit="program", options=kiln.Options(kernels="llvm", **options))
        (tmp_path / "program.so").write_bytes(artifact.data)
        np.savez(tmp_path / "in.npz", *arguments)
        files = [tmp_path / name for name in ("program.so", "in.npz", "out.npz")]
        # Through the system's loader, Python's heap is not at the low addresses that the simulator needs.
        python = "env", f"PYTHONPATH={harness.ROOT}/tests/lowering", "/lib64/ld-linux-x86-64.so.2", sys.executable
        harness.tool(*python, "-m", "simulator.program", *files)
        results = np.load(files[2]).values()
        return [data.view(model.dtype).reshape(model.shape) for data, model in zip(results, like, strict=True)]

    return run


@pytest.fixture
def check(request, simulate):
    """Holds a module to its producer's results on the CPU and on Vulkan, and if asked on NVIDIA's and AMD's code."""

    def run(module, arguments, expected, simulated=False, tolerance=2e-5, **options):
        arguments, expected = ([np.array(array) for array in arrays] for arrays in (arguments, expected))
        before = [array.tobytes() for array in arguments]
        targets = ["cpu:native", "spirv"]
        targets += ["nvvm:sm_80", "rocdl:gfx942"] if simulated or request.config.getoption("--every-target") else []
        for target in targets:
            if target in ("cpu:native", "spirv"):
                results = kiln.load(module, target, options=kiln.Options(**options)).main(*arguments)
                results = results if isinstance(results, tuple) else [results]
            else:
                assert kiln.compile(module, target, emit="program").manifest.kind == "program"
                results = simulate(module, target, arguments, expected, **options)
            for nth, (result, model) in enumerate(zip(results, expected, strict=True)):
                where = f"result {nth} on {target}"
                assert (result.dtype, result.shape) == (model.dtype, model.shape), where
                if model.dtype.kind in "biu" or not tolerance:
                    np.testing.assert_array_equal(result, model, where)
                else:
                    result, model = (
                        array.astype("c16" if array.dtype.kind == "c" else "f8") for array in (result, model)
                    )
                    scale = np.abs(model[np.isfinite(model)]).max(initial=0)
                    np.testing.assert_allclose(result, model, tolerance, tolerance * scale, err_msg=where)
            assert [array.tobytes() for array in arguments] == before

    return run
