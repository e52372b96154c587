"""Public MLIR programs and GPU modules."""

import csv
import re

import pytest
from harness import run_program, tool

VENDOR_OPS = re.compile(r"gpu\.subgroup_mma_\w+|amdgpu\.\w+|gpu\.printf|cf\.assert|Decoration\w*INTEL|\w+INTEL")


def listed(file):
    with open(file.with_name("MANIFEST.tsv")) as manifest:
        return next(row for row in csv.DictReader(manifest, delimiter="\t") if row["file"] == file.name)


def comparable(output):
    return re.sub(r"base@ = \w+", "base@ = PTR", output).replace("-nan", "nan")


@pytest.mark.files("conformance/cpu/*.mlir")
def test_program_prints_what_stock_tools_print(kiln, file):
    row, output = listed(file), kiln.folder / "program.o"
    kiln("compile", file, "-t", "cpu", "-o", output)
    printed = run_program(output, row["entry"], row["result"] == "i32")
    assert comparable(printed) == comparable(file.with_suffix(".expected").read_text())


@pytest.mark.files("conformance/upstream/*.mlir")
def test_run_test_of_mlir_meets_its_checks(kiln, file):
    output = kiln.folder / "output"
    output.write_text(kiln("run", file, "-t", "cpu", "--entry", listed(file)["entry"]))
    tool("FileCheck-22", file, "--input-file", output)


@pytest.mark.files("conformance/gpu/*.mlir")
def test_gpu_module_compiles_for_its_vendors(kiln, file):
    chips = {"nvvm": ["sm_80", "sm_90"], "rocdl": ["gfx90a", "gfx942", "gfx1100"], "spirv": []}
    for family in listed(file)["targets"].split(","):
        for chip in chips[family]:
            assert kiln.compile_for_gpu(file, f"{family}:{chip}").manifest["kernels"]


@pytest.mark.files("conformance/gpu/*.mlir")
def test_gpu_module_gives_valid_spirv_or_a_vendor_op_is_named(kiln, file):
    target = "spirv:vulkan1.1,+Int64,+Float64"
    code = re.sub(r"//.*|#spirv\.vce<.*", "", file.read_text())
    if vendor_ops := VENDOR_OPS.findall(code):
        message = kiln.refusal(file, target).splitlines()[0]
        assert any(f"`{op}`" in message for op in vendor_ops)
    else:
        assert kiln.compile_for_gpu(file, target).manifest["kernels"]
