"""What LLVM's code generator for x86 gets wrong by itself."""

import ctypes

import numpy as np
import pytest


def function(kiln, text, level):
    (kiln.folder / "input").write_text(text)
    return ctypes.CDLL(str(kiln.compile(kiln.folder / "input", "cpu:x86-64-v3", "so", level).path)).f


@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("known", [True, False], ids=["constant", "variable"])
def test_a_wide_masked_load_leaves_the_lanes_of_an_empty_half(kiln, level, known):
    text = f"""
        define void @f(ptr %stored, ptr %loaded, ptr %result, i8 %bits) {{
          %given = bitcast i8 {"-1" if known else "%bits"} to <8 x i1>
          %mask = and <8 x i1> <i1 1, i1 1, i1 0, i1 0, i1 0, i1 0, i1 0, i1 0>, %given
          call void @llvm.masked.store(<8 x i64> splat (i64 5), ptr align 8 %stored, <8 x i1> %mask)
          %lanes = call <8 x i64> @llvm.masked.load(ptr align 8 %loaded, <8 x i1> %mask, <8 x i64> splat (i64 7))
          store <8 x i64> %lanes, ptr %result, align 8
          ret void
        }}"""
    stored, loaded, result = np.zeros(8, np.int64), np.arange(100, 108), np.zeros(8, np.int64)
    function(kiln, text, level)(*(ctypes.c_void_p(array.ctypes.data) for array in (stored, loaded, result)), -1)
    assert [*stored, *result] == [5, 5, *[0] * 6, 100, 101, *[7] * 6]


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
