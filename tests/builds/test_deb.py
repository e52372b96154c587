"""The Debian package, unpacked outside the checkout. tests/deploy installs it on a bare Debian."""

import json
import re
from pathlib import Path

from harness import BINARIES, ROOT, tool


def files(root):
    return {path.relative_to(root) for path in root.rglob("*") if path.is_file()}


def test_the_package_is_complete_and_compiles_and_hits_for_four_targets(tmp_path):
    package = tool(ROOT / "scripts/deb.sh", BINARIES, tmp_path).strip()
    root, installed = tmp_path / "root", tmp_path / "installed"
    tool("dpkg-deb", "--raw-extract", package, root)
    places = [f"BINARIES={BINARIES}", f"DESTDIR={installed}", "PREFIX=/usr"]
    tool("make", "-C", ROOT, "--assume-old=release", "install", *places)
    more = ["etc/kiln/kilnd.toml", "lib/systemd/system/kilnd.service", "usr/share/bash-completion/completions/kiln"]
    assert files(installed) | set(map(Path, more)) <= files(root)
    depends = set(re.findall(r"(?:^|, )([\w.+-]+)", tool("dpkg-deb", "--field", package, "Depends")))
    assert {"libc6"} <= depends <= {"adduser", "libc6", "libgcc-s1"}

    kiln = ["env", "-i", "-C", tmp_path, f"HOME={tmp_path}", "PATH=/usr/bin", root / "usr/bin/kiln"]
    targets = ["-t", "cpu", "-t", "sm_80", "-t", "gfx942", "-t", "spirv", "--out-dir", "out", "--json"]
    try:
        for outcome in ["compiled", "hit"]:
            lines = tool(*kiln, "compile", root / "usr/share/doc/kiln/examples/matmul.mlir", *targets)
            assert [json.loads(line)["outcome"] for line in lines.splitlines()] == [outcome] * 4
    finally:
        tool(*kiln, "stop")
