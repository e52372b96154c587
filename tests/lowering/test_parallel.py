"""`async` and `omp`. Each file of parallel/ has its output in `// prints: TEXT` comments, and runs on kiln's own
runtime and on the stock ones."""

import json
import re
import subprocess

import numpy as np
import pytest
from harness import ROOT, launch, tool

FOLDER = ROOT / "tests/lowering/parallel"
FILES = sorted(FOLDER.glob("*.mlir"))
COUNTED = ["CreateToken", "CreateValue", "CreateGroup", "AddRef", "DropRef"]


def expected(text):
    lines = re.findall(r"// prints: (.*)", text)
    assert lines
    return lines


def write(kiln, text):
    (kiln.folder / "module.mlir").write_text(text)
    return kiln.folder / "module.mlir"


@pytest.mark.parametrize("flags", [[], ["-O0", "--index-bits=32", "--checks"]], ids=["plain", "checked"])
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_kiln_runs_it(kiln, file, flags):
    for threads in [2, 5] if file.stem == "meetings" else [1, 2, 5]:
        printed = kiln("run", file, "-t", "cpu", f"--threads={threads}", *flags)
        assert printed.splitlines() == expected(file.read_text())


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_library_that_the_manifest_names_runs_it(kiln, file):
    artifact, folder = kiln.compile(file, "cpu", "obj"), tool("llvm-config-22", "--libdir").strip()
    runtimes = {runtime["name"]: runtime for runtime in artifact.manifest["runtimes"]}
    called = [name for name in artifact.manifest["undefined_symbols"] if re.match("mlirAsync|GOMP_|omp_", name)]
    assert sorted(name for runtime in runtimes.values() for name in runtime["symbols"]) == sorted(called)
    common = [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lmlir_c_runner_utils"]
    if "async" in runtimes:
        common += ["-DCOUNT", f"-l:{runtimes['async']['libraries'][0]}"]
        common += [f"-Wl,--wrap=mlirAsyncRuntime{name}" for name in COUNTED]
    for openmp in [f"-l:{name}" for name in runtimes.get("openmp", {}).get("libraries", [])] or ["-lm"]:
        tool("cc", FOLDER / "main.c", artifact.path, "-o", kiln.folder / "program", openmp, *common)
        assert tool(kiln.folder / "program").splitlines() == expected(file.read_text())


def test_threads_is_the_most_that_a_team_gets(kiln):
    source = write(
        kiln,
        """func.func private @omp_get_num_threads() -> i32
        func.func private @show() {
          omp.master {
            %size = func.call @omp_get_num_threads() : () -> i32
            vector.print %size : i32
            omp.terminator
          }
          return
        }
        func.func @main() -> index {
          %many = arith.constant 9 : i32
          %no = arith.constant false
          omp.parallel { func.call @show() : () -> ()
            omp.terminator }
          omp.parallel num_threads(%many : i32) { func.call @show() : () -> ()
            omp.terminator }
          omp.parallel if(%no) { func.call @show() : () -> ()
            omp.terminator }
          %workers = async.runtime.num_worker_threads : index
          return %workers : index
        }""",
    )
    assert kiln("run", source, "-t", "cpu", "--threads=3").split() == ["3", "3", "1", "3"]
    assert kiln("run", source, "-t", "cpu").split()[1:3] == ["9", "1"]
    assert kiln("run", source, "-t", "cpu", "--threads=3", "--library=libgomp.so.1").split()[1:3] == ["9", "1"]


def test_a_task_that_blocks_gives_way_and_one_that_nothing_awaits_ends(kiln):
    source = write(
        kiln,
        r"""func.func private @blocks() {
          %inner = async.execute { vector.print str "inner\n"
            async.yield }
          async.await %inner : !async.token
          return
        }
        func.func @main() {
          %outer = async.execute { func.call @blocks() : () -> ()
            vector.print str "outer\n"
            async.yield }
          return
        }""",
    )
    assert kiln("run", source, "-t", "cpu", "--threads=1").split() == ["inner", "outer"]


def test_a_thread_of_a_tasks_team_gives_way_too(kiln):
    """Both workers are at their teams' barriers by the time that the other members await."""
    source = write(
        kiln,
        r"""func.func private @usleep(i32) -> i32
        func.func private @team() {
          %second = arith.constant 1 : i32
          %microseconds = arith.constant 50000 : i32
          omp.parallel { omp.masked filter(%second : i32) {
            %ignored = func.call @usleep(%microseconds) : (i32) -> i32
            %inner = async.execute { vector.print str "inner\n"
              async.yield }
            async.await %inner : !async.token
            omp.terminator
          } omp.terminator }
          return
        }
        func.func @main() {
          %one = async.execute { func.call @team() : () -> ()
            async.yield }
          %other = async.execute { func.call @team() : () -> ()
            async.yield }
          return
        }""",
    )
    assert kiln("run", source, "-t", "cpu", "--threads=2").split() == ["inner", "inner"]


SQUARES = """(%m: memref<?xi32>) {kernel} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = memref.dim %m, %c0 : memref<?xi32>
  %token = async.execute {{
    omp.parallel {{
      omp.wsloop {{ omp.loop_nest (%i) : index = (%c0) to (%size) step (%c1) {{
        %x = memref.load %m[%i] : memref<?xi32>
        %all = tensor.splat %x[%size] : tensor<?xi32>
        %squares = arith.muli %all, %all : tensor<?xi32>
        %y = tensor.extract %squares[%i] : tensor<?xi32>
        memref.store %y, %m[%i] : memref<?xi32>
        omp.yield
      }} }}
      omp.terminator
    }}
    async.yield
  }}
  async.await %token : !async.token
  {end}
}}"""


@pytest.mark.parametrize(
    "text",
    [
        "func.func @f" + SQUARES.format(kernel="", end="return"),
        "gpu.module @m { gpu.func @f" + SQUARES.format(kernel="kernel", end="gpu.return") + "}",
    ],
    ids=["program", "kernel"],
)
def test_it_runs_on_arrays(kiln, text):
    given = np.arange(100, dtype=np.int32)
    np.testing.assert_array_equal(launch(kiln, write(kiln, text), [given], "-t", "cpu")[0], given**2)


def test_a_program_fails_on_any_thread(kiln):
    source = write(
        kiln,
        """func.func @f(%n: i32) -> i1 {
          %one = arith.constant 1 : i32
          %token = async.execute {
            %quotient = arith.divui %one, %n : i32
            %is_one = arith.cmpi eq, %quotient, %one : i32
            cf.assert %is_one, "not one"
            async.yield
          }
          async.runtime.await %token : !async.token
          %has_failed = async.runtime.is_error %token : !async.token
          return %has_failed : i1
        }""",
    )
    command = ["run", source, "-t", "cpu", "--checks", "--arg"]
    assert [kiln(*command, number) for number in "12"] == ["0\n", "1\n"]
    done = subprocess.run(kiln.command(*command, "0"), capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr.splitlines()[0]) == (1, f"{source}:4:25: error: `arith.divui` divides by zero")


def test_a_module_in_units_runs_as_one(kiln):
    count, chain = 4, "".join(f"%v{n + 1} = arith.addi %v{n}, %one : i32\n" for n in range(400))
    steps = "".join(
        f"""func.func @step{n}(%before: !async.value<i32>) -> !async.value<i32> {{
          %token, %after = async.execute (%before as %v0: !async.value<i32>) -> !async.value<i32> {{
            %one = arith.constant 1 : i32
            %out = memref.alloca() : memref<i32>
            omp.parallel {{ omp.single {{
              {chain} memref.store %v400, %out[] : memref<i32>
              omp.terminator
            }} omp.terminator }}
            %result = memref.load %out[] : memref<i32>
            async.yield %result : i32
          }}
          return %after : !async.value<i32>
        }}\n"""
        for n in range(count)
    )
    calls = "".join(
        f"%a{n + 1} = call @step{n}(%a{n}) : (!async.value<i32>) -> !async.value<i32>\n" for n in range(count)
    )
    source = write(
        kiln,
        f"""{steps}func.func @main() -> i32 {{
          %zero = arith.constant 0 : i32
          %token, %a0 = async.execute -> !async.value<i32> {{ async.yield %zero : i32 }}
          {calls} %sum = async.await %a{count} : !async.value<i32>
          return %sum : i32
        }}""",
    )
    output, manifest = kiln.folder / "units.so", kiln.folder / "units.json"
    line = json.loads(kiln("compile", source, "-t", "cpu", "-o", output, "--manifest", manifest, "--json"))
    assert line["units"] > 1
    assert [runtime["name"] for runtime in json.loads(manifest.read_text())["runtimes"]] == ["async", "openmp"]
    assert kiln("run", output, "--manifest", manifest) == f"{400 * count}\n"
