"""A second process's first call of a JAX program: from kiln with no local cache, and from JAX's own warm folder."""

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..measure import ROOT, Bench, medians, run, time_ratio, write

PYTHON = ROOT / "target/python/models/bin/python"

#: Prints the seconds from before `import kiln`, those of the call alone, and how many compiles it had.
PROGRAM = """
import json, os, sys, time
import jax, jax.numpy as jnp, numpy as np

def loss(layers, x):
    for q, k, v, up, down in layers:
        x = x + jax.nn.softmax((x @ q) @ (x @ k).T / 8) @ (x @ v)
        x = jax.nn.standardize(x + jax.nn.gelu(x @ up) @ down)
    return jnp.mean(x**3)

random, events = np.random.default_rng(0), []
layers = [[random.standard_normal((64, 64), np.float32) / 8 for _ in range(5)] for _ in range(8)]
x = random.standard_normal((32, 64), np.float32)
step = jax.jit(jax.grad(loss)) if sys.argv[1] == "jit" else jax.grad(loss)
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
jax.devices()

start = time.perf_counter()
if "KILN_SERVER" in os.environ:
    import kiln.jax
    kiln.jax.install()
installed = time.perf_counter()
jax.block_until_ready(step(layers, x))
end = time.perf_counter()
asked, hits = (events.count(f"/jax/compilation_cache/{name}") for name in ("compile_requests_use_cache", "cache_hits"))
print(json.dumps({"all": end - start, "call": end - installed, "hits": hits, "compiles": asked - hits}))
"""

MODES = {"jit": "a jitted gradient of 8 transformer layers", "eager": "the same, one operation at a time"}


def first_call(mode: str, variables: dict[str, str], part: str, number: int) -> float:
    """Round 0 may fill the cache."""
    usual = {name: value for name, value in os.environ.items() if not name.startswith(("KILN_", "JAX_"))}
    figures = json.loads(run(PYTHON, "program.py", mode, env=usual | variables | {"JAX_PLATFORMS": "cpu"}))
    if number and (figures["compiles"] or not figures["hits"]):
        raise RuntimeError(f"not every compile was a hit: {figures}")
    return float(figures[part])


def rows(bench: Bench) -> Iterator[str]:
    write("program.py", PROGRAM)
    kiln = {"KILN_SERVER": bench.daemon("jax").port}
    # With its default threshold, JAX would compile the short ones again.
    folder = {
        "JAX_COMPILATION_CACHE_DIR": str(Path("jax-folder").resolve()),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for mode, what in MODES.items():
        sides = [(kiln, "call"), (folder, "call"), (kiln, "all")]
        ours, theirs, with_import = medians(7, *(partial(first_call, mode, *side) for side in sides))
        yield time_ratio(f"JAX's first call: {what}", ours, "JAX's warm folder", theirs, 1.2)
        yield time_ratio("With `import kiln` counted", with_import, "JAX's warm folder", theirs, None)
