"""TOSA's ops on whole tensors, of static and dynamic sizes, with signed and unsigned integers and whole floats."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ir import Shape, Type, Value
from ..reference import specification, tosa
from ..reference.machine import require
from .builder import Builder, Statement

INTEGERS = ["i8", "i16", "i32"]
NUMBERS = [*INTEGERS, "f16", "f32"]


def operand(g: Builder, element: str, shape: Sequence[int]) -> Value:
    """Floats are small and whole, so that no order of a sum shows."""
    ty = Type(element, "tensor", tuple(shape), dynamic=g.chance(0.25))
    return g.given(ty, "small" if ty.kind == "float" else "")


def sizes(g: Builder, *most: int) -> Shape:
    return tuple(g.random.randint(1, each) for each in most)


def zero_point(g: Builder, element: str) -> Value:
    number = g.choice([0, -128, 127, g.random.randint(-128, 127)]) if element == "i8" else 0
    ty = Type(element, "tensor", (1,))
    return g.given(ty, float(number) if ty.kind == "float" else number, g.choice(["input", "tosa.const"]))


def arrays(**lists: Sequence[int]) -> str:
    return ", ".join(f"{name} = array<i64: {', '.join(map(str, each))}>" for name, each in lists.items())


def emit(
    g: Builder,
    name: str,
    operands: list[Value],
    element: str,
    function: Callable[..., Any],
    attributes: str = "",
    shapes: Sequence[Sequence[int]] = (),
) -> None:
    """The generator has no values of shapes or of unsigned types, so those stay in a region around the op."""
    first = operands[0].type.element
    as_unsigned = first if first == "i8" and name != "mul" and g.chance(0.4) else ""
    meaning = (function, element, as_unsigned)
    shape = tosa.on_arrays(g.machine, *meaning, *(g[value] for value in operands)).shape
    require(shape, "other statements expect an axis")
    ty = Type(element, "tensor", shape, dynamic=any(value.type.dynamic for value in operands))

    def inner(ty: Type) -> Type:
        return ty.of(f"u{ty.element}") if ty.element == as_unsigned else ty

    lines = [f"%in{n} = tosa.cast {it} : ({it.type}) -> {inner(it.type)}" for n, it in enumerate(operands)]
    typed = [(f"%in{n}", str(inner(it.type))) for n, it in enumerate(operands)]
    for n, numbers in enumerate(shapes):
        typed.insert(1 + n, (f"%shape{n}", f"!tosa.shape<{len(numbers)}>"))
        values = f"dense<{list(numbers)}> : tensor<{len(numbers)}xindex>"
        lines.append(f"%shape{n} = tosa.const_shape {{values = {values}}} : () -> {typed[1 + n][1]}")
    names, types = (", ".join(column) for column in zip(*typed, strict=True))
    lines.append(f"%own = tosa.{name} {names} {{{attributes}}} : ({types}) -> {inner(ty)}")
    lines += [f"%signless = tosa.cast %own : ({inner(ty)}) -> {ty}", f"scf.yield %signless : {ty}"]
    g.op(f"scf.execute_region -> {ty} {{\n" + "\n".join(lines) + "\n}", ty, tosa.on_arrays, *meaning)


def binary(g: Builder) -> None:
    element, shape = g.choice(NUMBERS), sizes(g, *[3] * g.random.randint(1, 3))
    a, b = (operand(g, element, [g.choice([1, size, size]) for size in shape]) for _ in range(2))
    functions: dict[str, Any] = {"add": operator.add, "sub": operator.sub, "maximum": np.maximum}
    functions |= {"minimum": np.minimum, "equal": operator.eq, "greater": operator.gt, "greater_equal": operator.ge}
    name = g.choice(list(functions))
    emit(g, name, [a, b], "i1" if name.startswith(("equal", "greater")) else element, functions[name])


def product(g: Builder) -> None:
    element, shape = g.choice(INTEGERS), sizes(g, 3, 3)
    shift = g.given(Type("i8", "tensor", (1,)), g.choice([0, 1, 15, 31, 40]) * (element == "i32"))
    operands = [operand(g, element, shape), operand(g, element, shape), shift]
    emit(g, "mul", operands, "i32", lambda a, b, shift: a * b + (1 << shift[0] >> 1) >> shift[0])


def reduction(g: Builder) -> None:
    a = operand(g, g.choice(NUMBERS), sizes(g, *[3] * g.random.randint(1, 3)))
    axis, name = g.random.randrange(len(a.type.shape)), g.choice(["sum", "max", "min", "argmax"])
    if name == "argmax":
        emit(g, name, [a], "i32", lambda x: x.argmax(axis), f"axis = {axis} : i32")
    else:
        function = operator.methodcaller(name, axis, keepdims=True)
        emit(g, f"reduce_{name}", [a], a.type.element, function, f"axis = {axis} : i32")


def window(g: Builder, kernel: Shape, dilation: Shape = (1, 1)) -> tuple[list[int], list[int], Shape]:
    """An image's height and width, with a padding and strides that fit them exactly."""
    pad, stride = [g.random.randrange(size) for size in kernel for _ in range(2)], sizes(g, 2, 3)
    spans = ((kernel[a] - 1) * dilation[a] + 1 + stride[a] * g.random.randrange(3) for a in (0, 1))
    image = [span - pad[2 * a] - pad[2 * a + 1] for a, span in enumerate(spans)]
    require(min(image) > 0, "all is padding")
    return image, pad, stride


def convolution(g: Builder) -> None:
    element, total = g.choice([("i8", "i32"), ("i8", "i32"), ("f32", "f32")])
    kernel, dilation, (channels, outputs) = sizes(g, 3, 2), sizes(g, 2, 2), sizes(g, 2, 2)
    image, pad, stride = window(g, kernel, dilation)
    name, filters, biases = (
        g.choice(["conv2d", "depthwise_conv2d", "transpose_conv2d"]),
        (outputs, *kernel, channels),
        1,
    )
    function: Callable[..., Any] = specification.conv
    lists = {"pad": pad, "stride": stride, "dilation": dilation}
    if name == "depthwise_conv2d":
        function, filters = specification.depthwise_conv, (*kernel, channels, outputs)
    elif name == "transpose_conv2d":
        image, pad = list(sizes(g, 2, 2)), [g.random.randint(1 - size, 1) for size in kernel for _ in range(2)]
        require(all(kernel[a] + pad[2 * a] + pad[2 * a + 1] > 0 for a in (0, 1)), "all is cut off")
        function, lists = specification.transpose_conv, {"out_pad": pad, "stride": stride}
    else:
        biases = g.choice([1, outputs])
    operands = [operand(g, element, (1, *image, channels)), operand(g, element, filters)]
    operands += [g.given(Type(total, "tensor", (biases,)), [abs(g[operands[1]].flat[0]) % 99] * biases)]
    operands += [zero_point(g, element), zero_point(g, element)]

    def meaning(x: Any, weights: Any, bias: Any, x_zero: Any, weight_zero: Any) -> Any:
        return function(x - x_zero, weights - weight_zero, *lists.values()) + bias

    emit(g, name, operands, total, meaning, f"{arrays(**lists)}, acc_type = {total}")


def pooling(g: Builder) -> None:
    kernel, element = sizes(g, 3, 3), g.choice(["i8", "i8", "i16"])
    image, pad, stride = window(g, kernel)
    x, lists = operand(g, element, (1, *image, 1)), arrays(kernel=kernel, pad=pad, stride=stride)
    if g.chance(0.4):
        return emit(g, "max_pool2d", [x], element, lambda x: specification.pool(x, kernel, pad, stride, max), lists)

    def meaning(x: Any, x_zero: Any, zero: Any) -> Any:
        return specification.pool(x - x_zero, kernel, pad, stride, specification.average) + zero

    zero = zero_point(g, element)
    emit(g, "avg_pool2d", [x, zero, zero], element, meaning, f"{lists}, acc_type = i32")


def resize(g: Builder) -> None:
    x, scale, bilinear = operand(g, "i8", (1, *sizes(g, 3, 3), 1)), sizes(g, 4, 3, 4, 3), g.chance(0.5)
    offset = [g.random.randint(-scale[2 * a], 1) for a in (0, 1)]
    border = [-(((x.type.shape[1 + a] - 1) * scale[2 * a] - offset[a]) % scale[2 * a + 1]) for a in (0, 1)]
    require(all((x.type.shape[1 + a] - 1) * scale[2 * a] + border[a] >= offset[a] for a in (0, 1)), "no pixel is left")
    mode, shapes = f"mode = {'BILINEAR' if bilinear else 'NEAREST_NEIGHBOR'}", (scale, offset, border)
    emit(
        g,
        "resize",
        [x],
        "i32" if bilinear else "i8",
        lambda x: specification.resize(x, *shapes, bilinear),
        mode,
        shapes,
    )


def movement(g: Builder) -> None:
    x = g.some("tensor", test=lambda ty: ty.element in NUMBERS and math.prod(ty.shape) > 0 and ty.shape)
    shape, element = x.type.shape, x.type.element
    axis, order = g.random.randrange(len(shape)), g.random.sample(range(len(shape)), len(shape))
    pad = [g.random.randrange(2) for _ in range(2 * len(shape))]
    start = [g.random.randrange(size) for size in shape]
    size, times = sizes(g, *np.subtract(shape, start).tolist()), sizes(g, *[2] * len(shape))
    new = [*(shape[each] for each in order[1:]), -1, *[1] * g.random.randrange(2)]
    filler = g.given(Type(element, "tensor", (1,)))

    def padded(x: Any, filler: Any) -> Any:
        return np.pad(x, np.reshape(pad, (-1, 2)), constant_values=filler[0])

    options: list[tuple[str, list[Value], Callable[..., Any], str, list[Sequence[int]]]] = [
        ("reverse", [x], lambda x: np.flip(x, axis), f"axis = {axis} : i32", []),
        ("concat", [x, x], lambda *both: np.concatenate(both, axis), f"axis = {axis} : i32", []),
        ("transpose", [x], lambda x: x.transpose(order), f"perms = array<i32: {str(order)[1:-1]}>", []),
        ("pad", [x, filler], padded, "", [pad]),
        ("slice", [x], lambda x: x[*map(slice, start, np.add(start, size))], "", [start, size]),
        ("tile", [x], lambda x: np.tile(x, times), "", [times]),
        ("reshape", [x], lambda x: x.reshape(new), "", [new]),
    ]
    name, operands, function, attributes, shapes = g.choice(options)
    emit(g, name, operands, element, function, attributes, shapes)


STATEMENTS: list[Statement] = [binary, product, reduction, convolution, convolution, pooling, resize, movement]
