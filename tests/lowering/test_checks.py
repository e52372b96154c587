"""`--checks`. checks/cases.mlir says what each function may be given, and where and how it fails otherwise."""

import json
import re
import subprocess

import numpy as np
import pytest
from harness import ROOT, launch, tool

CASES = ROOT / "tests/lowering/checks/cases.mlir"

KERNEL = """gpu.module @m { gpu.func @k(%m: memref<?xi32>) kernel {
  %i = gpu.block_id x
  %x = arith.index_cast %i : index to i32
  memref.store %x, %m[%i] : memref<?xi32>
  gpu.return
} }"""


def cases():
    for number, line in enumerate(CASES.read_text().splitlines(), 1):
        if found := re.match(r"// passes: (.*)", line):
            good = found[1]
        elif found := re.match(r"func.func @(\w+)", line):
            name = found[1]
        elif found := re.search(r"// fails (\S+): (.*)", line):
            yield name, good, found[1], number, found[2]


def run(*command, cwd=None):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=cwd)


@pytest.mark.parametrize("flags", [["-O3"], ["-O0", "-g"]], ids=["plain", "debug"])
def test_an_object_aborts_at_the_op(kiln, flags):
    main, program = kiln.folder / "main.c", kiln.folder / "program"
    calls = "".join(
        f'void {name}(long); if (!strcmp(all[1], "{name}")) {name}(atol(all[2]));\n' for name, *_ in cases()
    )
    main.write_text(f"#include <stdlib.h>\n#include <string.h>\nint main(int n, char **all) {{\n{calls}}}")
    tool("cc", main, kiln.compile(CASES, "cpu", "obj", "--checks", *flags).path, "-o", program)
    for name, good, bad, line, message in cases():
        tool(program, name, good)
        done = run(program, name, bad)
        assert done.returncode == -6, name
        assert re.fullmatch(rf"{re.escape(str(CASES))}:{line}:\d+: error: {re.escape(message)}\n", done.stderr)


def test_a_program_fails_at_the_op(kiln):
    program = kiln.compile(CASES, "cpu", "program", "--checks").path
    for name, good, bad, line, message in cases():
        kiln("run", program, "--entry", name, "--arg", good)
        done = run(*kiln.command("run", program, "--entry", name, "--arg", bad))
        assert done.returncode == 1, name
        assert re.search(rf"cases.mlir:{line}:\d+: {re.escape(message.split(': ')[0])}", done.stderr), name


def test_a_kernel_names_each_requesters_own_file_and_line(kiln):
    np.save(kiln.folder / "m.npy", np.zeros(4, np.int32))
    for name, blank_lines in [("100%s.mlir", 0), ("b.mlir", 0), ("b.mlir", 2)]:
        (kiln.folder / name).write_text("\n" * blank_lines + KERNEL)
        done = run(*kiln.command("run", name, "-t", "cpu", "--checks", "--grid=5", "--arg=m.npy"), cwd=kiln.folder)
        message = "`memref.store` is out of bounds on axis 0: the index is 4, the size is 4"
        assert (done.returncode, done.stderr.splitlines()[0]) == (1, f"{name}:{4 + blank_lines}:3: error: {message}")
    after = launch(kiln, kiln.folder / "b.mlir", [np.zeros(4, np.int32)], "-t", "cpu", "--checks", "--grid=4")
    assert after[0].tolist() == [0, 1, 2, 3]


def test_it_is_keyed_and_explained(kiln):
    source = kiln.folder / "k.mlir"
    source.write_text(KERNEL.replace("@k", "@explained"))
    assert "checks" not in kiln.compile(source, "cpu", "obj").manifest["options"]
    assert "the option --checks was not given" in run(*kiln.command("explain", source, "-t", "cpu", "--checks")).stdout
    assert kiln.compile(source, "cpu", "obj", "--checks").manifest["options"]["checks"]
    line = json.loads(kiln("compile", source, "-t", "cpu", "--checks", "-o", kiln.folder / "again.o", "--json"))
    assert line["outcome"] == "hit"


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/lowering/programs/*.mlir")), ids=lambda file: file.name)
def test_right_code_passes(kiln, file):
    program, runtime = kiln.folder / "program", file.with_name("runtime.c")
    flags = ["-ffreestanding", "-nostdlib", "-static", "-fuse-ld=lld", "-w", "-DALLOCATE=malloc", "-DRELEASE=free"]
    # That runtime cannot print a message, and a failure ends in its `abort` all the same.
    flags += ["-Wl,--defsym=dprintf=abort,--defsym=fflush=abort,--defsym=raise=abort"]
    tool("clang-22", *flags, runtime, kiln.compile(file, "cpu", "obj", "-O0", "--checks").path, "-o", program)
    assert tool(program).splitlines() == re.findall(r"// prints: (.*)", file.read_text())


@pytest.mark.parametrize("target", ["nvvm:sm_80", "rocdl:gfx942", "spirv"])
def test_a_gpu_is_refused(kiln, target):
    done = run(*kiln.command("compile", CASES, "-t", target, "--checks", "-o", kiln.folder / "out"))
    assert done.returncode == 2
    assert "--checks is only for cpu" in done.stderr
