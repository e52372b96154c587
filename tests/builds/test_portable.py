"""What lets one build of kiln run on other machines. tests/deploy tries the wheels and archives themselves."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import tomllib
from harness import BINARIES, ROOT, Kiln, daemon, tool

CUDA = Path(os.environ.get("XDG_DATA_HOME", Path.home() / ".local/share")) / "kiln/nvidia/cuda_nvcc"
ROCM = Path("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode")
LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
PACKAGES = "lib/python3.12/site-packages"

# IEEE 754 leaves these no freedom. LLVM takes `logl` only for the width of a random number.
EXACT = re.compile(
    r"(ceil|copysign|fabs|floor|fma|fmax|fmin|fmod|frexp|ldexp|logb|modf|nextafter|rint|round|sqrt|trunc)f?|fe\w+|logl"
)


def test_the_worker_needs_only_glibc_and_none_of_its_inexact_functions():
    worker = BINARIES / "kiln-worker"
    needed = set(re.findall(r"NEEDED.*\[(?:lib)?([a-z_]+)", tool("readelf", "--dynamic", worker)))
    assert "c" in needed and needed <= {"c", "m", "dl", "pthread", "gcc_s", "ld"}

    def symbols(*arguments):
        return set(re.findall(r" (\w+)@", tool("nm", "--dynamic", *arguments)))

    of_libm = symbols("--defined-only", tool("cc", "-print-file-name=libm.so.6").strip())
    assert "sin" in of_libm
    assert [name for name in symbols("--undefined-only", worker) & of_libm if not EXACT.fullmatch(name)] == []


def test_a_call_that_sets_errno_is_not_folded(kiln):
    source = kiln.folder / "calls.ll"
    calls = [("exp", "1000.0"), ("exp", "-1000.0"), ("acos", "2.0"), ("exp", "0.0")]
    source.write_text(
        "declare double @exp(double)\ndeclare double @acos(double)\n"
        + "".join(
            f"define double @f{n}() {{\n %y = call double @{name}(double {x})\n ret double %y\n}}\n"
            for n, (name, x) in enumerate(calls)
        )
    )
    code = kiln.compile(source, "cpu", "llvm").path.read_text()
    assert len(re.findall(r"call double @", code)) == 3 and "ret double 1.0" in code


def tools(kiln):
    return {found["name"]: found for found in json.loads(kiln("doctor", "--json"))["tools"]}


def install(prefix, cuda, rocm):
    files = {prefix / cuda / name: CUDA / name for name in ["bin/ptxas", LIBDEVICE]}
    files |= {prefix / rocm / "amdgcn/bitcode" / name: ROCM / name for name in ["ocml.bc", "ockl.bc"]}
    for place, file in files.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, place)
    return list(map(str, files))


@pytest.mark.parametrize(
    ("variable", "cuda", "rocm"),
    [
        (None, f"{PACKAGES}/nvidia/cuda_nvcc", f"{PACKAGES}/_rocm_sdk_core/lib/llvm"),
        ("VIRTUAL_ENV", f"{PACKAGES}/nvidia/cu13", f"{PACKAGES}/_rocm_sdk_core/lib/llvm"),
        ("CONDA_PREFIX", "", "lib"),
    ],
    ids=["the worker's own", "pip", "conda"],
)
def test_confined_workers_use_tools_that_are_installed_in_an_environment_later(variable, cuda, rocm, tmp_path):
    prefix, worker = tmp_path / "environment", BINARIES / "kiln-worker"
    variables = dict.fromkeys(["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "ROCM_PATH"], "")
    if variable:
        variables[variable] = prefix
    else:
        (prefix / "bin").mkdir(parents=True)
        worker = shutil.copy(worker, prefix / "bin")
    with daemon("--worker-program", worker, XDG_DATA_HOME=tmp_path, **variables) as server:
        kiln, softmax = Kiln(server, tmp_path), ROOT / "examples/softmax.mlir"
        before = tools(kiln)
        assert (before["libdevice"]["found"], before["ocml"]["path"]) == (False, str(worker))
        with_its_own = kiln.compile(softmax, "gfx942", "hsaco").path.read_bytes()

        installed = install(prefix, cuda, rocm)
        if variable == "CONDA_PREFIX":
            (prefix / "conda-meta").mkdir()
        assert kiln.compile(softmax, "sm_80", "cubin").path.read_bytes().startswith(b"\x7fELF")
        assert [tools(kiln)[name]["path"] for name in ["ptxas", "libdevice", "ocml", "ockl"]] == installed
        kiln("compile", softmax, "-t", "gfx942", "--check", "-o", tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == with_its_own


def test_the_extras_name_this_release_and_the_tools_of_set_up():
    project = tomllib.loads((ROOT / "client/python/pyproject.toml").read_text())["project"]
    version, extras = tool(BINARIES / "kiln", "--version").split()[-1], project["optional-dependencies"]
    assert (project["version"], extras["server"]) == (version, [f"kiln-compile-server=={version}"])
    of_set_up = set(re.findall(r"[\w-]+==[\d.]+", (ROOT / "scripts/setup.sh").read_text()))
    assert {name for extra in extras.values() for name in extra if "==" in name} == of_set_up | set(extras["server"])
    assert all(name in (ROOT / "workers/src/toolchain/mod.rs").read_text() for name in of_set_up)


def test_the_users_own_daemon_is_that_of_the_environment_in_use(tmp_path):
    def install_use_and_delete(name):
        (prefix := tmp_path / name).mkdir()
        (prefix / "pyvenv.cfg").touch()
        (prefix / "bin").mkdir()
        for program in ["kiln", "kilnd"]:
            shutil.copy(BINARIES / program, prefix / "bin")
        (prefix / "bin/kiln-worker").symlink_to(BINARIES / "kiln-worker")
        assert json.loads(tool(*clean, prefix / "bin/kiln", "doctor", "--json"))["tools"][0]["found"]
        shutil.rmtree(prefix)

    clean = ["env", "-i", f"HOME={tmp_path}"]
    try:
        install_use_and_delete("first")
        install_use_and_delete("second")
    finally:
        tool(*clean, BINARIES / "kiln", "stop")


def test_set_up_without_apt_says_what_is_missing_and_nothing_else(tmp_path):
    for program in ["dirname", "g++", "curl", "python3"]:
        (tmp_path / program).symlink_to(shutil.which(program, path="/usr/bin"))
    done = subprocess.run([ROOT / "scripts/setup.sh"], env={"PATH": tmp_path, "HOME": tmp_path}, capture_output=True)
    missing = re.findall(r"^  ([\w-]+): \w", done.stderr.decode(), re.MULTILINE)
    assert done.returncode == 1 and b"set-up knows Debian 12" in done.stderr
    assert missing == ["llvm-22-dev", "libmlir-22-dev", "libclang-22-dev", "liblld-22-dev", "rocm-device-libs"]
