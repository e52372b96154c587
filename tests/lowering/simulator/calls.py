"""Replaces each call that only a device could make with one of a small function that calls the runtime.

What is unknown fails when a thread reaches it, since at -O0 the libraries keep their code for other chips.
"""

import re
from itertools import count

from . import assembly
from .intrinsics import Meaning, meaning_of
from .ir import POINTER, Call, Function, Module, as_call, bits_of, split, type_of, without_attributes

DECLARATIONS = ["declare void @sim_fail(ptr)", "declare void @sim_require(i1 zeroext, ptr)"]

_HINTS = re.compile(r"@llvm\.(lifetime\.|experimental\.noalias\.|invariant\.)")
_DEVICE_INTRINSICS = ("@llvm.nvvm.", "@llvm.amdgcn.", "@llvm.trap", "@llvm.assume")


def replace_calls(module: Module) -> set[str]:
    """Returns the names of the new functions in which a lane waits."""
    replacements: dict[tuple[str, ...], Function] = {}
    waiting, numbers = set(), count()

    def replace(line: str) -> list[str]:
        call = as_call(line)
        if call and _HINTS.match(call.callee):
            return []
        if not call or not _needs_device(module, call.callee):
            return [line]
        call.arguments = [without_attributes(each) for each in call.arguments if not each.startswith("metadata")]
        parameters = [type_of(argument) for argument in call.arguments]
        key = (call.callee, call.result, *parameters)
        if key not in replacements:
            name = f"@replacement.{len(replacements)}"
            lines, waits = _body(module, call, parameters)
            named = [f"{ty} %p{at}" for at, ty in enumerate(parameters)]
            replacements[key] = Function(name, call.result, named, {"": lines})
            waiting.update([name] * waits)
        check = _check_bounds(module, call, f"%bounds.{next(numbers)}")
        call.callee, call.bounds = replacements[key].name, None
        return [str(call), *check]

    module.rewrite(replace)
    module.functions |= {function.name: function for function in replacements.values()}
    return waiting


def _check_bounds(module: Module, call: Call, name: str) -> list[str]:
    """The code generator believes a `range` too, so a false one is wrong code even where the result is right here."""
    if not call.bounds or not call.value:
        return []
    (low, high), ty = call.bounds, call.result
    message = module.string(f"the result of {call.callee} is outside the range [{low}, {high}) that the code promises")
    return [
        f"{name} = sub {ty} {call.value}, {low}",
        f"{name}.hold = icmp ult {ty} {name}, {high - low}",
        f"call void @sim_require(i1 zeroext {name}.hold, ptr {message})",
    ]


def _needs_device(module: Module, callee: str) -> bool:
    if callee.startswith("@llvm."):
        return callee.startswith(_DEVICE_INTRINSICS)
    return not callee.startswith("%") and callee not in module.functions


def _body(module: Module, call: Call, parameters: list[str]) -> tuple[list[str], bool]:
    if call.callee.startswith("asm "):
        if assembly.is_only_a_comment(call.callee):
            return [f"ret {call.result} %p0"], False
        if lines := assembly.multiword_arithmetic(call.callee, call.result, parameters):
            return lines, False
        meaning = assembly.single_instruction(call.callee)
        unknown = f"unknown inline assembly: {'; '.join(assembly.statements(call.callee))}"
    else:
        name = call.callee[1:].strip('"').removeprefix("device.")
        meaning, unknown = meaning_of(name), f"unknown intrinsic or function: {name}"
    if meaning and meaning.in_memory:
        return _call_through_memory(module, meaning, parameters, call.result), meaning.waits
    fields = split(call.result.strip("{ }")) if call.result != "void" else []
    if meaning and all(POINTER.fullmatch(ty) or (bits_of(ty) or 65) <= 64 for ty in parameters):
        return _call_runtime(module, meaning, parameters, call.result, fields), meaning.waits
    return [f"call void @sim_fail(ptr {module.string(unknown)})", "unreachable"], False


def _call_through_memory(module: Module, meaning: Meaning, parameters: list[str], result: str) -> list[str]:
    packed = f"<{{{', '.join(parameters)}}}>"
    lines = [f"%in = alloca {packed}, align 16", f"%out = alloca {result}"]
    for at, ty in enumerate(parameters):
        lines += [
            f"%at{at} = getelementptr {packed}, ptr %in, i32 0, i32 {at}",
            f"store {ty} %p{at}, ptr %at{at}, align 1",
        ]
    module.declarations[f"@{meaning.function}"] = f"declare void @{meaning.function}()"
    arguments = [*(f"i64 {int(constant)}" for constant in meaning.constants), "ptr %in", "ptr %out"]
    call = f"call void @{meaning.function}({', '.join(arguments)})"
    return [*lines, call, f"%result = load {result}, ptr %out, align 1", f"ret {result} %result"]


def _call_runtime(module: Module, meaning: Meaning, parameters: list[str], result: str, fields: list[str]) -> list[str]:
    if not meaning.function:
        return ["ret void"]
    lines, arguments = [], [f"i64 {int(constant)}" for constant in meaning.constants]
    for at, ty in enumerate(parameters):
        if bits := bits_of(ty):
            lines.append(f"%bits{at} = bitcast {ty} %p{at} to i{bits}")
            lines.append(f"%word{at} = {'zext' if bits < 64 else 'bitcast'} i{bits} %bits{at} to i64")
        else:
            lines.append(f"%word{at} = ptrtoint {ty} %p{at} to i64")
        arguments.append(f"i64 %word{at}")
    # A `u64` comes back in the same register as the first of a `Pair`.
    module.declarations[f"@{meaning.function}"] = f"declare void @{meaning.function}()"
    lines.append(f"%pair = call {{i64, i64}} @{meaning.function}({', '.join(arguments)})")
    if result == "<2 x i64>":
        fields = ["i64", "i64"]
    value = "poison"
    for at, ty in enumerate(fields):
        lines.append(f"%out{at} = extractvalue {{i64, i64}} %pair, {at}")
        if bits := bits_of(ty):
            lines.append(f"%low{at} = {'trunc' if bits < 64 else 'bitcast'} i64 %out{at} to i{bits}")
            lines.append(f"%field{at} = bitcast i{bits} %low{at} to {ty}")
        else:
            lines.append(f"%field{at} = inttoptr i64 %out{at} to {ty}")
        if len(fields) == 1:
            return [*lines, f"ret {ty} %field0"]
        insert, index = ("insertvalue", at) if result.startswith("{") else ("insertelement", f"i32 {at}")
        lines.append(f"%all{at} = {insert} {result} {value}, {ty} %field{at}, {index}")
        value = f"%all{at}"
    return [*lines, f"ret {result} {value}" if fields else "ret void"]
