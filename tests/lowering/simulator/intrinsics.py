"""Which function of the runtime does the work of each intrinsic, and of each function that a driver supplies."""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Meaning:
    # Empty if there is nothing to do.
    function: str
    # Passed before the operands.
    constants: tuple[int, ...] = ()
    # Whether a lane waits for others in it.
    waits: bool = False
    # Whether it takes the addresses of all operands, packed, and of its result.
    in_memory: bool = False


def _runs(function: str, *constants: int) -> Meaning:
    return Meaning(function, constants)


def _waits(function: str, *constants: int) -> Meaning:
    return Meaning(function, constants, waits=True)


def _format(ty: str, qualifiers: str = "") -> int:
    """As floats.c reads it."""
    width = {"h": 16, "f": 32, "d": 64}.get(ty) or int(ty[1:])
    rounding = next((number for number, name in enumerate([".rn", ".rz", ".rm", ".rp"]) if name in qualifiers), 0)
    return width | rounding << 8 | (".ftz" in qualifiers) << 10


def _integer(name: str) -> tuple[int, int]:
    """The width of one of C's types, and whether it has a sign."""
    return 64 if "ll" in name else 32, "u" not in name


_AXES = "xyz"
_SHUFFLES = ["up", "down", "bfly", "idx"]
_VOTES = ["all", "any", "uni", "ballot"]
_REDUCTIONS = ["add", "min", "max", "umin", "umax", "and", "or", "xor"]
_BARRIER_REDUCTIONS = ["popc", "and", "or"]
_IDS = {"tid": "thread_id", "ntid": "group_size", "ctaid": "group_id", "nctaid": "group_count"}
_LANE_MASKS = {"lt": (1, 0, 0), "le": (1, 1, 0), "eq": (0, 1, 0), "ge": (0, 1, 1), "gt": (0, 0, 1)}
_AMD_FLOATS = {"rcp": "rcp", "rsq": "rsqrt", "sqrt": "sqrt", "exp2": "ex2", "log": "lg2"}
_SMALL_FLOATS = ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"]

_SMALL_FLOAT = f"({'|'.join(_SMALL_FLOATS)})"
_REDUCTION = f"({'|'.join(_REDUCTIONS)})"
_QUALIFIERS = r"((?:\.r[nzmp]|\.approx|\.full)?(?:\.ftz)?)"
_INTEGER = "(u?i|u?ll)"
_ANY_TYPE = r"(?:\.\w+)?"

# A pattern for the name, with a function of its groups. The first that matches holds.
Table = dict[str, Callable[..., Meaning]]

_NVIDIA: Table = {
    r"read.ptx.sreg.(n?tid|n?ctaid).([xyz])": lambda what, axis: _runs(_IDS[what], _AXES.index(axis)),
    r"read.ptx.sreg.laneid": lambda: _runs("lane_id"),
    r"read.ptx.sreg.warpsize": lambda: _runs("lane_count"),
    r"read.ptx.sreg.lanemask.(\w\w)": lambda which: _runs("lane_mask", *_LANE_MASKS[which]),
    r"read.ptx.sreg.dynamic_smem_size": lambda: _runs("dynamic_shared_bytes"),
    r"barrier.cta.sync.aligned.all": lambda: _waits("nv_barrier"),
    r"barrier.cta.red.(popc|and|or).aligned.all": lambda kind: _waits(
        "nv_barrier_reduce", _BARRIER_REDUCTIONS.index(kind)
    ),
    r"bar.warp.sync": lambda: _waits("nv_warp_barrier"),
    r"mma.m16n8k16.row.col.(bf16|f32.f32)": lambda ty: Meaning("nv_matrix", (ty == "bf16",), True, True),
    r"activemask": lambda: _waits("active_lanes"),
    r"shfl.sync.(\w+).[if]32p?": lambda mode: _waits("nv_shuffle", _SHUFFLES.index(mode)),
    r"vote.(\w+).sync": lambda mode: _waits("nv_vote", _VOTES.index(mode)),
    r"match.(any|all).sync.i\d+p?": lambda mode: _waits(f"nv_match_{mode}"),
    rf"redux.sync.{_REDUCTION}": lambda kind: _waits("nv_reduce", _REDUCTIONS.index(kind)),
    # One thread runs at a time, so all accesses are in one order already.
    r"membar.(?:cta|gl|sys)|nanosleep": lambda: _runs(""),
    r"isspacep.shared": lambda: _runs("is_shared"),
    r"isspacep.local": lambda: _runs("is_private"),
    r"isspacep.global": lambda: _runs("is_global"),
    r"fns": lambda: _runs("nv_find_nth_set"),
    r"prmt": lambda: _runs("nv_permute_bytes"),
    r"bfind.shiftamt.u32": lambda: _runs("nv_leading_zeros"),
    rf"mulhi.{_INTEGER}": lambda ty: _runs("nv_multiply_high", *_integer(ty)),
    rf"ff.to.{_SMALL_FLOAT}x2.rn(?:.satfinite)?": lambda ty: _runs("nv_to_small_floats", _SMALL_FLOATS.index(ty)),
    rf"{_SMALL_FLOAT}x2.to.f16x2.rn": lambda ty: _runs("nv_from_small_floats", _SMALL_FLOATS.index(ty)),
    r"lohi.i2d": lambda: _runs("nv_join_words"),
    r"d2i.(lo|hi)": lambda word: _runs("nv_word", word == "hi"),
    r"(rcp|rsqrt).approx.ftz.(?:d|f64)": lambda name: _runs(f"float_upper_{name}"),
    r"div.approx(.ftz|).f": lambda ftz: _runs("float_rough_div", _format("f", ftz)),
    r"(add|sub|mul|div|fma|rcp|r?sqrt|ex2|lg2|sin|cos|tanh|fabs|floor|ceil|trunc|round|fmin|fmax|saturate)"
    rf"{_QUALIFIERS}.([fd]|f32|f64)": lambda name, how, ty: _runs(f"float_{name}", _format(ty, how)),
    rf"([fd])2([fh]){_QUALIFIERS}": lambda a, b, how: _runs("float_to_float", _format(a, how), _format(b, how)),
    rf"([fd])2{_INTEGER}{_QUALIFIERS}": lambda a, b, how: _runs("float_to_integer", _format(a, how), *_integer(b)),
    rf"{_INTEGER}2([fd]){_QUALIFIERS}": lambda a, b, how: _runs("float_from_integer", _format(b, how), *_integer(a)),
}

_AMD: Table = {
    r"workitem.id.([xyz])": lambda axis: _runs("thread_id", _AXES.index(axis)),
    r"workgroup.id.([xyz])": lambda axis: _runs("group_id", _AXES.index(axis)),
    r"wavefrontsize": lambda: _runs("lane_count"),
    r"wave.id": lambda: _runs("warp_id"),
    r"dispatch.ptr": lambda: _runs("dispatch_packet"),
    r"implicitarg.ptr": lambda: _runs("implicit_arguments"),
    # GFX12 splits a barrier in two. To wait at the second half alone lets threads get no further than they may.
    r"s.barrier(?:.wait)?": lambda: _waits("amd_barrier"),
    r"s.barrier.signal|s.waitcnt|s.wait.\w+cnt|s.nop|s.setprio|sched.(?:group.)?barrier": lambda: _runs(""),
    r"s.sleep": lambda: _runs("serve_hostcalls"),
    # retarget.py's names for `llvm.read_register`.
    r"register.exec(?:_lo)?": lambda: _waits("active_lanes"),
    r"register.exec_hi": lambda: _waits("amd_upper_active_lanes"),
    r"wave.barrier": lambda: _waits("active_lanes"),
    r"mfma.f32.16x16x16(bf16.1k|f16)": lambda ty: Meaning("amd_matrix", (ty != "f16",), True, True),
    r"mbcnt.(lo|hi)": lambda half: _runs("amd_count_lanes_below", half == "hi"),
    r"ballot.i\d+": lambda: _waits("amd_ballot"),
    r"inverse.ballot.i\d+": lambda: _waits("amd_inverse_ballot"),
    r"icmp.i\d+.i(\d+)": lambda bits: _waits("amd_compare", int(bits)),
    rf"readfirstlane{_ANY_TYPE}": lambda: _waits("amd_read_first_lane"),
    rf"readlane{_ANY_TYPE}": lambda: _waits("amd_read_lane"),
    rf"writelane{_ANY_TYPE}": lambda: _waits("amd_write_lane"),
    r"ds.bpermute": lambda: _waits("amd_backward_permute"),
    r"ds.permute": lambda: _waits("amd_forward_permute"),
    r"ds.swizzle": lambda: _waits("amd_swizzle"),
    rf"wave.shuffle{_ANY_TYPE}": lambda: _waits("amd_shuffle"),
    rf"update.dpp{_ANY_TYPE}": lambda: _waits("amd_update_dpp"),
    rf"permlane(x?)16{_ANY_TYPE}": lambda across: _waits("amd_permute_row", bool(across)),
    rf"permlane64{_ANY_TYPE}": lambda: _waits("amd_swap_halves"),
    rf"wave.reduce.{_REDUCTION}.i(\d+)": lambda kind, bits: _waits("amd_reduce", _REDUCTIONS.index(kind), int(bits)),
    r"is.(shared|private)": lambda space: _runs(f"is_{space}"),
    # Only for f32 do these flush subnormals.
    r"(rcp|rsq|sqrt|exp2|log).(f\d+)": lambda name, ty: _runs(
        f"float_{_AMD_FLOATS[name]}", _format(ty, ".ftz" * (ty == "f32"))
    ),
    r"(fract|fmed3).(f\d+)": lambda name, ty: _runs(f"float_{name}", _format(ty)),
    r"frexp.mant.(f\d+)": lambda ty: _runs("float_mantissa", _format(ty)),
    r"frexp.exp.i\d+.(f\d+)": lambda ty: _runs("float_exponent", _format(ty)),
    r"class.(f\d+)": lambda ty: _runs("float_class", _format(ty)),
    r"cvt.pk.(fp8|bf8).f32": lambda ty: _runs("amd_to_small_floats", ty == "bf8"),
    r"cvt.pk.f32.(fp8|bf8)": lambda ty: _runs("amd_from_small_floats", ty == "bf8"),
    r"cvt.scalef32.pk.fp4.f32": lambda: _runs("amd_to_nibbles"),
    r"cvt.scalef32.pk.f32.fp4": lambda: _runs("amd_from_nibbles"),
    r"trig.preop.f64": lambda: _runs("float_trig_preop"),
}

_TABLE: Table = {
    **{f"llvm.nvvm.(?:{pattern})": meaning for pattern, meaning in _NVIDIA.items()},
    **{f"llvm.amdgcn.(?:{pattern})": meaning for pattern, meaning in _AMD.items()},
    r"llvm.trap": lambda: _runs("reach_trap"),
    r"llvm.assume": lambda: _runs("assume"),
    r"vprintf": lambda: _runs("nv_vprintf"),
    r"__assertfail": lambda: _runs("nv_assert_fail"),
    r"malloc": lambda: _runs("heap_allocate"),
    r"free": lambda: _runs("heap_free"),
}


def meaning_of(name: str) -> Meaning | None:
    for pattern, meaning in _TABLE.items():
        if found := re.fullmatch(pattern, name):
            return meaning(*found.groups())
    return None
