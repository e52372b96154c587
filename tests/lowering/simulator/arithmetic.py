"""Where the host would compute something else than the device."""

import re
from itertools import count

from .ir import NAME, Module

_SHIFT = re.compile(rf"(%{NAME}) = (shl|lshr)(?: \w+)*? i(32|64) (.*), (%{NAME})")
_COPYSIGN = re.compile(rf"(%{NAME}) = .*@llvm.copysign.(bf16|f32)\((\w+) (?:\S+ )*?(\S+), \w+ (?:\S+ )*?(\S+)\).*")


def clamp_shifts(module: Module) -> None:
    """If the amount is too large, PTX shifts all bits out and x86 does not. `pow` tells odd exponents that way."""
    names = (f"%shift.{number}" for number in count())

    def clamp(line: str) -> list[str]:
        if not (shift := _SHIFT.fullmatch(line)):
            return [line]
        (result, op, bits, value, amount), name = shift.groups(), next(names)
        return [
            f"{name} = {op} i{bits} {value}, {amount}",
            f"{name}.fits = icmp ult i{bits} {amount}, {bits}",
            f"{result} = select i1 {name}.fits, i{bits} {name}, i{bits} 0",
        ]

    module.rewrite(clamp)


def hide_bfloat_copysign(module: Module) -> None:
    """LLVM 22 for x86 loses the sign of a `bfloat` that was once a `float`, unless it cannot see where that is from."""
    names = (f"%copysign.{number}" for number in count())

    def hide(line: str) -> list[str]:
        if not (call := _COPYSIGN.fullmatch(line)):
            return [line]
        (result, suffix, ty, size, sign), name = call.groups(), next(names)
        bits = f"i{suffix[-2:]}"
        return [
            f"{name}.bits = bitcast {ty} {sign} to {bits}",
            f'{name}.hidden = call {bits} asm "", "=r,0"({bits} {name}.bits)',
            f"{name} = bitcast {bits} {name}.hidden to {ty}",
            f"{result} = call {ty} @llvm.copysign.{suffix}({ty} {size}, {ty} {name})",
        ]

    module.rewrite(hide)
