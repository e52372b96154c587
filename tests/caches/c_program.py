"""What ccache and sccache compile."""

import os

from harness import tool
from projects import run, write

SOURCES = {"main.c": '#include "value.h"\nint main(void) {\n  int unused;\n  return VALUE;\n}\n'}


def compile_with(launcher, folder, variables, value):
    """The object and the compiler's warning must be gcc's own, whether or not they come from a cache."""
    write(folder, SOURCES | {"value.h": f"#define VALUE {value}\n"})
    for name in ("main.c", "value.h"):
        # ccache does not trust a file that was written within the last second.
        os.utime(folder / name, (1e9, 1e9))
    gcc = ["gcc", "-Wall", "-c", "main.c", "-o"]
    said = run([launcher, *gcc, "cached.o"], folder, variables)
    assert run([*gcc, "plain.o"], folder, {}) in said and "unused" in said
    tool("cmp", folder / "cached.o", folder / "plain.o")
