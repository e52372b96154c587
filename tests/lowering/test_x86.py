"""What LLVM's code generator for x86 gets wrong by itself."""

import ctypes

import numpy as np
import pytest


def function(kiln, text, level):
    (kiln.folder / "input").write_text(text)
    return ctypes.CDLL(str(kiln.compile(kiln.folder / "input", "cpu:x86-64-v3", "so", level).path)).f


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("known", [True, False], ids=["constant", "variable"])
@pytest.mark.parametrize(("lanes", "bits"), [(8, 64), (72, 32), (128, 32)])
def test_a_wide_masked_load_leaves_the_lanes_of_an_empty_half(kiln, level, known, lanes, bits):
    data, flags, mask = (f"<{lanes} x i{width}>" for width in (bits, 8, 1))
    first_two = ", ".join(f"i1 {int(lane < 2)}" for lane in range(lanes))
    text = f"""
        define void @f(ptr %stored, ptr %loaded, ptr %result, ptr %flags) {{
          %read = load {flags}, ptr %flags, align 1
          %given = icmp ne {flags} {"splat (i8 1)" if known else "%read"}, zeroinitializer
          %mask = and {mask} <{first_two}>, %given
          call void @llvm.masked.store({data} splat (i{bits} 5), ptr align 4 %stored, {mask} %mask)
          %lanes = call {data} @llvm.masked.load(ptr align 4 %loaded, {mask} %mask, {data} splat (i{bits} 7))
          store {data} %lanes, ptr %result, align 4
          ret void
        }}"""
    stored, loaded, result = (np.full(lanes, value, f"i{bits // 8}") for value in (0, 100, 0))
    arrays = stored, loaded, result, np.ones(lanes, np.int8)
    function(kiln, text, level)(*(ctypes.c_void_p(array.ctypes.data) for array in arrays))
    assert [*stored, *result] == [5, 5, *[0] * (lanes - 2), 100, 100, *[7] * (lanes - 2)]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("wide", ["float", "double"])
def test_a_wider_copysign_keeps_the_sign_of_a_bfloat(kiln, level, wide):
    text = f"""
        define i16 @f(i16 %bits) {{
          %divisor = bitcast i16 %bits to bfloat
          %quotient = fdiv bfloat 0.75, %divisor
          %sign = fpext bfloat %quotient to {wide}
          %signed = call {wide} @llvm.copysign({wide} 0.75, {wide} %sign)
          %narrow = fptrunc {wide} %signed to bfloat
          %result = bitcast bfloat %narrow to i16
          ret i16 %result
        }}"""
    minus_three, minus_three_quarters = 0xC040, 0xBF40
    assert function(kiln, text, level)(minus_three) & 0xFFFF == minus_three_quarters


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("sign", ["load bfloat, ptr %place", "fptrunc float %wide to bfloat"])
@pytest.mark.parametrize(
    "use",
    [
        "%signed = call bfloat @llvm.copysign(bfloat 0.0, bfloat %sign)\n%result = bitcast bfloat %signed to i16",
        "%bits = bitcast bfloat %sign to i16\n%result = and i16 %bits, -32768",
    ],
    ids=["copysign", "bits"],
)
def test_the_sign_of_a_bfloat_is_found(kiln, level, sign, use):
    text = f"""
        define i16 @f(ptr %place, float %wide) {{
          %sign = {sign}
          {use}
          ret i16 %result
        }}"""
    minus_three = ctypes.c_uint16(0xC040)
    assert function(kiln, text, level)(ctypes.byref(minus_three), ctypes.c_float(-3)) & 0xFFFF == 0x8000


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_conversions_of_f16_need_no_recent_libgcc_and_round_as_numpy_does(kiln, level):
    pairs = [(16, 32), (32, 16), (64, 16)]
    (kiln.folder / "input").write_text(
        "".join(
            f"""func.func @f{old}_f{new}(%from: !llvm.ptr, %to: !llvm.ptr, %count: i64) {{
              %zero = arith.constant 0 : i64
              %one = arith.constant 1 : i64
              scf.for %i = %zero to %count step %one : i64 {{
                %p = llvm.getelementptr %from[%i] : (!llvm.ptr, i64) -> !llvm.ptr, f{old}
                %q = llvm.getelementptr %to[%i] : (!llvm.ptr, i64) -> !llvm.ptr, f{new}
                %x = llvm.load %p : !llvm.ptr -> f{old}
                %y = arith.{"extf" if old < new else "truncf"} %x : f{old} to f{new}
                llvm.store %y, %q : f{new}, !llvm.ptr
              }}
              return
            }}\n"""
            for old, new in pairs
        )
    )
    artifact = kiln.compile(kiln.folder / "input", "cpu:x86-64", "so", level)
    assert artifact.manifest["undefined_symbols"] == []
    for old, new in pairs:
        with np.errstate(all="ignore"):
            given = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(f"f{old // 8}")
            if old > new:
                ties = np.append((given[:-1] + given[1:]) / 2, np.array([65520, 1e30, 1e-40], given.dtype))
                given = np.concatenate([given, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties)])
            expected = given.astype(f"f{new // 8}")
        result = np.zeros_like(expected)
        addresses = (ctypes.c_void_p(array.ctypes.data) for array in (given, result))
        ctypes.CDLL(str(artifact.path))[f"f{old}_f{new}"](*addresses, ctypes.c_int64(given.size))
        np.testing.assert_array_equal(result, expected)
        assert (np.signbit(result) == np.signbit(expected)).all()
