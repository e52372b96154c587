"""What ccache and sccache compile."""

import os
from concurrent.futures import ThreadPoolExecutor

from harness import tool
from projects import run, write
from servers import wait_until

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


def overlap(site, nodes, build):
    """Gives what `build(node, variables)` does on each node, with the first in gcc's assembler until the other asks."""
    folder = site.empty_folder()
    script = f"echo >>{folder}/started; until [ -e {folder}/go ]; do sleep 0.05; done"
    write(folder, {"as": f'#!/bin/sh\n{script}\nexec /usr/bin/as "$@"\n'})
    (folder / "as").chmod(0o755)
    started, variables = folder / "started", {"PATH": f"{folder}:{os.environ['PATH']}"}
    with ThreadPoolExecutor() as pool:
        try:
            first = pool.submit(build, nodes[0], variables)
            wait_until("the first compiles", started.exists)
            second = pool.submit(build, nodes[1], variables)
            wait_until("the second asks", lambda: nodes[1].count("waiting") or started.read_text().count("\n") > 1)
        finally:
            (folder / "go").touch()
        return first.result(), second.result()
