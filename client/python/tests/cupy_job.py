"""A user's program. Each argument is a step; `build` prints whether NVRTC ran, and what CuPy would load.

There is no GPU, so the two places where CuPy's compiler turns to the driver are replaced.
"""

import hashlib
import json
import sys

import kiln
from cupy._core import core
from cupy.cuda import compiler, function

SOURCE = """#include <cupy/complex.cuh>
#include <cuda_fp16.h>
%s
extern "C" __global__ void scale(__half* x) { x[threadIdx.x] *= __half(FACTOR); }
"""
compiles, pauses = [], []
stock_compile = compiler._compile_using_nvrtc_no_warning


class Module:
    def load(self, cubin):
        self.cubin = cubin

    def _set_mapping(self, mapping):
        pass


def counted_compile(*arguments):
    compiles.append(1)
    if pauses:
        print('"compiling"', flush=True)
        sys.stdin.readline()
    return stock_compile(*arguments)


def compile_as_cupy_does(source, options):
    if hasattr(core, "add_cupy_include_dirs"):
        headers = {"use_bundled_headers": True, "use_toolkit_headers": True}
        return compiler._compile_module_with_cache(source, ("--std=c++17", *options), arch="80", **headers)
    return compiler._compile_module_with_cache(source, core.assemble_cupy_compiler_options(options), arch="80")


def build(line, *options):
    compiles.clear()
    line = f'#include "{line}"' if line.endswith(".h") else f"#define FACTOR {line}"
    try:
        cubin = compile_as_cupy_does(SOURCE % line, options).cubin
    except compiler.CompileException:
        print('"raised"', flush=True)
        sys.stdin.readline()
    else:
        assert cubin.startswith(b"\x7fELF")
        print(json.dumps([len(compiles), hashlib.sha256(cubin).hexdigest()]), flush=True)


STEPS = {
    "install": lambda: kiln.cupy.install(),
    "build": build,
    "pause": lambda: pauses.append(1),
    "remove-hook": lambda: delattr(compiler, "_set_kernel_cache_backend"),
}

function.Module = Module
compiler._get_arch_for_options_for_nvrtc = compiler._get_arch_for_options_for_nvrtc.__wrapped__
compiler._is_function_enum_supported = lambda: True
compiler._compile_using_nvrtc_no_warning = counted_compile
for step in sys.argv[1:]:
    name, *arguments = step.split()
    STEPS[name](*arguments)
