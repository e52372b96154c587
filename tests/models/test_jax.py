"""StableHLO as JAX writes it, held to JAX's own results."""

import re

import jax
import jax.numpy as jnp
import kiln
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

random = np.random.default_rng(0)


def floats(*shape):
    return random.standard_normal(shape).astype("f4")


def ints(low, high, *shape, dtype="i4"):
    return random.integers(low, high, shape).astype(dtype)


EDGES = np.array([0, -0.0, 1, -1, 0.5, -2.5, 3.5, 300, -300, 3e9, -3e9, np.inf, -np.inf, np.nan], "f4")
SIGNED = np.array([0, 1, -1, 2, -7, 31, 32, 33, 2**31 - 1, -(2**31)], "i4")
WEIGHTS = floats(40, 24)


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def integer_ops(a, b):
    shifts = lax.shift_left(a, b), lax.shift_right_logical(a, b), lax.shift_right_arithmetic(a, b)
    bits = lax.clz(a), lax.population_count(a), ~a ^ b
    return lax.div(a, b), lax.rem(a, b), lax.max(a, b), a < b, lax.sign(a), a.astype("f4"), *shifts, *bits


def convolution(x, k, **how):
    return lax.conv_general_dilated(x, k, how.pop("strides", (1, 1)), how.pop("padding", "SAME"), **how)


def gradients(function):
    return lambda *arguments: jax.grad(lambda all: jnp.sum(jnp.sin(function(*all))))(arguments)


def attention(q, k, v):
    scores = jnp.where(jnp.tril(jnp.ones((17, 17), bool)), jnp.einsum("qhd,khd->hqk", q, k), -jnp.inf)
    return jnp.einsum("hqk,khd->qhd", jax.nn.softmax(scores), v).reshape(17, -1)


def collatz(n):
    def step(state):
        n, steps, seen = state
        return jnp.where(n % 2, 3 * n + 1, n // 2), steps + 1, seen.at[steps % 8].set(n)

    return lax.while_loop(lambda state: state[0] > 1, step, (n, 0, jnp.zeros(8, int)))


def recurrence(x):
    def step(i, x):
        x = x.at[i].set(x[i - 1] * 0.5 + 1)
        x = lax.dynamic_update_slice(x, lax.dynamic_slice(x, (i - 1,), (3,)), (i,))
        return lax.cond(i % 3 == 0, lambda: x.at[x.argmax()].add(-x[0]), lambda: x)

    def shift(i, state):
        x, total = state
        return x.at[i].set(total), total + (x[i] * 3).astype(int)

    return x, lax.fori_loop(1, len(x), step, x), lax.fori_loop(0, len(x), shift, (x, 0))


def draws(key):
    bits = [jax.random.bits(key, (5, 3), dtype) for dtype in ("u1", "u4")]
    return *bits, jax.random.normal(key, (40,)), jax.random.permutation(key, 9), jax.random.bernoulli(key, 0.3, (7,))


NHWC = ("NHWC", "HWIO", "NHWC")

# Those that start with "gpu" are each a kind of kernel, and always run in the simulator too.
CASES = {
    "gpu-dense": (lambda x: jax.nn.gelu(x @ WEIGHTS + WEIGHTS[0]), floats(37, 40)),
    "gpu-attention": (attention, floats(17, 3, 8), floats(17, 3, 8), floats(17, 3, 8)),
    "gpu-reductions": (lambda x: (x.sum(), x.max(0), x.argmin(1), (x > 0).all(1), x.var(1)), floats(5, 301)),
    "gpu-scatter": (
        lambda x, i, u: (x.at[i].add(u), x.at[i, 1].max(u[:, 0]), x.at[jnp.arange(3) * 4].set(u[:3])),
        *(floats(10, 6), ints(-12, 14, 30), floats(30, 6)),
    ),
    "gpu-sort": (lambda x: (jnp.sort(x), jnp.argsort(x, 0, descending=True)), ints(0, 9, 5, 37)),
    "gpu-convolution": (lambda x, k: convolution(x, k, strides=(2, 1)), floats(2, 5, 9, 11), floats(12, 5, 3, 3)),
    "products": (
        lambda a, b, v: (a @ b, v @ b, a @ v, v @ v, jnp.einsum("ik,kj->ji", a, b), jnp.outer(v, v)),
        *(floats(270, 300), floats(300, 19), floats(300)),
    ),
    "long-sums": (lambda x: (x.sum(), x.argmax(), x[:69632].reshape(8, -1) @ x[:69632].reshape(-1, 8)), floats(70001)),
    "int8": (lambda a, b: jnp.matmul(a, b, preferred_element_type="i4"), *[ints(-128, 128, 33, 33, dtype="i1")] * 2),
    "uint8": (
        lambda a: (jnp.matmul(a, a, preferred_element_type="i4"), a // 3, a.max(0)),
        ints(0, 256, 9, 9, dtype="u1"),
    ),
    "booleans": (lambda a: (a @ a.T, a ^ a[0], a.sum(1), jnp.where(a, 1.5, 0)), floats(9, 10) > 0.8),
    "signed": (integer_ops, *pairs(SIGNED)),
    "unsigned": (integer_ops, *pairs(SIGNED.view("u4"))),
    "bytes": (integer_ops, *pairs(np.array([0, 1, -1, 7, 8, 127, -128], "i1"))),
    "powers": (lambda a, b: (a**b, a**5), ints(-4, 5, 30), ints(0, 12, 30)),
    "conversions": (lambda x: [x.astype(dtype) for dtype in ("i4", "u4", "i1", "u1", "bool", "f2")], EDGES),
    "edges": (
        lambda a, b: (lax.max(a, b), lax.sign(a), a != b, lax.round(a), jnp.isfinite(a), a**b > 2),
        *pairs(EDGES),
    ),
    "bits": (
        lambda x: (
            x.view("u1"),
            x.view("u2").view("f4"),
            lax.reduce_precision(x, 5, 3),
            jnp.nextafter(x, 2).view("i4"),
        ),
        floats(3, 8) * 1e4,
    ),
    "functions": (
        lambda x: [
            f(x) for f in (jnp.tanh, jnp.arcsin, jnp.log1p, jnp.expm1, jnp.cbrt, jnp.tan, special.erf, special.expit)
        ],
        random.uniform(-0.99, 0.99, 50).astype("f4"),
    ),
    "complex": (lambda z: (z * z.conj() + 1j, abs(z), jnp.exp(z), z @ z.T, z.real), floats(4, 10).view("c8")),
    "shapes": (
        lambda x: (
            x.T.reshape(6, -1)[::2, ::-3],
            jnp.concatenate([x, x * 2, x[:, :1]], 1),
            lax.pad(x, 9.0, [(1, -1, 2), (0, 2, 0), (-1, 0, 1)]),
            jnp.tile(x[0], (2, 3)),
            x,
            x.reshape(-1),
            x[:0].sum(0),
        ),
        floats(3, 4, 6),
    ),
    "gather": (
        lambda x, i: (x[i], jnp.take_along_axis(x, i[:5] % 7, 1), x.at[i, i].get(mode="fill"), x[:, i[0]]),
        *(floats(5, 7), ints(-9, 12, 6, 3)),
    ),
    "slices": (
        lambda x, i: (
            jax.vmap(lambda i: lax.dynamic_slice(x, (i, i), (2, 3)))(i),
            lax.dynamic_update_slice(x, -x[:2, :2], i[:2]),
        ),
        *(floats(5, 7), np.array([4, -1, 99, -99, 1], "i4")),
    ),
    "windows-of-a-scatter": (
        gradients(lambda x: jax.vmap(lambda i: lax.dynamic_slice(x, (i,), (3,)))(jnp.arange(5))),
        floats(6),
    ),
    "top-k": (lambda x: (*lax.top_k(x, 3), *lax.sort((x.round(), -x), num_keys=2), jnp.sort(EDGES)), floats(4, 100)),
    "top-k-of-many": (lambda x: (*lax.top_k(x.round(2), 7), *lax.top_k(jnp.tile(EDGES, 20), 30)), floats(3, 20_000)),
    "long-sort": (lambda x: (jnp.argsort(x), jnp.sort(x.T, 0)), ints(0, 99, 2, 333)),
    "first-values": (
        lambda x: lax.reduce((x, x), (100, 7), lambda a, b: (a[0] + b[0], a[1] + b[1]), (0,)),
        ints(0, 9, 99),
    ),
    "few-rows": (lambda a, b: (a @ b, a[0] @ b[:, :-3], (a[:2, :64] @ b[:64]) + b[0]), floats(5, 77), floats(77, 1100)),
    "running-sums": (lambda x: (x.cumsum(1), lax.cummax(x, 1, reverse=True), x[:, :5].cumprod(0)), floats(3, 200)),
    "scan": (lambda xs: lax.scan(lambda h, x: (jnp.tanh(h @ WEIGHTS[:24] + x),) * 2, xs[0], xs), floats(6, 24)),
    "updates-in-a-loop": (recurrence, floats(30)),
    "while": (collatz, np.int32(27)),
    "case": (
        lambda x, i: [lax.switch(i + n, [jnp.sin, lambda x: x, jnp.flip], x) for n in (-9, 0, 1, 9)]
        + [lax.cond(x.sum() > 0, lambda: (x * 2, 1), lambda: (x, 2))],
        *(floats(5), np.int32(1)),
    ),
    "convolution-gradients": (
        gradients(lambda x, k: convolution(x, k, strides=(2, 2), rhs_dilation=(1, 2), dimension_numbers=NHWC)),
        *(floats(2, 9, 8, 4), floats(3, 2, 4, 10) / 4),
    ),
    "grouped-gradients": (
        gradients(lambda x, k: convolution(x, k, feature_group_count=2, padding=((2, 0), (-1, 1)))),
        *(floats(2, 6, 7, 7), floats(8, 3, 3, 3) / 4),
    ),
    "pooling-gradients": (
        lambda x: [
            gradients(lambda x, how=how: lax.reduce_window(x, *how, (1, 3, 3), (1, 2, 2), "SAME"))(x)
            for how in ((-jnp.inf, lax.max), (0.0, lax.add))
        ],
        floats(2, 8, 7).round(),
    ),
    "threefry": (lambda seed: draws(jax.random.key(seed)), np.int32(7)),
    "philox": (lambda seed: draws(jax.random.key(seed, impl="rbg")), np.int32(7)),
}


def exported(function, *specs):
    return jax.export.export(jax.jit(function))(*specs)


def results(function, *arguments):
    return jax.tree.leaves(jax.jit(function)(*arguments))


@pytest.mark.parametrize("name", CASES)
def test_a_function_gives_jaxs_results(check, name):
    function, *arguments = CASES[name]
    module, expected = exported(function, *arguments), results(function, *arguments)
    check(module.mlir_module(), arguments, expected, simulated=name.startswith("gpu"), tolerance=1e-4)
    from_text, from_bytecode = (
        jax.tree.leaves(kiln.load(form).main(*arguments))
        for form in (module.mlir_module(), module.mlir_module_serialized)
    )
    assert [array.tobytes() for array in from_text] == [array.tobytes() for array in from_bytecode]


def test_bf16_is_summed_in_f32(check):
    def function(a, b):
        return a @ b, (a * b).sum(0), jnp.exp(a)

    arguments = [floats(300, 300).astype(jnp.bfloat16) for _ in range(2)]
    check(exported(function, *arguments).mlir_module(), arguments, results(function, *arguments), tolerance=2**-7)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_small_floats_use_the_matrix_instructions(check, dtype):
    def function(a, b, x, k):
        product = jnp.einsum("bik,bkj->bij", a, b, preferred_element_type="f4")
        return product + 1, convolution(x, k, preferred_element_type="f4")

    arguments = [floats(*shape).astype(dtype) for shape in ((2, 70, 45), (2, 45, 67), (1, 32, 5, 6), (9, 32, 3, 3))]
    module = exported(function, *arguments).mlir_module()
    check(module, arguments, results(function, *arguments), simulated=True)
    assert b"mma.sync.aligned.m16n8k16" in kiln.compile(module, "sm_80", emit="program").data
    assert (
        b"llvm.amdgcn.mfma" in kiln.compile(module, "gfx942", emit="program", options=kiln.Options(kernels="llvm")).data
    )
    assert kiln.compile(module, "sm_90", emit="program", options=kiln.Options(kernels="cubin")).data


def test_64_bits(check):
    def function(x, i):
        return jnp.sort(x)[i].cumsum(), i.astype("u8") >> 3, x.astype("i8")

    with jax.enable_x64():
        arguments = [random.standard_normal(50) * 1e12, np.array([3, 2**40, -(2**40), 49])]
        check(exported(function, *arguments).mlir_module(), arguments, results(function, *arguments), tolerance=1e-12)


def test_chlo(check):
    def function(x):
        return jnp.arccos(x), jnp.sinh(x), jnp.arctanh(x), jnp.square(x), lax.top_k(x, 2)

    x, y = np.linspace(-0.9999, 0.9999, 41, dtype="f4"), np.linspace(-6.3, 40, 41, dtype="f4")
    check(jax.jit(function).lower(x).as_text(), [x], results(function, x))
    # JAX spells these out itself.
    text = jax.jit(special.erf).lower(x).as_text()
    assert "chlo.erf " in text
    for name, argument in [("erf_inv", x), ("erfc", x), ("lgamma", y), ("digamma", y)]:
        check(text.replace("chlo.erf ", f"chlo.{name} "), [argument], results(getattr(lax, name), argument))


def of_any_size(x, y):
    rows = lax.scan(lambda total, row: (total + row, total), y[0], x)[1]
    pooled = lax.reduce_window(x, -jnp.inf, lax.max, (2, 1), (2, 1), "SAME")
    image = convolution(x[None, None], WEIGHTS[None, None, :2, :3], strides=(2, 2))
    moved = x.reshape(-1), x[1:], x[::-1], jnp.pad(x, 1), jnp.concatenate([x, y]), x[:, jnp.array([3, 0])]
    return (
        *moved,
        rows,
        pooled,
        image,
        jax.nn.softmax(x @ y.T),
        x.mean(0),
        x.cumsum(0),
        jnp.sort(x, 0),
        jnp.arange(len(WEIGHTS) + x.shape[0]),
    )


@pytest.mark.parametrize(("rows", "others"), [(2, 1), (37, 70)])
def test_dynamic_dimensions(check, rows, others):
    a, b = jax.export.symbolic_shape("a, b")
    module = exported(of_any_size, *(jax.ShapeDtypeStruct((size, 12), "f4") for size in (a + 1, b))).mlir_module()
    arguments = floats(rows, 12), floats(others, 12)
    check(module, arguments, results(of_any_size, *arguments))


@pytest.mark.parametrize("target", ["cpu", "spirv"])
def test_a_shape_assertion_fails_the_call_with_its_numbers(target):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2 * b,"), "f4")
    program = kiln.load(exported(jnp.add, spec, spec), target)
    with pytest.raises(kiln.Error, match=r"Division had remainder 1 when computing the value of 'b'"):
        program.main(floats(5), floats(5))
    with pytest.raises(kiln.Error, match=r"inconsistency between dimension size args\[1\].shape\[0\] \(= 6\)"):
        program.main(floats(4), floats(6))
    assert program.main(np.ones(2, "f4"), jnp.ones(2)).tolist() == [2, 2]


def test_an_export_takes_its_trees_and_unused_arguments():
    def function(unused, weights, *, scale):
        return weights["w"] * scale + weights["b"]

    arguments = floats(2), {"w": floats(3), "b": floats(3)}
    module = jax.export.export(jax.jit(function), platforms=["cuda", "cpu"])(*arguments, scale=2.0)
    main = kiln.load(module).main
    np.testing.assert_allclose(main(*arguments, scale=3.0), function(*arguments, scale=3.0), 1e-6)
    for wrong in (lambda: main(*arguments, size=3.0), lambda: main(*arguments, 3.0)):
        with pytest.raises(kiln.ArgumentError, match="scale"):
            wrong()


def test_keys_and_arrays_on_a_device_are_arguments():
    def function(key, x):
        return jax.random.uniform(jax.random.split(key)[1], (5,)) + x

    arguments = jax.random.key(3), jax.device_put(floats(5), jax.devices()[0])
    module = exported(function, *arguments)
    assert "sdy.sharding_constraint" in module.mlir_module()
    np.testing.assert_allclose(kiln.load(module).main(*arguments), function(*arguments), 1e-6)


def test_small_floats_are_told_apart():
    x = np.array([1, 2], jnp.float8_e4m3fn)
    main = kiln.load(exported(lambda x: x.astype("f4"), x)).main
    assert main(x).tolist() == main(x.view("u1")).tolist() == [1, 2]
    with pytest.raises(kiln.ArgumentError, match="needs f8E4M3FN, and got float8_e5m2"):
        main(x.astype(jnp.float8_e5m2))


@pytest.mark.parametrize("dtype", [jnp.float8_e4m3fn, jnp.float4_e2m1fn])
def test_floats_of_a_byte_or_less_compute(check, dtype):
    def function(a, b, x):
        scales = x.astype(jnp.float8_e8m0fnu).astype("f4"), jnp.sort(abs(x).astype(jnp.float8_e8m0fnu)).astype("f4")
        elementwise = a * b, jnp.where(a < b, -a, abs(b)), x.astype(dtype)
        # XLA lacks these for four bits.
        if dtype == jnp.float8_e4m3fn:
            return *elementwise, jnp.dot(a, b.T, preferred_element_type="f4"), lax.nextafter(a, b), *scales
        return elementwise

    arguments = [floats(20, 40).astype(dtype), floats(20, 40).astype(dtype), floats(50) * 2]
    check(exported(function, *arguments).mlir_module(), arguments, results(function, *arguments))


def test_a_loop_that_lavapipe_ends_early_is_an_error():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n,"), "f4")
    main = kiln.load(exported(jnp.sum, spec), "spirv", device="llvmpipe").main
    assert main(np.ones(1_000_000, "f4")) == 1_000_000
    with pytest.raises(kiln.Error, match="ended a long loop early"):
        main(np.ones(9_000_000, "f4"))


@pytest.mark.parametrize(("function", "name"), [(jnp.linalg.cholesky, "lapack_spotrf"), (jnp.fft.fft, "stablehlo.fft")])
def test_what_cannot_be_lowered_is_refused_at_its_line(function, name):
    text = exported(lambda x: function(x + WEIGHTS[:24]), floats(24, 24)).mlir_module()
    with pytest.raises(kiln.CompileError, match=re.escape(name)) as refusal:
        kiln.load(text)
    assert name in text.splitlines()[refusal.value.diagnostics[0].line - 1]
