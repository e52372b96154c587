"""A user's program. Each argument is a step; `run` and `callback` print how many compiles they took."""

import json
import sys

import jax
import jax.numpy as jnp
import kiln
import numpy as np
from jax._src import compilation_cache, compiler

X = np.linspace(0, 1, 64, dtype=np.float32).reshape(8, 8)
compiles, pauses = [], []
stock_compile = compiler.backend_compile_and_load


def counted_compile(*arguments):
    compiles.append(1)
    if pauses:
        print('"compiling"', flush=True)
        if sys.stdin.readline() == "raise\n":
            raise RuntimeError("the compile failed")
    return stock_compile(*arguments)


def report(function, expected):
    compiles.clear()
    try:
        np.testing.assert_allclose(jax.jit(function)(X), expected, rtol=1e-5)
    except RuntimeError:
        print('"raised"', flush=True)
        sys.stdin.readline()
    else:
        print(json.dumps(len(compiles)), flush=True)


def run(factor):
    report(lambda x: jnp.tanh(x @ x) * int(factor), np.tanh(X @ X) * int(factor))


def callback(factor):
    report(lambda x: jax.pure_callback(lambda y: np.asarray(y) * int(factor), x, x), X * int(factor))


def join(address, index):
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.distributed.initialize(address, 2, int(index), coordinator_bind_address=address)


def pose_as_gpu():
    """The hook sees a GPU's backend, and JAX the real one."""

    class Gpu:
        platform = "gpu"

    stock = compiler.compile_or_get_cached

    def inner(backend, computation, compile_options, host_callbacks, *rest):
        return stock(jax.local_devices()[0].client, computation, compile_options, host_callbacks, *rest)

    compiler.compile_or_get_cached = inner
    kiln.jax.install()
    hook = compiler.compile_or_get_cached
    compiler.compile_or_get_cached = lambda _, *rest: hook(Gpu(), *rest)


def change_hook():
    stock = compilation_cache.get_cache_key
    compilation_cache.get_cache_key = lambda *arguments: stock(*arguments)


STEPS = {
    "install": lambda: kiln.jax.install(),
    "run": run,
    "callback": callback,
    "pause": lambda: pauses.append(1),
    "wait": sys.stdin.readline,
    "threshold": lambda seconds: jax.config.update("jax_persistent_cache_min_compile_time_secs", float(seconds)),
    "join": join,
    "pose-as-gpu": pose_as_gpu,
    "change-hook": change_hook,
}

compiler.backend_compile_and_load = counted_compile
for step in sys.argv[1:]:
    name, *arguments = step.split()
    STEPS[name](*arguments)
