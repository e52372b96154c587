"""Constants and globals of a module in units keep their values and addresses, and are there once."""

import ctypes

import numpy as np
import pytest
from harness import tool
from unit_harness import dense, exported, in_units, write


def layer(weights, bias, spelling):
    matrix, vector = (f"tensor<{'x'.join(map(str, array.shape))}xf32>" for array in (weights, bias))
    constant, resources = {
        "dense": (f"arith.constant {dense(weights)} : {matrix}", ""),
        "tosa": (f'"tosa.const"() {{values = {dense(weights)} : {matrix}}} : () -> {matrix}', ""),
        "resource": (
            f"arith.constant dense_resource<w> : {matrix}",
            f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{weights.tobytes().hex()}" }} }} #-}}',
        ),
    }[spelling]
    return f"""
        func.func @layer(%x: memref<256xf32>, %y: memref<256xf32>) {{
          %weights = {constant}
          %bias = arith.constant {dense(bias)} : {vector}
          %input = bufferization.to_tensor %x restrict : memref<256xf32> to {vector}
          %output = linalg.matvec ins(%weights, %input : {matrix}, {vector}) outs(%bias : {vector}) -> {vector}
          bufferization.materialize_in_destination %output in writable %y : ({vector}, memref<256xf32>) -> ()
          return
        }} {resources}"""


def test_other_weights_compile_no_code_however_they_are_spelt(kiln):
    numbers = np.random.default_rng(5)
    for index, spelling in enumerate(["dense", "dense", "resource", "tosa"]):
        weights, bias, x = (numbers.integers(-9, 9, shape).astype(np.float32) for shape in [(256, 256), 256, 256])
        source = write(kiln, layer(weights, bias, spelling))
        artifact, compiled = in_units(kiln, source, "cpu", "so", least=1)
        # A unit knows each op by the name that it was written with.
        assert compiled == (index == 0 or spelling == "tosa")
        assert artifact.path.stat().st_size < weights.nbytes + 20_000
        # Twice, since the first call must not write to the bias.
        function = ctypes.CDLL(str(artifact.path.rename(kiln.folder / f"layer{index}.so"))).layer
        for _ in range(2):
            y = np.zeros(256, np.float32)
            descriptors = [number for array in (x, y) for number in (array.ctypes.data, array.ctypes.data, 0, 256, 1)]
            function(*map(ctypes.c_int64, descriptors))
            np.testing.assert_array_equal(y, weights @ x + bias)


@pytest.mark.parametrize("kind, linker", [("so", None), ("obj", "bfd"), ("obj", "lld")])
def test_globals_that_are_data_keep_their_symbols_and_their_own_memory(kiln, kind, linker):
    values = np.arange(40_000, dtype=np.int32)
    ty = "memref<40000xi32>"
    text = f"""memref.global @first : {ty} = {dense(values)} {{alignment = 4096}}
        memref.global @second : {ty} = {dense(values)}
        memref.global constant @sevens : {ty} = dense<7>
        memref.global "private" constant @unused : {ty} = {dense(values + 1)}
        llvm.mlir.global external constant @third({dense(values)} : tensor<40000xi32>) : !llvm.array<40000 x i32>"""
    artifact, _ = in_units(kiln, write(kiln, text), "cpu", kind, least=1)
    assert exported(artifact.path) == ["first", "second", "sevens", "third"]
    assert artifact.path.stat().st_size < 4.2 * values.nbytes
    path = kiln.folder / "linked.so" if linker else artifact.path
    if linker:
        tool("clang-22", "-shared", f"-fuse-ld={linker}", "-Wl,--fatal-warnings", artifact.path, "-o", path)
    library = ctypes.CDLL(str(path))
    first, second, sevens, third = (
        np.ctypeslib.as_array((ctypes.c_int32 * len(values)).in_dll(library, name)) for name in exported(artifact.path)
    )
    first += 1
    assert first.ctypes.data % 4096 == 0
    for actual, expected in [(first, values + 1), (second, values), (sevens, 7), (third, values)]:
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("section", [".rodata", ".rodata.kiln", "kiln.rodata"])
def test_data_overwrites_no_section_of_an_object(kiln, section):
    text = f"""@large = constant [120000 x i8] c"{"ab" * 60_000}"
        $kiln = comdat any
        @kiln = linkonce_odr constant [4 x i8] c"mine", comdat
        define ptr @address() {{ ret ptr @kiln }}
        define i32 @f() section "{section}" {{ ret i32 305419896 }}"""
    contents = in_units(kiln, write(kiln, text), "cpu", "obj", least=1)[0].path.read_bytes()
    assert all(part in contents for part in [b"ab" * 60_000, b"mine", (305419896).to_bytes(4, "little")])


def users_of(global_name, ty, space=""):
    """Kernels that read a global."""
    kernel = f"""gpu.func @kN(%x: memref<?xf32>) kernel {{
          %i = gpu.thread_id x
          %table = memref.get_global @{global_name} : memref<{ty}{space}>
          %entry = memref.load %table[%i] : memref<{ty}{space}>
          memref.store %entry, %x[%i] : memref<?xf32>
          gpu.return
        }}"""
    return "".join(kernel.replace("kN", f"k{n}") for n in range(12))


def test_an_exported_constant_has_one_address(kiln):
    address = """func.func @addressN(%x: f32, %m: memref<?xf32>) -> index {
          linalg.fill ins(%x : f32) outs(%m : memref<?xf32>)
          %tag = memref.get_global @tag : memref<2xi32>
          %at = memref.extract_aligned_pointer_as_index %tag : memref<2xi32> -> index
          return %at : index
        }"""
    text = "".join(address.replace("N", str(n)) for n in range(30))
    source = write(kiln, text + "memref.global constant @tag : memref<2xi32> = dense<[1, 2]>")
    library = ctypes.CDLL(str(in_units(kiln, source, "cpu", "so")[0].path))
    for function in (library[f"address{n}"] for n in range(30)):
        function.restype = ctypes.c_int64
        assert function(*map(ctypes.c_int64, [0] * 5)) == ctypes.addressof(ctypes.c_int.in_dll(library, "tag"))


@pytest.mark.parametrize(
    "target, kind, size, value, space",
    [
        ("nvvm:sm_80", "cubin", 2048, dense(np.arange(2048, dtype=np.float32)), ", 4"),
        ("nvvm:sm_80", "cubin", 2048, "dense<0.0>", ", 4"),
        ("cpu", "so", 100_000, "dense<0.0>", ""),
        ("cpu", "so", 100_000, "dense<1.0>", ""),
    ],
    ids=["constant memory", "zeros in constant memory", "zeros", "ones"],
)
def test_a_large_constant_of_many_kernels_is_there_once(kiln, target, kind, size, value, space):
    table = f'memref.global "private" constant @table : memref<{size}xf32{space}> = {value}'
    source = write(kiln, f"gpu.module @m {{ {table} {users_of('table', f'{size}xf32', space)} }}")
    artifact, _ = in_units(kiln, source, target, kind, "-O0", least=1)
    assert artifact.path.stat().st_size < kiln.compile(source, target, kind, "-O0", "-g").path.stat().st_size + 4 * size
