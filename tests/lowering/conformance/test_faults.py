"""Inputs after public bug reports. Each gives the result that its comments state."""

import re

import harness
import numpy as np
import pytest
import simulator

REFUSAL = re.compile(r"\S+:\d+:\d+: error: .*[`']\w+\.\w+[`']")


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.files("faults/programs/*.mlir")
def test_program_is_right(kiln, file, level):
    printed = kiln("run", file, "-t", "cpu", "--entry=main", level)
    assert printed.splitlines() == re.findall(r"// CHECK: (.*)", file.read_text())


@pytest.mark.parametrize("target", ["cpu", "spirv,+Int64", *simulator.TARGETS])
@pytest.mark.files("faults/kernels/*.mlir")
def test_kernel_is_right(kiln, file, target):
    text = file.read_text()
    expected = re.findall(r"[-.\w]+", re.search(r"from element 0 on: (.*)", text)[1])
    launch = simulator.launch if target in simulator.TARGETS else harness.launch
    words = launch(kiln, file, [0, np.zeros(256, np.int32)], "-t", target)[1][: len(expected)]
    if re.search(r"%P0 = arith.bitcast %\w+ : f32", text):
        np.testing.assert_allclose(words.view(np.float32), np.float32(expected), rtol=1e-5)
    else:
        assert words.tolist() == list(map(int, expected))
