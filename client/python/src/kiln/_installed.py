"""Where the compiled parts are. A wheel brings its own; the package from source uses those of the `kiln` on PATH."""

import os
import shutil
from pathlib import Path

PACKAGE = Path(__file__).parent
WHEEL_RUNTIME = PACKAGE / "kiln_python.abi3.so"
LIBRARY = "libkiln_python.so"


def command() -> str:
    """That of the same wheel comes first, since its environment need not be active."""
    # From PREFIX/lib/pythonX.Y/site-packages/kiln, and from FOLDER/kiln as `pip install --target` has it.
    prefixes = [*PACKAGE.parents[:1], *PACKAGE.parents[3:4]] if WHEEL_RUNTIME.is_file() else []
    return shutil.which("kiln", path=os.pathsep.join(str(prefix / "bin") for prefix in prefixes)) or "kiln"


def runtime_places() -> list[Path]:
    if named := os.environ.get("KILN_PYTHON_RUNTIME"):
        return [Path(named)]
    if WHEEL_RUNTIME.is_file():
        return [WHEEL_RUNTIME]
    found = Path(shutil.which("kiln") or "kiln").resolve()
    return [found.with_name(LIBRARY), found.parents[1] / "lib" / LIBRARY]
