"""Turns a device's LLVM IR into IR for the host that exports one kernel by the CPU's kernel ABI."""

import re
from collections.abc import Callable

from . import arithmetic, calls, convergence, memory
from .ir import NAME, Function, Module, parse, type_of

ENTRY = "simulated"


def retarget(text: str, kernel: str, target: str, dynamic_bytes: int) -> str:
    is_amd = target.startswith("rocdl")
    device = _describe(text, target)
    # So that no name of the module's own meets one of the runtime or the C library.
    text = _rename(text, lambda name: name if name.startswith("@llvm.") else '@"device.{}"'.format(name[1:].strip('"')))
    module = parse(_name_registers(memory.narrow_pointers(text)) if is_amd else text)
    _keep_reachable(module, f'@"device.{kernel}"')
    addresses, shared = memory.place_shared(module, dynamic_bytes)
    if not is_amd:
        arithmetic.clamp_shifts(module)
    waiting = calls.replace_calls(module)
    arithmetic.hide_bfloat_copysign(module)
    memory.check_accesses(module)
    convergence.number_places(module, waiting)
    module.functions["@thread"] = _thread(module.functions[f'@"device.{kernel}"'])
    module.variables["@shared"] = f"private constant [{len(shared)} x {{ptr, i64}}] [{', '.join(shared)}]"
    fields = ["ptr @thread", "ptr @shared", *(f"i32 {number}" for number in [len(shared), *device])]
    module.variables["@kernel"] = f"private constant {{{', '.join(map(type_of, fields))}}} {{{', '.join(fields)}}}"
    # LLVM declares intrinsics by itself, and their names change with their address spaces.
    module.declarations = {name: line for name, line in module.declarations.items() if "@llvm." not in name}
    entry = f"""
        declare void @sim_launch(ptr, ptr, ptr, ptr, ptr, ptr)
        define void @{ENTRY}(ptr %bindings, ptr %constants, ptr %id, ptr %count, ptr %size) {{
          call void @sim_launch(ptr @kernel, ptr %bindings, ptr %constants, ptr %id, ptr %count, ptr %size)
          ret void
        }}"""
    body = _rename(str(module), lambda name: addresses.get(name, name))
    return "\n".join([body, *calls.DECLARATIONS, *convergence.DECLARATIONS, *memory.DECLARATIONS, entry])


def lanes(target: str) -> int:
    """How many threads a warp or wave has."""
    return 64 if re.search(r"gfx\d\w\w\b|\+wavefrontsize64|-wavefrontsize32", target) else 32


def _describe(text: str, target: str) -> tuple[int, int, int, int]:
    """The last four fields of the runtime's `Kernel`."""
    if chip := re.match(r"nvvm:sm_(\d+)", target):
        return lanes(target), int(chip[1]), 0, 0
    chip = re.match(r"rocdl:gfx(\d+)\w\w\b", target)
    assert chip, f"{target} is not for the simulator"
    version = re.search(r'!"amdhsa_code_object_version", i32 (\d+)', text)
    return lanes(target), int(chip[1]), int(version[1]) if version else 600, int(target.startswith("rocdl:gfx94"))


def _rename(text: str, new: Callable[[str], str]) -> str:
    return re.sub(rf'@{NAME}|"[^"\n]*"', lambda found: new(found[0]) if found[0][0] == "@" else found[0], text)


def _name_registers(text: str) -> str:
    """`llvm.read_register` names its register in metadata, which parsing drops."""
    names = dict(re.findall(r'^(!\d+) = !\{!"(\w+)"\}$', text, re.MULTILINE))
    read = r"@llvm\.read_register\.i\d+\(metadata (!\d+)\)"
    return re.sub(read, lambda found: f"@llvm.amdgcn.register.{names[found[1]]}()", text)


def _keep_reachable(module: Module, kernel: str) -> None:
    reached, pending = set(), [kernel]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += re.findall(f"@{NAME}", str(module.functions.get(name) or module.variables.get(name, "")))
    module.functions = {name: function for name, function in module.functions.items() if name in reached}
    module.variables = {name: variable for name, variable in module.variables.items() if name in reached}


def _thread(kernel: Function) -> Function:
    """Calls the kernel with a binding for each pointer that it takes, and a constant for each other parameter."""
    lines, arguments, used = [], [], {"bindings": 0, "constants": 0}
    for at, ty in enumerate(map(type_of, kernel.parameters)):
        array = "bindings" if ty.startswith("ptr") else "constants"
        lines += [f"%at{at} = getelementptr {ty}, ptr %{array}, i32 {used[array]}", f"%p{at} = load {ty}, ptr %at{at}"]
        arguments.append(f"{ty} %p{at}")
        used[array] += 1
    lines += [f"call void {kernel.name}({', '.join(arguments)})", "ret void"]
    return Function("@thread", "void", ["ptr %bindings", "ptr %constants"], {"": lines})
