"""The wheels and archives of `make dist`, on systems that have nothing else."""

import json
import re
import shutil
import tarfile
import zipfile

import pytest
from harness import ROOT, daemon, tool
from servers import AS_ROOT, DATA, FOUR_TARGETS, outcomes

WHEELS, ARCHIVES = ROOT / "target/wheels", ROOT / "target/dist"
EXAMPLES = ["histogram", "matmul", "saxpy", "softmax"]

# Enters the folder $0 as nobody, with only /proc and /dev of this machine.
ENTER = """mount --rbind /proc "$0/proc"; mount --rbind /dev "$0/dev"
exec chroot --userspec=65534:65534 "$0" "$@" """

MODEL = """
import jax, kiln, numpy as np
x, w = np.random.default_rng(1).normal(size=(2, 64, 64)).astype("f4")
layer = jax.jit(lambda x: jax.nn.softmax(x @ w))
result = kiln.load(jax.export.export(layer)(x), "cpu:native").main(x)
print(abs(result - layer(x)).max())
"""


def one(folder, pattern):
    (file,) = folder.glob(pattern)
    return file


def unpack(architecture, folder):
    with tarfile.open(one(ARCHIVES, f"*-{architecture}-linux.tar.gz")) as archive:
        archive.extractall(folder)
    return one(folder, "kiln-*")


@pytest.mark.parametrize(
    ("pattern", "programs"),
    [("kiln_compile-*x86_64.whl", 3), ("kiln_compile-*aarch64.whl", 3), ("kiln_compile_server-*x86_64.whl", 2)],
)
def test_a_wheel_needs_no_more_than_glibc_2_28(pattern, programs, tmp_path):
    wheel = one(WHEELS, pattern)
    assert "-manylinux_2_28_" in wheel.name
    verdict = " ".join(tool(DATA / "auditwheel/bin/auditwheel", "show", wheel).split())
    assert int(re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)', verdict)[1]) <= 28
    zipfile.ZipFile(wheel).extractall(tmp_path)
    files = [file for file in tmp_path.rglob("*") if file.is_file() and file.read_bytes()[:4] == b"\x7fELF"]
    assert len(files) == programs
    for file in files:
        versions = re.findall(r"Name: ([A-Z]\w*)_[\d]+\.(\d+)", tool("readelf", "--version-info", file))
        assert {name for name, _ in versions} == {"GLIBC"} and max(int(minor) for _, minor in versions) <= 28


@pytest.fixture
def old_system(tmp_path):
    """RHEL 8's C and C++ libraries, a Python, and the wheels with what they depend on. It has not even a shell."""
    root = tmp_path / "root"
    shutil.copytree(DATA / "old-system/x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64", symlinks=True)
    for library in ["libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"]:
        shutil.copy(DATA / "old-system/lib" / library, root / "lib64")
    shutil.copytree(DATA / "old-python", root / "opt/python", symlinks=True)
    for folder in ["proc", "dev", "tmp", "home", "wheels"]:
        (root / folder).mkdir()
        (root / folder).chmod(0o1777)
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ["_2_28", "_2_27", "2014", "2010"]]
    download = [ROOT / "target/venv/bin/pip", "download", "--python-version=3.12", "--only-binary=:all:", *platforms]
    client = one(WHEELS, "kiln_compile-*x86_64.whl")
    tool(*download, "--find-links", WHEELS, "--dest", root / "wheels", f"{client}[server,cuda,jax]")
    enter = [*AS_ROOT, "env", "-i", "HOME=/home", "PATH=/usr/sbin:/usr/bin", "unshare", "--mount", "sh", "-ec", ENTER]
    yield root, [*enter, root]
    tool(*AS_ROOT, "rm", "-rf", "--one-file-system", root)


def test_a_user_installs_the_wheels_on_glibc_2_28_and_shares_a_cache_with_the_other_forms(
    old_system, package, tmp_path
):
    root, inside = old_system
    assert "version 2.28" in tool(*inside, "/lib64/libc.so.6")
    tool(*inside, "/opt/python/bin/python", "-m", "venv", "/home/venv")
    pip = [*inside, "/home/venv/bin/python", "-m", "pip", "install", "--no-index", "--no-compile"]
    tool(*pip, "--find-links=/wheels", "kiln-compile[server,cuda,jax]")
    kiln = [*inside, "/home/venv/bin/kiln"]
    examples = [f"/home/venv/share/doc/kiln/examples/{name}.mlir" for name in EXAMPLES]
    try:
        for outcome in ["compiled", "hit"]:
            lines = tool(*kiln, "compile", *examples, *FOUR_TARGETS, "--out-dir=/home/out", "--json")
            assert outcomes(lines) == [outcome] * 16
        doctor = json.loads(tool(*kiln, "doctor", "--json"))
        assert doctor["server"]["unconfined"] == ""
        assert all(found["path"].startswith("/home/venv/") for found in doctor["tools"])
        assert float(tool(*inside, "/home/venv/bin/python", "-c", MODEL)) < 1e-5
        toolchains = tool(*kiln, "targets", "--json")
        tool(*kiln, "export", "/home/cache.kiln")
    finally:
        tool(*kiln, "stop")

    # The package is built on this machine in the usual way, and the image holds the package.
    tool("dpkg-deb", "--extract", package, tmp_path / "deb")
    bundle = tmp_path / "cache.kiln"
    tool(*AS_ROOT, "install", "-m", "644", root / "home/cache.kiln", bundle)
    for prefix in [tmp_path / "deb/usr", unpack("x86_64", tmp_path / "a folder")]:
        other = ["env", "-i", f"XDG_DATA_HOME={DATA.parent}", f"KILN_DIR={prefix}/cache", prefix / "bin/kiln"]
        examples = [prefix / f"share/doc/kiln/examples/{name}.mlir" for name in EXAMPLES]
        compile = [*other, "compile", *examples, *FOUR_TARGETS, "--out-dir", prefix / "out"]
        try:
            assert tool(*other, "targets", "--json") == toolchains
            tool(*other, "import", bundle)
            assert outcomes(tool(*compile, "--json")) == ["hit"] * 16
            tool(*compile, "--check")
        finally:
            tool(*other, "stop")


def test_the_client_for_aarch64_compiles_through_a_daemon_and_runs_a_program(tmp_path):
    prefix = unpack("aarch64", tmp_path)
    source = tmp_path / "root.mlir"
    source.write_text("""func.func @main() {
      %x = arith.constant 6.25 : f32
      %y = math.sqrt %x : f32
      vector.print %y : f32
      return
    }""")
    with daemon() as server:
        kiln = [
            "qemu-aarch64",
            "-L",
            "/usr/aarch64-linux-gnu",
            prefix / "bin/kiln",
            "--server",
            server,
            "--no-fallback",
        ]
        for outcome in ["compiled", "hit"]:
            lines = tool(*kiln, "compile", source, "-t", "cpu", "-o", tmp_path / "root.o", "--json")
            assert outcomes(lines) == [outcome]
        assert "AArch64" in tool("readelf", "--file-header", tmp_path / "root.o")
        assert tool(*kiln, "run", source, "-t", "cpu", "--entry=main") == "2.5\n"
